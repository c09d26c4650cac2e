"""Each function lists, in words, the assumptions of one kind that a job breaks."""

from hwqnn.theory.setting import Setting


def broken(*checks: tuple[bool, str]) -> list[str]:
    return [sentence for holds, sentence in checks if not holds]


def steady_noise(setting: Setting) -> list[str]:
    """One circuit, read as it is, under noise that stays the same."""
    return broken(
        (not setting.drift, "The noise drifts during the run."),
        (setting.copies == 1, f"The circuit is packed in {setting.copies} copies, each with its own noise."),
        (not setting.mitigation, f"Mitigation ({', '.join(setting.mitigation)}) alters the estimates."),
    )


def depolarizing(setting: Setting) -> list[str]:
    return broken((setting.depolarizing, "The device's noise is not global depolarizing."))


def one_readout(setting: Setting) -> list[str]:
    return broken((setting.readouts == 1, f"The model has {setting.readouts} read-outs, not one."))


def shift_rule(setting: Setting) -> list[str]:
    return broken(
        (setting.gradient == "parameter-shift", "Gradients come from SPSA, not from parameter shift."),
        (setting.plain_weights, "Weights are shared, scaled or controlled: each must turn one rotation."),
    )


def plain_descent(setting: Setting) -> list[str]:
    optimizer = broken((setting.optimizer == "sgd", "The optimizer is Adam, not plain gradient descent."))
    return optimizer + shift_rule(setting) + steady_noise(setting)


def fixed_steps(setting: Setting) -> list[str]:
    return broken(
        (not setting.early_stopping, "Early stopping makes the number of steps depend on the data.")
    )


def stable_training(setting: Setting) -> list[str]:
    """What an argument by stability needs: the training rows act through exact gradients alone."""
    return (
        plain_descent(setting)
        + fixed_steps(setting)
        + broken(
            (setting.shots is None, "Gradients are estimated from shots, not exact."),
            (not setting.fitted_start, "The initial weights were fitted to the training rows."),
            (not setting.fitted_preprocessing, "Scaling or PCA was fitted to the training rows."),
        )
    )
