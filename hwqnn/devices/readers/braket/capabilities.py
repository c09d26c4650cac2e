"""Braket's device capabilities: the document, a JSON string of it, or a whole `GetDevice` reply."""

import re
from dataclasses import replace
from datetime import datetime
from itertools import combinations
from typing import Any

from pydantic import NonNegativeInt

from hwqnn.devices.calibration import SYMMETRIC_GATES, part_name
from hwqnn.devices.device import Device, device_of
from hwqnn.devices.profile import device_profiles, profile_for
from hwqnn.devices.readers.braket.figures import (
    GATES,
    Figures,
    Standardized,
    provider_figures,
    standardized_figures,
)
from hwqnn.devices.readings import CouplerReading, QubitReading, Readings, Shape, check_size, parse_json
from hwqnn.devices.repair import DEAD_ERROR, repair
from hwqnn.errors import InputError

PROVIDERS = ("iqm", "rigetti", "ionq", "aqt", "oqc")


class _Connectivity(Shape):
    fullyConnected: bool = False
    connectivityGraph: dict[NonNegativeInt, list[NonNegativeInt]] | None = None


class _Paradigm(Shape):
    qubitCount: NonNegativeInt
    nativeGateSet: list[str] | None = None
    connectivity: _Connectivity


class _Cost(Shape):
    price: float | None = None
    unit: str | None = None


class _Service(Shape):
    updatedAt: datetime | None = None
    shotsRange: tuple[int, int] | None = None
    deviceCost: _Cost | None = None


class _Action(Shape):
    maximumExecutables: int | None = None
    maximumTotalShots: int | None = None


class _Capabilities(Shape):
    paradigm: _Paradigm
    service: _Service | None = None
    action: dict[str, _Action] | None = None
    provider: dict[str, Any] | None = None
    standardized: Standardized | None = None


def capabilities_device(document: dict[str, Any], name: str | None = None, file_name: str = "") -> Device:
    """The calibration, and a profile that has the document's own gates, limits and shot price.

    The document does not name its device. Without `name` it is told from its provider and size.
    """
    reply: dict[str, Any] = {}
    if "deviceCapabilities" in document:
        reply = document
        document = parse_json(reply["deviceCapabilities"])
    provider = _provider(document)
    capabilities = _Capabilities.read(document)
    paradigm = capabilities.paradigm
    service = capabilities.service or _Service()
    name = name or _device_name(provider, paradigm.qubitCount, reply, file_name)
    listed = [gate.lower() for gate in paradigm.nativeGateSet or ()]
    natives = listed if GATES.keys() & listed else list(profile_for(name, provider).native_gates)

    standardized = capabilities.standardized or Standardized()
    sources = standardized_figures(standardized), provider_figures(provider, capabilities.provider or {})
    if not any(source.qubits or source.any_qubit != QubitReading() for source in sources):
        raise InputError(
            "the capabilities hold no calibration: `standardized` and `provider` have no figures."
        )
    readings = Readings(name, provider, standardized.updatedAt or service.updatedAt)
    _read_qubits(paradigm, sources, readings)
    _read_couplers(paradigm, sources, [GATES[gate] for gate in GATES if gate in natives], readings)
    return device_of(repair(readings)).with_profile(native_gates=natives, **_terms(capabilities, service))


def _provider(document: dict[str, Any]) -> str:
    header = document.get("braketSchemaHeader")
    schema = str(header.get("name")) if isinstance(header, dict) else ""
    match = re.fullmatch(r"braket\.device_schema\.(\w+)\.\w+_capabilities", schema)
    if not match:
        raise InputError(
            f"this is {schema or 'a document'!r:.80}, not a device's capabilities. "
            "Save device.properties.json()."
        )
    if match[1] not in PROVIDERS:
        raise InputError(
            f"these capabilities ({match[1]:.40}) are not a gate-model QPU's. "
            f"hwqnn reads {', '.join(PROVIDERS)}."
        )
    return match[1]


def _device_name(provider: str, count: int, reply: dict[str, Any], file_name: str) -> str:
    known = [profile for profile in device_profiles().values() if profile.provider == provider]
    for profile in known:
        if profile.arn == reply.get("deviceArn"):
            return profile.name
    given = str(reply.get("deviceName") or "")
    alike = [p.name for p in known if p.qubits and abs(p.qubits - count) <= p.qubits / 10]
    named = [name for name in alike if all(w in (given or file_name).lower() for w in name.split("_")[1:])]
    if named:
        return max(named, key=len)
    return given or (alike[0] if alike else f"{provider}_{count}q")


