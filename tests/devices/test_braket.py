import json

import pytest
from pytest import approx

from hwqnn.devices.catalog import offline_device
from hwqnn.devices.readers.braket.capabilities import capabilities_device
from hwqnn.errors import InputError
from tests.devices.samples import capabilities, fidelity, lattice, write


def read_capabilities(document):
    return capabilities_device(document).calibration


def parts(document):
    return document["standardized"]["oneQubitProperties"], document["standardized"]["twoQubitProperties"]


def test_the_document_its_string_and_the_reply_read_alike(tmp_path):
    text = json.dumps(lattice())
    forms = [text, json.dumps(text), {"deviceCapabilities": text}, {"deviceCapabilities": lattice()}]
    (calibration,) = {offline_device(write(tmp_path, form)).calibration for form in forms}
    assert list(calibration.qubit) == [1, 2, 3, 5]
    assert calibration.qubit[5].gate_error == approx(0.002)
    assert calibration.coupler[5, 3].error == approx(0.03)
    assert len(calibration.assumed) == 3


@pytest.mark.parametrize(("unit", "second"), [("S", 1), ("s", 1), ("uS", 1e6), ("us", 1e6), ("ms", 1e3)])
def test_time_units(unit, second):
    qubit = read_capabilities(lattice(unit=unit, second=second)).qubit[2]
    assert (qubit.t1_us, qubit.t2_us) == approx((30, 12))


def test_iqm_quirks():
    document = lattice("iqm")
    qubits, edges = parts(document)
    qubits["1"]["oneQubitFidelity"] += [
        fidelity("READOUT_ERROR_0_TO_1", 0.01),
        fidelity("READOUT_ERROR_1_TO_0", 0.05),
    ]
    qubits["2"]["T2"]["value"], qubits["3"]["T2"]["value"] = 0, 0.557
    edges["1-2"]["twoQubitGateFidelity"].insert(
        0, fidelity("INTERLEAVED", 0.999, gateName="Two_Qubit_Clifford")
    )
    document["paradigm"]["connectivity"]["connectivityGraph"]["2"].append("1")
    calibration = read_capabilities(document)
    assert (calibration.qubit[1].misread_0, calibration.qubit[1].misread_1) == (0.01, 0.05)
    assert [calibration.qubit[label].t2_us for label in (2, 3)] == approx([11, 11])
    assert [coupler.error for coupler in calibration.couplers] == approx([0.01, 0.02, 0.03])


@pytest.mark.parametrize("benchmarks", [[0.5], [0.0], [], None])
def test_an_edge_without_a_real_benchmark_is_dead(benchmarks):
    document = lattice()
    edges = parts(document)[1]
    edges["2-3"]["twoQubitGateFidelity"] = [
        fidelity("RB", value, gateName="CZ") for value in benchmarks or ()
    ]
    if benchmarks is None:
        del edges["2-3"]
    assert [coupler.usable for coupler in read_capabilities(document).couplers] == [True, False, True]


def test_an_edge_that_left_the_graph_is_dead():
    document = lattice()
    del document["paradigm"]["connectivity"]["connectivityGraph"]["2"]
    assert (2, 3) not in read_capabilities(document).coupler


def test_an_edge_runs_its_best_native_gate():
    document = lattice()
    document["paradigm"]["nativeGateSet"].append("iswap")
    for key, gate in (("1-2", "ISWAP"), ("2-3", "XY"), ("3-5", "ECR")):
        parts(document)[1][key]["twoQubitGateFidelity"].append(fidelity("RB", 0.999, gateName=gate))
    assert [coupler.gate for coupler in read_capabilities(document).couplers] == ["iswap", "cz", "cz"]


