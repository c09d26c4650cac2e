"""The readers of counts, on files that the vendors' own clients wrote."""

import base64
import io
import json
import pickle
import shutil
import zlib
from datetime import UTC, datetime

import numpy as np
import pytest
from braket.task_result import GateModelTaskResult
from ibm_quantum_schemas.common import CompressedTensorModel
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorSampler
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime import RuntimeDecoder, RuntimeEncoder
from qiskit_ibm_runtime.options_models import ExecutorOptions
from qiskit_ibm_runtime.quantum_program import QuantumProgram
from qiskit_ibm_runtime.quantum_program.converters import quantum_program_to_2_0

from hwqnn.backends.braket_program import write_program
from hwqnn.devices.readers import download
from hwqnn.devices.readers.counts import read_counts
from hwqnn.errors import InputError
from hwqnn.placement.layout import compile_model
from tests.backends.braket_cases import DIALECTS, device_named, lopsided_model
from tests.circuits import native_distribution

TURNS = np.array([[0.0], [np.pi]])


def two_registers():
    """Reads 0 in a[0], 1 in a[1] and, in b[0], 1 at the angle 0 and 0 at π."""
    circuit = QuantumCircuit(QuantumRegister(4), ClassicalRegister(2, "a"), ClassicalRegister(1, "b"))
    circuit.x(3)
    circuit.sx(1)
    circuit.rz(Parameter("turn"), 1)
    circuit.sx(1)
    circuit.delay(100, 1, "dt")
    circuit.measure([0, 3, 1], [0, 1, 2])
    return circuit


def save_job(folder, params, result, program="sampler", backend="ibm_fez", name="job-a"):
    info = {
        "backend": backend,
        "program": {"id": program},
        "params": params,
        "created": "2026-03-01T10:00:00Z",
    }
    for kind, document in (("info", info), ("result", result)):
        (folder / f"{name}-{kind}.json").write_text(json.dumps(document, cls=RuntimeEncoder))
    return folder / f"{name}-info.json"


def sampler_job(folder, circuits=(), options=None, **fields):
    pub = SamplerPub.coerce((two_registers(), TURNS), 50)
    (measured,) = result = StatevectorSampler().run([pub]).result()
    result = type(result)([measured] * (1 + len(circuits)))
    pubs = [pub, *(SamplerPub.coerce(circuit, 50) for circuit in circuits)]
    return save_job(folder, {"pubs": pubs, "options": options or {}, "version": 2}, result, **fields)


def executor_job(folder):
    program = QuantumProgram(50)
    program.append_circuit_item(two_registers(), circuit_arguments=TURNS)
    params = quantum_program_to_2_0(program, ExecutorOptions()).model_dump(mode="json")
    bits = {"a": [[[0, 1]] * 50] * 2, "b": [[[1]] * 50, [[0]] * 50]}
    tensors = {
        name: CompressedTensorModel.from_numpy(np.array(b, bool)).model_dump() for name, b in bits.items()
    }
    result = {"data": [{"results": tensors, "metadata": {}}], "metadata": {"chunk_timing": []}}
    return save_job(folder, params, result, "executor")


@pytest.mark.parametrize("job", [sampler_job, executor_job])
def test_an_ibm_job_as_a_file_a_folder_or_a_zip(job, tmp_path):
    (folder := tmp_path / "job").mkdir()
    info = job(folder)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "job")
    for path in (info, folder / "job-a-result.json", folder, archive):
        found = read_counts(path)
        assert found.counts == [{"110": 50}, {"010": 50}]
        assert (found.device, found.date) == ("ibm_fez", datetime(2026, 3, 1, 10, tzinfo=UTC))
        assert [circuit.data[2].params[0] for circuit in found.circuits] == [0, np.pi]
        delay = found.circuits[0].data[4].operation
        assert (delay.duration, delay.unit) == (pytest.approx(400e-9), "s")


def test_a_real_ibm_job_reads_as_ibms_decoder_reads_it(vendor_files):
    folder = vendor_files / "hardware" / "kernel_fez"
    info, result = (json.loads(path.read_text(), cls=RuntimeDecoder) for path in sorted(folder.iterdir()))
    found = read_counts(folder)
    assert found.counts == [pub.data.meas.get_counts() for pub in result]
    assert found.circuits[::50] == [pub[0] for pub in info["params"]["pubs"][::50]]
    assert f"{found.date:%F %H:%M}" == "2026-01-28 04:07"  # it waited three hours in the queue


