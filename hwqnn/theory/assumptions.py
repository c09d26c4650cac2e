"""Each function lists, in words, the assumptions of one kind that a job breaks."""

from hwqnn.theory.setting import Setting


def unless(holds: bool, sentence: str) -> list[str]:
    return [] if holds else [sentence]


def depolarizing(setting: Setting) -> list[str]:
    return unless(setting.depolarizing, "The device's noise is not global depolarizing.")


def no_drift(setting: Setting) -> list[str]:
    return unless(not setting.drift, "The noise drifts during the run.")


def no_mitigation(setting: Setting) -> list[str]:
    return unless(
        not setting.mitigation, f"Mitigation ({', '.join(setting.mitigation)}) alters the estimates."
    )


def steady_noise(setting: Setting) -> list[str]:
    """One circuit, read as it is, under noise that stays the same."""
    packed = f"The circuit is packed in {setting.copies} copies, each with its own noise."
    return no_drift(setting) + unless(setting.copies == 1, packed) + no_mitigation(setting)


def one_readout(setting: Setting) -> list[str]:
    return unless(setting.readouts == 1, f"The model has {setting.readouts} read-outs, not one.")


def full_batch(setting: Setting) -> list[str]:
    return unless(
        setting.full_batch, f"A step sees {setting.batches} of the {setting.samples} rows, not all."
    )


def boxed_weights(setting: Setting) -> list[str]:
    """Without a penalty the objective is periodic, and the box loses nothing."""
    return unless(setting.l2 == 0, "The weights are not held within [π, 3π].")


def fixed_steps(setting: Setting) -> list[str]:
    return unless(not setting.early_stopping, "Early stopping makes the number of steps depend on the data.")


def shift_rule(setting: Setting) -> list[str]:
    return [
        *unless(setting.gradient == "parameter-shift", "Gradients come from SPSA, not from parameter shift."),
        *unless(
            setting.plain_weights, "Weights are shared, scaled or controlled: each must turn one rotation."
        ),
    ]


def plain_descent(setting: Setting) -> list[str]:
    optimizer = unless(setting.optimizer == "sgd", "The optimizer is Adam, not plain gradient descent.")
    return optimizer + shift_rule(setting) + steady_noise(setting) + fixed_steps(setting)


def nothing_fitted(setting: Setting) -> list[str]:
    return [
        *unless(not setting.fitted_start, "The initial weights were fitted to the training rows."),
        *unless(not setting.fitted_preprocessing, "Scaling or PCA was fitted to the training rows."),
    ]


def stable_training(setting: Setting) -> list[str]:
    """What an argument by stability needs: the training rows act through exact gradients alone."""
    exact = unless(setting.shots is None, "Gradients are estimated from shots, not exact.")
    return plain_descent(setting) + exact + nothing_fitted(setting)
