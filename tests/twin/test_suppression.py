"""Twirling and decoupling in the twin and the offline device, against circuits that IBM's client built."""

from collections import Counter
from dataclasses import replace
from math import cos

import numpy as np
import pytest
from samplomatic.transpiler import generate_boxing_pass_manager

import hwqnn
from hwqnn.backends.ibm.program import sampler_pub
from hwqnn.backends.protocol import CloudSpec, Work
from hwqnn.backends.simulated.aer import AerDevice
from hwqnn.compiler.native import TWIRL_PULSE, NativeCircuit, fold
from hwqnn.compiler.suppressed import as_run
from hwqnn.devices.belief import Term
from hwqnn.devices.noise import Noise
from hwqnn.model.gates import Gate
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from tests.twirled_circuits import client_item, explicit, ibm_backend, randomizations

GATES, READOUT = {"twirl_gates": True}, {"twirl_readout": True}
XX, XPXM, XY4 = ({"dynamical_decoupling": name} for name in ("XX", "XpXm", "XY4"))
COHERENT = {"z": 0.06, "zz": 0.05, "over_rotation": 0.008, "detuning": 25.0, "static_zz": 20.0}


def case(options, qubits=3, readouts=2, seed=0):
    """On a chip with short lives and unequal gates, so that every wait shows."""
    device = hwqnn.load_device(ibm_backend("FakeManilaV2"))
    model = hwqnn.Model.reuploading(qubits, layers=1, features=3, readouts=readouts)
    plain = hwqnn.compile_model(model, device)
    rng = np.random.default_rng(seed)
    terms = [Term(kind, (q,)) for q in range(5) for kind in ("over_rotation", "detuning")]
    terms += [Term(kind, (q, q + 1)) for q in range(4) for kind in ("z", "zz", "static_zz")]
    device = replace(device, noise=Noise(1.0, {term: COHERENT[term.kind] * rng.normal() for term in terms}))
    suppressed = device.with_suppression(CloudSpec(**options).suppression)
    angles = rng.uniform(-np.pi, np.pi, (1, plain.native.slots))
    return replace(plain, device=device), replace(plain, device=suppressed), angles


def offline(compiled, angles):
    return AerDevice(compiled.device, 0).probabilities(Work((compiled.native,), angles[None], 1))[0]


@pytest.mark.parametrize("options", [XX, XPXM, XY4, READOUT, GATES, GATES | READOUT | XY4], ids=str)
def test_both_agree_with_aer_on_the_clients_circuits(options):
    plain, compiled, angles = case(options, qubits=4)
    backend = ibm_backend("FakeManilaV2")
    item = client_item(plain.native, angles, CloudSpec(**options), backend)
    each = randomizations(item, plain.native, backend, plain.device, 200)
    expected = each.mean(axis=0)
    tolerance = 4 * each.std(axis=0).max() / len(each) ** 0.5 + 2e-4
    assert np.abs(hwqnn.Twin(plain).distribution(angles) - expected).max() > 1.5 * tolerance
    assert np.abs(hwqnn.Twin(compiled).distribution(angles) - expected).max() < tolerance
    assert np.abs(offline(compiled, angles) - expected).max() < tolerance


@pytest.mark.parametrize("options", [XY4, READOUT, GATES, GATES | READOUT | XX], ids=str)
@pytest.mark.parametrize("factor", [1, 3])
def test_the_pulses_and_the_duration_are_the_clients(options, factor):
    plain, compiled, angles = case(options, qubits=5, readouts=5)
    backend, calibration = ibm_backend("FakeManilaV2"), plain.device.calibration
    sent = fold(plain.native, factor)
    theirs = explicit(client_item(sent, angles, CloudSpec(**options), backend), sent, backend)
    ours = as_run(fold(compiled.native, factor), calibration)

    def pulses(circuit):
        return Counter(gate.wires for gate in circuit.gates if gate.name in ("sx", "x", "cx", TWIRL_PULSE))

    assert pulses(ours) == pulses(theirs) != pulses(sent)
    assert ours.duration_ns(calibration) == pytest.approx(theirs.duration_ns(calibration))


