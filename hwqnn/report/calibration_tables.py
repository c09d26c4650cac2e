"""A survey's tables, as plain data, CSV files and text."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from hwqnn.devices.summary import coupler_rows, overview, qubit_rows
from hwqnn.display import ABSENT, aligned, dollars, labels, moment, printable, significant
from hwqnn.records.survey import Dated, DeviceSurvey, Survey
from hwqnn.report.learned import findings
from hwqnn.storage import write_file
from hwqnn.text_tables import csv_text

TABLES = ("ranking", "calibrations", "depth", "qubits", "couplers", "repairs", "learned")
EXPORTED = (*(f"{name}.csv" for name in TABLES), "tables.json")

Row = dict[str, Any]


def survey_document(survey: Survey) -> Row:
    """The TABLES, each as a list of rows, in one JSON object."""
    tables: dict[str, list[Row]] = {name: [] for name in TABLES}
    for rank, device in enumerate(survey.devices, 1):
        tables["ranking"].append(_ranking_row(rank, device))
        tables["depth"] += [
            _key(device, device.latest) | {"layers": layers, "rate": rate}
            for layers, rate in device.rate_by_layers.items()
        ]
        for dated in device.history:
            key = _key(device, dated)
            calibration = dated.calibration
            layout = _layout(dated) | {"rate_on_earliest_layout": dated.kept_rate}
            tables["calibrations"].append(key | {"source": dated.source} | overview(calibration) | layout)
            tables["qubits"] += [key | row for row in qubit_rows(calibration)]
            tables["couplers"] += [key | row for row in coupler_rows(calibration)]
            tables["learned"] += [key | asdict(finding) for finding in findings(calibration, dated.noise)]
            for kind, notes in (("repaired", calibration.repairs), ("assumed", calibration.assumed)):
                tables["repairs"] += [key | {"kind": kind, "note": note} for note in notes]
    return {"version": 1, "simulated": True, "job": survey.job} | tables


def export_tables(survey: Survey, folder: Path) -> None:
    """Write the EXPORTED files: each table as CSV, and all of them as JSON."""
    document = survey_document(survey)
    write_file(folder / "tables.json", document)
    for name in TABLES:
        rows = document[name]
        header = list(rows[0]) if rows else ["device", "date"]
        cells = [[_cell(value) for value in row.values()] for row in rows]
        write_file(folder / f"{name}.csv", csv_text(header, cells))


def _cell(value: object) -> object:
    """A list of qubits becomes `q3 q4`, which no spreadsheet takes for a date or a sum."""
    return " ".join(f"q{label}" for label in value) if isinstance(value, tuple) else value


def survey_text(survey: Survey) -> str:
    """A line for each calibration, and one for each device that cannot run the job."""
    priced = any(device.offer for device in survey.devices)
    table = [["Device", "Calibrated", "Best qubits", "Rate", "Price" if priced else ""]]
    for device in survey.devices:
        for dated in device.history:
            best = dated.best
            layout = [labels(best.qubits), significant(best.rate)] if best else [ABSENT, ABSENT]
            offer = device.offer if dated is device.latest else None
            price = dollars(offer.cost.usd) if offer and offer.priced else ""
            name = f"{device.name} (learned)" if dated.noise.is_learned else device.name
            table.append([name, moment(dated.calibration.date), *layout, price])
    title = printable(f"The job {survey.job} on each calibration (simulated):")
    unfit = [
        printable(f"{each.name} cannot run it: {each.problem}") for each in survey.devices if each.problem
    ]
    return "\n".join([title, aligned(table, left=3, indent=2), *unfit])


def _key(device: DeviceSurvey, dated: Dated) -> Row:
    date = dated.calibration.date
    return {"device": device.name, "date": date and date.isoformat()}


def _layout(dated: Dated) -> Row:
    return {"best_qubits": dated.best and dated.best.qubits, "rate": dated.best and dated.best.rate}


def _ranking_row(rank: int, device: DeviceSurvey) -> Row:
    offer = device.offer
    job = dict.fromkeys(
        ("copies", "rate_over_copies", "shots", "circuits", "submissions", "qpu_seconds", "usd")
    )
    if offer:
        job |= {"copies": offer.copies, "rate_over_copies": offer.rate} | asdict(offer.cost)
        job["usd"] = offer.cost.usd if offer.priced else None
    row = {"rank": None if device.problem else rank} | _key(device, device.latest) | _layout(device.latest)
    return row | job | {"problem": device.problem}
