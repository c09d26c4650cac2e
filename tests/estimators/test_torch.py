"""The PyTorch layer."""

import copy
import sys
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
from qiskit.quantum_info import Pauli, Statevector
from sklearn.datasets import make_circles

from hwqnn import InputError, Job, Model, load_device
from hwqnn.devices.profile import profile_for
from hwqnn.execution.journal.journal import Journal
from hwqnn.model.spec import ModelSpec
from tests.backends.braket_cases import serving
from tests.servers.braket import BraketServer

torch = pytest.importorskip("torch")

from hwqnn.estimators.torch_layer import QNNLayer  # noqa: E402

MODEL = Model.reuploading(2, 1, 2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "model",
    [
        Model.reuploading(2, 2, 3, input_scaling=True, readouts=2),
        ModelSpec(encoding="projection", qubits=2).build(3),
    ],
)
def test_gradcheck_for_weights_and_inputs(model):
    layer = QNNLayer(model, "fake_manila", mitigation="rescale").double()
    inputs = torch.randn(2, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda rows, weight: torch.func.functional_call(layer, {"weight": weight}, rows),
        (inputs, layer.weight),
    )


def test_gradients_measured_on_aer_match_the_twins_and_only_those_needed_are_paid_for():
    model, inputs = Model.reuploading(2, 1, 2), torch.randn(3, 2, requires_grad=True)
    exact, measured = (
        QNNLayer(model, "fake_manila"),
        QNNLayer(model, "fake_manila", shots=40_000, simulator="aer", gradient="parameter-shift"),
    )
    measured.load_state_dict(exact.state_dict())
    gradients = [
        torch.autograd.grad(layer(inputs).sum(), [inputs, layer.weight]) for layer in (exact, measured)
    ]
    torch.testing.assert_close(gradients[1], gradients[0], atol=0.015, rtol=0)
    both = measured.spent.circuits
    measured.weight.requires_grad_(False)
    measured(inputs).sum().backward()
    assert measured.spent.circuits - both < both


def test_a_hybrid_network_trains_through_shot_noise():
    """Only the QNN can bend the boundary: the layers around it are linear."""
    rows, labels = (
        torch.tensor(part, dtype=torch.float32)
        for part in make_circles(120, noise=0.08, factor=0.4, random_state=0)
    )
    layer = QNNLayer(Model.reuploading(2, 3, 2), "fake_manila", shots=256)
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), layer, torch.nn.Linear(1, 1))
    optimizer = torch.optim.Adam(network.parameters(), 0.15)
    for _ in range(50):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(rows[:80])[:, 0], labels[:80]).backward()
        optimizer.step()
    assert ((network(rows[80:])[:, 0] > 0) == labels[80:]).float().mean() >= 0.9


def test_copies_of_a_layer_share_its_folders_budget(tmp_path):
    layer = QNNLayer(MODEL, "fake_manila", shots=100, budget={"shots": 500}, folder=tmp_path / "qnn")
    layer(torch.randn(3, 2))
    with pytest.raises(InputError, match="None of it was submitted"):
        copy.deepcopy(layer)(torch.randn(3, 2))
    assert layer(torch.empty(0, 2)).shape == (0, 1)


@pytest.mark.parametrize(
    ("options", "message"), [({}, "shots is missing"), ({"shots": 10}, "folder is missing")]
)
def test_a_cloud_device_needs_shots_and_a_folder(options, message):
    with pytest.raises(InputError, match=message):
        QNNLayer(Model.reuploading(2, 1, 2), "ibm_fez", budget=10, **options)


def test_observables_have_outputs_and_gradients_of_their_own():
    model = Model.reuploading(2, 1, 2).observing(["XZ", "ZX", {"IZ": 1, "XI": 2}])
    layer = QNNLayer(model, "fake_manila").double()
    rows = torch.tensor([[0.3, 1.2]], dtype=torch.float64, requires_grad=True)
    assert layer(rows).shape == (1, 3)
    assert torch.autograd.gradcheck(layer, rows)


