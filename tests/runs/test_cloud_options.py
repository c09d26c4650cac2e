"""A cloud option takes effect, in the forecast, the price, the counts and what is learned, or is refused."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hwqnn
from hwqnn.backends.protocol import CloudSpec, Work
from hwqnn.backends.registry import open_backend
from hwqnn.errors import InputError
from hwqnn.prediction.experiment import Experiment
from hwqnn.records.folder import RunFolder
from hwqnn.runs.folder import load_experiment
from hwqnn.runs.learning import journalled_counts, measured_in
from hwqnn.twin.fit import fit_noise
from tests.backends.braket_cases import serving
from tests.cloud.jobs import outcome, server_for, write_job
from tests.jobs import load_job, small_job, small_setup

TWIRLED = ("cloud.twirl_gates=true", "cloud.twirl_readout=true")
BRIEF = ("device=fake_manila", "training.steps=1", "execution.copies=1", "forecast.members=5")
PAID = Path(__file__).parents[1] / "records" / "version_2" / "runs"


@pytest.mark.parametrize(
    ("device", "option"),
    [
        *((name, "mode=session") for name in ("fake_garnet", "ideal")),
        *((name, "twirl_gates=true") for name in ("fake_forte", "depolarizing:0.01")),
        ("fake_garnet", "twirl_readout=true"),
        ("fake_garnet", "dynamical_decoupling=XX"),
        ("fake_garnet", "instance=mine"),
        ("fake_garnet", "region=us-east-1"),
        *(("fake_manila", option) for option in ("twirls=8", "region=us-east-1", "bucket=b", "prefix=p")),
    ],
)
def test_an_option_without_effect_is_refused(device, option):
    with pytest.raises(
        InputError, match=f"cloud.{option.partition('=')[0]} would have no effect on {device}"
    ):
        hwqnn.predict(small_job(f"device={device}", f"cloud.{option}"))


@pytest.mark.parametrize("device", ["sv1", "iqm_garnet"])
def test_braket_refuses_ibms_options_before_anything_is_sent(device, tmp_path):
    with serving(server_for(device)), pytest.raises(InputError, match=r"cloud.mode would have no effect"):
        hwqnn.run(write_job(tmp_path, device, cloud={"mode": "session"}), tmp_path / "run")
    assert not (tmp_path / "run" / "job.json").exists()


@pytest.mark.parametrize(
    ("job", "stand_in", "options"),
    [
        ("ibm-example", "fake_fez", "{account: a, instance: i, mode: batch, twirl_gates: true, twirls: 8}"),
        ("braket-example", "fake_garnet", "{account: a, bucket: b, prefix: p, region: eu-north-1}"),
        ("braket-example", "ideal", "{region: us-west-1, attempts: 1, queue_minutes: 1}"),
    ],
)
def test_a_cloud_job_can_be_tried_on_its_stand_in(job, stand_in, options):
    assert Experiment(load_job(job, [f"device={stand_in}", f"cloud={options}"])).device.name == stand_in


@pytest.mark.parametrize(("name", "is_applied"), [("braket-247263b9", False), ("ibm-ae35904a", True)])
def test_a_stored_run_opens_with_the_options_that_its_vendor_applied(name, is_applied, tmp_path):
    folder = shutil.copytree(PAID / name, tmp_path / name)
    stored = json.loads((folder / "job.json").read_text())
    stored["job"]["cloud"] |= {"twirl_gates": True, "mode": "session"}
    (folder / "job.json").write_text(json.dumps(stored))
    experiment = load_experiment(RunFolder(folder))
    with RunFolder(folder).journal() as journal:
        measured = journalled_counts(journal, experiment.device)
    assert {part.circuit.suppression.gates for part in measured} == {is_applied}


def test_a_paid_run_that_was_begun_with_such_an_option_is_not_paid_for_again(tmp_path, monkeypatch):
    job = write_job(tmp_path, "iqm_garnet", steps=1, cloud={"twirl_gates": True})
    with serving(server_for("iqm_garnet")):
        with monkeypatch.context() as unchecked:
            unchecked.setattr("hwqnn.prediction.experiment.check_options", lambda *_: None)
            first = hwqnn.run(job).result
        assert hwqnn.run(job).result == first


def test_features_refuse_them_too():
    model, settings = hwqnn.Model.reuploading(1, 1, 1), {"cloud.twirl_gates": True}
    with pytest.raises(InputError, match="would have no effect"):
        hwqnn.QNNFeatures("fake_garnet", model=model, settings=settings).fit_transform(np.zeros((2, 1)))


def test_a_torch_layer_refuses_them_too():
    pytest.importorskip("torch")
    from hwqnn.estimators.torch_layer import QNNLayer

    with pytest.raises(InputError, match="would have no effect"):
        QNNLayer(hwqnn.Model.reuploading(1, 1, 1), "fake_garnet", settings={"cloud.twirl_gates": True})


def test_a_given_time_for_a_row_counts_for_each_twirl():
    options = ("cloud.twirl_gates=true", "cloud.twirls=5", "training.shots=100", "timing.row_seconds=0.01")
    assert Experiment(small_job(*BRIEF, *options)).device.profile.timing.row_seconds == pytest.approx(0.05)


def test_a_stand_in_is_priced_as_its_cloud_device():
    options = ("training.shots=4000", "cloud.twirl_gates=true", "cloud.twirls=500")
    plain = Experiment(small_job(*BRIEF, options[0]))
    twirled = Experiment(small_job(*BRIEF, *options))
    with serving(server_for("ibm_manila")):
        real = Experiment(small_job(*BRIEF, *options, "device=ibm_manila", "simulator=aer"))
        assert real.price == twirled.price
    before, after = (each.pricing.measurement(1, 10**5, rounded=False) for each in (plain, twirled))
    more_rows, more_pulses = 499 * 0.0002, 10**5 * 2 * 35.56e-9
    assert after.qpu_seconds - before.qpu_seconds == pytest.approx(more_rows + more_pulses, rel=1e-4)


def test_a_run_its_forecast_and_its_saved_model_all_follow_them(tmp_path):
    job = (*BRIEF, "simulator=aer", "execution.probe=false")
    plain = hwqnn.run(small_job(*job), tmp_path / "plain")
    twirled = hwqnn.run(small_job(*job, *TWIRLED), tmp_path / "twirled")
    assert outcome(tmp_path / "plain")[1] != outcome(tmp_path / "twirled")[1]
    assert plain.prediction.forecast != twirled.prediction.forecast
    suppression = small_job(*TWIRLED).cloud.suppression
    assert load_experiment(RunFolder(tmp_path / "twirled")).placement.best.native.suppression == suppression

    twirled.model.save(tmp_path / "model.json")
    model = hwqnn.load_model(tmp_path / "model.json")
    assert model.station.placement.best.native.suppression == suppression
    assert not model.on("fake_garnet").station.placement.best.native.suppression
    with pytest.raises(InputError, match=r"cloud.twirl_gates would have no effect"):
        model.on("fake_garnet", settings={"cloud.twirl_gates": True})


def test_a_twirled_cloud_run_resumes_and_is_billed_as_quoted(tmp_path):
    job = write_job(
        tmp_path, "ibm_manila", steps=1, cloud={"twirl_gates": True, "dynamical_decoupling": "XX"}
    )
    with serving(server_for("ibm_manila")):
        hwqnn.run(job, tmp_path / "run", detach=True)
        run = hwqnn.resume(tmp_path / "run")
    assert run.result.cost.usd == run.prediction.cost.usd


def test_noise_learned_from_twirled_counts_is_the_devices_own(rng):
    believed = small_setup("device=fake_manila", "execution.copies=1", *TWIRLED).placement.best
    hidden = replace(believed, device=believed.device.drawn(1))
    work = Work((hidden.native,), rng.uniform(-np.pi, np.pi, (200, 1, hidden.native.slots)), 20_000)
    (measured,) = measured_in([(work, open_backend(hidden, "aer", 0).sample("key", work))])
    fresh = rng.uniform(-np.pi, np.pi, (200, hidden.native.slots))

    def error(circuit):
        fit = fit_noise(believed.device, [measured._replace(circuit=circuit)], model=believed.model)
        learned = replace(believed, device=fit.device)
        return np.sqrt(np.mean((hwqnn.Twin(learned).at(fresh) - hwqnn.Twin(hidden).at(fresh)) ** 2))

    untwirled = replace(measured.circuit, suppression=CloudSpec().suppression)
    assert error(measured.circuit) < min(1e-3, error(untwirled))
