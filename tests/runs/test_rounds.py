"""One submission a round, and gradients from the learned twin."""

from dataclasses import replace

import numpy as np
import pytest

import hwqnn
from hwqnn.errors import InputError
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.prediction.experiment import Experiment
from hwqnn.runs import knowledge
from hwqnn.runs.learning import probe_work, read_probe
from hwqnn.runs.training import DeviceTraining
from hwqnn.training.evaluators import Estimate
from hwqnn.training.methods import twin_rounds
from hwqnn.training.methods.twin_rounds import MOST_MISS, _correction, sure_miss
from tests.jobs import load_job, small_job, small_setup

FROM_TWIN = ("training={steps: auto, batch: full, evaluations: auto, start: twin, starts: 2}",)
ALL_PURPOSES = (
    "data.validation=10",
    "training={steps: 8, evaluations: 2, patience: 9, shots: 400, optimizer: adam}",
)


class Killed(Exception):
    pass


def train(experiment, journal=None, distort=None, kill_after=None):
    journal = journal or Journal()
    executor = Executor(journal, experiment.device, experiment.backend, Wallet(experiment.job.budget))

    def measure(key, work):
        new = journal.is_complete(key) is None
        counts = executor.measure(key, work)
        if new and kill_after:
            raise Killed
        return counts

    if distort:
        sample = experiment.backend.sample
        experiment.backend.sample = lambda key, work: sample(key, distort(key, work))
    training = DeviceTraining(experiment, journal)
    records = [step for step in training.stages(measure, executor.allowance.covers) if step]
    return training, journal, records


def all_shared(*overrides):
    experiment = small_setup(*ALL_PURPOSES, *overrides)
    due = {"probes": {0: 50, 4: 800, 8: 400}, "checks": {0: 400, 4: 400, 8: 400}, "shared": (0, 4, 8)}
    return experiment.with_(schedule=replace(experiment.schedule, **due))


@pytest.mark.parametrize(
    "overrides", [(), FROM_TWIN, ("device=fake_garnet", "execution.copies=2", "training.shots=32")]
)
def test_by_default_a_run_waits_once_a_step_and_pays_its_quote(overrides):
    experiment = small_setup("training.evaluation_shots=64", *overrides)
    _, journal, _ = train(experiment)
    keys = journal.complete_keys()
    assert "round-0" in keys
    assert len(keys) == experiment.pricing.waits(experiment.rounds)
    assert vars(journal.spent()) == pytest.approx(vars(experiment.price))


def test_the_parts_of_a_round_measure_what_they_would_alone():
    shared, apart = all_shared(), all_shared()
    apart = apart.with_(schedule=replace(apart.schedule, shared=()))
    (mine, journal, records), (theirs, _, expected) = train(shared), train(apart)
    assert len(journal.complete_keys()) == 8 + 2
    assert vars(journal.spent()) == pytest.approx(vars(shared.price))
    assert [step.number for step in records] == list(range(9))
    for found, wanted in zip(records, expected, strict=True):
        assert found.figures.keys() == wanted.figures.keys()
        for name in found.figures.keys() & {"train_loss", "test_loss", "validation_loss", "batch_loss"}:
            assert found.figures[name] == pytest.approx(wanted.figures[name], abs=0.02)
    for found, wanted in zip(mine.known.probes, theirs.known.probes, strict=True):
        assert (found.step, found.shots) == (wanted.step, wanted.shots)
        np.testing.assert_allclose(found.copies[1].frequencies, wanted.copies[1].frequencies, atol=0.3)
        assert found.rate.value == pytest.approx(wanted.rate.value, abs=0.02)


@pytest.mark.parametrize(
    ("overrides", "checks"), [(FROM_TWIN, 0), (("training.steps=12",), 0), (("training.steps=16",), 5)]
)
def test_a_run_pays_for_no_check_that_could_not_stop_it(overrides, checks):
    experiment = small_setup("data.validation=10", *overrides)
    assert len(experiment.schedule.checks) == checks
    assert ("validation" in experiment.pricing.parts(experiment.rounds)) == bool(checks)


