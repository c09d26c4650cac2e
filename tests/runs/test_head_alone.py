"""The head alone, in a run and as a scikit-learn transformer."""

import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import hwqnn
from hwqnn import InputError, Job, Model, QNNClassifier, QNNFeatures
from hwqnn.prediction.experiment import Experiment
from tests.backends.braket_cases import serving
from tests.model.reference import observed
from tests.servers.ibm import IbmServer

JOB = Job.load(
    {
        "device": "fake_guadalupe",
        "simulator": "twin",
        "data": {"source": "wine", "train": 90, "validation": 20, "test": 60},
        "model": {"ansatz": "lattice", "qubits": 5, "layers": 1, "encoding": "linear"},
        "training": {"trains": "head"},
        "execution": {"copies": 1},
        "forecast": {"members": 5},
    }
)
A_WINE = [13, 2, 2.4, 19, 100, 2.3, 2, 0.4, 1.6, 5, 1, 2.6, 750]
ROWS = np.random.default_rng(0).uniform(-2, 2, (80, 2))
LABELS = ROWS[:, 0] * ROWS[:, 1] > 0  # no line tells them apart, and ⟨X X⟩ = sin a·sin b does


def reservoir(observables=("Z0", "X1", "X0 X1", "Y0")):
    x, circuit = ParameterVector("x", 2), QuantumCircuit(2)
    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    return Model.from_circuit(circuit, inputs=x, weights=[], observables=list(observables))


@pytest.fixture
def server():
    with serving(IbmServer()) as server:
        yield server


def test_each_row_is_measured_once_at_the_quoted_price_and_only_the_head_moves(tmp_path):
    run = hwqnn.run(JOB, tmp_path / "run")
    experiment = Experiment(JOB)
    assert run.spent.circuits == 90 + 20 + 60 + experiment.probe.rows
    assert run.spent.shots == run.prediction.cost.shots
    assert run.spent.usd == pytest.approx(run.prediction.cost.usd)
    circuit = slice(experiment.model.head_weights.start)
    np.testing.assert_array_equal(run.weights[circuit], experiment.start.weights[circuit])
    (accuracy,) = run.history.test_accuracy
    assert accuracy > 0.7
    assert run.prediction.forecast.test_accuracy.mid[-1] == pytest.approx(accuracy, abs=0.12)
    assert run.history.train_loss != run.history.test_loss
    assert "the head alone" in str(run)
    assert hwqnn.open_run(tmp_path / "run").model.predict([A_WINE]).shape == (1,)


def test_the_head_for_a_regression_is_a_ridge_fit_to_the_outputs(tmp_path):
    changes = {"device": "ideal", "data": "diabetes", "training.shots": "exact", "forecast.members": 0}
    job = JOB.with_(changes)
    experiment, weights = Experiment(job), hwqnn.run(job, tmp_path / "run").weights
    train = experiment.data.train
    outputs = experiment.placement.ideal.outputs(weights, train.rows)
    errors = (train.targets - experiment.model.head(weights, outputs))[:, 0]
    # At a ridge's minimum the errors sum to 0, and their pull on each slope is in proportion to it.
    penalties = errors @ outputs / weights[-5:]
    assert errors.mean() == pytest.approx(0, abs=1e-9)
    assert penalties.min() > 0
    assert penalties == pytest.approx(penalties[0])


def test_a_resumed_head_is_still_judged_by_the_latest_rows(tmp_path, no_page):
    def interrupt(step):
        raise KeyboardInterrupt

    days = np.datetime64("2020-01-01") + np.arange(len(ROWS))
    values = ROWS[:, 0] * np.where(np.arange(len(ROWS)) < 45, 1, -1)  # the law changes late in the training
    lines = [f"{day},{a},{b},{value}" for day, (a, b), value in zip(days, ROWS, values, strict=True)]
    (tmp_path / "dated.csv").write_text("\n".join(["day,a,b,y", *lines]))
    data = {"source": str(tmp_path / "dated.csv"), "label": "y", "ignore": ["day"], "split": "time"}
    job = JOB.with_({"data": data, "execution.probe": False, "forecast.members": 0})
    with pytest.raises(KeyboardInterrupt):
        hwqnn.run(job, tmp_path / "cut", on_step=interrupt)
    whole = hwqnn.run(job, tmp_path / "whole")
    np.testing.assert_array_equal(hwqnn.resume(tmp_path / "cut").weights, whole.weights)


def test_a_circuit_with_no_weights_implies_the_head_alone(tmp_path):
    fitted = QNNClassifier("fake_manila", model=reservoir()).fit(ROWS[:50], LABELS[:50])
    assert fitted.score(ROWS[50:], LABELS[50:]) > 0.85
    (tmp_path / "fixed.qasm").write_text(qasm3.dumps(reservoir().circuit))
    job = {"device": "ideal", "data": "iris", "model": {"circuit": str(tmp_path / "fixed.qasm")}}
    experiment = Experiment(Job.load(job))
    assert (experiment.schedule.gradient, experiment.model.head.readouts) == ("head", 2)


