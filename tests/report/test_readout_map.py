"""The page of a run that reads many qubits."""

import re

import numpy as np
import pytest

import hwqnn
from hwqnn.devices.chip_map import Scale
from hwqnn.display import labels
from hwqnn.prediction.experiment import Experiment
from hwqnn.report.origin import circuit_caption, drawn_circuit
from hwqnn.report.page import _raised, run_page
from hwqnn.runs.running import train_under
from tests.circuits import device
from tests.model.test_lattice import changed

QUBITS = [7, 4, 1, 0, 2]


def test_the_map_puts_each_error_on_its_own_qubit():
    """Only qubit 4 errs: it reads a fifth of its 1s as 0, so its error is a fifth of its RMS P(1)."""
    chip = device("fake_guadalupe")
    perfect = {"t1_us": 1e9, "t2_us": 1e9, "gate_error": 0.0, "misread_0": 0.0, "misread_1": 0.0}
    qubits = dict.fromkeys(chip.calibration.qubit, perfect) | {4: perfect | {"misread_1": 0.2}}
    chip = changed(chip, qubits, {tuple(sorted(pair)): {"error": 0.0} for pair in chip.calibration.coupler})
    job = {
        "device": "fake_guadalupe",
        "simulator": "twin",
        "noise": "calibrated",
        "data": "wine",
        "model": {"ansatz": "lattice", "layers": 1, "encoding": "linear"},
        "training": {"trains": "head", "shots": 400},
        "execution": {"qubits": QUBITS, "probe": False},
        "forecast": {"members": 0},
    }
    experiment = Experiment(hwqnn.Job.load(job), device=chip)
    run = train_under(experiment, None)
    checks = {check.qubit: check for check in run.result.comparison.readouts}
    assert list(checks) == QUBITS
    ideal = experiment.placement.ideal.outputs(run.weights, experiment.data.test.rows)[:, 1]
    bad = checks.pop(4)
    assert bad.error == pytest.approx(0.2 * np.sqrt(np.mean(ideal**2)), abs=0.01)
    assert bad.rate == pytest.approx(0.2, abs=0.01)
    assert all(check.error < 0.02 and check.rate < 0.001 for check in checks.values())
    assert "on qubit 4" in str(run)
    page = run_page(run.result, run.job, chip.calibration, experiment.model)
    mapped = re.findall(r"<title>Qubit (\d+): ([\d.e-]+)%</title>", page)
    assert len(mapped) == 2 * len(QUBITS)
    assert [float(shown) for qubit, shown in mapped if qubit == "4"] == pytest.approx(
        [100 * bad.rate, 100 * bad.error], rel=0.01
    )


def test_errors_lost_in_shot_noise_leave_the_usual_ones_pale():
    errors = [0.0] * 20 + [0.025] * 120 + [0.14] * 16
    assert Scale(_raised(errors)).share(0.025) < 0.5


def test_a_wide_circuit_is_drawn_in_part_and_its_qubits_as_ranges():
    model = hwqnn.Model.lattice(hwqnn.lattice_graph("ideal", 60), 2, 3)
    circuit, readout = drawn_circuit(model)
    assert (circuit.count_ops(), readout) == ({"ry": 24, "cz": 14}, tuple(range(8)))
    assert "its first 8 qubits" in circuit_caption(model, 200)
    assert labels([40, *range(31), *range(33, 36)]) == "0–30, 33–35, 40"
    assert labels([3, 2, 1]) == "3, 2, 1"
