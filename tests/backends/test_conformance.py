"""What every backend must get right, each asked through the dispatcher as a run would ask it.

The loopback servers run perfect gates and faulty read-outs, so the simulators start out the same.
"""

from dataclasses import dataclass, replace
from itertools import combinations, permutations, product
from math import pi

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp

from hwqnn.backends.cost import Budget
from hwqnn.backends.protocol import CloudSpec, Service, Work
from hwqnn.backends.registry import connect
from hwqnn.backends.simulated.aer import AerDevice
from hwqnn.backends.simulated.braket import BraketSimulator
from hwqnn.backends.simulated.offline import TwinSampler
from hwqnn.compiler.compiled import CompiledModel
from hwqnn.compiler.native import NativeCircuit, fold
from hwqnn.devices.calibration import Calibration
from hwqnn.devices.device import Device
from hwqnn.errors import HwqnnError
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.wallet import Wallet
from hwqnn.model.gates import Gate
from hwqnn.model.model import Model
from hwqnn.placement.layout import compile_model
from hwqnn.training.evaluators import DeviceEvaluator
from hwqnn.training.meter import Meter, Mitigation
from hwqnn.training.tally import Tally
from tests.backends.braket_cases import (
    DIALECTS,
    assert_within_shot_noise,
    device_named,
    exact_distribution,
    lopsided_model,
    lopsided_readout,
    misread,
    only_gate_errors,
    recalibrated,
    serving,
)
from tests.model.reference import observed
from tests.servers.braket import BraketServer
from tests.servers.ibm import IbmServer

SIMULATORS = [
    *product(["aer", "twin"], ["fake_fez", "fake_sherbrooke", "fake_garnet", "fake_forte", "ideal"]),
    *product(["braket"], [*DIALECTS, "ideal"]),
]
CLOUDS = [
    ("cloud", name) for name in ("ibm_fez", "iqm_garnet", "rigetti_cepheus", "ionq_forte", "aqt_ibex", "sv1")
]
SHOTS = 2000
MODEL = lopsided_model()
WEIGHTS = np.array([0.7, -1.1, 2.3, 0.4])
ROWS = np.array([[0.3, 2.6, 1.0], [2.9, 0.5, -2.0], [-0.8, 1.4, 3.0]])


@dataclass
class Backend:
    kind: str
    device: Device
    truth: Calibration  # by which it misreads
    service: Service | None = None

    def measure(self, model, copies, angles, shots=SHOTS, device=None):
        """`angles` is (rows, copies, slots)."""
        device = device or self.device
        simulators = {
            "aer": AerDevice,
            "braket": BraketSimulator,
            "twin": lambda *given: TwinSampler(model, *given),
        }
        backend = self.service or simulators[self.kind](device, 7)
        with (
            Journal() as journal,
            Executor(journal, device, backend, Wallet(Budget(usd=1e9)), attempts=1) as dispatcher,
        ):
            return dispatcher.measure("conformance", Work(tuple(copies), np.asarray(angles, float), shots))

    def layouts(self, model, avoid=()):
        """The qubits asked for and the circuit, for each order on a chain of three but the labels' own."""
        pairs = {frozenset(pair) for pair in self.device.calibration.coupler if not set(pair) & set(avoid)}
        chains = (a | b for a, b in combinations(sorted(pairs, key=sorted), 2) if len(a | b) == 3)
        for qubits in list(permutations(sorted(next(chains, range(3)))))[:0:-1]:
            yield qubits, compile_model(model, self.device, qubits=qubits).native

    def shuffled(self, model, avoid=()):
        return next(self.layouts(model, avoid))[1]

    def expected(self, model, native, rows):
        exact = np.array([exact_distribution(model, WEIGHTS[: model.weights], row) for row in rows])
        return misread(exact, self.truth, native.measured_qubits)


@pytest.fixture(scope="module", params=SIMULATORS + CLOUDS, ids="-".join)
def backend(request):
    kind, name = request.param
    if kind != "cloud":
        device = recalibrated(only_gate_errors(device_named(name)), lopsided_readout)
        yield Backend(kind, device, device.calibration)
        return
    with serving(IbmServer() if name.startswith("ibm") else BraketServer()) as server:
        if name.startswith("ibm"):
            truth = server.chips[name].calibration
        else:
            server.devices[name] = recalibrated(server.devices[name], lopsided_readout)
            truth = server.devices[name].calibration
        device, service = connect(name, CloudSpec())
        yield Backend(kind, device, truth, service)


@pytest.fixture
def chip(backend):
    if backend.device.depolarizing:
        pytest.skip("a noiseless simulator has no parts")
    return backend


def separate_qubits(readout):
    """Output r is the input of qubit readout[r], in turns of π."""
    x, w = ParameterVector("x", 3), ParameterVector("w", 1)
    circuit = QuantumCircuit(3)
    circuit.rz(w[0], 0)
    for qubit in range(3):
        circuit.ry(pi * x[qubit], qubit)
    return Model.from_circuit(circuit, x, w, readout)


def test_bit_r_of_an_outcome_is_readout_r_with_that_qubits_own_errors(backend):
    model, rows = separate_qubits((1, 2, 0)), np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]])
    native = backend.shuffled(model)
    counts = backend.measure(model, [native], model.angles(WEIGHTS[:1], rows)[:, None])
    assert counts.histogram[:, 0].argmax(axis=-1).tolist() == [0b100, 0b001, 0b010, 0b101]
    assert_within_shot_noise(counts.histogram[:, 0], backend.expected(model, native, rows))


