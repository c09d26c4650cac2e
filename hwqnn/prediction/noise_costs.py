"""What the rate costs a job, in closed form from the papers' law ỹ = (1 − p̃)·y + p̃/2 + offset.

See docs/reference/theory.md.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from hwqnn.arrays import Floats
from hwqnn.model.head import LinearHead
from hwqnn.placement.placement import Placement
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.prediction import AGREEMENT, PRECISION, NoiseCost, Spread
from hwqnn.training.evaluators import Estimate
from hwqnn.twin.output_rate import output_rate
from hwqnn.twin.rate import Rate, decay

_SHOTS = np.unique(np.geomspace(1, 1e7, 1000).round()).astype(int).tolist()  # under 2% apart
_SLOPE_ROWS = 32
_FAINTEST = 1e-6  # of the signal; keeps a factor on the shots finite
_MOST_OUTPUTS = 4000  # rows times copies, in the search for the shots

Costs = dict[str, float]


class NoiseLaw:
    """The costs of noise at fixed weights, by name.

    - `added_loss` is 𝓛(ỹ) − 𝓛(y) on the training rows. For the square loss, labels of 0 and 1 and no
      offset, that is p̃(1 − p̃)·mean|y − t| + p̃²/4 − (2p̃ − p̃²)·𝓛(y).
    - `gradient` is the share of each ∂y/∂θ that is left, 1 − p̃.
    - `shots` is the least K at which 99% of rows get the class that unlimited shots would give. With one
      read-out, mean Φ(|ỹ − ½|·√(K/(ỹ(1 − ỹ)))) = 0.99. For a regression, it is where the shots' RMS error
      is a tenth of the labels' standard deviation.
    """

    def __init__(self, experiment: Experiment, weights: Floats) -> None:
        trainer = experiment.trainer
        self._experiment = experiment
        self._objective = trainer.objective
        self._weights = weights
        splits = [split for split in trainer.evaluated.values() if len(split)]
        self._scored = splits[0]  # the test rows, where they stand in for the training rows
        self._angles = experiment.model.angle_map(weights, np.concatenate([split.rows for split in splits]))
        self._ideal = experiment.placement.ideal.at(self._angles)
        self.noiseless_loss = self._loss(self._ideal)

    def closed_form(self, placement: Placement, rates: Sequence[Rate], scale: float = 1.0) -> Costs:
        """From each copy's rate alone, with −ln(1 − p̃) multiplied by `scale`."""
        lines = [output_rate(*pair).by_readout for pair in zip(placement.copies, rates, strict=True)]
        totals, offsets = np.moveaxis(np.array(lines), -1, 0)[:, :, None]
        kept = (1 - totals) ** scale
        return self._costs(0.5 + kept * (self._ideal - 0.5) + scale * offsets, kept.mean())

    def on_twins(self, placement: Placement) -> Costs:
        """The same with every term of the `placement`'s noise, and no law."""
        twins = [placement.twin(copy) for copy in placement.everywhere]
        exact = self._experiment.placement.ideal.slopes(self._angles[:_SLOPE_ROWS])[1]
        noisy = np.mean([twin.slopes(self._angles[:_SLOPE_ROWS])[1] for twin in twins], axis=0)
        kept = (noisy * exact).sum() / max((exact**2).sum(), 1e-300)
        return self._costs(np.stack([twin.at(self._angles) for twin in twins]), kept)

    @property
    def exceptions(self) -> dict[str, str]:
        """Why the law does not give some cost of this job."""
        if isinstance(self._experiment.model.head, LinearHead):
            return {"added_loss": "the trained head undoes the contraction, so noise costs shots instead"}
        if self._experiment.job.execution.mitigation:
            return {"added_loss": "mitigation undoes some of it, at a cost in shots"}
        return {}

    def _costs(self, outputs: Floats, kept: float) -> Costs:
        """From the outputs (copies, rows, readouts)."""
        copies, rows = outputs.shape[:2]
        turns = np.arange(int(np.clip(_MOST_OUTPUTS // rows, 1, copies)))[:, None]
        dealt = outputs[(np.arange(rows) + turns) % copies, np.arange(rows)]
        return {
            "added_loss": self._loss(outputs) - self.noiseless_loss,
            "gradient": float(kept),
            "shots": self._shots(dealt.reshape(-1, outputs.shape[-1])),
        }

    def _loss(self, outputs: Floats) -> float:
        scored = Estimate.exact(outputs[..., : len(self._scored), :])
        return float(self._objective.mean_loss(self._weights, scored, self._scored).mean())

    def _shots(self, outputs: Floats) -> int:
        decoder, variance = self._objective.decoder, (outputs * (1 - outputs)).clip(0)
        if not decoder.labels.classes:
            errors = decoder.value_errors(self._weights, outputs, variance)
            allowed = PRECISION * decoder.labels.values(self._scored.targets).std(axis=0)
            return int(np.ceil(np.mean((errors / np.maximum(allowed, 1e-12)) ** 2)).clip(1, _SHOTS[-1]))

        def agreement(shots: int) -> float:
            return decoder.certainty(self._weights, outputs, variance / shots).mean()

        return _SHOTS[bisect_left(_SHOTS[:-1], AGREEMENT, key=agreement)]


def noise_costs(experiment: Experiment, weights: Floats, typical: Spread | None) -> dict[str, NoiseCost]:
    """The median over the members' `weights` at the forecast's rate, and the range at `typical` ones."""
    placement = experiment.placement
    scales = _scales(placement, typical)
    laws = [NoiseLaw(experiment, member) for member in weights]
    cases = [[law.closed_form(placement, placement.rates, scale) for law in laws] for scale in scales]
    costs = {}
    for name in cases[0][0]:
        values = np.array([[case[name] for case in at_scale] for at_scale in cases])
        costs[name] = NoiseCost(value=float(np.median(values[0])), low=values.min(), high=values.max())
    return costs | {name: NoiseCost(reason=reason) for name, reason in laws[0].exceptions.items()}


def rate_costs(experiment: Experiment, typical: Spread | None) -> dict[str, NoiseCost]:
    """What follows from the outputs' rates alone, for a circuit whose ideal outputs nobody can work out.

    `shot_factor` is 1/(1 − p̃)² for the median output: the shots that match one noiseless shot's precision.
    """
    placement = experiment.placement
    lines = [output_rate(*pair).by_readout for pair in zip(placement.copies, placement.rates, strict=True)]
    kept = (1 - np.array(lines)[..., 0].ravel()) ** np.array(_scales(placement, typical))[:, None]
    cases = {"gradient": kept.mean(axis=1), "shot_factor": np.median(kept, axis=1).clip(_FAINTEST) ** -2}
    return {
        name: NoiseCost(value=values[0], low=values.min(), high=values.max())
        for name, values in cases.items()
    }


def _scales(placement: Placement, typical: Spread | None) -> list[float]:
    """Factors on the believed −ln(1 − p̃): 1, and then those of the ends of the `typical` range."""
    believed = decay(placement.rate.total)
    if typical and believed > 0:
        return [1.0, decay(typical.low) / believed, decay(typical.high) / believed]
    return [1.0]
