from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

from hwqnn.devices.catalog import offline_device
from hwqnn.devices.positions import chip_positions
from hwqnn.errors import InputError
from hwqnn.report.page import chip_map


def graph(name):
    calibration = offline_device(name).calibration
    return sorted(calibration.qubit), sorted({tuple(sorted(c.qubits)) for c in calibration.couplers})


def closest(positions):
    return min(abs(a - b) for a, b in combinations(positions.values(), 2))


@pytest.mark.parametrize(
    "name", ["fake_fez", "fake_brisbane", "fake_kolkata", "fake_miami", "fake_emerald", "fake_cepheus"]
)
def test_lattices_lie_on_a_grid(name):
    qubits, pairs = graph(name)
    at = chip_positions(qubits, pairs)
    assert {abs(at[a] - at[b]) for a, b in pairs} == {1}
    assert closest(at) == 1


@pytest.mark.parametrize("name", ["fake_torino", "fake_garnet", "fake_forte", "fake_ibex", "fake_yorktown"])
def test_any_numbering_keeps_qubits_apart(name, rng):
    qubits, pairs = graph(name)
    new = dict(zip(qubits, rng.permutation(qubits).tolist(), strict=True))
    assert closest(chip_positions(qubits, [tuple(sorted((new[a], new[b]))) for a, b in pairs])) > 0.7


@pytest.mark.parametrize("cut_off", [7, 20, 37, 155])
def test_a_qubit_whose_couplers_were_omitted_keeps_its_place(cut_off):
    qubits, pairs = graph("fake_fez")
    assert chip_positions(qubits, [pair for pair in pairs if cut_off not in pair]) == chip_positions(
        qubits, pairs
    )


def test_the_map_shows_every_part_once():
    calibration = offline_device("fake_torino").calibration
    markup = str(chip_map(calibration, [[0, 1], [2, 3]]))
    svg = ElementTree.fromstring(markup.replace("&nbsp;", " ")).find("svg")
    titles = [title.text for title in svg.iter("title")]
    assert len(titles) == len(calibration.qubits) + len(calibration.couplers)
    assert sum(title.endswith("dead") for title in titles) == sum(
        not part.usable for part in calibration.qubits + calibration.couplers
    )
    assert len(svg.find("g")) == 2  # the coupler between the two copies is not marked
    assert chip_map(offline_device("ideal").calibration) == ""


def test_a_device_plots_each_qubit_darker_for_more_error():
    device = offline_device("fake_kolkata")
    chip = device.plot().axes[0]
    qubits = device.calibration.qubits
    assert [text.get_text() for text in chip.texts] == [str(qubit.id) for qubit in qubits]
    lightness = {
        qubit.readout_error: np.dot(circle.get_facecolor()[:3], [0.3, 0.59, 0.11])
        for qubit, circle in zip(qubits, chip.patches, strict=True)
        if qubit.usable
    }
    by_error = [lightness[error] for error in sorted(lightness)]
    assert np.diff(by_error).max() < 1 / 255  # colours are rounded to 8 bits
    assert by_error[0] > 3 * by_error[-1]
    with pytest.raises(InputError, match="no chip"):
        offline_device("ideal").plot()


def test_a_device_prints_a_few_lines():
    device = offline_device("fake_fez")
    assert len(repr(device)) < 400
    assert "of 156 qubits" in repr(device)
    assert "0.001 a gate" in str(offline_device("depolarizing:0.001/gate"))
