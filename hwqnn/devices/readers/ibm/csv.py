"""The calibration CSV that IBM's platform offers for download, in its layouts since 2019."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

from hwqnn.devices.calibration import Calibration
from hwqnn.devices.readers.ibm.properties import COUPLER_GATES
from hwqnn.devices.readers.ibm.table import (
    EDGE_COLUMNS,
    Table,
    is_blank,
    parse_edges,
    parse_flag,
    parse_number,
    parse_qubit,
    read_table,
)
from hwqnn.devices.readings import CouplerReading, QubitReading, Readings, check_size, in_unit
from hwqnn.devices.repair import repair
from hwqnn.errors import InputError
from hwqnn.text_tables import decimal_mark, exponent_mark

_PULSES = ("sx", "u2", "x", "u3")
_READOUTS = ("readout", "measure")
_DATE = re.compile(r"(20\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:[T_ ](\d\d)[-_:]?(\d\d)[-_:]?(\d\d))?")

Edges = dict[tuple[int, int], float | None]


def read_csv(text: str, file_stem: str = "") -> Calibration:
    """The device and the date are usually in the file's name alone."""
    table = read_table(text)
    if "qubit" not in table.columns and len(table.rows) > 1:
        raise InputError("there are several rows and no 'Qubit' column. Add it.")
    decimal = _decimal_marks(table)
    rows = [_Row(table, line, decimal) for line in table.rows]
    readings = Readings(_device_name(file_stem), "ibm", _date(file_stem) or _date(rows[0].parse("date", str)))
    edges: dict[str, Edges] = {name: {} for name in EDGE_COLUMNS if name in table.columns}
    for row in rows:
        label = row.parse("qubit", parse_qubit)
        if label in readings.qubits:
            raise InputError(f"line {row.line} lists qubit {label} again. Give each qubit one row.")
        readings.qubits[label] = row.qubit()
        for name, found in edges.items():
            listed = row.parse(name, parse_edges, label)
            found.update({pair: row.in_our_unit(name, value) for pair, value in listed.items()})
            check_size(len(rows), len(found))
    if len(rows) > 1 and not any(edges.values()):
        raise InputError("no couplers are listed. Expected a column 'CZ error', 'ECR error' or 'CNOT error'.")
    readings.couplers = _couplers(edges)
    # A row left out is a dead qubit. A coupler past the last row means a file cut short, and is refused.
    check_size(max(readings.qubits) + 1)
    if len(rows) > 1:
        for label in range(max(readings.qubits)):
            readings.qubits.setdefault(label, QubitReading(operational=False))
    if table.columns.keys() & _PULSES == {"u3"}:
        readings.assumed.append("Only the U3 error is given: charged to each pulse, which may double it.")
    return repair(readings)


@dataclass(frozen=True)
class _Row:
    table: Table
    line: int
    decimal: dict[str, str | None]

    def parse(self, name: str, parser: Callable[..., Any], *arguments: Any) -> Any:
        """A column that the file lacks reads as an empty cell."""
        column = self.table.columns.get(name)
        if column is None:
            return parser("", *arguments)
        try:
            return parser(self.table.rows[self.line][column.index], *arguments)
        except InputError as error:
            raise InputError(f"line {self.line}, column {column.header!r}: {error}") from None

    def number(self, *names: str) -> float | None:
        """From the first of these columns that the file has."""
        name = next((name for name in names if name in self.table.columns), names[0])
        return self.in_our_unit(name, self.parse(name, parse_number, self.decimal.get(name)))

    def in_our_unit(self, name: str, value: float | None) -> float | None:
        if value is None or (unit := self.table.columns[name].unit) is None:
            return value
        return value / 100 if unit == "%" else in_unit(value, unit, "us" if name in ("t1", "t2") else "ns")

    def qubit(self) -> QubitReading:
        return QubitReading(
            t1_us=self.number("t1"),
            t2_us=self.number("t2"),
            gate_error=self.number(*_PULSES),
            gate_ns=self.number("pulse_length"),
            readout_error=self.number(*_READOUTS),
            misread_0=self.number("misread_0"),
            misread_1=self.number("misread_1"),
            readout_ns=self.number("readout_length"),
            operational=self.parse("operational", parse_flag),
        )


def _decimal_marks(table: Table) -> dict[str, str | None]:
    """Each column's own, or else that of the whole table."""
    cells = {
        name: [row[column.index] for row in table.rows.values()] for name, column in table.columns.items()
    }
    overall = decimal_mark(chain(*cells.values())) or exponent_mark(chain(*cells.values()))
    return {name: decimal_mark(column) or exponent_mark(column) or overall for name, column in cells.items()}


def _couplers(edges: dict[str, Edges]) -> list[CouplerReading]:
    lengths = edges.get("edge_length", {})
    gates = [gate for gate in COUPLER_GATES if gate in edges] or ["cz"]
    couplers = [
        CouplerReading(pair, gate, error, lengths.get(pair) or lengths.get((pair[1], pair[0])))
        for gate in gates
        for pair, error in edges.get(gate, {}).items()
    ]
    # Recent files leave a dead coupler out of the error column, but it may still have a length.
    listed = {frozenset(coupler.qubits) for coupler in couplers}
    others = [pair for pair in lengths | edges.get("rzz", {}) if frozenset(pair) not in listed]
    gate = max(gates, key=lambda gate: len(edges.get(gate, ())))
    return couplers + [CouplerReading(pair, gate, None, lengths.get(pair)) for pair in others]


def _device_name(file_stem: str) -> str:
    if match := re.search(r"ibmq?[_-](?:\d+_)?(?!calibration)[a-z]+|ibmqx\d", file_stem.lower()):
        return match[0].replace("-", "_")
    return re.split(rf"[-_ ]*(?:calibrations?|{_DATE.pattern})", file_stem)[0] or "ibm"


def _date(text: str) -> datetime | None:
    if is_blank(text):
        return None
    with suppress(ValueError):
        if match := _DATE.search(text):
            return datetime.fromisoformat("{}-{}-{}T{}:{}:{}".format(*match.groups("00")))
        # The `Date` column of 2020 is JavaScript's: Tue Jun 09 2020 08:01:59 GMT+0200 (…)
        return datetime.strptime(text.strip()[:33], "%a %b %d %Y %H:%M:%S GMT%z")
    return None