def _read_qubits(paradigm: _Paradigm, sources: tuple[Figures, Figures], readings: Readings) -> None:
    graph = paradigm.connectivity.connectivityGraph or {}
    single = next((source for source in sources if source.qubits), Figures())
    check_size(paradigm.qubitCount)
    labels = {*graph, *(label for neighbours in graph.values() for label in neighbours), *single.qubits}
    if paradigm.connectivity.fullyConnected and not graph:
        labels |= set(range(paradigm.qubitCount))
    for label in sorted(labels):
        layers = [single.qubits.get(label, QubitReading()), *(source.any_qubit for source in sources)]
        if single.qubits:  # an average must not revive a qubit that has no benchmark of its own
            layers[1:] = [replace(layer, gate_error=None) for layer in layers[1:]]
        figures = {k: v for layer in reversed(layers) for k, v in vars(layer).items() if v is not None}
        readings.qubits[label] = QubitReading(**figures)
    if not single.qubits:
        readings.assumed.append("Only device averages are given: every qubit has the same figures.")
    _choose_benchmark(single.simultaneous, readings)


def _choose_benchmark(simultaneous: dict[int, float], readings: Readings) -> None:
    """Circuits pulse qubits together, so simultaneous benchmarking is preferred where most qubits have it."""
    measured = {label: error for label, error in simultaneous.items() if 0 < error < DEAD_ERROR}
    isolated = {label for label, q in readings.qubits.items() if q.gate_error and q.gate_error < DEAD_ERROR}
    preferred = len(measured) >= len(isolated) / 2
    if simultaneous and not preferred:
        readings.repairs.append(
            f"Simultaneous benchmarking is missing on {len(readings.qubits) - len(measured)} of "
            f"{len(readings.qubits)} qubits; used isolated benchmarking throughout."
        )
    for label, qubit in readings.qubits.items():
        if label not in isolated:
            qubit.gate_error = simultaneous.get(label, qubit.gate_error)
        elif preferred and label in measured:
            qubit.gate_error = measured[label]
        elif preferred:
            readings.repairs.append(f"{part_name(label)}: no simultaneous benchmark; used the isolated one.")


def _read_couplers(
    paradigm: _Paradigm, sources: tuple[Figures, Figures], gates: list[str], readings: Readings
) -> None:
    count = len(readings.qubits)
    graph = paradigm.connectivity.connectivityGraph or {}
    if paradigm.connectivity.fullyConnected:
        check_size(count, count * (count - 1) // 2)
        edges = set(combinations(readings.qubits, 2))
    else:
        edges = {(first, second) for first, neighbours in graph.items() for second in neighbours}
    measured = [c for c in sources[0].couplers or sources[1].couplers if c.gate in gates]
    covered = {frozenset(coupler.qubits) for coupler in measured}
    for coupler in measured:
        first, second = coupler.qubits
        if not {first, second} <= readings.qubits.keys():
            continue
        if coupler.gate not in SYMMETRIC_GATES and (first, second) not in edges and (second, first) in edges:
            first, second = second, first  # the device accepts the graph's direction alone
        # The service refuses a gate on an edge that has left the graph, whatever its last benchmark.
        present = not edges or (first, second) in edges or (second, first) in edges
        readings.couplers.append(replace(coupler, qubits=(first, second), operational=present))
    error = sources[0].any_coupler.error or sources[1].any_coupler.error
    gate_ns = sources[0].any_coupler.gate_ns or sources[1].any_coupler.gate_ns
    if error and not measured:
        readings.assumed.append("Only the mean two-qubit error is given: every pair has it.")
    readings.couplers += [
        CouplerReading(edge, gates[0], None if measured else error, gate_ns)
        for edge in sorted(edges)
        if frozenset(edge) not in covered
    ]


def _terms(capabilities: _Capabilities, service: _Service) -> dict[str, Any]:
    """The limits and prices that the document states."""
    limits: dict[str, Any] = {}
    prices: dict[str, Any] = {}
    if service.shotsRange:
        limits = {"min_shots": max(1, service.shotsRange[0]), "max_shots": service.shotsRange[1]}
    if capabilities.action:
        sets = capabilities.action.get("braket.ir.openqasm.program_set", _Action())
        limits["max_rows"] = sets.maximumExecutables or 1
        if executions := sets.maximumTotalShots or limits.get("max_shots"):
            limits["max_executions"] = executions
    if service.deviceCost and service.deviceCost.unit == "shot" and (service.deviceCost.price or 0) > 0:
        prices = {
            "usd_per_shot": service.deviceCost.price,
            "date": service.updatedAt and service.updatedAt.date(),
        }
    return {"limits": limits, "prices": prices}