def test_given_weights_may_leave_the_head_out():
    job = JOB.with_({"model": {"qubits": 3, "layers": 1, "input_scaling": False, "weights": [0.5] * 6}})
    assert Experiment(job).start.weights.tolist() == [0.5] * 6 + [0.0] * 12


def test_no_steps_only_score_a_trained_head_and_no_other(tmp_path, no_page):
    job = JOB.with_({"forecast.members": 0})
    run = hwqnn.run(job, tmp_path / "run")
    scoring = job.with_({"training.steps": 0, "model.weights": str(tmp_path / "run")})
    scored = hwqnn.run(scoring, tmp_path / "scored")
    np.testing.assert_array_equal(scored.weights, run.weights)
    assert scored.history.test_accuracy[-1] > 0.7
    headless = run.weights[: run.model.model.head_weights.start]
    with pytest.raises(InputError, match=f"holds {len(headless)} numbers"):
        _ = Experiment(scoring.with_({"model.weights": headless})).start


@pytest.mark.parametrize(
    "field",
    [
        {"steps": 0},
        {"steps": 5},
        {"optimizer": "adam"},
        {"gradient": "spsa"},
        {"l2": 0.1},
        {"loss": "square"},
    ],
    ids=str,
)
def test_a_setting_of_gradient_descent_is_refused(field):
    with pytest.raises(InputError, match=f"training.{next(iter(field))} is .* no effect"):
        _ = Experiment(JOB.with_(training=field)).price


def test_features_are_the_observables_of_the_circuit():
    model = reservoir()
    operators = [SparsePauliOp(label) for label in ("IZ", "XI", "XX", "IY")]
    expected = [observed(model.circuit.assign_parameters(row), operators) for row in ROWS[:5]]
    exact = QNNFeatures("ideal", model=model, shots="exact").fit(ROWS)
    np.testing.assert_allclose(exact.transform(ROWS[:5]), expected, atol=1e-9)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(exact)).transform(ROWS[:5]), expected, atol=1e-9)
    assert len(exact.get_feature_names_out()) == 4
    pipeline = make_pipeline(QNNFeatures("fake_manila", model=model), LogisticRegression(C=100))
    assert clone(pipeline).fit(ROWS[:50], LABELS[:50]).score(ROWS[50:], LABELS[50:]) > 0.85


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": None}, "expected a Model"),
        ({"model": Model.reuploading(3, 1, 3)}, "takes 3 features, but X has 2"),
        ({"shots": 0}, "shots is 0"),
        ({"shots": "exact", "simulator": "aer"}, "only the twin"),
        ({"shots": "exact", "copies": 2}, "exact outputs use one"),
        ({"weights": [1.0]}, "holds 1 numbers"),
        ({"settings": {"training.steps": 3}}, "no effect"),
    ],
)
def test_features_refuse_what_cannot_work(parameters, message):
    with pytest.raises(InputError, match=message):
        QNNFeatures("ideal", **{"model": reservoir()} | parameters).fit(ROWS)


def test_features_say_that_a_trained_models_scaling_is_left_behind(tmp_path, no_page, caplog):
    trained = hwqnn.run(JOB.with_({"forecast.members": 0}), tmp_path / "run").model
    QNNFeatures("ideal", model=trained.model, weights=trained.weights).fit([A_WINE])
    assert "scaling" not in caplog.text
    QNNFeatures("ideal", model=trained.model, weights=str(tmp_path / "run")).fit([A_WINE])
    assert "its scaling is not applied" in caplog.text


def test_features_spend_within_the_budget_never_twice_and_never_as_a_clone(server, tmp_path):
    def features(**parameters):
        return QNNFeatures("ibm_manila", model=reservoir(["Z0", "X0 X1"]), shots=50, copies=1, **parameters)

    paid = {"budget": {"shots": 1000}, "folder": tmp_path / "features"}
    for refused, message in (
        (features(budget=100), "folder is missing"),
        (features(folder=tmp_path / "other"), "budget is missing"),
        (clone(features(**paid)), "is a clone"),
    ):
        with pytest.raises(InputError, match=message):
            refused.fit_transform(ROWS[:8])
    assert features().price(8).shots == 800
    assert not server.jobs
    first = features(**paid).fit_transform(ROWS[:8])
    server.chips["ibm_manila"].recalibrate(server.clock.time())
    again = features(**paid)
    np.testing.assert_array_equal(again.fit_transform(ROWS[:8]), first)
    with pytest.raises(InputError, match="None of it was submitted"):
        again.transform(ROWS[:3])
    assert server.bill.shots == again.spent.shots == 800
