"""The effective depolarizing rate p̃ in ỹ ≈ (1 − p̃)·y + p̃/2 + offset, readout included.

See docs/reference/noise.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, log, prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from hwqnn.arrays import Floats, generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit, is_virtual
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.noise import CALIBRATED, Noise
from hwqnn.errors import InputError
from hwqnn.model.gates import Gate
from hwqnn.model.model import Model
from hwqnn.model.readout import Subsets
from hwqnn.twin.choice import WORK_A_SAMPLE, has_small_cones, suits_a_fit
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.propagation import contractions
from hwqnn.twin.engines.timeline import light_cone
from hwqnn.twin.twin import Twin, global_rate

METHODS = ("auto", "twin", "product", "paths")
SAMPLES = 4096
_FEWEST_A_COPY = 1024  # a fitted rate is then good to about 0.002, far better than any calibration
_FEWEST_FITTED_SHARE = 1 / 16  # of the samples; with fewer, paths are closer
_DRAWS_SHARE = 4  # tens of draws each take a sixteenth of the samples
_STRINGS_A_SAMPLE = 128  # a string costs about this much less than a row of a small twin
_LEAST_WIDE_SPREAD = 0.02  # below it, a fitted slope is mostly misfit
_LEAST_SPREAD = 1e-12  # a constant output has no slope
_NOISELESS: WeakKeyDictionary[Model, dict[tuple[int, int | None], tuple[Floats, Floats]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True)
class Rate:
    total: float
    offset: float
    per_layer: float  # Du's p
    per_gate: float  # Zhu's p
    misfit: float | None  # the RMS residual, where a line was fitted
    method: str
    by_readout: tuple[tuple[float, float], ...]  # (total, offset) of each

    @classmethod
    def of(cls, model: Model, lines: ArrayLike, misfit: float | None, method: str) -> "Rate":
        """From the (total, offset) of each read-out."""
        table = np.reshape(lines, (-1, 2)).clip([0, -1], 1)
        total, offset = table.mean(axis=0).tolist()
        per_layer, per_gate = (1 - (1 - total) ** (1 / count) for count in (model.depth, model.rotations))
        return cls(total, offset, per_layer, per_gate, misfit, method, tuple(map(tuple, table.tolist())))

    def __str__(self) -> str:
        misfit = "" if self.misfit is None else f", misfit {self.misfit:.4f}"
        return f"p̃ = {self.total:.4f} by {self.method} (offset {self.offset:+.4f}{misfit})"


def estimate_rate(
    compiled: CompiledModel,
    rows: ArrayLike | None = None,
    method: str = "auto",
    noise_scale: float = 1.0,
    samples: int = SAMPLES,
) -> Rate:
    """The effective depolarizing rate p̃ of a compiled model on its device.

    It is the contraction in ỹ ≈ (1 − p̃)·y + p̃/2 + offset, for the noisy and the ideal P(1) of each
    measured qubit.

    Args:
        compiled: From `compile_model`.
        rows: The inputs to average over, beside random weights. Random too, if left out.
        method: `twin` fits the line by least squares. `paths` finds the same slope at any width.
            `product` is 1 − ∏(1 − p) over the readout and its light cone. `auto` is `twin` where that is
            quick and sound, and `paths` elsewhere.
        noise_scale: Multiplies gate errors, readout errors, 1/T1 and 1/T2.
        samples: How many random settings to use at most.

    Returns:
        The rate, whose `total` is p̃, with the offset, the misfit and the method that was used.

    Example:
        >>> import hwqnn
        >>> model = hwqnn.Model.reuploading(qubits=2, layers=1, features=2)
        >>> rate = hwqnn.estimate_rate(hwqnn.compile_model(model, "depolarizing:0.01"))
        >>> round(rate.per_layer, 6), rate.method
        (0.01, 'exact')
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}; expected one of {', '.join(METHODS)}.")
    model, noise = compiled.model, compiled.device.noise.scaled(noise_scale)
    if not compiled.device.has_chip:
        return Rate.of(model, [(global_rate(compiled, noise.scale), 0.0)] * len(model.readout), 0.0, "exact")
    twin = Twin(compiled, noise_scale=noise_scale).bits
    if method == "twin" or (method == "auto" and suits_a_fit(twin.engines, _FEWEST_FITTED_SHARE)):
        affordable = min(samples, samples * WORK_A_SAMPLE // twin.work)
        if rate := _fitted(twin, *_noiseless(compiled, rows, max(64, affordable))):
            return rate
    calibration = noise.figures(compiled.device.calibration, compiled.qubits)
    kept: Floats = np.full(len(model.readout), np.nan)
    if method != "product":
        kept = kept_shares(compiled, noise, tuple(1 << bit for bit in range(len(kept))), samples)
    pathless = np.flatnonzero(np.isnan(kept))
    kept[pathless] = _products(compiled.native, calibration, pathless.tolist())
    offsets = [(zero - one) / 2 for zero, one in compiled.native.misreads(calibration)]
    used = "product" if len(pathless) == len(kept) else "paths"
    return Rate.of(model, np.column_stack([1 - kept, offsets]), None, used)


def rate_copies(copies: Sequence[CompiledModel], rows: ArrayLike | None, method: str) -> tuple[Rate, ...]:
    """Each copy's rate. Several share the samples, since each serves only a part of the rows."""
    samples = max(SAMPLES // len(copies), _FEWEST_A_COPY)
    return tuple(estimate_rate(copy, rows, method, samples=samples) for copy in copies)


def kept_shares(compiled: CompiledModel, noise: Noise, subsets: Subsets, samples: int) -> Floats:
    """1 − p̃ of each parity of the read-outs, by its Pauli paths; NaN for one that is all but constant."""
    noises = [noise.scaled(0), noise]
    fused = Fused.of(compiled.native, compiled.device.calibration, noises, beside=compiled.beside)
    return contractions(fused, subsets, _STRINGS_A_SAMPLE * samples // len(subsets)).clip(0, 1)


def estimate_lines(
    compiled: CompiledModel, draws: Sequence[Noise], rows: ArrayLike | None = None, samples: int = 256
) -> Floats:
    """The total rate and the offset under each of `draws`, of shape (draws, read-outs, 2).

    Where the twin is slow, each read-out's parts are many and their own errors average out. A draw then
    multiplies −ln(1 − p̃) and the offset by its scale alone.
    """
    twin = Twin(compiled, draws=draws, quick=True).bits
    is_small = suits_a_fit(twin.engines, _DRAWS_SHARE)
    if is_small or has_small_cones(twin.engines):
        angles, ideal = _noiseless(compiled, rows, samples)
        if ideal.std(axis=0).min() >= (_LEAST_SPREAD if is_small else _LEAST_WIDE_SPREAD):
            noisy = twin.at(np.broadcast_to(angles, (len(draws), *angles.shape)))
            return fit_line(ideal[:, None], noisy.swapaxes(0, 1))[0].clip([0, -1], 1)
    scales = np.array([[noise.scale] for noise in draws]) / (compiled.device.noise.scale or 1.0)
    totals, offsets = np.transpose(estimate_rate(compiled, rows, samples=samples).by_readout)
    return np.stack([1 - (1 - totals) ** scales, offsets * scales], axis=-1)


def estimate_rates(
    compiled: CompiledModel, draws: Sequence[Noise], rows: ArrayLike | None = None, samples: int = 256
) -> Floats:
    """The total rate under each of `draws`."""
    return estimate_lines(compiled, draws, rows, samples)[..., 0].mean(axis=1)


def decay(total: Any) -> Any:
    """−ln(1 − p̃), which grows in proportion to the noise."""
    return -np.log(np.maximum(1 - total, 1e-12))


def random_angles(model: Model, rows: ArrayLike | None, count: int, rng: np.random.Generator) -> Floats:
    """Gate angles (count, slots) for `count` random weight vectors, each with one of the rows.

    Where a random row or weight leaves the domain of a formula such as arccos, the angle itself is random.
    """
    angle_map = model.angle_map.circuit
    chosen: Floats
    if model.mixed_features:  # a row only shifts angles that are uniform already
        turns = rng.uniform(-np.pi, np.pi, (count, len(model.weight_parameters)))
        chosen = np.empty((1, 0))
    else:
        inputs = model.inputs(
            rng.uniform(-np.pi, np.pi, (count, model.features)) if rows is None else rows,
            invented=rows is None,
        )
        chosen = inputs[rng.integers(len(inputs), size=(count, 1))]
        turns = model.random_weights(rng, count)[:, : len(model.weight_parameters)]
    invented = range(angle_map.slots) if rows is None else set(angle_map.trainable_slots.tolist())
    angles = angle_map(turns, chosen, unchecked=invented)[:, 0]
    outside = ~np.isfinite(angles)
    angles[outside] = rng.uniform(-np.pi, np.pi, np.count_nonzero(outside))
    return angles


def fit_line(ideal: Floats, noisy: Floats) -> tuple[Floats, Floats]:
    """Least squares over the first axis: (total, offset) on a last axis, and the residuals."""
    x, y = ideal - ideal.mean(axis=0), noisy - noisy.mean(axis=0)
    slope = (x * y).sum(axis=0) / (x * x).sum(axis=0)
    offset = noisy.mean(axis=0) - 0.5 - slope * (ideal.mean(axis=0) - 0.5)
    return np.stack([1 - slope, offset], axis=-1), y - slope * x


def _noiseless(compiled: CompiledModel, rows: ArrayLike | None, count: int) -> tuple[Floats, Floats]:
    """Random angles and their ideal outputs. Every layout and every noise of a model asks for the same."""
    model = compiled.model
    inputs = None if rows is None or model.mixed_features else hash(np.asarray(rows, np.float64).tobytes())
    known = _NOISELESS.setdefault(model, {})
    if (count, inputs) not in known:
        angles = random_angles(model, rows, count, generator(0, "rate"))
        known[count, inputs] = angles, Twin(compiled, rate=0.0).bits.at(angles)
    return known[count, inputs]


def _fitted(twin: Twin, angles: Floats, ideal: Floats) -> Rate | None:
    if ideal.std(axis=0).min() < _LEAST_SPREAD:
        return None
    lines, residuals = fit_line(ideal, twin.at(angles))
    return Rate.of(twin.model, lines, float(np.sqrt(np.mean(residuals**2))), "twin")


def _products(native: NativeCircuit, calibration: Calibration, readouts: list[int]) -> list[float]:
    """∏(1 − p) over the gates in the light cone of each of these read-outs, and over its misreading."""

    def spared(gate: Gate) -> float:
        on = [native.qubits[wire] for wire in gate.wires]
        if len(on) == 2:
            return max(0.0, 1 - 4 / 3 * calibration.coupler[on[0], on[1]].error)
        return max(0.0, 1 - 2 * calibration.qubit[on[0]].gate_error)

    run = as_run(native, calibration).gates if readouts else ()
    gates = [gate for gate in run if not is_virtual(gate) and gate.name != "delay"]
    return [
        prod(map(spared, light_cone(gates, [native.readout[index]])))
        * (1 - 2 * calibration.qubit[native.measured_qubits[index]].readout_error)
        for index in readouts
    ]


# Each step removes one more kind of noise. Gate errors include the decay during the gate.
_REMOVED: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "readout": ({"misread_0": 0.0, "misread_1": 0.0}, {}),
    "idle decay": ({"t1_us": inf, "t2_us": inf}, {}),
    "two-qubit gates": ({}, {"error": 0.0}),
}


def error_sources(compiled: CompiledModel) -> dict[str, float]:
    """Each source's share of −ln(1 − p̃), largest first; empty for a device without a calibration."""
    if not compiled.device.has_chip:
        return {}
    calibration = compiled.device.noise.figures(compiled.device.calibration, compiled.qubits)
    decays = [_decay(compiled, calibration)]
    if decays[0] <= 0:
        return {}
    for of_qubits, of_couplers in _REMOVED.values():
        qubits = tuple(replace(qubit, **of_qubits) for qubit in calibration.qubits)
        couplers = tuple(replace(coupler, **of_couplers) for coupler in calibration.couplers)
        calibration = replace(calibration, qubits=qubits, couplers=couplers)
        decays.append(_decay(compiled, calibration))
    parts = [max(0.0, before - after) for before, after in zip(decays, [*decays[1:], 0.0], strict=True)]
    shares = zip([*_REMOVED, "one-qubit gates"], (part / sum(parts) for part in parts), strict=True)
    return dict(sorted(shares, key=lambda share: -share[1]))


def _decay(compiled: CompiledModel, calibration: Calibration) -> float:
    device = replace(compiled.device, calibration=calibration, noise=CALIBRATED)
    return -log(max(1e-300, 1 - estimate_rate(replace(compiled, device=device), samples=512).total))
