"""The one place that picks the twin's engine, and decides whether any is cheap and true enough.

Work is counted in updates of one number. See docs/reference/noise.md.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from statistics import fmean, stdev
from typing import Protocol

from hwqnn.arrays import generator
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit
from hwqnn.compiler.wiring import Wiring
from hwqnn.devices.noise import Noise
from hwqnn.errors import InputError
from hwqnn.model.model import Model
from hwqnn.model.readout import Subsets
from hwqnn.twin.engines import density, vector
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.engine import Engine, StateEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.engines.graph import Limits
from hwqnn.twin.engines.propagation import PropagationEngine
from hwqnn.twin.engines.vector import VectorEngine

MAX_SIMULATED_QUBITS = 20  # up to here a state vector is quick enough to train on, however deep the circuit
_WORK_A_SECOND = 1e11 / 60
_LIGHT_WORK = 100_000  # 0.06 ms a row, which nobody notices beside a measurement
_QUICK_WORK = 300_000  # about 0.15 ms a row: not worth the search for a quicker engine
_SHIFTING_WORK = 50_000  # a noiseless density matrix this cheap gives the shifted outputs that a vector lacks
_WORTH_EXACTNESS = 8  # how many times slower every noise term may be than the rate alone
_VECTOR_QUBITS = 10  # up to here a state vector always beats a noiseless density matrix
WORK_A_SAMPLE = 200_000  # what a rate's fit may spend for each sample asked of it: half a second in all
_MAX_FITTED_QUBITS = 12  # past this, random outputs crowd so near 1/2 that a fitted slope is mostly misfit
_MANY_READOUTS = 6  # fewer are no sign of a shallow circuit, and not worth a propagation to find out

# What propagation may spend on all of a model's parities together, and on any one of them.
FULL = Limits(effort=30_000_000, edges=4_000_000)  # a few seconds, 200 MB, and 2 ms a row
_FULL_EACH = 1_000_000
QUICK = Limits(effort=6_000_000, edges=600_000, loss=1e-4)  # a second, and 0.3 ms a row
_QUICK_EACH = 200_000
# Shares of an output's mean square, at uniform angles, that truncation may lose.
CLOSE_LOSS = 0.01  # an RMS error of a tenth of their spread, about that of the rate in place of the noise
MOST_LOSS = 0.1  # a third of their spread; past it there is no twin
_SAMPLED_PARITIES = 8  # go at a time, so that a circuit far past the limit is refused quickly
_HOPELESS_LOSS = 0.3  # of those; the others could hardly bring it under the limit
_SURE_ERRORS = 3  # standard errors by which a smaller loss must pass the limit to be as hopeless


class Engines:
    """Those that could simulate a compiled model. Each is built when it is first needed.

    Args:
        compiled: The model.
        noises: The devices, or None for no noise.
        idle: Whether qubits decay while they wait.
        quick: Whether a close propagation may replace an exact engine that is slower.
    """

    def __init__(
        self, compiled: CompiledModel, noises: Sequence[Noise] | None, idle: bool = True, quick: bool = False
    ) -> None:
        self.compiled, self._noises, self._idle, self._quick = compiled, noises, idle, quick
        self._subsets = _parities(compiled.model)

    @cached_property
    def chosen(self) -> Engine:
        if self._propagates:
            return self._propagation
        if self.state is None:
            raise InputError(
                f"No twin can simulate this circuit: {self.obstacle}. Use fewer layers or qubits, or train "
                "on a cloud device with training.start: random."
            )
        return self.state

    @property
    def method(self) -> str:
        """The chosen one, in words."""
        if isinstance(self.chosen, PropagationEngine):
            return "exact Pauli propagation" if self.chosen.exact else "truncated Pauli propagation"
        if isinstance(self.chosen, VectorEngine):
            return "state vector"
        return "noiseless density matrix" if self._noises is None else "density matrix"

    @cached_property
    def shifting(self) -> Engine:
        """The one for shifted outputs."""
        if isinstance(self.chosen, VectorEngine) and self._density.work <= _SHIFTING_WORK:
            return self._density
        return self.chosen

    @cached_property
    def state(self) -> StateEngine | None:
        """The cheapest that holds the joint state of the read-outs, if one can."""
        circuit = self._circuit
        fitting: list[StateEngine] = []
        if self._noises is None and len(circuit.qubits) <= vector.MAX_WIDTH:
            fitting.append(VectorEngine(circuit))
            if len(circuit.qubits) <= _VECTOR_QUBITS:
                return fitting[0]
        if len(circuit.readout) <= density.MAX_WIDTH and self._density.width <= density.MAX_WIDTH:
            fitting.insert(0, self._density)
        return min(fitting, key=lambda engine: engine.work, default=None)

    @property
    def joint(self) -> StateEngine:
        """For the joint outcomes."""
        if self.state is None:
            raise InputError(
                f"The joint outcomes of this circuit need {self._density.width} qubits at once; the limit is "
                f"{density.MAX_WIDTH}. Read fewer qubits, or use fewer layers."
            )
        return self.state

    @property
    def joins_parities(self) -> bool:
        """Whether outcomes are better put together from all their parities than taken from `joint`."""
        outcomes = 2 ** len(self._circuit.readout)
        return self._propagates and (self.state is None or outcomes * self.chosen.work < self.state.work)

    @cached_property
    def loss(self) -> float:
        """The mean share of an output's mean square that propagation loses, at uniform angles.

        Deep in a noisy circuit that mean square is all from the last few layers, which says nothing of other
        angles. So the same circuit without noise has its say.
        """
        order = generator(0, "parities").permutation(len(self._subsets))
        losses = []
        for graph in self._propagation.graphs(tuple(self._subsets[index] for index in order)):
            losses.append(graph.loss)
            if len(losses) % _SAMPLED_PARITIES == 0 and _is_hopeless(losses):
                break
        own = fmean(losses)
        return (
            own if self._noises is None or not own else max(own, _noiseless(self.compiled, self._quick).loss)
        )

    @property
    def obstacle(self) -> str:
        return (
            f"a density matrix would need {self._density.width} qubits at once, past the limit of "
            f"{density.MAX_WIDTH}, and Pauli propagation would lose {self.loss:.0%} of the outputs' "
            f"variance, past the limit of {MOST_LOSS:.0%}"
        )

    @property
    def affordable(self) -> bool:
        """Whether every noise term is worth its time, beside the noiseless circuit and the rate."""
        if self._noises is None or (self._propagates and self.loss <= CLOSE_LOSS):
            return True
        if self.state is None:
            return False
        return self.state.work <= _QUICK_WORK or (
            self.state.work <= _WORTH_EXACTNESS * _noiseless(self.compiled).chosen.work
        )

    @cached_property
    def _propagates(self) -> bool:
        if self.state is None:
            return self.loss <= MOST_LOSS
        # A state goes backwards once for each parity, and a propagation once for all.
        is_quick = self.state.work * len(self._subsets) <= _QUICK_WORK
        # A noiseless tree or lattice has very few terms, and every copy and device shares the one search.
        is_large = len(self.compiled.qubits) > MAX_SIMULATED_QUBITS or self.compiled.model.is_wide
        if is_quick and (self._noises is not None or not is_large):
            return False
        if self._quick:
            return self.loss <= CLOSE_LOSS and self._propagation.work < self.state.work
        return self._propagation.exact and self._propagation.work < self.state.work

    @cached_property
    def _propagation(self) -> PropagationEngine:
        whole, effort = (QUICK, _QUICK_EACH) if self._quick else (FULL, _FULL_EACH)
        if self.state is not None:  # so that trying costs no more than a hundred of the state's rows
            effort = min(effort, self.state.work)
        count = len(self._subsets)
        limits = Limits(min(effort, whole.effort // count), whole.edges // count, whole.loss)
        return PropagationEngine(self._fused, self._subsets, limits)

    @cached_property
    def _density(self) -> DensityEngine:
        return DensityEngine(self._fused)

    @cached_property
    def _circuit(self) -> NativeCircuit:
        return Wiring.of(self.compiled.model).circuit if self._noises is None else self.compiled.native

    @cached_property
    def _fused(self) -> Fused:
        if self._noises is None:
            return Fused(self._circuit, None)
        calibration, beside = self.compiled.device.calibration, self.compiled.beside
        return Fused.of(self._circuit, calibration, self._noises, idle=self._idle, beside=beside)


def engines_for(compiled: CompiledModel, noises: Sequence[Noise] | None, idle: bool, quick: bool) -> Engines:
    """Without noise there are few faint terms, so `quick` would gain little."""
    return _noiseless(compiled) if noises is None else Engines(compiled, noises, idle, quick)


def is_simulable(compiled: CompiledModel) -> bool:
    """Whether some twin can train the model: at least the noiseless circuit, with the rate."""
    if len(compiled.qubits) <= MAX_SIMULATED_QUBITS:
        return True
    engines = _noiseless(compiled)
    return isinstance(engines.state, DensityEngine) or engines.loss <= MOST_LOSS


def too_wide(compiled: CompiledModel) -> str:
    """Why the model is not simulable."""
    return _noiseless(compiled).obstacle


def is_light(compiled: CompiledModel) -> bool:
    """Whether an exact state is cheap enough to run beside every measurement, for trims and audits."""
    noises = [compiled.device.noise] if compiled.device.has_chip else None
    states = _noiseless(compiled).state, engines_for(compiled, noises, True, False).state
    return all(state and state.work * compiled.model.settings <= _LIGHT_WORK for state in states)


def suits_a_fit(engines: Engines, share: float) -> bool:
    """Whether this `share` of a rate's samples is quick on an exact state, and shows the slope."""
    if len(engines.compiled.qubits) > _MAX_FITTED_QUBITS or engines.state is None:
        return False
    return engines.state.work * share <= WORK_A_SAMPLE


