"""A run notices a loss of signal from its steps' own counts."""

import numpy as np
import pytest

import hwqnn
from hwqnn import RunStopped
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.records.folder import RunFolder
from hwqnn.runs import learning
from hwqnn.runs.signal import SignalWatch, signal_sums
from hwqnn.training.evaluators import Estimate
from tests.cloud.jobs import write_job
from tests.jobs import small_job
from tests.servers import ibm_programs


@pytest.fixture
def garble(monkeypatch):
    """Sets the share of the server's bits that are coin flips."""
    sample, rng = ibm_programs.sample, np.random.default_rng(0)

    def set_share(share):
        def garbled(*arguments):
            bits = sample(*arguments)
            return bits ^ (rng.random(bits.shape) < share / 2)

        monkeypatch.setattr(ibm_programs, "sample", garbled)

    return set_share


def stored(folder):
    with RunFolder(folder).journal() as journal:
        untrusted = set(journal.complete_keys()).difference(learning.trusted_keys(journal))
        return journal.last_state()["weights"], len(untrusted)


def cloud_job(tmp_path, probe=False, **training):
    return write_job(
        tmp_path,
        "ibm_manila",
        data={"source": "breast_cancer", "features": 2, "train": 60, "test": 3},
        training={"batch": 24, "shots": 200, "evaluations": 1} | training,
        execution={"copies": 1, "probe": probe},
        limits={},
    )


def test_a_paid_run_pauses_while_the_signal_is_gone_and_keeps_its_weights(serve, garble, tmp_path):
    serve("ibm_manila")
    folder, kept = tmp_path / "run", []

    def break_down(step):
        if step.number == 2:
            kept.append(stored(folder)[0])
            garble(1.0)

    with pytest.raises(RunStopped, match=r"signal fell from 9\d% to \d% by step 3") as stop:
        hwqnn.run(cloud_job(tmp_path, steps=5), folder, on_step=break_down)
    assert stop.value.state == "paused"
    with pytest.raises(RunStopped, match=r"signal fell from 9\d% to \d% by step 4"):
        hwqnn.resume(folder)
    weights, untrusted = stored(folder)
    assert (weights == kept[0]).all() and untrusted == 2
    garble(0.6)  # weak, but whoever resumes has been told
    result = hwqnn.resume(folder).result
    assert (stored(folder)[0] != weights).any()
    assert sum("left that step out" in event for event in result.events) == 2


def test_the_probe_judges_the_first_step_and_no_fallback_is_bought(serve, garble, tmp_path, monkeypatch):
    serve("ibm_manila")
    read_probe = learning.read_probe
    monkeypatch.setattr(learning, "read_probe", lambda *arguments: garble(1.0) or read_probe(*arguments))
    with pytest.raises(RunStopped, match=r"signal fell .* by step 1"):
        hwqnn.run(cloud_job(tmp_path, probe=True, steps=2, batch=60, gradient="twin"), tmp_path / "run")
    with RunFolder(tmp_path / "run").journal() as journal:
        assert not journal.notes("fallback")


@pytest.mark.parametrize(
    "training", [{"trains": "head"}, {"optimizer": "alternating", "steps": 1}], ids=["head", "closing"]
)
def test_a_head_whose_fit_lost_the_signal_is_measured_again(
    training, serve, garble, tmp_path, monkeypatch, no_page
):
    server, folder = serve("ibm_manila"), tmp_path / "run"
    job = write_job(
        tmp_path,
        "ibm_manila",
        data={"source": "breast_cancer", "features": 2, "train": 60, "test": 30},
        model={"qubits": 2, "layers": 1, "head": "linear", "observables": ["Z0", "Z1"]},
        training={"shots": 200} | training,
        execution={"copies": 1},
        limits={},
    )
    healthy = hwqnn.run(job, tmp_path / "healthy")
    with monkeypatch.context() as patch, pytest.raises(RunStopped, match=r"signal fell .* by step 1"):
        read_probe = learning.read_probe
        patch.setattr(learning, "read_probe", lambda *arguments: garble(1.0) or read_probe(*arguments))
        hwqnn.run(job, folder)
    with pytest.raises(RunStopped, match="measure the head's rows again"):
        hwqnn.resume(folder)
    garble(0.0)
    with pytest.raises(RunStopped, match="cost_at_most"):  # which has no room for three tries and the scores
        hwqnn.resume(folder)
    assert server.bill.shots - healthy.spent.shots <= healthy.prediction.cost_at_most.shots
    run = hwqnn.resume(folder, budget=200_000)
    assert np.corrcoef(run.weights[-3:], healthy.weights[-3:])[0, 1] > 0.95
    assert run.history.test_accuracy[-1] == pytest.approx(healthy.history.test_accuracy[-1], abs=0.1)
    assert stored(folder)[1] == 2


@pytest.mark.parametrize(("drift", "events"), [(1, 0), (60, 1)])
def test_an_offline_run_says_so_once_and_goes_on(drift, events, tmp_path):
    settings = ("training.steps=8", "training.batch=8", "execution.probe=false", "forecast.members=0")
    run = hwqnn.run(small_job(*settings, f"mismatch.drift={drift}"), tmp_path)
    assert sum("signal fell" in event for event in run.result.events) == events


def first_loss(signals, readings, shots, rng):
    watch = SignalWatch(Journal())
    for number, signal in enumerate(signals, 1):
        ideal = rng.uniform(-0.4, 0.4, readings)
        read = Estimate.of(rng.binomial(shots, 0.5 + signal * ideal), np.array(shots))
        sums = signal_sums([(ideal, read._replace(mean=read.mean - 0.5))])
        if lost := watch.loss_at(Step(number, {}, sums), None):
            return lost.step
    return None


def test_shot_noise_is_no_loss_and_steps_of_few_shots_show_one_together(rng):
    for readings, shots in [(2, 1), (3, 4), (6, 1000), (50, 4)]:
        assert first_loss([0.8] * 150, readings, shots, rng) is None
    assert first_loss([0.8] * 20 + [0.5] * 20, 500, 1000, rng) is None
    assert first_loss([0.8] * 20 + [0.0] * 20, 500, 1000, rng) == 21
    assert 21 < first_loss([0.8] * 20 + [0.0] * 20, 60, 4, rng) <= 28
