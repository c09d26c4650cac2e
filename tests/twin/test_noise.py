"""Noise as a value, and each of its terms in the twin, against closed forms."""

import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes, zz_feature_map

import hwqnn
from hwqnn.backends.protocol import Work
from hwqnn.backends.simulated.aer import AerDevice
from hwqnn.devices.belief import FACTORS, Belief, Learned, Term
from hwqnn.devices.noise import Noise
from hwqnn.devices.prior import PriorFigures
from hwqnn.devices.snapshot import device_document
from hwqnn.migrations import first_prior
from hwqnn.placement.packing import pack
from hwqnn.twin.engines import schedule
from hwqnn.twin.engines.density import DensityEngine
from hwqnn.twin.engines.fusion import Fused
from hwqnn.twin.probabilities import read_native
from hwqnn.twin.rate import estimate_rates, random_angles
from tests.circuits import central_difference, device, random_model

CHAIN = hwqnn.Model.reuploading(qubits=4, layers=2, features=4)
PLAIN = PriorFigures(**first_prior("ibm"))  # Gaussian, with one time scale; test_prior.py has the rest


def only(name, **terms):
    """A device whose one error is a term such as `zz_0_1=0.1`."""
    parsed = {}
    for key, value in terms.items():
        words = key.split("_")
        parsed[
            Term("_".join(w for w in words if w.isalpha()), tuple(int(w) for w in words if w.isdigit()))
        ] = value
    return replace(device(name), noise=Noise(0.0, parsed))


def ramsey(between, excited=False):
    """P(1) of qubit 0 is (1 − sin φ)/2, for the turn φ about Z that it gathers `between` two pulses."""
    circuit = QuantumCircuit(2, 1)
    circuit.sx(0)
    circuit.x(1) if excited else circuit.id(1)
    circuit.barrier()
    between(circuit)
    circuit.barrier()
    circuit.rz(np.pi / 2, 0)
    circuit.sx(0)
    circuit.measure(0, 0)
    return circuit


def wait(circuit):
    circuit.delay(3, [0, 1], unit="us")


def entangle_twice(circuit):
    circuit.cz(0, 1)
    circuit.cz(1, 0)


@pytest.mark.parametrize(
    ("terms", "between", "excited", "turn"),
    [
        ({"detuning_0": 20.0}, wait, False, 2 * np.pi * 0.06),
        ({"detuning_1": 20.0}, wait, True, 0.0),
        ({"static_zz_0_1": -9.0}, wait, True, -2 * np.pi * 0.027),
        ({"static_zz_0_1": -9.0}, wait, False, 0.0),
        ({"z_0_1": 0.1, "z_1_0": 0.7}, entangle_twice, False, 0.2),
        ({"zz_0_1": 0.1}, entangle_twice, False, 0.2),
        ({"zz_0_1": 0.1}, entangle_twice, True, -0.2),
    ],
)
def test_a_term_turns_a_ramsey_fringe_by_its_closed_form(terms, between, excited, turn):
    found = hwqnn.noisy_probabilities(ramsey(between, excited), only("fake_fez", **terms))
    assert found[1] == pytest.approx((1 - np.sin(turn)) / 2, abs=1e-12)


def test_over_rotation_adds_up():
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.sx(0)
    found = hwqnn.noisy_probabilities(circuit, only("fake_fez", over_rotation_0=0.1))
    assert found[1] == pytest.approx(np.sin((1.5 * np.pi + 0.3) / 2) ** 2)


def test_a_parts_own_factors_are_those_of_another_calibration(rng):
    compiled = hwqnn.compile_model(CHAIN, device("fake_brisbane"))
    noise = compiled.device.typical(4).noise
    factors = {term: value for term, value in noise.terms.items() if term.kind in FACTORS}
    noise = Noise(noise.scale, factors)
    figures = noise.figures(compiled.device.calibration, compiled.qubits)
    angles = random_angles(CHAIN, None, 9, rng)
    by_terms = hwqnn.Twin(replace(compiled, device=replace(compiled.device, noise=noise)))
    by_figures = hwqnn.Twin(replace(compiled, device=replace(compiled.device, calibration=figures)))
    np.testing.assert_allclose(by_terms.at(angles), by_figures.at(angles), atol=1e-12)
    qubit, plain = figures.qubits[0], compiled.device.calibration.qubit[figures.qubits[0].id]
    assert plain.t1_us / qubit.t1_us == pytest.approx(
        noise.scale * np.exp(noise.term("relaxation", qubit.id))
    )


