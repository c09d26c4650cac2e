"""The expected gap, the costs of noise and the advice, against retraining, sampling and plain formulas."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import hwqnn
from hwqnn.cli.app import app
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.prediction.forecast import simulate
from hwqnn.prediction.gap import expected_gap, newton_moves
from hwqnn.prediction.noise_costs import NoiseLaw
from hwqnn.prediction.prediction import Prediction
from hwqnn.training.evaluators import Estimate

CANCER = {"source": "breast_cancer", "features": 4, "train": 40, "test": 200}


def job(**changes):
    fields = {
        "device": "depolarizing:0.02",
        "simulator": "twin",
        "data": CANCER,
        "model": {"qubits": 2, "layers": 3},
        "training": {"steps": 12, "batch": 32, "shots": 200, "optimizer": "gauss-newton", "evaluations": 1},
        "execution": {"copies": 1},
        "forecast": {"members": 1},
    }
    return Job.load(fields, {name.replace("__", "."): value for name, value in changes.items()})


def gap_of(experiment):
    return expected_gap(experiment, simulate(experiment)).expected


@pytest.mark.parametrize("weights", [5, 30])
def test_the_moves_are_those_of_a_solve_for_each_row(weights):
    rng = np.random.default_rng(weights)
    gradients = rng.normal(size=(7, weights))
    roots = rng.normal(size=(7, 2, weights))
    diagonal = rng.uniform(0.1, 2, weights)
    for row, move in enumerate(newton_moves(gradients, roots, diagonal)):
        others = sum(root.T @ root for root in np.delete(roots, row, axis=0))
        assert (others + np.diag(diagonal)) @ move == pytest.approx(gradients[row])


@pytest.mark.parametrize(
    "changes",
    [
        {"training__loss": "cross-entropy"},
        {"training__optimizer": "adam", "training__steps": 40, "training__loss": "fidelity"},
        {"training__optimizer": "sgd", "training__learning_rate": 0.02},
        {"model__encoding": "linear", "data__features": "all"},
    ],
    ids=["cross-entropy", "no curvature", "a short run", "a head"],
)
def test_the_expected_gap_is_near_that_of_trainings_on_swapped_halves(changes):
    """Each half is the other's test rows, so that rows which are simply hard cancel."""
    first = Experiment(job(**changes, data__train=80))
    expected, observed = [], []
    for seed in range(8):
        settings = first.job.with_(seed=seed)
        data = Experiment(settings, samples=first.samples).data
        by_class = np.lexsort((np.random.default_rng(seed).random(80), data.train.targets[:, 0]))
        halves = [
            data.train.take(by_class[first_row::2]) for first_row in (0, 1)
        ]  # stratified, as a split is
        for train, test in (halves, halves[::-1]):
            half = replace(data, train=train, test=test)
            experiment = Experiment(settings, data=half, placement=first.placement)
            history = simulate(experiment)
            expected.append(expected_gap(experiment, history).expected)
            weights, twin = history.weights[0], experiment.placement.twin()
            new, trained = (
                experiment.trainer.objective.mean_loss(
                    weights, Estimate.exact(twin.outputs(weights, s.rows)), s
                )
                for s in (test, train)
            )
            observed.append(new - trained)
    assert 0.5 < np.mean(expected) / np.mean(observed) < 2


def test_no_test_row_has_a_say_in_the_expected_gap():
    first = Experiment(job())
    test = first.data.test
    spoilt = replace(first.data, test=replace(test, rows=-test.rows, targets=1 - test.targets))
    first = first.pinned(schedule=first.schedule.exact())
    second = Experiment(first.job, data=spoilt, schedule=first.schedule)
    assert gap_of(second) == gap_of(first) > 0


def test_the_closed_forms_match_the_square_loss_and_drawn_shots():
    experiment = Experiment(job())
    placement, data = experiment.placement, experiment.data
    weights = simulate(experiment).weights[0]
    law = NoiseLaw(experiment, weights)
    costs = law.closed_form(placement, placement.rates)
    rate = placement.rate.total
    errors = np.abs(placement.ideal.outputs(weights, data.train.rows) - data.train.targets)
    added = rate * (1 - rate) * errors.mean() + rate**2 / 4 - rate * (2 - rate) * (errors**2).mean()
    assert costs["added_loss"] == pytest.approx(added)
    assert costs == pytest.approx(law.on_twins(placement))

    noisy = placement.twin().outputs(weights, np.vstack([data.train.rows, data.test.rows]))
    shots = costs["shots"] | 1  # odd, for no ties
    drawn = np.random.default_rng(0).binomial(shots, noisy, (500, *noisy.shape)) / shots
    assert ((drawn > 0.5) != (noisy > 0.5)).mean() == pytest.approx(0.01, rel=0.1)