def test_circuits_that_cannot_be_learned_from_are_left_out_with_their_cause(tmp_path):
    early = two_registers().assign_parameters([0])
    early.x(3)
    found = read_counts(sampler_job(tmp_path, [early]))
    assert (len(found.circuits), found.skipped) == (2, {"it measures before its end": 1})
    with pytest.raises(InputError, match="twirled or decoupled"):
        read_counts(sampler_job(tmp_path, options={"dynamical_decoupling": {"enable": True}}))
    with pytest.raises(InputError, match="only Sampler and Executor"):
        read_counts(sampler_job(tmp_path, program="estimator"))
    sampler_job(tmp_path)
    sampler_job(tmp_path, backend="ibm_torino", name="job-b")
    with pytest.raises(InputError, match="several devices: ibm_fez, ibm_torino"):
        read_counts(tmp_path)
    found = read_counts(tmp_path, "fake_torino")
    assert (found.device, len(found.circuits)) == ("ibm_torino", 2)
    assert found.skipped == {"it was measured on ibm_fez, and says nothing of fake_torino": 1}


def test_a_damaged_job_does_not_spoil_the_others(tmp_path):
    for name in "abc":
        sampler_job(tmp_path, name=name)
    (tmp_path / "a-result.json").unlink()
    (tmp_path / "b-info.json").write_text("{")
    found = read_counts(tmp_path)
    missing, damaged = found.skipped
    assert len(found.circuits) == 2
    assert "'a-result.json' is missing" in missing and "'b-info.json' is damaged" in damaged


def packed(content):
    return base64.b64encode(zlib.compress(content)).decode()


def pickled_array():
    file = io.BytesIO()
    np.save(file, np.array([{}, {}], dtype=object))
    return file.getvalue()


@pytest.mark.parametrize(
    ("place", "content", "message"),
    [
        (0, b"QISKIT\x0c" + bytes(40), "older than version 13"),
        (0, b"QISKIT\x0e" + bytes(5), "not QPY that this Qiskit can read"),
        (0, bytes(2_000_000), "passes the limit of 1 MB"),
        (1, pickled_array(), "damaged"),
    ],
    ids=["old", "cut", "large", "pickle"],
)
def test_nothing_in_a_download_is_unpickled_or_unpacked_without_bound(
    place, content, message, tmp_path, monkeypatch
):
    path = sampler_job(tmp_path)
    info = json.loads(path.read_text())
    info["params"]["pubs"][0][place]["__value__"] = packed(content)
    path.write_text(json.dumps(info))
    monkeypatch.setattr(download, "MAX_BYTES", 1_000_000)
    monkeypatch.setattr(pickle, "load", pytest.fail)
    with pytest.raises(InputError, match=message):
        read_counts(path)


def test_missing_and_foreign_files_are_named(tmp_path):
    info = sampler_job(tmp_path)
    (tmp_path / "job-a-result.json").unlink()
    (tmp_path / "other.json").write_text("[1]")
    for path, message in (
        (info, "result.json' is missing"),
        ("other.json", "no counts"),
        ("x", "no such file"),
    ):
        with pytest.raises(InputError, match=message):
            read_counts(tmp_path / path)


def task(action, **fields):
    metadata = {"id": "task", "deviceId": "arn:device", "shots": 4, "endedAt": "2026-03-01T10:00:00.000Z"}
    return {"taskMetadata": metadata, "additionalMetadata": {"action": action}, **fields}


