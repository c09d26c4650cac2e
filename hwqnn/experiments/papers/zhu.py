"""Zhu's Figures 3, 4 and S1–S4: the generalization gap against uploads, learning rate and sample size.

See docs/reference/experiments.md.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hwqnn.data.dataset import load_samples
from hwqnn.errors import InputError
from hwqnn.experiments.papers.ensemble import suits
from hwqnn.experiments.papers.study import Arm, Claim, Panel, Results, Study
from hwqnn.job.job import Job

DATASETS = {"breast_cancer": "Breast cancer", "mnist": "MNIST", "fashion_mnist": "Fashion-MNIST"}
_TRAIN = 500  # the paper's training rows, for images
_TEST = 2000  # and its test rows
_SAMPLE_SIZES = (100, 500, 1000)  # the training rows of Figure S1
_FEWEST_TEST = 200  # kept for testing where a folder has fewer images than the paper used
_UPLOADS = (2, 4, 6, 8, 16)
_RATES = (0.01, 0.025, 0.035, 0.05, 0.1)
_IMAGE_SPREAD = 0.2
_CHOICES = (
    "Unless --set changed them: 4 qubits take all 30 or 16 features, for 5,000 steps on the square loss of "
    "P(1). Images are averaged over blocks of 7×7 pixels.",
    "Features are centred, with a spread of 0.05 radians, or 0.2 for images. Of 0.025, 0.05, 0.1 and 0.2, "
    "that is the widest at which 16 uploads beat guessing by 20 points, on seeds from 1000 up.",
)


class _Seeds(NamedTuple):
    """For the arms that a claim on each setting compares, and for those that are only drawn."""

    uploads: int
    rates: int
    sizes: int
    drawn: int


_PAPERS_SEEDS = _Seeds(uploads=5, rates=10, sizes=5, drawn=5)
# The gaps differ by less than they scatter. These counts follow from the scatter on other seeds.
_DECISIVE_SEEDS = _Seeds(uploads=100, rates=800, sizes=20, drawn=10)


@dataclass(frozen=True)
class _Arms:
    """One data set's arms, by the value that each varies."""

    name: str
    guess: float  # the commoner class's share of the rows
    uploads: dict[int, Arm]
    rates: dict[float, Arm]
    sizes: dict[int, Arm]
    notes: tuple[str, ...]


def study(job: Mapping[str, Any], seeds: int | None, folders: Mapping[str, str | None]) -> Study:
    """`folders` has the data sets to use, each image set with its IDX folder or, for OpenML, None."""
    side_by_side = suits(Job.parse(job))
    counts = _DECISIVE_SEEDS if side_by_side else _PAPERS_SEEDS
    if seeds:
        counts = _Seeds(seeds, seeds, seeds, seeds)
    sets = [_arms(job, source, folder, counts) for source, folder in folders.items()]
    arms = [
        arm for each in sets for group in (each.uploads, each.rates, each.sizes) for arm in group.values()
    ]
    return Study(
        "Zhu et al., Optimizer-Dependent Generalization Bound for Quantum Neural Networks",
        job,
        tuple(sorted(arms, key=lambda arm: -arm.settings["model.layers"])),
        tuple(sorted((panel for each in sets for panel in _panels(each)), key=lambda panel: panel.figure)),
        lambda results: [claim for each in sets for claim in _claims(each, results)],
        (*_CHOICES, *(note for each in sets for note in each.notes)),
        lambda results: [_learning(each, results) for each in sets],
        side_by_side,
    )