@pytest.mark.parametrize("qubits", [3, 4, 5])
def test_each_angle_turns_in_the_layer_where_the_client_puts_it(qubits):
    device = hwqnn.load_device("fake_manila").with_suppression(CloudSpec(**GATES).suppression)
    model = hwqnn.Model.reuploading(qubits, layers=2, features=3, readouts=qubits - 2)
    native = hwqnn.compile_model(model, device).native
    sent = sampler_pub(Work((native,), np.zeros((1, 1, native.slots)), 1), 5)[0]
    boxed = generate_boxing_pass_manager(enable_measures=False, twirling_strategy="active_accum").run(sent)
    boxes = [instruction.operation.body for instruction in boxed.data if instruction.name == "box"]
    theirs = {angle.index: layer for layer, box in enumerate(boxes) for angle in box.parameters}
    ours, barriers = {}, 0
    for gate in as_run(native, device.calibration).gates:
        barriers += gate.name == "barrier"
        if gate.slot is not None:
            ours[gate.slot] = barriers // 3  # a layer has three
    assert ours == theirs


def test_the_wide_twin_and_the_wide_offline_device_follow_them_too():
    device = hwqnn.load_device("fake_fez").typical(1)
    plain = hwqnn.compile_model(hwqnn.Model.lattice(hwqnn.lattice_graph(device, 40), 2, 4), device)
    twirled = replace(plain, device=device.with_suppression(CloudSpec(**GATES, **READOUT, **XX).suppression))
    angles, shots = np.random.default_rng(0).uniform(-np.pi, np.pi, (2, plain.native.slots)), 50_000
    counts = AerDevice(twirled.device, 0).sample("key", Work((twirled.native,), angles[:, None], shots))

    def misfit(compiled):  # in units of shot noise
        expected = hwqnn.Twin(compiled).at(angles)
        return np.sqrt(
            np.mean((counts.ones[:, 0] / shots - expected) ** 2 * shots / (expected - expected**2))
        )

    assert misfit(twirled) < 1.3 < misfit(plain)


@pytest.mark.parametrize("seed", range(8))
def test_the_twin_and_the_offline_device_agree_under_any_options(seed):
    rng = np.random.default_rng(seed)
    options = [GATES, READOUT, GATES | READOUT, {}][seed % 4] | [XX, XPXM, XY4][seed % 3]
    qubits = int(rng.integers(1, 6))
    plain, compiled, angles = case(options, qubits, int(rng.integers(1, qubits + 1)), seed)
    assert np.abs(hwqnn.Twin(compiled).distribution(angles) - offline(compiled, angles)).max() < 2e-5
    noiseless = hwqnn.Twin(plain, rate=0.0).at(angles)
    assert hwqnn.Twin(compiled, noise_scale=1e-12, draws=[Noise()]).at(angles[None])[0] == pytest.approx(
        noiseless, abs=1e-9
    )


@pytest.mark.parametrize("term", [Term("zz", (0, 1)), Term("z", (0, 1))])
def test_twirled_turns_shrink_the_signal_and_no_longer_add_up(term):
    calibration, turn, count = hwqnn.load_device("fake_fez").calibration, 0.2, 6
    gates = (Gate("sx", (0,)), *[Gate("cz", (0, 1))] * count, Gate("sx", (0,)))
    plain = NativeCircuit(gates, (0, 1), (0,), 0)

    def signal(circuit):
        engine = DensityEngine(Fused(circuit, calibration, [Noise(0.0, {term: turn})]))
        return 2 * engine.outputs(np.zeros((1, 0)))[0, 0] - 1

    assert signal(plain) == pytest.approx(cos(count * turn))
    assert signal(plain.under(CloudSpec(**GATES).suppression)) == pytest.approx(cos(turn) ** count)


@pytest.mark.parametrize("method", ["twin", "paths", "product"])
def test_every_rate_follows_them(method):
    plain, twirled, _ = case(GATES | READOUT, readouts=1)
    plain, twirled = (replace(each, device=replace(each.device, noise=Noise())) for each in (plain, twirled))
    before, after = (hwqnn.estimate_rate(each, method=method, samples=512) for each in (plain, twirled))
    assert abs(after.offset) < 1e-3 < abs(before.offset)
    assert after.total > before.total  # with no coherent errors to gain from, the added pulses only cost