def test_a_regressions_shots_leave_a_tenth_of_the_labels_spread():
    experiment = Experiment(job(data__source="diabetes"))
    placement, train = experiment.placement, experiment.data.train
    weights = simulate(experiment).weights[0]
    shots = NoiseLaw(experiment, weights).closed_form(placement, placement.rates)["shots"]
    noisy = placement.twin().outputs(weights, train.rows)
    drawn = np.random.default_rng(0).binomial(shots, noisy, (200, *noisy.shape)) / shots
    assert np.sqrt(np.mean((drawn - noisy) ** 2)) == pytest.approx(train.targets.std() / 10, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "word"),
    [({"model__head": "linear"}, "head"), ({"execution__mitigation": "rescale"}, "mitig")],
)
def test_a_closed_form_that_does_not_apply_says_why(changes, word):
    prediction = Prediction.of(Experiment(job(**changes)))
    added = prediction.noise_costs["added_loss"]
    assert added.value is None and word in added.reason and added.reason in prediction.summary()


def test_a_run_checks_each_estimate_and_folds_the_vacuous_bounds_away(tmp_path):
    settings = job(device="fake_manila", mismatch__noise_scale=3, noise="calibrated", training__shots=2000)
    found = hwqnn.run(settings, tmp_path / "run")
    result = found.result
    added, gradient = (result.comparison.noise_costs[name] for name in ("added_loss", "gradient"))
    assert gradient.value == pytest.approx(gradient.measured, rel=0.05)
    assert added.learned == pytest.approx(added.measured, abs=0.003)  # three standard errors of the shots
    assert bool(added.reason) == (added.value != pytest.approx(added.learned, rel=0.1))
    assert added.value > 2 * result.noise_costs["added_loss"].value

    front, folded = (
        (tmp_path / "run" / "report.html").read_text("utf-8").split("Bounds that say nothing of this run")
    )
    published = result.bounds["generalization"].published
    assert published.vacuous and published.text in folded
    for text in (front, found.summary()):
        assert f"{result.expected_gap:.4f}" in text and published.text not in text
    assert not re.search(r"\de\+\d", Prediction(**dict(result)).summary())


def test_more_noise_brings_shallower_advice():
    jobs = [job(device=f"depolarizing:{rate}", model__qubits=4, data__train=150) for rate in (0.001, 0.08)]
    quiet, loud = (hwqnn.advise(each, layers=[1, 4]) for each in jobs)
    assert loud.layers < quiet.layers
    deepest = loud.depths[-1]
    assert deepest.noiseless_loss < deepest.train_loss < deepest.test_loss
    assert loud.plot().axes[0].lines[0].get_ydata()[-1] == deepest.test_loss


def test_a_higher_target_needs_more_and_then_is_out_of_reach():
    settings = job(data__source="circle", data__features="all", data__train=60)
    usual = hwqnn.advise(settings, layers=[4]).needs
    low, high = (hwqnn.advise(settings, layers=[4], target=usual.ceiling + by) for by in (-0.15, 0.03))
    assert (low.needs.rows, low.needs.shots) < (usual.rows, usual.shots)
    assert high.needs.rows is None and "out of this model's reach" in high.summary()


def test_the_commands_print_advice_and_every_bound(tmp_path):
    path, chart = tmp_path / "job.json", tmp_path / "depth.svg"
    path.write_text(json.dumps(job().document()))
    result = CliRunner().invoke(
        app, ["advise", str(path), "--layers", "1,2", "--chart", str(chart), "--json"]
    )
    assert [depth["layers"] for depth in json.loads(result.stdout)["depths"]] == [1, 2]
    assert "<svg" in chart.read_text("utf-8")
    assert "Excess risk" in CliRunner().invoke(app, ["predict", str(path), "--bounds"]).stdout


@pytest.mark.parametrize(
    ("changes", "options", "word"),
    [
        ({}, {"target": 95}, "0.95"),
        ({}, {"layers": []}, "depths"),
        ({}, {"layers": [0]}, "layers"),
        ({"training__steps": 0}, {}, "nothing is trained"),
    ],
)
def test_advice_refuses_bad_input(changes, options, word):
    with pytest.raises(hwqnn.InputError, match=word):
        hwqnn.advise(job(**changes), **options)
