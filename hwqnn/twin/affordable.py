"""The twins that training uses. `choice` says which, and where the rate must stand in for the noise."""

from collections.abc import Sequence

from hwqnn.compiler.compiled import CompiledModel
from hwqnn.devices.noise import Noise
from hwqnn.twin.output_rate import for_outputs
from hwqnn.twin.rate import estimate_rate, estimate_rates
from hwqnn.twin.twin import Twin


def affordable_twin(compiled: CompiledModel, draws: Sequence[Noise] | None = None) -> Twin:
    """With every noise term, unless that is slow or impossible. Then the noiseless circuit and the rate."""
    twin = Twin(compiled, draws=draws, quick=True)
    if twin.engines.affordable:
        return twin
    if draws:
        return Twin(compiled, rate=for_outputs(compiled, estimate_rates(compiled, draws)), draws=draws)
    return Twin(compiled, rate=for_outputs(compiled, estimate_rate(compiled).total))


def quick_twin(twin: Twin, rate: float) -> Twin:
    """For a search among many trainings: the noiseless twin with the `rate`, unless `twin` is quicker.

    The winner then goes on with every noise term, and ends as well as after a search with them.
    """
    return min(twin, Twin(twin.compiled, rate=for_outputs(twin.compiled, rate)), key=lambda each: each.work)