@pytest.mark.parametrize(("name", "kept"), [("fake_fez", 1 << 21), ("fake_manila", 1), ("fake_garnet", 1)])
def test_derivatives_by_the_noise_and_the_angles(name, kept, rng, monkeypatch):
    monkeypatch.setattr(schedule, "KEEP_ALL", kept)
    qubits = hwqnn.compile_model(CHAIN, device(name)).qubits
    compiled = hwqnn.compile_model(random_model(2, layers=2, readouts=2), device(name), qubits=qubits)
    calibration, noise = compiled.device.calibration, device(name).typical(1).noise
    beside = set(calibration.qubit) - set(qubits)
    fused = Fused(compiled.native, calibration, [noise], beside=beside)
    assert {term.kind for term in fused.terms} == set(compiled.device.prior.spreads)
    engine, angles = DensityEngine(fused), random_angles(compiled.model, None, 5, rng)
    each_bit = tuple(1 << bit for bit in range(len(compiled.native.readout)))
    outputs, by_angle, by_noise = engine.noise_slopes(angles, fused.values[0], each_bit)
    np.testing.assert_allclose(outputs, engine.outputs(angles), atol=1e-14)
    moved = central_difference(
        lambda v: engine.under(fused.constants(v[None])).outputs(angles), fused.values[0]
    )
    np.testing.assert_allclose(by_noise, moved, atol=2e-5)
    turned = central_difference(lambda offsets: engine.outputs(angles + offsets), np.zeros(angles.shape[1]))
    np.testing.assert_allclose(by_angle, turned, atol=1e-8)
    np.testing.assert_allclose(engine.terms(angles)[1][..., 0], turned, atol=1e-8)


@pytest.mark.parametrize("name", ["fake_fez", "depolarizing:0.01"])
def test_one_call_serves_rows_of_many_devices(name, rng):
    compiled = hwqnn.compile_model(CHAIN, device(name))
    draws = [noise.scaled(1 + index) for index, noise in enumerate(device(name).typical().draws(3, seed=0))]
    apart = [hwqnn.Twin(replace(compiled, device=replace(compiled.device, noise=noise))) for noise in draws]
    twin = hwqnn.Twin(compiled, draws=draws)
    weights, rows = rng.uniform(-3, 3, (3, CHAIN.weights)), rng.uniform(-3, 3, (5, 4))
    expected = [one.jacobian(own, rows) for one, own in zip(apart, weights, strict=True)]
    np.testing.assert_allclose(twin.jacobian(weights, rows), expected, atol=1e-13)
    angles, members = random_angles(CHAIN, None, 23, rng), rng.integers(3, size=23)
    expected = [apart[member].distribution(row[None])[0] for member, row in zip(members, angles, strict=True)]
    np.testing.assert_allclose(twin.distribution(angles, members), expected, atol=1e-13)
    rates = [hwqnn.estimate_rate(one.compiled).total for one in apart]
    np.testing.assert_allclose(estimate_rates(compiled, draws, samples=4096), rates, atol=1e-9)
    with pytest.raises(hwqnn.InputError, match="between 0 and 2"):
        twin.at(angles, members + 1)


def test_draws_follow_the_prior_and_do_not_depend_on_the_other_parts():
    fez = device("fake_fez")
    assert fez.noise == Noise() and fez.drawn(3) == fez
    fez = fez.with_profile(prior=PLAIN.model_dump())
    draws = fez.typical().draws(400, seed=0)
    np.testing.assert_allclose(
        np.quantile([n.scale for n in draws], [0.05, 0.5, 0.95]), [1, 1.7, 3], rtol=0.1
    )
    static = [noise.term("static_zz", 1, 0) for noise in draws]
    np.testing.assert_allclose([np.mean(static), np.std(static)], [-5, 3], rtol=0.1)
    factors = [np.exp(noise.term("misread_0", qubit)) for noise in draws for qubit in range(20)]
    assert np.mean(factors) == pytest.approx(1, abs=0.04)
    part = replace(fez, calibration=Noise().figures(fez.calibration, [0, 1])).typical()
    (part,) = part.draws(1, seed=0)
    assert part.terms.items() <= draws[0].terms.items() and part.terms
    assert fez.typical(3).noise not in (fez.typical(4).noise, fez.typical().draws(1, seed=3)[0])


def test_an_ion_trap_gets_no_transmons_phases(rng):
    compiled = hwqnn.compile_model(CHAIN, device("fake_forte"))
    draws = [replace(noise, scale=1.0) for noise in compiled.device.typical().draws(8, seed=0)]
    assert not any(term.kind == "static_zz" for term in draws[0].terms)
    assert estimate_rates(compiled, draws).mean() == pytest.approx(
        hwqnn.estimate_rate(compiled).total, rel=0.25
    )


def learned_manila():
    terms = [Term("detuning", (0,)), Term("zz", (0, 1))]
    group = Learned.of(terms, np.array([1.0, 0.0]), np.array([[0.04, 0.01], [0.01, 0.09]]))
    manila = device("fake_manila")
    belief = Belief(0.1, (group,), 0.01, 50, manila.calibration.date, 0.02, prior=PLAIN)
    return replace(manila, noise=Noise(2.5, {terms[0]: 28.0}, belief))