@pytest.mark.parametrize(("unmeasured", "errors"), [("1", [0.001, 0.002, 0.002]), ("123", [0.001] * 3)])
def test_isolated_benchmarks_stand_in_for_simultaneous_ones(unmeasured, errors):
    document = lattice()
    qubits = parts(document)[0]
    for label in unmeasured:
        qubits[label]["oneQubitFidelity"][1]["fidelity"] = 0.0
    for entry in qubits["5"]["oneQubitFidelity"][:2]:
        entry["fidelity"] = 0.5
    calibration = read_capabilities(document)
    assert [qubit.gate_error for qubit in calibration.qubits if qubit.usable] == approx(errors)
    assert any("isolated" in note for note in calibration.repairs)


def test_oqc_is_directed():
    document = lattice("oqc", "ecr")
    document["paradigm"]["connectivity"]["connectivityGraph"] = {"2": ["1", "3"], "3": ["5"]}
    parts(document)[1]["1-2"]["twoQubitGateFidelity"][0]["direction"] = {"control": 2, "target": 1}
    assert set(read_capabilities(document).coupler) == {(2, 1), (2, 3), (3, 5)}


def test_aria_has_only_the_providers_averages():
    provider = {
        "fidelity": {"1Q": {"mean": 0.9996}, "2Q": {"mean": 0.98}, "spam": {"mean": 0.995}},
        "timing": {"T1": 10, "T2": 1, "1Q": 1.3e-4, "2Q": 6e-4, "readout": 3e-4},
    }
    device = capabilities_device(capabilities("ionq", ["GPI", "GPI2", "MS"], {}, 25, provider=provider))
    qubit, coupler = device.calibration.qubit[24], device.calibration.coupler[24, 0]
    assert (device.name, device.profile.native_gates, coupler.gate) == (
        "ionq_aria",
        ("gpi", "gpi2", "ms"),
        "rxx",
    )
    assert (qubit.gate_error, qubit.readout_error, qubit.t1_us, qubit.gate_ns) == approx(
        (4e-4, 5e-3, 1e7, 1.3e5)
    )
    assert (coupler.error, coupler.gate_ns, len(device.calibration.couplers)) == approx((0.02, 6e5, 300))


def test_early_rigetti_has_only_the_providers_tables():
    qubit = {"T1": 2e-5, "T2": 1e-5, "f1QRB": 0.999, "f1Q_simultaneous_RB": 0.99, "fRO": 0.9}
    specs = {"1Q": dict.fromkeys(["0", "7", "10"], qubit), "2Q": {"0-7": {"fCZ": 0.9}, "7-10": {"fXY": 0.95}}}
    document = capabilities(
        "rigetti", ["rx", "rz", "cz", "xy"], {"7": ["0", "10"]}, 3, provider={"specs": specs}
    )
    calibration = read_capabilities(document)
    assert (calibration.qubit[10].t1_us, calibration.qubit[10].gate_error) == approx((20, 0.01))
    assert [(c.qubits, c.usable) for c in calibration.couplers] == [((0, 7), True), ((7, 10), False)]


def test_the_documents_terms_replace_the_profiles():
    document = lattice() | {"action": {"braket.ir.openqasm.program": {}}}
    document["service"]["deviceCost"] = {"price": 0.5, "unit": "shot"}
    profile = capabilities_device(document).profile
    assert (profile.limits.min_shots, profile.limits.max_shots, profile.limits.max_rows) == (10, 900, 1)
    assert (profile.prices.usd_per_shot, profile.prices.usd_per_submission) == (0.5, 0.3)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (capabilities("quera", [], {}, 256), "not a gate-model QPU"),
        (capabilities("iqm", ["cz"], {"1": ["2"]}, 2), "no calibration"),
        (lattice() | {"paradigm": {}}, "paradigm.qubitCount is missing"),
        (lattice(unit="fortnight"), "time unit 'fortnight'"),
        (capabilities("ionq", ["ZZ"], {}, 4000, provider={"timing": {"T1": 1}}), "at most"),
    ],
)
def test_refusals_name_the_cause(document, message):
    with pytest.raises(InputError, match=message):
        read_capabilities(document)