def has_small_cones(engines: Engines) -> bool:
    """Whether many read-outs each depend on few parts, so that a close propagation of them all is quick."""
    if len(engines.compiled.model.readout) < _MANY_READOUTS or not is_simulable(engines.compiled):
        return False
    return engines.loss <= CLOSE_LOSS and engines.chosen.work <= _QUICK_WORK


class _Costed(Protocol):
    @property
    def work(self) -> int: ...


def twin_seconds(twin: _Costed, rows: float, overhead: float = 0.0) -> float:
    """Roughly how long so many rows of outputs take, with `overhead` more work around each."""
    return rows * (twin.work + overhead) / _WORK_A_SECOND


def _is_hopeless(losses: list[float]) -> bool:
    """Whether a sample of the parities shows that all of them would lose too much."""
    error = stdev(losses) / len(losses) ** 0.5
    return fmean(losses) > min(_HOPELESS_LOSS, MOST_LOSS + _SURE_ERRORS * error)


def _noiseless(compiled: CompiledModel, quick: bool = False) -> Engines:
    """They depend on the model alone, so all its copies and devices share them."""
    known = _known_noiseless(compiled.model)
    if quick not in known:
        known[quick] = Engines(compiled, None, quick=quick)
    return known[quick]


@lru_cache(maxsize=4)
def _known_noiseless(model: Model) -> dict[bool, Engines]:
    return {}


def _parities(model: Model) -> Subsets:
    """All that the model's outputs are made of."""
    if model.observables is None:
        return tuple(1 << bit for bit in range(len(model.readout)))
    return tuple(sorted({subset for setting in model.observables.parities for subset in setting.subsets}))
