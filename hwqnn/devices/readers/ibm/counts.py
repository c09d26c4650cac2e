"""The circuits and counts of an IBM job, as the platform downloads it.

IBM's own decoder imports whichever classes a file names, so the few types that hold counts are read here.
"""

import io
from collections.abc import Iterator
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Delay, Qubit
from qiskit.primitives import BitArray

from hwqnn.devices.readers.download import Download, Unusable
from hwqnn.errors import InputError

INFO = "-info.json"
RESULT = "-result.json"
_OLDEST_QPY = 13  # earlier versions hand their expressions to symengine or sympy, which is not safe
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "ps": 1e-12}
_GATES = ("rz", "sx", "x", "rx", "id", "cx", "cz", "ecr", "rzz", "barrier", "delay", "measure", "reset")
_RANDOMIZED = "IBM twirled or decoupled the gates, so what ran is not in the files"


class _Pub(NamedTuple):
    circuit: QuantumCircuit
    values: np.ndarray  # (…, parameters)
    registers: dict[str, BitArray]


def read_job(download: Download, info_name: str) -> None:
    """Add the job's circuits to `download`. A pub gives one for each row of its parameter values."""
    info = download.document(info_name)
    try:
        download.check_device(info["backend"])
        status = str(info.get("status", "completed")).lower()
        if status not in ("completed", "done"):
            raise Unusable(f"the job did not complete, and its status is {status!r:.40}")
        if info["program"]["id"] not in ("sampler", "executor"):
            raise Unusable("only Sampler and Executor jobs return counts")
        if not info.get("params"):
            raise Unusable("the download lacks the job's circuits, as that of a private job does")
        result = download.document(info_name.removesuffix(INFO) + RESULT)
        date = _started(result) or info.get("created")
        download.begin(info.get("id"), [info, result], info["backend"], date)
        read = _executor_pubs if "quantum_program" in info["params"] else _sampler_pubs
        for pub in read(download, info["params"], result):
            try:
                _add(download, pub, info["backend"])
            except Unusable as cause:
                download.skipped[str(cause)] += prod(pub.values.shape[:-1])
    except Unusable as cause:
        download.skipped[str(cause)] += len((info.get("params") or {}).get("pubs") or [None])


def _sampler_pubs(download: Download, params: dict[str, Any], result: dict[str, Any]) -> Iterator[_Pub]:
    if "pubs" not in params:
        raise Unusable("the first Sampler kept no counts")
    options = params.get("options") or {}
    twirling = options.get("twirling") or {}
    decoupling = options.get("dynamical_decoupling") or {}
    if twirling.get("enable_gates") or twirling.get("enable_measure") or decoupling.get("enable"):
        raise Unusable(_RANDOMIZED)
    for pub, measured in zip(params["pubs"], result["__value__"]["pub_results"], strict=True):
        if isinstance(pub[0], str):
            raise Unusable("the circuits were sent as OpenQASM, not by Qiskit")
        (circuit,) = _circuits(download.decoded(pub[0]["__value__"]))
        fields = measured["__value__"]["data"]["__value__"]["fields"]
        registers = {
            name: BitArray(_array(download, field["__value__"]["array"]), field["__value__"]["num_bits"])
            for name, field in fields.items()
            if field["__type__"] == "BitArray"
        }
        yield _Pub(circuit, _array(download, pub[1]) if circuit.parameters else np.zeros(0), registers)


def _executor_pubs(download: Download, params: dict[str, Any], result: dict[str, Any]) -> Iterator[_Pub]:
    program = params["quantum_program"]
    items = program["items"]
    compressed = params["schema_version"] >= "v2"
    if any(item["item_type"] != "circuit" for item in items):
        raise Unusable(_RANDOMIZED)
    if "circuits" not in program:  # before version 1, each item held its own
        texts = [item["circuit"]["circuit_b64"] for item in items]
    elif "b64_data" in program["circuits"]:
        texts = [program["circuits"]["b64_data"]]
    else:
        raise Unusable("the circuits were sent as OpenQASM, not by Qiskit")
    circuits = [each for text in texts for each in _circuits(download.decoded(text, compressed=compressed))]
    for circuit, item, measured in zip(circuits, items, result["data"], strict=True):
        registers = {
            name: BitArray.from_bool_array(_tensor(download, tensor, compressed), order="little")
            for name, tensor in measured["results"].items()
            if tensor["dtype"] == "bool"
        }
        yield _Pub(circuit, _tensor(download, item["circuit_arguments"], compressed), registers)