def test_weights_observables_and_shots_in_settings_take_effect():
    weights, rows = [0.1, 0.2, 0.3, 0.4], torch.tensor([[0.3, 1.2]])
    settings = {"model.weights": weights, "model.observables": ["ZZ", "XX"]}
    layer = QNNLayer(MODEL, "ideal", settings=settings)
    assert layer.weight.tolist() == pytest.approx(weights)
    values = dict(zip((*MODEL.weight_parameters, *MODEL.input_parameters), [*weights, 0.3, 1.2], strict=True))
    state = Statevector(MODEL.circuit.assign_parameters(values))
    right = [(1 - state.expectation_value(Pauli(name)).real) / 2 for name in ("ZZ", "XX")]
    assert layer(rows)[0].tolist() == pytest.approx(right, abs=1e-6)
    measured = QNNLayer(MODEL, "fake_manila", settings={"training.shots": 10})
    measured(rows)
    assert measured.shots == measured.spent.shots == 10


def test_a_model_starts_from_its_own_weights_unless_others_are_given():
    model = replace(MODEL, start=(1.0, 2.0, 3.0, 4.0))
    assert QNNLayer(model, "ideal", seed=1).weight.tolist() == [1, 2, 3, 4]
    assert QNNLayer(model, "ideal", settings={"model.weights": [0.5] * 4}).weight.tolist() == [0.5] * 4