@pytest.mark.parametrize("name", DIALECTS)
def test_a_braket_program_set_gives_back_the_circuits_that_were_sent(name, tmp_path, rng):
    native = compile_model(lopsided_model((2, 0)), device_named(name)).native
    angles = rng.uniform(-3, 3, (3, 1, native.slots))
    (action,) = json.loads(write_program([native], device_named(name)).action(angles))["programs"]
    qubits = list(native.measured_qubits)
    metadata = {"deviceId": "arn", "requestedShots": 12, "programMetadata": [{"executables": [{}] * 3}]}
    files = {
        "results.json": {"programResults": ["programs/0/results.json"], "taskMetadata": "metadata.json"},
        "metadata.json": metadata,
        "programs/0/program.json": action,
        "programs/0/results.json": {
            "source": "program.json",
            "executableResults": ["2.json", "1.json", "0.json"],
        },
        "programs/0/0.json": {"inputsIndex": 0, "measuredQubits": qubits, "measurements": [[1, 0]] * 4},
        "programs/0/1.json": {"inputsIndex": 1, "failureMetadata": {}},
        "programs/0/2.json": {
            "inputsIndex": 2,
            "measuredQubits": qubits,
            "measurementProbabilities": {"01": 0.75, "11": 0.25},
        },
    }
    (tmp_path / "programs" / "0").mkdir(parents=True)
    for path, document in files.items():
        (tmp_path / path).write_text(json.dumps(document))
    found = read_counts(tmp_path / "results.json")
    assert read_counts(tmp_path).counts == found.counts == [{"01": 4}, {"10": 3, "11": 1}]
    assert found.skipped == {"it gave no shots": 1}
    for circuit, row in zip(found.circuits, angles[::2, 0], strict=True):
        small = QuantumCircuit(len(native.qubits))
        for step in circuit.data[:-2]:
            small.append(
                step.operation, [native.qubits.index(circuit.find_bit(q).index) for q in step.qubits]
            )
        ideal = Statevector(small).probabilities(list(native.readout))
        np.testing.assert_allclose(ideal, native_distribution(native, row), atol=1e-9)
        assert [circuit.find_bit(step.qubits[0]).index for step in circuit.data[-2:]] == qubits


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("qubit[1] q;\nh q[0];\nb[0] = measure q[0];", "not verbatim"),
        ("#pragma braket verbatim\nbox{\nx $1;\n}\nh $1;", "not verbatim"),
        ("#pragma braket verbatim\nbox{\nx $1;\n}\n#pragma braket result expectation x($1)", "not verbatim"),
        ("#pragma braket verbatim\nbox{\nrz(exit()) $1;\n}", "more than plain arithmetic"),
        ("#pragma braket verbatim\nbox{\nx $999999999;\n}", "5,000 qubits"),
    ],
)
def test_a_braket_program_whose_physical_circuit_is_unknown_is_refused(source, message, tmp_path):
    document = task({"source": f"OPENQASM 3.0;\n{source}"}, measurements=[[0]], measuredQubits=[1])
    (tmp_path / "results.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        read_counts(tmp_path)


IQM_COMPILED = """OPENQASM 3.0;
bit[2] c;
#pragma braket verbatim
box{
prx(0.5*pi,0.0) $9;
cz $9,$4;
}
c[1] = measure $4;
c[0] = measure $9;
"""
QUIL = """PRAGMA INITIAL_REWIRING "NAIVE"
DECLARE ro BIT[2]
DECLARE turn REAL[1]
RESET
RX(2*turn[0]) 9
CZ 9 4  # the only entangler
MEASURE 4 ro[1]
MEASURE 9 ro[0]
HALT
"""


def compiled_task(folder, vendor, program):
    action = {"source": "qubit[2] q;\nh q[0];\ncnot q[0], q[1];", "inputs": {"turn": np.pi / 4}}
    document = task(action, measurements=[[1, 0]] * 4, measuredQubits=[0, 1])
    document["additionalMetadata"][f"{vendor}Metadata"] = {"compiledProgram": program}
    (folder / "results.json").write_text(json.dumps(document))
    return folder


@pytest.mark.parametrize(
    ("vendor", "program"), [("iqm", IQM_COMPILED), ("rigetti", QUIL)], ids=["iqm", "quil"]
)
def test_a_task_that_was_not_verbatim_is_read_from_its_compiled_program(vendor, program, tmp_path):
    found = read_counts(compiled_task(tmp_path, vendor, program))
    (circuit,) = found.circuits
    qubits = [[circuit.find_bit(qubit).index for qubit in step.qubits] for step in circuit.data]
    assert qubits == [[9], [9, 4], [9], [4]]
    assert circuit.data[0].params[0] == pytest.approx(np.pi / 2)
    assert found.counts == [{"01": 4}]  # bit 0 is qubit 9, which read 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("CZ 9 4", "XY(pi/2) 9 4"), "holds 'XY'"),
        (("HALT", "RX(pi) 9"), "measures before its end"),
        (("HALT", "RESET"), "holds 'RESET'"),
        (("MEASURE 4 ro[1]", ""), "which qubit each bit is"),
        (("ro[1]", "ro[0]"), "which qubit each bit is"),
    ],
)
def test_quil_that_cannot_be_simulated_is_left_out(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_counts(compiled_task(tmp_path, "rigetti", QUIL.replace(*change)))


def test_braket_delays_and_expressions(tmp_path):
    source = "input float a;\n#pragma braket verbatim\nbox{\nrz(-2*a + pi/2) $1;\ndelay[40.0ns] $1;\n}"
    document = task({"source": source, "inputs": {"a": 0.25}}, measurements=[[0]], measuredQubits=[1])
    (tmp_path / "results.json").write_text(json.dumps(document))
    turn, _, delay, _ = read_counts(tmp_path).circuits[0].data
    assert (*turn.params, *delay.params) == pytest.approx((np.pi / 2 - 0.5, 40e-9))


def test_real_braket_results(vendor_files):
    folder = vendor_files / "braket_results"
    found = read_counts(folder)
    theirs = GateModelTaskResult.parse_raw((folder / "results_1_0.json").read_text())
    assert found.counts[0]["00001"] == theirs.measurements.count([1, 0, 0, 0, 0]) == 93
    assert found.skipped == {"it holds 'measure_ff', which the twin does not simulate": 2}