def test_an_evaluation_shares_no_round_at_many_times_its_shots():
    experiment = small_setup("training={shots: 20000, evaluation_shots: 10, optimizer: adam}")
    assert 4 not in experiment.schedule.shared


def scrambled(key, work):
    """From the first round on, the device turns its gates by other angles than it is sent."""
    return work if key.startswith("probe") else replace(work, angles=0.6 * work.angles)


@pytest.mark.parametrize(
    ("setup", "distort"),
    [
        (lambda: all_shared("mismatch.angle_error=0.2"), None),
        (lambda: small_setup(*FROM_TWIN, "mismatch.angle_error=0.2"), None),
        (lambda: small_setup(*FROM_TWIN), scrambled),
    ],
)
def test_a_kill_after_every_measurement_changes_nothing(setup, distort):
    unbroken, reference, _ = train(setup(), distort=distort)
    journal, experiment = Journal(), setup()
    for attempt in range(len(reference.complete_keys())):
        with pytest.raises(Killed):
            train(experiment, journal, None if attempt else distort, kill_after=True)
    resumed, _, _ = train(experiment, journal)
    np.testing.assert_array_equal(resumed.state.weights, unbroken.state.weights)
    assert journal.steps() == reference.steps()
    assert journal.spent() == reference.spent()


def test_after_the_twin_the_device_measures_no_shifted_angle(tmp_path):
    run = hwqnn.run(small_job(*FROM_TWIN), tmp_path)
    assert run.spent.submissions == 4
    assert run.result.settings.gradient == "twin"
    assert "Gradients come from the learned twin" in str(run)
    assert "Gradients come from the learned twin" in run.report().html


@pytest.mark.parametrize(("trim", "slow_twin"), [(True, False), (False, False), (False, True)])
def test_the_twins_steps_make_up_for_errors_in_the_angles(trim, slow_twin, monkeypatch):
    if slow_twin:
        monkeypatch.setattr(knowledge, "_QUICK_WORK", 0)
    settings = (*FROM_TWIN, "execution.copies=1", "training.evaluation_shots=4000", "training.shots=1000")
    losses = {}
    for error in (0.001, 0.3):
        experiment = small_setup(*settings, f"mismatch.angle_error={error}", f"execution.trim={trim}")
        training, _, records = train(experiment)
        assert training.fallback is None
        losses[error] = [records[at].figures["train_loss"] for at in (0, -1)]
    assert losses[0.3][1] == pytest.approx(losses[0.001][1], abs=0.003)
    assert trim or losses[0.3][0] > losses[0.001][0] + 0.01


def test_a_twin_that_misses_gives_way_to_parameter_shift(caplog):
    experiment = small_setup(*FROM_TWIN)
    training, journal, records = train(experiment, distort=scrambled)
    assert "use the device's own gradients" in caplog.text
    assert "step-2" in journal.complete_keys()
    assert records[-1].figures["train_loss"] < records[0].figures["train_loss"] - 0.02
    assert training.state.step > experiment.schedule.steps


@pytest.mark.parametrize(("share", "falls_back"), [(1.0, False), (1.6, True)])
def test_the_fallback_keeps_to_the_budget(share, falls_back):
    one_round = (*FROM_TWIN, "training.steps=1")
    budget = share * small_setup(*one_round).price.usd
    training, journal, _ = train(small_setup(*one_round, f"budget.usd={budget}"), distort=scrambled)
    assert training.finished
    assert journal.spent().usd <= budget + 1e-9
    assert ("budget held no step" not in training.fallback.explanation) == falls_back


@pytest.fixture
def failing_twin(monkeypatch):
    """The twin misses the first round."""
    monkeypatch.setattr(twin_rounds, "sure_miss", lambda measured, expected: np.ones(len(expected)))