def test_an_old_fit_relaxes_to_the_prior():
    learned = learned_manila()

    def later(days):
        date = learned.calibration.date + timedelta(days=days)
        return replace(learned, calibration=replace(learned.calibration, date=date), noise=Noise())

    assert later(0).with_noise_of(learned).noise == learned.noise
    half = later(PLAIN.half_life_days).with_noise_of(learned)
    assert half.noise.scale == pytest.approx(np.sqrt(2.5 * 1.7))
    detunings = [noise.term("detuning", 0) for noise in half.draws(2000, seed=0)]
    spread = 14 * np.sqrt(0.25 * (0.04 + 0.1**2) + 0.75)
    np.testing.assert_allclose([np.mean(detunings), np.std(detunings)], [14, spread], rtol=0.06)
    assert later(100).with_noise_of(learned).noise.scale == pytest.approx(1.7)
    with pytest.raises(hwqnn.InputError, match="says nothing of ibm_fez"):
        device("fake_fez").with_noise_of(learned)
    with pytest.raises(hwqnn.InputError, match="no learned noise"):
        learned.with_noise_of(later(0))


def test_a_learned_file_is_a_device(tmp_path):
    path, learned = tmp_path / "learned.json", learned_manila()
    text = json.dumps(device_document(learned))
    path.write_text(text)
    assert hwqnn.load_device(path).noise == learned.noise
    damages = {
        "detuning 0": "detuning 9",
        '"0.2"': '"nan"',
        '"0.05 ': '"',
        "28.0": "1e99",
        '"zz 0 1"': '"detuning 0"',
    }
    for good, bad in damages.items():
        assert good in text
        path.write_text(text.replace(good, bad))
        with pytest.raises(hwqnn.InputError, match="Learn it again"):
            hwqnn.load_device(path)


def test_copies_that_touch_pay_for_their_static_zz():
    chip = device("fake_guadalupe")
    pair = hwqnn.Model.reuploading(qubits=2, layers=3, features=2)
    assert not any(copy.beside for copy in pack(pair, chip.typical()))
    couplings = {term: 100.0 for term in chip.prior.terms if term.kind == "static_zz"}
    crowded = max(
        pack(pair, replace(chip, noise=Noise(1.0, couplings)), 5), key=lambda copy: len(copy.beside)
    )
    alone = replace(crowded, beside=())
    assert hwqnn.estimate_rate(crowded).total > hwqnn.estimate_rate(alone).total + 0.02


def test_a_busy_neighbour_is_a_fair_coin():
    circuit, _, _ = read_native(ramsey(wait), device("fake_fez"))
    chip = only("fake_fez", static_zz_1_2=40.0)
    circuit = replace(circuit, qubits=(1, 0))
    pulse = 2e-6 * np.pi * 40 * chip.calibration.qubit[1].gate_ns
    fringe = (1 + np.exp(1j * pulse)) / 2 * (1 + np.exp(2j * np.pi * 0.12)) / 2
    engine = DensityEngine(Fused(circuit, chip.calibration, [chip.noise], beside=[2]))
    assert engine.outputs(np.empty((1, 0)))[0, 0] == pytest.approx((1 - fringe.imag) / 2)


def test_static_zz_keeps_a_folded_chain_narrow(rng):
    inputs, ansatz = zz_feature_map(16, reps=1, entanglement="linear"), real_amplitudes(16, "linear", reps=2)
    model = hwqnn.Model.from_circuit(inputs.compose(ansatz), inputs.parameters, ansatz.parameters, [15])
    compiled = hwqnn.compile_model(model, device("fake_garnet"))
    hidden = compiled.device.typical(1)
    twin = hwqnn.Twin(replace(compiled, device=hidden))
    assert twin.width <= hwqnn.Twin(compiled).width + 1
    angles = rng.uniform(-0.5, 0.5, (2, 1, compiled.native.slots))
    on_aer = AerDevice(hidden, 0).probabilities(Work((compiled.native,), angles, 1))
    np.testing.assert_allclose(twin.distribution(angles), on_aer, atol=1e-9)


def test_blocks_are_used_again_only_for_noises_with_the_same_terms():
    compiled = hwqnn.compile_model(CHAIN, device("fake_manila"))
    native, calibration = compiled.native, compiled.device.calibration
    first, second = (Term("detuning", (qubit,)) for qubit in native.qubits[:2])
    angles = np.random.default_rng(0).uniform(-3, 3, (5, native.slots))
    for terms in ({first: 300.0}, {first: -100.0}, {second: 300.0}, {}, {first: 50.0, second: 90.0}):
        noises = [Noise(1.3, terms)]
        found, fresh = (DensityEngine(build(native, calibration, noises)) for build in (Fused.of, Fused))
        np.testing.assert_array_equal(found.outputs(angles), fresh.outputs(angles))


def test_at_one_seed_each_chip_hides_errors_of_its_own():
    chips = [device(name) for name in ("fake_fez", "fake_brisbane", "fake_garnet")]
    errors = [
        [noise.term(kind, qubit) for kind in ("misread_0", "pulse", "dephasing") for qubit in range(1, 21)]
        for noise in (chip.typical(0).noise for chip in chips)
    ]
    assert np.abs(np.corrcoef(errors) - np.eye(3)).max() < 0.45  # 3.5 standard errors
    renamed = replace(chips[2], name="mine", calibration=replace(chips[2].calibration, name="mine"))
    assert renamed.typical(0).noise == chips[2].typical(0).noise
