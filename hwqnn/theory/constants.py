"""The constants of the tightened bounds, for the loss (ỹ − t)² with t in [0, 1].

Each weight turns one Pauli rotation, so the first and second derivatives of ỹ are at most
(1 − p̃)/2, and |ỹ − t| ≤ a = 1 − p̃/2.
"""

from hwqnn.theory.setting import Setting


def smoothness(weights: int, rate: float = 0.0, l2: float = 0.0) -> float:
    """S̃ = d(1 − p̃)[(1 − p̃)/2 + a] + λ bounds the norm of the noisy objective's Hessian."""
    return weights * (1 - rate) * ((1 - rate) / 2 + 1 - rate / 2) + l2


def safe_learning_rate(weights: int, rate: float = 0.0, l2: float = 0.0) -> float:
    """1/S̃. Pass a rate only if the noise is exactly global depolarizing. A flat objective takes any η."""
    smooth = smoothness(weights, rate, l2)
    return 1 / smooth if smooth > 1e-100 else 1.0


def learning_rate(setting: Setting) -> float:
    return setting.learning_rate or safe_learning_rate(setting.weights, setting.proven_rate, setting.l2)


def squared_gradient(setting: Setting) -> float:
    """g² = d·a²(1 − p̃)² bounds the squared norm of one row's gradient, without the penalty."""
    rate = setting.proven_rate
    return setting.weights * ((1 - rate / 2) * (1 - rate)) ** 2


def step_variance(setting: Setting) -> float:
    """σ² = d[a²/(2K) + (1 − p̃)²/(4K) + 1/(8K²)]/B, plus g²/B when the batch is a random sample."""
    rate, per_shot = setting.proven_rate, setting.per_shot
    shots = setting.weights * per_shot * ((1 - rate / 2) ** 2 / 2 + (1 - rate) ** 2 / 4 + per_shot / 8)
    return (shots + (0.0 if setting.full_batch else squared_gradient(setting))) / setting.batches


def loss_floor(setting: Setting) -> float:
    """p̃²/4: no output comes closer than p̃/2 to a label of 0 or 1."""
    return setting.proven_rate**2 / 4 if setting.binary_labels else 0.0
