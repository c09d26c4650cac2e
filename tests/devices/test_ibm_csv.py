import csv
import io
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hwqnn.devices.calibration import Coupler, Qubit
from hwqnn.devices.readers.ibm.csv import read_csv
from hwqnn.devices.readers.ibm.table import parse_edges, parse_number
from hwqnn.errors import InputError
from tests.devices.samples import CSV_2026

ROWS = list(csv.reader(CSV_2026.splitlines()))
quick = settings(max_examples=300, derandomize=True, database=None, deadline=None)


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def edited(*changes):
    rows = [list(row) for row in ROWS]
    for qubit, header, cell in changes:
        rows[qubit + 1][ROWS[0].index(header)] = cell
    return read_csv(saved(rows))


def test_reads_the_2026_layout():
    calibration = read_csv(CSV_2026, "ibm_fez_calibrations_2026-01-30T12_25_55Z (1)")
    assert (calibration.name, calibration.date) == ("ibm_fez", datetime(2026, 1, 30, 12, 25, 55, tzinfo=UTC))
    assert calibration.qubit[1] == Qubit(1, 180.5, 90.5, 0.0003, 24, 0.02, 0.04, 1560)
    assert calibration.coupler[2, 1] == Coupler((1, 2), "cz", 0.004, 84)
    assert (len(calibration.couplers), calibration.repairs, calibration.assumed) == (4, (), ())


def with_decimal_commas(row):
    return [cell if ":" in cell else cell.replace(".", ",").replace("1560", "1.560") for cell in row]


@pytest.mark.parametrize(
    "text",
    [
        saved(ROWS, quoting=csv.QUOTE_ALL).rstrip(),
        saved(ROWS, delimiter="\t"),
        saved(map(with_decimal_commas, ROWS), delimiter=";"),
        saved(ROWS).replace(",1560,", ',"1,560",'),
        saved([row[::-1] for row in ROWS]),
        saved([ROWS[0], *ROWS[:0:-1]]),
        saved([["Fez, last night"], [], *ROWS[:3], [""] * 14, *ROWS[3:], []]),
        saved([[f" {title.upper()} " for title in ROWS[0]], *ROWS[1:]]),
        saved([[str(index - 1) if index else "", *row] for index, row in enumerate(ROWS)]),
        CSV_2026.replace("(us)", "(µs)").replace("√x (sx) error", "sx_error"),
        CSV_2026.replace("Readout assignment error", "readout_assignment_error").replace("Yes", "TRUE"),
    ],
)
def test_a_file_saved_another_way_reads_the_same(text):
    assert read_csv(text) == read_csv(CSV_2026)


@pytest.mark.parametrize(
    "pulse",
    [
        "Sqrt-x (sx) error",
        "Single-qubit U2 error",
        "Single-qubit U2 error rate",
        "Single-qubit U3 error rate",
        "x_error",
    ],
)
@pytest.mark.parametrize(
    ("gate", "first", "second"),
    [("CNOT error rate", "Q0", "Q1"), ("CNOT error", "", "1"), ("cx_error", "", "1.0")],
)
def test_reads_early_layouts(pulse, gate, first, second):
    calibration = read_csv(
        f"Qubit,T1 (µs),T2 (µs),Frecuency (GHz),Readout error,{pulse},{gate},Date\n"
        f'{first},80,70,4.8,2e-2,9e-4,"cx0_1: 7.1e-3 ",Tue Jun 09 2020 08:01:59 GMT+0200 (CEST)\n'
        f'{second},90,60,4.9,3e-2,6e-4,"CX1_0: 7.3e-3, ",\n'
    )
    assert calibration.qubit[0] == Qubit(0, 80, 70, 9e-4, 35.556, 0.02, 0.02, 4000)
    assert calibration.couplers == (Coupler((0, 1), "cx", 7.1e-3, 400), Coupler((1, 0), "cx", 7.3e-3, 400))
    assert calibration.date == datetime(2020, 6, 9, 6, 1, 59, tzinfo=UTC)
    assert sum("duration" in note for note in calibration.assumed) == 3


@pytest.mark.parametrize("prefix", ["1_", ""])
def test_ecr_keeps_its_direction(prefix):
    calibration = read_csv(
        "Qubit,T1 (us),T2 (us),Readout error,√x (sx) error ,ECR error ,Gate time (ns)\n"
        "0,80,70,0.02,0.001,,\n"
        f"1,80,70,0.02,0.001,{prefix}0:0.007; {prefix}2:1,{prefix}0:533.3; {prefix}2:660\n"
        "2,80,70,0.02,0.001\n"
    )
    assert calibration.coupler == {(1, 0): Coupler((1, 0), "ecr", 0.007, 533.3)}


def test_a_one_qubit_device_needs_no_qubit_column():
    assert read_csv("T1 (ms),T2 (µs),Readout error\n0.1,150,0.02").qubit[0].t1_us == 100