@pytest.mark.parametrize("readout", [(2, 0, 1), (2,)])
def test_readouts_follow_their_qubits_through_layout_and_swaps(backend, readout):
    model, calibration = lopsided_model(readout), backend.device.calibration
    moved = (
        native
        for qubits, native in backend.layouts(model)
        if native.measured_qubits != tuple(qubits[qubit] for qubit in readout)
    )
    is_lattice = 0 < len(calibration.couplers) < 3 * len(calibration.qubits)
    native = next(moved) if is_lattice else backend.shuffled(model)
    counts = backend.measure(model, [native], model.angles(WEIGHTS, ROWS)[:, None])
    assert_within_shot_noise(counts.histogram[:, 0], backend.expected(model, native, ROWS))


def test_copies_keep_their_own_angles_and_qubits(backend):
    first = backend.shuffled(MODEL)
    copies, rows = [backend.shuffled(MODEL, avoid=first.qubits), first], [ROWS, ROWS[::-1] + 0.9]
    counts = backend.measure(MODEL, copies, np.stack([MODEL.angles(WEIGHTS, each) for each in rows], axis=1))
    for index, copy in enumerate(copies):
        assert_within_shot_noise(counts.histogram[:, index], backend.expected(MODEL, copy, rows[index]))


def test_rows_keep_their_order_and_shots_when_split_and_folded(backend):
    native = fold(backend.shuffled(MODEL), 3)
    limits = {"max_rows": min(2, backend.device.profile.limits.max_rows), "max_shots": 700}
    device = backend.device.with_profile(limits=limits)
    counts = backend.measure(MODEL, [native], MODEL.angles(WEIGHTS, ROWS)[:, None], 1237, device)
    assert counts.histogram.sum(axis=-1).tolist() == [[1237]] * 3
    assert_within_shot_noise(counts.histogram[:, 0], backend.expected(MODEL, native, ROWS))


def test_observables_are_read_in_their_own_bases_and_freed_of_misreadings(backend):
    terms = [[("XYZ", 1)], [("ZIZ", -1)], [("IXI", 2), ("YIX", -1), ("ZZI", 0.5), ("III", 0.5)]]
    observables = [SparsePauliOp.from_list(each) for each in terms]
    inputs, weights = MODEL.input_parameters, MODEL.weight_parameters
    model = Model.from_circuit(MODEL.circuit, inputs, weights, observables=observables)
    native = backend.shuffled(model)
    copy = CompiledModel(model, replace(backend.device, calibration=backend.truth), native)
    evaluator = DeviceEvaluator(
        lambda *_: native, lambda _, work: backend.measure(model, work.copies, work.angles, work.shots)
    )
    meter = Meter(evaluator, (0,), Tally.of(model), Mitigation.of(["readout"], [copy], []))
    found = meter.outputs("conformance", model.angles(WEIGHTS, ROWS)[None], np.array([SHOTS]))
    values = (dict(zip([*inputs, *weights], [*row, *WEIGHTS], strict=True)) for row in ROWS)
    exact = np.array([observed(MODEL.circuit.assign_parameters(each), observables) for each in values])
    assert np.abs(exact - 0.5).max(axis=0).min() > 0.07  # or a constant would pass
    assert (np.abs(found.mean - exact) < 4.5 * np.sqrt(found.variance)).all()
    assert found.variance.max() < 0.03**2


def four_times(device, name):
    """A gate whose fourth power is the identity, on a working coupler's qubits; the first is read."""
    pair, coupler = next(iter(device.calibration.coupler.items()))
    gate = Gate(name, (0,), pi / 2 if name == "rx" else None)
    if name == "entangler":
        gate = Gate(coupler.gate, (0, 1), pi / 2 if coupler.gate in ("rzz", "rxx") else None)
    return NativeCircuit((Gate("rz", (0,), 0.0, 0), *[gate] * 4), pair[: len(gate.wires)], (0,), 1)


def test_every_gate_depolarizes_by_more_than_its_infidelity(chip):
    """An infidelity e on n qubits is the depolarizing parameter e·2ⁿ/(2ⁿ − 1). No gate but rz is free."""
    if chip.service:  # a real device brings its own noise: what counts is the figure that the twin is given
        told, true = chip.device.calibration, chip.truth
        assert [q.gate_error for q in told.qubits] == pytest.approx([q.gate_error for q in true.qubits])
        assert {pair: c.error for pair, c in told.coupler.items()} == pytest.approx(
            {pair: c.error for pair, c in true.coupler.items()}
        )
        assert min(c.error for c in told.couplers) > 0 < min(q.gate_error for q in told.qubits)
        return
    device = only_gate_errors(chip.device, pulse=0.02, entangler=0.06)
    for name in ["sx", "x", "entangler", *["rx"] * device.profile.free_rotation]:
        counts = chip.measure(
            Model.reuploading(1, 1, 1), [four_times(device, name)], [[[0.4]]], 10**6, device
        )
        one = (1 - (1 - (0.08 if name == "entangler" else 0.04)) ** 4) / 2
        assert_within_shot_noise(counts.histogram[0, 0], np.array([1 - one, one]))


def test_a_gate_with_no_calibration_is_refused_and_never_run_as_perfect(chip):
    native, calibration = four_times(chip.device, "entangler"), chip.device.calibration
    first = native.qubits[0]
    joined = {
        qubit for coupler in calibration.couplers if first in coupler.qubits for qubit in coupler.qubits
    }
    stranger = min(calibration.qubit.keys() - joined, default=len(calibration.qubits))
    with pytest.raises((HwqnnError, KeyError)):
        chip.measure(Model.reuploading(1, 1, 1), [replace(native, qubits=(first, stranger))], [[[0.4]]])