def test_from_a_random_start_the_fallback_is_a_whole_training(failing_twin):
    settings = ("training={steps: auto, batch: auto, evaluations: auto}", "execution.copies=1")
    training, _, _ = train(small_setup(*settings, "training.gradient=twin"))
    fallback, usual = training.fallback.schedule, small_setup(*settings).schedule
    assert fallback.learning_rates[fallback.skipped] == usual.learning_rates[0]
    assert fallback.steps - fallback.skipped == pytest.approx(usual.steps, abs=2)
    assert training.gain is not None and fallback.first_shots  # though the first score was another schedule's


@pytest.mark.parametrize("steps", [1, 20])
def test_a_run_that_fell_back_is_reported_against_its_new_schedule(steps, failing_twin, tmp_path):
    job = small_job(*FROM_TWIN, f"training.steps={steps}", "execution.copies=1", "forecast.members=0")

    def interrupt(step):
        if step.number == 2:
            raise Killed

    with pytest.raises(Killed):
        hwqnn.run(job, tmp_path, on_step=interrupt)
    so_far = hwqnn.open_run(tmp_path).result
    result = hwqnn.resume(tmp_path).result
    assert f"after step 2 of {result.steps_done};" in so_far.comparison.verdict
    assert hwqnn.status(tmp_path).steps == result.steps_done
    assert not any("validation" in finding for finding in result.comparison.findings)
    assert result.comparison.gradient is not None
    told = any("above the quote" in finding for finding in result.comparison.findings)
    assert told == (steps == 1) == (result.spent.usd > result.cost.usd)


def test_a_model_too_wide_for_the_twin_says_so():
    wide = ("device=fake_kingston", "model={qubits: 24, layers: 8}", "execution.copies=1")
    with pytest.raises(InputError, match="gradient is twin, but"):
        _ = small_setup(*wide, "training.gradient=twin").schedule


def test_shot_noise_is_neither_a_miss_nor_corrected_for():
    rng = np.random.default_rng(4)
    twin = rng.uniform(0.1, 0.9, (300, 60, 1))
    shots = np.array(16)
    alike = Estimate.of(rng.binomial(shots, twin), shots)
    assert np.mean(sure_miss(alike, twin) > 0) < 0.01
    assert np.sqrt(np.mean(_correction(alike, twin) ** 2)) < 0.2 * np.sqrt(alike.variance.mean())
    error = 0.05 - 0.3 * (twin - 0.5)
    tilted = Estimate.of(rng.binomial(1000, (twin + error)[:, :30]), np.array(1000))
    assert np.sqrt(np.mean((_correction(tilted, twin) - error) ** 2)) < 0.01


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 8])
def test_shot_noise_is_no_miss_in_a_small_batch(rows):
    rng = np.random.default_rng(5)
    twin = rng.uniform(0.1, 0.9, (4000, rows, 1))
    shots = np.array(16)
    assert np.mean(sure_miss(Estimate.of(rng.binomial(shots, twin), shots), twin) > MOST_MISS) < 0.002


def test_large_errors_in_the_angles_leave_no_copy_in_a_false_minimum():
    """From zero errors alone, one of these copies ends in one."""
    mismatch = "mismatch={noise_scale: 1.6, angle_error: 0.3}"
    experiment = Experiment(load_job("quickstart", ["simulator=twin", mismatch, "seed=102"]))
    copies = experiment.placement.everywhere
    work = probe_work(experiment, copies, 69, 0.0)
    probe, _ = read_probe(experiment, copies, work, experiment.backend.sample("probe-0-0", work), 0)
    assert probe.unexplained < 0.01


def test_a_regression_is_scored_with_more_shots():
    regression = small_setup(*FROM_TWIN, "data.source=diabetes")
    assert regression.schedule.evaluations[2] == 2 * small_setup(*FROM_TWIN).schedule.evaluations[2]
