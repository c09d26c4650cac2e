"""`hwqnn plan`, `hwqnn init` and `hwqnn schema`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import binomtest, ttest_rel
from sklearn.datasets import load_iris

from hwqnn.backends.protocol import Cost
from hwqnn.data.dataset import load_samples
from hwqnn.data.splits import FOLDS
from hwqnn.devices.catalog import in_service, offline_device
from hwqnn.errors import HwqnnError
from hwqnn.experiments.search.candidates import Candidate, Candidates
from hwqnn.experiments.search.report import plan_text
from hwqnn.experiments.search.result import PlanResult
from hwqnn.experiments.search.search import SearchSpace, _Search
from hwqnn.job.job import Job
from hwqnn.prediction.experiment import Experiment
from hwqnn.storage import packaged
from tests.circuits import device
from tests.jobs import load_dataset, load_job

NARROW = ("--layers", 1, "--steps", 5, "--batch", 8, "--shots", 32, "--start", "random")


@pytest.fixture
def plan(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(frame, *options, **sections):
        frame.to_csv("rows.csv", index=False)
        job = {"device": "fake_manila", "data": {"source": "rows.csv", "label": "target", "features": 2}}
        Path("job.yaml").write_text(json.dumps(job | sections))
        code, out, err = cli("plan", "job.yaml", *NARROW, *options)
        return json.loads(out) if "--json" in options else (code, out, err)

    return run


def two_irises():
    return load_iris(as_frame=True).frame[:100]


def test_the_choice_is_affordable_and_its_job_costs_what_was_said(plan):
    Path("jobs").mkdir()
    options = ("--json", "--out", "jobs/best.yaml", "--report", "plan.html", "--steps", "2,40")
    result = plan(two_irises(), *options, "--start", "twin", budget={"usd": 30}, training={"starts": 1})
    assert result["beats_guessing"] and result["choice"]["score"] > 0.8
    assert {option["steps"] for option in result["options"]} == {2}
    assert {option["encoding"] for option in result["options"]} == {"reuploading", "linear"}
    assert result["choice"]["method"] == "twin start, twin gradients"
    assert Experiment(load_job("jobs/best.yaml")).price.usd == result["choice"]["cost"]["usd"] <= 30
    assert any(note.startswith("Left out the defaults: $") for note in result["notes"])
    assert "logistic regression" in Path("plan.html").read_text()


def test_the_job_and_the_defaults_are_shown_and_the_choice_has_one_forecast(plan):
    _, out, _ = plan(two_irises(), training={"steps": 3, "optimizer": "adam"})
    rows = out.splitlines()
    assert " adam " in next(row for row in rows if "the job as it stands" in row)
    assert " gauss-newton " in next(row for row in rows if "the defaults" in row)
    (choice,) = (row for row in rows if "← choice" in row)
    heading = Path("job-planned.yaml").read_text().splitlines()[0]
    assert len({re.search(r"[\d.]+%", text)[0] for text in (rows[0], choice, heading)}) == 1


def test_a_choice_with_no_wrong_row_is_not_called_certain(plan, monkeypatch):
    monkeypatch.setattr(Candidates, "score", lambda *_: 1.0)
    _, out, _ = plan(two_irises())
    error, rows = re.search(r"100.0% ± ([\d.]+)%.* on (\d+) validation rows", out, re.DOTALL).groups()
    exact = binomtest(int(rows), int(rows)).proportion_ci()
    assert 2 * float(error) / 100 == pytest.approx(1 - exact.low, rel=0.3)


@pytest.mark.parametrize("seed", range(40))
def test_whatever_the_scores_nothing_beats_the_choice_on_both_counts(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    settings = {}

    def priced(self, changes):
        job = self.job.with_(changes)
        if job not in settings:
            steps = 4 if job.training.steps == "auto" else job.training.steps
            cost = Cost(usd=float(rng.integers(1, 7)))
            schedule = SimpleNamespace(steps=steps, gradient="shift")
            settings[job] = SimpleNamespace(job=job, price=cost, rounds=SimpleNamespace(schedule=schedule))
            settings[job].scores = (
                rng.normal(0.8, 0.02) + rng.normal(0, 0.02, FOLDS) + 0.02 * np.arange(FOLDS)
            )
        return Candidate(changes, settings[job], "too dear" if settings[job].price.usd == 6 else None)

    monkeypatch.setattr(Candidates, "priced", priced)
    monkeypatch.setattr("hwqnn.prediction.experiment.device_for", lambda *_: device("fake_manila"))
    monkeypatch.setattr(Candidates, "score", lambda _, trial, fold: trial.experiment.scores[fold])
    search = _Search(Job.load({"device": "a", "data": "iris", "training": {"steps": 9}}))
    chosen = search.through(SearchSpace(["a", "b"]))
    assert not chosen.shortfall and len(chosen.scores) == FOLDS
    usd = {trial: trial.experiment.price.usd for trial in search.affordable}
    assert not [trial for trial in usd if usd[trial] <= usd[chosen] and trial.score > chosen.score]
    for own in (trial for trial in usd if trial.names and not search.notes):
        assert chosen.score >= own.score - 0.005
    for usual in (trial for trial in usd if "the defaults" in trial.names and usd[trial] < usd[chosen]):
        assert ttest_rel(chosen.scores, usual.scores).statistic >= 2


def test_twirling_and_decoupling_are_tried_where_they_can_be_applied(plan):
    options = ("--json", "--encoding", "linear", "--devices", "fake_manila,fake_garnet")
    cloud = {"mode": "batch", "twirl_readout": True, "twirls": 1000}
    result = plan(two_irises(), *options, "--suppression", "none,gate-twirling+XX", cloud=cloud)
    tried = {(option["device"], *option["suppression"]): option for option in result["options"]}
    twirled, plain = ("fake_manila", "gate twirling", "XX dynamical decoupling"), ("fake_manila",)
    assert tried.keys() == {twirled, plain, ("fake_manila", "readout twirling"), ("fake_garnet",)}
    assert tried[twirled]["cost"]["usd"] > tried[plain]["cost"]["usd"]
    assert Experiment(load_job("job-planned.yaml")).price.usd == result["choice"]["cost"]["usd"]
    assert "needs an IBM device" in plan(two_irises(), "--suppression", "XX", device="fake_garnet")[2]
    assert "`--suppression` holds 'XX+XY4'" in plan(two_irises(), "--suppression", "XX+XY4")[2]


def test_every_device_in_service_has_a_stand_in_of_its_own_chip_or_none():
    found = in_service()
    assert {"ibm_fez", "ibm_phoenix", "ionq_forte", "iqm_garnet"} <= found.keys()
    assert not {"ibm_torino", "rigetti_ankaa", "sv1"} & found.keys() and found["ibm_phoenix"] is None
    assert all(offline_device(fake).profile.name == name for name, fake in found.items() if fake)


def test_all_devices_are_listed_with_their_best_or_with_the_reason(plan, monkeypatch):
    stand_ins = {"a": "fake_armonk", "b": "fake_manila", "c": "fake_lima", "d": "fake_ibex", "e": None}
    monkeypatch.setattr("hwqnn.experiments.search.search.in_service", lambda: stand_ins)
    options = ("--devices", "all", "--encoding", "reuploading", "--suppression", "none", "--report", "p.html")
    result = plan(two_irises(), *options, "--json", budget={"usd": 100})
    entries = {entry["device"]: entry for entry in result["devices"]}
    reasons = {name: entry["note"] for name, entry in entries.items() if entry["best"] is None}
    assert entries.keys() - reasons.keys() == {"fake_manila", "fake_lima"}
    assert "qubit" in reasons["fake_armonk"] and "too dear: $" in reasons["fake_ibex"]
    assert "No offline stand-in" in reasons["e"] and not any("armonk" in note for note in result["notes"])
    assert entries["fake_lima"]["best"]["folds"] == entries["fake_manila"]["best"]["folds"] == FOLDS
    chosen = entries[result["choice"]["device"]]
    assert chosen["best"] == result["choice"] and chosen["wall_clock_seconds"] > 60
    for shown in (plan_text(PlanResult(**result)), Path("p.html").read_text()):
        assert all(name in shown for name in ("fake_armonk: ", "fake_ibex: ", "fake_lima", "fake_manila"))
    assert "beside other names" in plan(two_irises(), "--devices", "all,fake_lima")[2]


def test_a_cloud_job_asks_for_the_devices_themselves_and_survives_a_vendor_that_does_not_answer(monkeypatch):
    def device_for(job, _):
        if not job.device.startswith("ibm_"):
            raise HwqnnError("No AWS credentials.")
        return device("fake_manila")

    monkeypatch.setattr("hwqnn.prediction.experiment.device_for", device_for)
    search = _Search(Job.load({"device": "ibm_fez", "data": "iris"}))
    assert set(search.every_device(["all"])) == {name for name in in_service() if name.startswith("ibm_")}
    assert ("iqm_garnet", "No AWS credentials.") in search.obstacles


def test_at_one_price_a_tie_goes_to_the_quieter_device():
    def candidate(usd, rate, score):
        return Candidate({}, SimpleNamespace(price=Cost(usd=usd)), None, rate, scores=[score] * FOLDS)

    noisy, quiet, dear = candidate(10, 0.2, 0.952), candidate(10, 0.05, 0.95), candidate(11, 0.01, 0.95)
    search = _Search(Job.load({"device": "fake_manila", "data": "iris"}))
    assert search.best([noisy, dear, quiet]) is quiet
    assert search.best([better := candidate(10, 0.2, 0.96), quiet]) is better


def test_test_rows_have_no_say(plan):
    frame = two_irises()
    first = plan(frame, "--json", "--layers", 1)
    test_rows = load_samples(load_job("job.yaml").data).split(0)[2]
    frame.iloc[test_rows, :4] = np.random.default_rng(0).normal(size=(len(test_rows), 4))
    assert plan(frame, "--json", "--layers", 1) == first


def test_noise_gets_a_plain_no_and_no_job(plan, rng):
    code, out, _ = plan(two_irises().assign(target=rng.integers(2, size=100)))
    assert code == 0 and out.startswith("No affordable setting beats guessing")
    assert not Path("job-planned.yaml").exists()


def test_refusals(plan):
    code, _, err = plan(two_irises(), budget={"usd": 0.5})
    assert code == 2 and "No setting is affordable. The cheapest, on fake_manila, would cost $" in err
    assert "--shots holds '-4'" in plan(two_irises(), "--shots", "-4")[2]
    assert "model.encoding is 'liner'" in plan(two_irises(), "--encoding", "liner")[2]
    assert "is an input" in plan(two_irises(), "--out", "job.yaml")[2]
    assert "Left out fake_manila" in plan(two_irises(), model={"qubits": 9})[2]


def test_init_writes_a_job_that_loads_whatever_the_columns_are_called(cli, tmp_path, rng):
    frame = pd.DataFrame({"PatientId": range(40), "seen": pd.date_range("2024-01-01", periods=40)})
    frame = frame.assign(**{"a: b": rng.normal(size=40), "c": rng.normal(size=40), "no": ["x", "y"] * 20})
    frame.loc[3, "c"] = np.nan
    frame.to_csv(tmp_path / "my #1.csv", index=False)
    command = ("init", tmp_path / "my #1.csv", "--device", "fake_manila", "--out", tmp_path / "job.yaml")
    code, out, _ = cli(*command)
    spec = load_job(tmp_path / "job.yaml").data
    assert code == 0 and "Filled 1 missing" in out
    assert (spec.label, spec.ignore, spec.missing) == ("no", ("PatientId", "seen"), "impute")
    assert load_dataset(spec, 0).features == 2
    assert cli(*command)[0] == 2 and cli(*command, "--force")[0] == 0


def test_the_schema_accepts_the_packaged_jobs_and_refuses_a_misspelt_key(cli):
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(json.loads(cli("schema")[1]))
    validator.validate(yaml.safe_load((packaged("jobs") / "quickstart.yaml").read_text()))
    validator.validate({"device": "fake_fez", "data": "iris", "budget": None})
    assert not validator.is_valid({"device": "fake_fez", "data": "iris", "training": {"step": 3}})


def test_the_shell_completes_commands():
    asked = {"_HWQNN_COMPLETE": "complete_bash", "COMP_WORDS": "hwqnn app", "COMP_CWORD": "1"}
    command = [Path(sys.executable).with_name("hwqnn")]
    assert subprocess.check_output(command, env=os.environ | asked, text=True).split() == ["apply"]


def test_a_jobs_prices_and_qubits_stay_with_its_own_device():
    plain = Job.load({"device": "fake_garnet", "data": "iris", "model": {"qubits": 3, "layers": 1}})
    own = {"prices.usd_per_shot": 1e-4, "limits.min_shots": 2, "timing.row_seconds": 9.0}
    job = plain.with_(own | {"execution.qubits": [18, 19, 20], "execution.exclude": [1]})
    assert Candidates(job).priced({"device": "fake_garnet"}).experiment.job == job
    for name in ("fake_forte", "fake_ibex"):
        moved, fresh = (Candidates(each).priced({"device": name}) for each in (job, plain))
        assert moved.experiment.price == fresh.experiment.price
        assert Experiment(job.with_(moved.changes)).identity == fresh.experiment.identity


def test_a_fit_of_the_head_alone_is_tried_with_no_other_steps():
    fields = {"device": "fake_garnet", "data": "iris", "model": {"ansatz": "lattice", "qubits": 3}}
    search = _Search(Job.load(fields, {"training.trains": "head"}))
    search.through(SearchSpace(["fake_garnet"], start=["random"], layers=[1]))
    assert not search.left_out()
    assert {job.training.steps for job in search.tried} == {"auto"}