def test_the_seed_or_else_pytorchs_generator_draws_the_weights():
    def weights(global_seed, **options):
        torch.manual_seed(global_seed)
        return QNNLayer(MODEL, "ideal", **options).weight.tolist()

    assert weights(5, seed=0) == weights(6, seed=0) == weights(7, settings={"seed": 0}) != weights(5, seed=1)
    assert weights(5) == weights(5) != weights(6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradient": "spsa"}, "without shots gradients are exact"),
        ({"gradient": "adjoint", "shots": 10}, "parameter-shift"),
        ({"gradient": "spsa", "settings": {"training.gradient": "twin"}}, "Remove one"),
        ({"settings": {"training.shots": "auto"}}, "Give a number"),
        ({"settings": {"training.shots": 10}, "shots": 20}, "Remove one"),
        ({"settings": {"training": {"shots": 10}}}, "whole section"),
        ({"settings": {"model": {"layers": 2}}}, "model.layers cannot be set"),
        ({"settings": {"mismatch": {"drift": 2}}}, "mismatch.drift cannot be set"),
        ({"copies": 2}, "exact outputs use one"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        QNNLayer(MODEL, "fake_manila", **options)


def test_every_field_of_a_training_or_its_data_is_refused():
    acted_on = {"model.weights", "model.observables", "training.shots", "training.gradient"}
    fields = {"device": "ideal", "execution.probe": True, "execution.trim": True, "forecast.members": 3}
    for section in ("data", "model", "training"):
        spec = Job.model_fields[section].annotation
        fields |= {f"{section}.{name}": field.default for name, field in spec.model_fields.items()}
    for field in fields.keys() - acted_on:
        with pytest.raises(InputError, match=f"{field} cannot be set here"):
            QNNLayer(MODEL, "ideal", settings={field: fields[field]})


def test_a_loss_that_holds_a_gradient_is_refused_and_a_gradient_alone_is_not():
    layer, rows = QNNLayer(MODEL, "ideal"), torch.randn(3, 2, requires_grad=True)
    (plain,) = torch.autograd.grad(layer(rows).sum(), rows)
    outputs = layer(rows)
    (slopes,) = torch.autograd.grad(outputs, rows, torch.ones_like(outputs), create_graph=True)
    assert torch.equal(slopes, plain)
    with pytest.raises(InputError, match="no second derivatives"):
        (slopes.square().sum() + outputs.sum()).backward()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore")  # of forking, and of the number of cores
def test_workers_and_epochs_draw_shots_of_their_own():
    def epochs(layer):
        torch.manual_seed(1)
        layer(torch.zeros(2))  # so that no worker compiles the twin again
        loader = torch.utils.data.DataLoader(
            torch.zeros(2, 8, 2),
            num_workers=2,
            collate_fn=lambda rows: layer(rows[0]).flatten().tolist(),
            multiprocessing_context="fork",
        )
        return [tuple(outputs) for _ in range(2) for outputs in loader]

    first, again = (epochs(QNNLayer(MODEL, "fake_manila", shots=1000, seed=0)) for _ in range(2))
    assert len(set(first)) == 4 and first == again
    with pytest.raises(InputError, match="need one to share a budget"):
        epochs(QNNLayer(MODEL, "fake_manila", shots=1000, budget={"shots": 9000}))


def test_every_call_has_fresh_shots_and_a_checkpoint_goes_on_where_it_was(tmp_path):
    def network():
        return torch.nn.Sequential(QNNLayer(MODEL, "fake_manila", shots=1000, seed=0))

    def calls(module):
        tracked = [module(torch.zeros(8, 2)) for _ in range(2)]
        with torch.no_grad():
            return [tuple(output.flatten().tolist()) for output in (*tracked, module(torch.zeros(8, 2)))]

    unbroken, resumed = network(), network()
    before = calls(unbroken)
    torch.save(unbroken.state_dict(), tmp_path / "state.pt")
    after = calls(unbroken)
    assert len({*before, *after}) == 6
    state = torch.load(tmp_path / "state.pt", weights_only=True)
    for _ in range(2):
        resumed.load_state_dict(state)
        assert calls(resumed) == after
    assert {name: part.shape for name, part in state.items()} == {"0.weight": (4,), "0.last_call": ()}


def test_a_checkpoint_of_bare_tensors_goes_on_where_it_was(tmp_path):
    """As safetensors keeps it. Another layer's calls in the folder, and later ones, must not count."""

    def layer():
        return QNNLayer(MODEL, "fake_manila", shots=1000, seed=0, folder=tmp_path)

    def calls(module, count=2):
        return [tuple(module(torch.zeros(8, 2)).flatten().tolist()) for _ in range(count)]

    unbroken, resumed = layer(), layer()
    calls(layer(), 5)
    before = calls(unbroken)
    state = dict(unbroken.state_dict())
    after, spent = calls(unbroken), unbroken.spent
    resumed.load_state_dict(state)
    assert calls(resumed) == after and len({*before, *after}) == 4
    assert resumed.spent == spent and set(state) == {"weight", "last_call"}


def train(folder, steps=range(2), look=False, device="iqm_garnet", **options):
    """The loss is not linear, so that other counts would lead to other weights."""
    layer = QNNLayer(MODEL, device, shots=50, budget=500, folder=folder / "counts", seed=3, **options)
    rows = torch.tensor([[0.1, 0.2]])
    if look:
        with torch.no_grad():
            layer(rows)
    if steps.start:
        layer.load_state_dict(torch.load(folder / f"{steps.start}.pt"))
    optimizer = torch.optim.SGD(layer.parameters(), 0.5)
    for step in steps:
        torch.save(layer.state_dict(), folder / f"{step}.pt")
        optimizer.zero_grad()
        layer(rows).square().sum().backward()
        optimizer.step()
    return layer.weight.tolist()


@pytest.mark.parametrize("gradient", ["parameter-shift", "spsa"])
def test_a_checkpoint_an_arn_or_one_more_look_pays_for_no_step_again(tmp_path, gradient):
    again = partial(train, tmp_path, gradient=gradient)
    with serving(BraketServer()) as server:
        weights, shots = again(), server.bill.shots
        assert again(range(1, 2)) == weights
        assert again(device=profile_for("iqm_garnet").arn) == weights
        assert server.bill.shots == shots and set(server.paid_rows.values()) == {1}
        assert again(look=True) == weights
        assert server.bill.shots == shots + 50


@pytest.mark.parametrize("options", [{"mitigation": "readout", "gradient": "spsa"}, {"gradient": "twin"}])
def test_a_training_replays_under_another_days_calibration(tmp_path, monkeypatch, options):
    def recalibrated(*arguments):
        device = load_device(*arguments)
        qubits = tuple(replace(qubit, misread_0=0.1) for qubit in device.calibration.qubits)
        return replace(device, calibration=replace(device.calibration, qubits=qubits))

    with serving(BraketServer()) as server:
        weights, shots = train(tmp_path, **options), server.bill.shots
        monkeypatch.setattr("hwqnn.prediction.experiment.load_device", recalibrated)
        assert train(tmp_path, **options) == weights
        assert server.bill.shots == shots


def test_a_call_that_was_interrupted_is_collected_by_its_repeat(tmp_path, monkeypatch):
    with serving(BraketServer()) as server:
        layer = QNNLayer(MODEL, "iqm_garnet", shots=50, budget=500, folder=tmp_path)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Journal, "complete", Mock(side_effect=KeyboardInterrupt))
            layer(torch.zeros(2))
        layer(torch.zeros(2))
        assert server.bill.shots == 50


def test_a_torch_layer_needs_a_model_and_tensors():
    with pytest.raises(InputError, match="expected a Model"):
        QNNLayer("model.json", "ideal")
    with pytest.raises(InputError, match="expected a tensor"):
        QNNLayer(MODEL, "ideal")(torch.zeros(1, MODEL.features).numpy())
