"""The one place that decides whether the twin is cheap enough, and which twin to use.

See docs/reference/noise.md.
"""

from collections.abc import Sequence

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.devices.noise import Noise
from hwqnn.twin.engines.density import MAX_WIDTH
from hwqnn.twin.output_rate import for_outputs
from hwqnn.twin.rate import estimate_rate, estimate_rates
from hwqnn.twin.twin import Twin

MAX_SIMULATED_QUBITS = 20
_WORK_A_SECOND = 1e11 / 60
_LIGHT_WORK = 100_000
_QUICK_WORK = 300_000  # about 0.15 ms a row
_SEARCH_WORK = 5_000
_WORTH_EXACTNESS = 8


def affordable_twin(compiled: CompiledModel, draws: Sequence[Noise] | None = None) -> Twin:
    """The exact twin, unless it is slow and a state vector with the rate is many times quicker."""
    exact = Twin(compiled, draws=draws)
    if exact.work <= _QUICK_WORK or exact.method != "density matrix":
        return exact
    if exact.width <= MAX_WIDTH and exact.work <= _WORTH_EXACTNESS * Twin(compiled, rate=0.0).work:
        return exact
    if draws:
        return Twin(compiled, rate=for_outputs(compiled, estimate_rates(compiled, draws)), draws=draws)
    return Twin(compiled, rate=for_outputs(compiled, estimate_rate(compiled).total))


def quick_twin(twin: Twin, rate: float) -> Twin:
    """For a search among many trainings: `twin` where it is quick, else a state vector with its `rate`."""
    if twin.work * twin.model.readouts <= _SEARCH_WORK:
        return twin
    return min(twin, Twin(twin.compiled, rate=for_outputs(twin.compiled, rate)), key=lambda each: each.work)


def is_simulable(compiled: CompiledModel) -> bool:
    """Whether some twin can train the model: it has few qubits, or needs few of them at once."""
    return len(compiled.qubits) <= MAX_SIMULATED_QUBITS or Twin(compiled).width <= MAX_WIDTH


def too_wide(compiled: CompiledModel) -> str:
    return (
        f"the twin would need {Twin(compiled).width} of the circuit's {len(compiled.qubits)} qubits at "
        f"once, and past {MAX_SIMULATED_QUBITS} qubits it holds at most {MAX_WIDTH}"
    )


def is_light(compiled: CompiledModel) -> bool:
    """Whether the exact twin is cheap enough to run beside every measurement, for trims and audits."""
    return is_simulable(compiled) and max(Twin(compiled, rate=0.0).work, Twin(compiled).work) <= _LIGHT_WORK


def twin_seconds(twin: Twin, rows: float, overhead: float = 0.0) -> float:
    """Roughly how long so many rows of outputs take, with `overhead` more work around each."""
    return rows * (twin.work + overhead) / _WORK_A_SECOND