def _arms(job: Mapping[str, Any], source: str, folder: str | None, seeds: _Seeds) -> _Arms:
    data: dict[str, Any] = {"data.source": source}
    sizes, notes = {}, []

    def arm(label: str, layers: int, rate: float, count: int) -> Arm:
        return Arm(label, data | {"model.layers": layers, "training.learning_rate": rate}, count)

    if source != "breast_cancer":
        data |= {"data.folder": folder, "data.classes": [0, 1]}  # in Fashion-MNIST, T-shirts and trousers
        if Job.parse(job).data.spread == Job.load("zhu").data.spread:
            data["data.spread"] = _IMAGE_SPREAD
    labels = load_samples(Job.load(job, data).data).labels.values
    rows = len(labels)
    if source != "breast_cancer":
        if rows < _TRAIN + 2 * _FEWEST_TEST:
            raise InputError(f"{folder} has {rows} images of classes 0 and 1; expected at least 900.")
        data |= {"data.train": _TRAIN, "data.test": min(_TEST, rows - _TRAIN)}
        largest = min(_SAMPLE_SIZES[-1], rows - _FEWEST_TEST)
        for size in (*_SAMPLE_SIZES[:-1], largest):
            base = arm(f"m = {size:,}", 16, 0.1, seeds.sizes)
            sizes[size] = replace(
                base, settings={**base.settings, "data.train": size, "data.test": min(_TEST, rows - largest)}
            )
        if rows < _SAMPLE_SIZES[-1] + _TEST:
            notes.append(
                f"{DATASETS[source]} has only {rows:,} rows here, so it tests on {data['data.test']:,}, and "
                f"Figure S1 trains on up to {largest:,} and tests on {rows - largest:,}."
            )
    uploads = {
        layers: arm(f"L = {layers}", layers, 0.01, seeds.uploads if layers in (2, 16) else seeds.drawn)
        for layers in _UPLOADS
    }
    rates = {
        rate: arm(f"η = {rate}", 8, rate, seeds.rates if rate in (0.01, 0.1) else seeds.drawn)
        for rate in _RATES
    }
    guess = np.unique(labels, return_counts=True)[1].max() / rows
    return _Arms(DATASETS[source], guess, uploads, rates, sizes, tuple(notes))


def _panels(arms: _Arms) -> Iterator[Panel]:
    uploads = tuple(arms.uploads[layers] for layers in (2, 8, 16))
    rates = tuple(arms.rates[rate] for rate in (0.01, 0.05, 0.1))
    gap, errors = (
        {"curve": "gap", "axis": "test − training loss"},
        {"curve": "train_error", "dashed": "test_error", "axis": "error; test dashed"},
    )
    yield Panel("Figure 3", arms.name, uploads, **gap)
    yield Panel("Figure 4", arms.name, rates, **gap)
    if arms.sizes:
        yield Panel("Figure S1", arms.name, tuple(arms.sizes.values()), **gap)
    yield Panel("Figure S2", arms.name, rates, **errors)
    yield Panel("Figure S3", arms.name, uploads, **errors)
    yield Panel("Figure S4, by learning rate", arms.name, tuple(arms.rates.values()), **gap)
    yield Panel("Figure S4, by uploads", arms.name, tuple(arms.uploads.values()), **gap)


def _learning(arms: _Arms, results: Results) -> str:
    """A gap says little of a model that has learned nothing."""
    train, test = (results.final(arms.uploads[16], f"{split}_accuracy").mean() for split in ("train", "test"))
    return (
        f"{arms.name}: with 16 uploads, {train:.1%} of training rows and {test:.1%} of test rows are right. "
        f"Guessing scores {arms.guess:.1%}."
    )


def _claims(arms: _Arms, results: Results) -> Iterator[Claim]:
    few, many, slow, fast = (
        results.curves(arm, "gap")
        for arm in (arms.uploads[2], arms.uploads[16], arms.rates[0.01], arms.rates[0.1])
    )
    middle = many.shape[1] // 2
    slow_scatter, fast_scatter = (np.abs(gap[:, -1] - np.median(gap[:, -1])) for gap in (slow, fast))
    rows = [
        ("Figure 3", "More uploads widen the gap", "last gap, L = 16 less L = 2", many[:, -1] - few[:, -1]),
        (
            "Figure 3",
            "At L = 16 the gap keeps growing",
            "last gap less the gap halfway",
            many[:, -1] - many[:, middle],
        ),
        (
            "Figure 4",
            "A higher learning rate widens the gap",
            "last gap, η = 0.1 less η = 0.01",
            fast[:, -1] - slow[:, -1],
        ),
        (
            "Figure S4",
            "It also scatters the gap",
            "distance from the median gap, η = 0.1 less η = 0.01",
            fast_scatter - slow_scatter,
        ),
    ]
    if arms.sizes:
        small, *_, large = arms.sizes.values()
        narrowing = results.final(small, "gap") - results.final(large, "gap")
        rows.append(
            (
                "Figure S1",
                "More rows narrow the gap",
                f"last gap, {small.label} less {large.label}",
                narrowing,
            )
        )
    for source, statement, measure, values in rows:
        yield Claim.judge(f"{source}, {arms.name}", statement, measure, values)
