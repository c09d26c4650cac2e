"""A PyTorch layer as a run: its gradients, its quote, and what its folder gives."""

import csv
import json
import logging

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

import hwqnn
from hwqnn import InputError, Model
from tests.backends.braket_cases import serving
from tests.servers.braket import BraketServer

torch = pytest.importorskip("torch")

from hwqnn.estimators.torch_layer import QNNLayer  # noqa: E402

MODEL = Model.reuploading(2, 1, 2)
GRADIENTS = ["twin", "parameter-shift", "spsa"]
CALIBRATED = {"noise": "calibrated"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def apart():
    """Two qubits that never meet, each with ⟨Z⟩ = cos(x)·cos(w)."""
    x, w, circuit = ParameterVector("x", 2), ParameterVector("w", 2), QuantumCircuit(2)
    for qubit in range(2):
        circuit.rx(x[qubit], qubit)
        circuit.ry(w[qubit], qubit)
    return Model.from_circuit(circuit, inputs=x, weights=w, readout=[0, 1])


def gradients(outputs, rows, weight):
    return torch.autograd.grad((outputs * torch.tensor([1.0, -2.0])).mean(), [rows, weight])


@pytest.mark.parametrize(("gradient", "circuits"), [("twin", 1), ("parameter-shift", 5), ("spsa", 3)])
def test_each_gradient_matches_a_closed_form_for_its_share_of_circuits(gradient, circuits):
    """Four angles shift in two groups. SPSA is right only on average, so the rows are alike."""
    layer = QNNLayer(
        apart(), "ideal", shots=10_000, gradient=gradient, settings={"model.weights": [0.7, 2.0]}
    )
    row = torch.tensor([0.9, -0.5], requires_grad=True)
    found = gradients(layer(row.expand(4000, 2)), row, layer.weight)
    right = gradients((1 - row.cos() * layer.weight.cos()) / 2, row, layer.weight)
    torch.testing.assert_close(found, right, atol=0.03 if gradient == "spsa" else 0.001, rtol=0)
    assert layer.spent.circuits == 4000 * circuits


def test_spsa_errs_no_more_than_a_fresh_direction_for_each_row_and_step_must():
    """Along random signs, each derivative is right on average, with the others' squares as its variance."""
    layer = QNNLayer(apart(), "ideal", shots=10_000, gradient="spsa", settings={"model.weights": [0.7, 2.0]})
    row = torch.tensor([0.9, -0.5], requires_grad=True)
    right = torch.cat(gradients((1 - row.cos() * layer.weight.cos()) / 2, row, layer.weight))
    rows = row.detach().repeat(2000, 1).requires_grad_()
    first, second = (len(rows) * gradients(layer(rows), rows, layer.weight)[0] for _ in range(2))
    torch.testing.assert_close(first.mean(dim=0), right[:2], atol=0.04, rtol=0)
    torch.testing.assert_close(first.var(dim=0), right.square().sum() - right[:2] ** 2, atol=0, rtol=0.15)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.1


def test_a_layer_takes_one_copy_unless_it_is_asked_for_more():
    def copies(**options):
        return len(QNNLayer(MODEL, "fake_manila", **options).station.placement.copies)

    assert copies(shots=10) == copies(copies="auto") == 1
    assert copies(shots=10, copies="auto") == copies(shots=10, settings={"execution.copies": "auto"}) == 2


@pytest.mark.parametrize("gradient", GRADIENTS[:2])
def test_copies_and_observables_give_the_gradients_of_the_exact_layer(gradient):
    model, rows = MODEL.observing(["XZ", "ZZ"]), torch.randn(3, 2, requires_grad=True)
    options = {"seed": 0, "mitigation": "rescale", "settings": CALIBRATED}
    exact = QNNLayer(model, "fake_guadalupe", **options)
    layer = QNNLayer(model, "fake_guadalupe", shots=20_000, gradient=gradient, copies="auto", **options)
    assert len(layer.station.placement.copies) > 2
    found, right = (gradients(each(rows), rows, each.weight) for each in (layer, exact))
    torch.testing.assert_close(found, right, atol=0.015, rtol=0)


@pytest.mark.parametrize("gradient", GRADIENTS)
def test_the_quote_is_the_bill_and_comes_before_it(tmp_path, gradient, caplog):
    with serving(BraketServer()) as server:
        layer = QNNLayer(
            MODEL, "iqm_garnet", shots=20, gradient=gradient, copies=2, budget=50, folder=tmp_path
        )
        quote = layer.price(rows=3, steps=2)
        assert not server.bill.usd
        for _ in range(2):
            loss = layer(torch.randn(3, 2, requires_grad=True)).sum()
            loss.backward(retain_graph=True)
            loss.backward()  # which buys nothing
        assert server.bill.usd == pytest.approx(quote.usd) and server.bill.shots == quote.shots
    (said,) = (record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING)
    assert str(layer.price(3)) in said
    status = hwqnn.status(tmp_path)
    assert (status.step, status.budget, status.billed) == (2, {"usd": 50}, True)
    assert status.cost.usd == pytest.approx(status.spent.usd) == quote.usd


def test_a_price_needs_whole_numbers_and_exact_outputs_are_free():
    layer = QNNLayer(MODEL, "fake_manila")
    assert layer.price(rows=16, steps=100).usd == 0
    for rows, steps in ((0, 1), (1, -1), (2.5, 1)):
        with pytest.raises(InputError, match="expected a whole number"):
            layer.price(rows, steps)


def test_the_twin_is_the_default_only_where_it_is_exact(monkeypatch):
    assert QNNLayer(MODEL, "fake_manila", shots=10).gradient == "twin"
    monkeypatch.setattr("hwqnn.twin.choice.Engines.affordable", False)  # so the rate stands in for the noise
    assert QNNLayer(MODEL, "fake_manila", shots=10).gradient == "parameter-shift"
    assert QNNLayer(MODEL, "fake_manila", shots=10, gradient="twin").gradient == "twin"
    monkeypatch.setattr("hwqnn.placement.placement.is_simulable", lambda _: False)
    monkeypatch.setattr("hwqnn.runs.hybrid.too_wide", lambda _: "it is too wide")
    with pytest.raises(InputError, match="no twin can simulate"):
        QNNLayer(MODEL, "fake_manila", shots=10, gradient="twin")


def measured_in(folder, **mismatch):
    """The weights' gradient, after two steps and an evaluation."""
    settings = CALIBRATED | {f"mismatch.{name}": value for name, value in mismatch.items()}
    layer = QNNLayer(MODEL, "fake_manila", shots=4000, seed=0, folder=folder, settings=settings)
    rows = torch.randn(40, 2, generator=torch.Generator().manual_seed(1))
    for batch in rows.chunk(2):
        layer(batch).sum().backward()
    with torch.no_grad():
        layer(rows)
    return layer.weight.grad


def test_the_twin_knows_nothing_of_hidden_errors_and_the_folder_finds_them(tmp_path, caplog):
    plain = measured_in(tmp_path / "plain")
    assert not caplog.records
    assert torch.equal(measured_in(tmp_path / "noisy", noise_scale=30), plain)
    assert sum("twin misses" in record.getMessage() for record in caplog.records) == 1

    results = hwqnn.compare(tmp_path / "plain", tmp_path / "noisy")
    calm, noisy = results.tables["twin"].records()
    assert calm["twin_error"] < 0.004 < calm["ideal_error"] and noisy["twin_error"] > 0.07
    assert calm["fitted_rate_low_95"] < calm["rate"] < calm["fitted_rate_high_95"]
    assert noisy["fitted_rate"] > 5 * noisy["rate"]
    assert [caution[:22] for caution in results.cautions[:-1]] == ["noisy: the twin missed"]


def test_copies_that_err_in_their_own_ways_are_named_as_a_cause(caplog):
    settings = {"mismatch.angle_error": 0.5}
    for copies in (1, 2):
        layer = QNNLayer(MODEL, "fake_manila", shots=1000, gradient="spsa", copies=copies, settings=settings)
        layer(torch.randn(100, 2))
        assert ("try copies=1" in caplog.text) == (copies > 1)


def test_the_command_writes_a_layers_report_and_paper(tmp_path, cli):
    measured_in(tmp_path / "h")
    _, printed, _ = cli("report", tmp_path / "h", "--paper", tmp_path / "p", "--json")
    costs = json.loads(printed)["tables"]["costs"]["rows"]
    assert [(row["purpose"], row["calls"], row["rows"]) for row in costs] == [
        ("training", 2, 40),
        ("evaluation", 1, 40),
    ]
    assert "The device against its twin" in (tmp_path / "h/report.html").read_text()
    methods = (tmp_path / "p/methods.txt").read_text()
    assert "All results are simulated" in methods and "Gradients were not measured" in methods
    with (tmp_path / "p/runs/1-h/counts.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [line["purpose"] for line in lines] == ["step"] * 40 + ["evaluation"] * 40
    assert np.sum([[int(line["count_0"]), int(line["count_1"])] for line in lines]) == 80 * 4000
    assert "Step       2\n" in hwqnn.status(tmp_path / "h").summary()


def test_a_folder_that_no_layer_measured_in_has_no_such_report(tmp_path):
    hwqnn.QNNFeatures("ideal", model=MODEL, folder=tmp_path / "f").fit_transform(np.zeros((1, 2)))
    with pytest.raises(InputError, match="no finished call of a PyTorch layer"):
        hwqnn.compare(tmp_path / "f")
    with pytest.raises(InputError, match="Give only layers' folders"):
        hwqnn.compare(tmp_path / "f", tmp_path / "run")