@pytest.mark.parametrize(
    "cells", [("2:1;0:0.003", "1:1;3:0.005"), ("0:0.003", "3:0.005"), ("2:;0:0.003", "1:;3:0.005")]
)
def test_a_coupler_with_error_1_or_none_is_dead(cells):
    calibration = edited((1, "CZ error", cells[0]), (2, "CZ error", cells[1]))
    assert [c.qubits for c in calibration.couplers if not c.usable] == [(1, 2)]
    assert len(calibration.repairs) == 1


@pytest.mark.parametrize(
    "change",
    [("√x (sx) error", ""), ("√x (sx) error", "1"), ("Operational", "No"), ("Readout assignment error", "1")],
)
def test_a_dead_qubit_takes_its_couplers_along(change):
    calibration = edited((3, *change))
    assert [q.id for q in calibration.qubits if not q.usable] == [3]
    assert set(calibration.coupler) == {(0, 1), (1, 0), (1, 2), (2, 1)}
    assert len(calibration.repairs) == 3


def test_an_omitted_row_is_a_dead_qubit():
    assert not read_csv(saved(ROWS[:3] + ROWS[4:])).qubit[2].usable


def test_gaps_take_the_worst_figure_and_are_listed():
    calibration = edited(
        (0, "T1 (us)", ""), (1, "T2 (us)", "400"), (2, "√x (sx) error", "0"), (4, "T2 (us)", "NaN")
    )
    qubit = calibration.qubit
    assert (qubit[0].t1_us, qubit[1].t2_us, qubit[2].gate_error, qubit[4].t2_us) == (95.5, 361, 0.0006, 60.5)
    assert sorted(note[:7] for note in calibration.repairs) == ["Qubit 0", "Qubit 1", "Qubit 2", "Qubit 4"]


def test_a_missing_column_takes_the_profiles_figure():
    calibration = read_csv(CSV_2026.replace("√x (sx) error", "Something else"))
    assert {qubit.gate_error for qubit in calibration.qubits} == {0.0003}
    assert calibration.assumed == ("No gate error is given for any qubit: assumed 0.0003.",)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ((1, "T1 (us)", "long"), r"line 3, column 'T1 \(us\)': 'long' is not a number"),
        ((1, "T1 (us)", "-5"), "Qubit 1: T1 is -5"),
        ((1, "√x (sx) error", "3"), "expected a fraction"),
        ((1, "Qubit", "0"), "lists qubit 0 again"),
        ((0, "CZ error", "01:00.0"), "took for a time"),
        ((0, "Gate length (ns)", "2:08"), "took for a time"),
        ((0, "CZ error", "3_4:0.1"), "not an edge of qubit 0"),
    ],
)
def test_a_bad_cell_is_named(change, message):
    with pytest.raises(InputError, match=message):
        edited(change)


def test_a_file_cut_anywhere_is_refused():
    text = saved(ROWS, quoting=csv.QUOTE_ALL).rstrip()
    for length in range(len(text) - len('"Yes"')):
        with pytest.raises(InputError):
            read_csv(text[:length])


def test_a_number_that_reads_two_ways_is_refused():
    assert (parse_number("1,560", ","), parse_number("1,560", "."), parse_number("1,5 %")) == (
        1.56,
        1560,
        0.015,
    )
    with pytest.raises(InputError, match="decimal or thousands"):
        parse_number("1,560", None)


@quick
@given(
    edges=st.dictionaries(st.integers(0, 200).filter(lambda q: q != 7), st.floats(1e-9, 1), max_size=5),
    form=st.sampled_from(["cx7_{}: {!r} ", "CX7_{}: {:.17e}", "7_{}:{!r}", "{}:{!r}"]),
    separator=st.sampled_from([", ", ",", ";", "; "]),
)
def test_edge_cells_round_trip(edges, form, separator):
    cell = separator.join(form.format(*edge) for edge in edges.items())
    assert parse_edges(cell, 7) == {(7, other): value for other, value in edges.items()}


@quick
@given(
    st.text() | st.lists(st.sampled_from([*"0127_:;,. e-%٣\n", "cx", "7_1:", "2:0.5", "nan"])).map("".join)
)
def test_any_edge_cell_is_read_whole_or_refused(cell):
    try:
        edges = parse_edges(cell, 7)
    except InputError:
        return
    assert all(7 in pair and pair[0] != pair[1] for pair in edges)
    assert bool(edges) == bool(re.search(":", cell))
    assert len(edges) <= cell.count(":")


def test_an_exponent_keeps_its_point_beside_decimal_commas():
    rows = [with_decimal_commas(row) for row in ROWS]
    rows[2] = [cell.replace("0,0003", "2.239e-4") for cell in rows[2]]
    qubit = read_csv(saved(rows, delimiter=";")).qubit[1]
    assert (qubit.gate_error, qubit.readout_ns) == (2.239e-4, 1560)