def _started(result: dict[str, Any]) -> str | None:
    """When the job began to run, which can be days after it was sent."""
    if "data" in result:
        return next((chunk["start"] for chunk in result["metadata"]["chunk_timing"]), None)
    spans = result.get("__value__", {}).get("metadata", {}).get("execution", {}).get("execution_spans")
    if not isinstance(spans, dict):
        return None
    return next((span["__value__"]["start"]["__value__"] for span in spans["__value__"]["spans"]), None)


def _circuits(content: bytes) -> list[QuantumCircuit]:
    try:
        if qpy.get_qpy_version(io.BytesIO(content)) >= _OLDEST_QPY:
            return list(qpy.load(io.BytesIO(content)))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Qiskit's Rust is no Exception
        raise InputError(f"a circuit is not QPY that this Qiskit can read: {error!s:.200}") from None
    raise Unusable(f"the circuits are in QPY older than version {_OLDEST_QPY}, which cannot be read safely")


def _array(download: Download, wrapped: Any) -> np.ndarray:
    if isinstance(wrapped, list):
        return np.array(wrapped, dtype=float)
    file = io.BytesIO(download.decoded(wrapped["__value__"]))
    # `np.load` would reserve whatever size the header claims.
    np.lib.format.read_magic(file)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if by_columns else "C")


def _tensor(download: Download, tensor: dict[str, Any], compressed: bool) -> np.ndarray:
    content = download.decoded(tensor["data"], compressed=compressed)
    if tensor["dtype"] != "bool":
        return np.frombuffer(content, "<f8").reshape(tensor["shape"])
    bits = np.unpackbits(np.frombuffer(content, np.uint8), bitorder="little")
    return bits[: prod(tensor["shape"])].view(bool).reshape(tensor["shape"])


def _add(download: Download, pub: _Pub, backend: str) -> None:
    circuit = _plain(pub.circuit, backend)
    registers = [register for register in pub.circuit.cregs if len(register)]
    if not registers or any(register.name not in pub.registers for register in registers):
        raise Unusable("the job returned no classified bits")
    bits = BitArray.concatenate_bits([pub.registers[register.name] for register in registers])
    clbits = [bit for register in registers for bit in register]
    if clbits != circuit.clbits:
        bits = bits.slice_bits([clbits.index(bit) for bit in circuit.clbits])
    values = np.broadcast_to(pub.values, (*bits.shape, circuit.num_parameters))
    if not np.isfinite(values).all():
        raise InputError("a parameter's value is not finite.")
    for row in np.ndindex(bits.shape):
        download.add(circuit.assign_parameters(values[row]), bits[row].get_counts())


def _plain(circuit: QuantumCircuit, backend: str) -> QuantumCircuit:
    """With delays in seconds, and without resets at the start, where they change nothing."""
    plain = circuit.copy_empty_like()
    used: set[Qubit] = set()
    measured: set[Qubit] = set()
    for step in circuit.data:
        if step.name not in _GATES or (step.name == "reset" and step.qubits[0] in used):
            raise Unusable(f"it holds {step.name!r:.40}, which the twin does not simulate")
        if step.name not in ("barrier", "delay", "reset"):
            if measured.intersection(step.qubits):
                raise Unusable("it measures before its end")
            used.update(step.qubits)
        if step.name == "measure":
            measured.update(step.qubits)
        if step.name == "delay":
            plain.append(Delay(_delay_seconds(step.operation, backend), "s"), step.qubits)
        elif step.name != "reset":
            plain.append(step)
    return plain


def _delay_seconds(delay: Delay, backend: str) -> Any:
    """A number, or an expression in the circuit's parameters."""
    if delay.unit in _SECONDS:
        return delay.duration * _SECONDS[delay.unit]
    if delay.unit != "dt":
        raise Unusable("it has a stretched delay, whose length IBM chose")
    if (dt := _dt_seconds(backend)) is None:
        raise Unusable(f"it has delays in dt, and the dt of {backend:.40} is not known")
    return delay.duration * dt


@cache
def _dt_seconds(backend: str) -> float | None:
    """A download does not give the device's unit of time, but IBM's snapshot of the device does."""
    from qiskit_ibm_runtime import fake_provider

    name = f"Fake{backend.partition('_')[2].title()}"
    snapshot = vars(fake_provider).get(name) or vars(fake_provider).get(f"{name}V2")
    return float(snapshot().dt) if snapshot else None
