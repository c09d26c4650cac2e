import math

import pytest

from benchmarks.ibm_bills import BILLS, PULSE, quoted_seconds
from hwqnn.backends.cost import Budget, Tariff, margin, price
from hwqnn.backends.protocol import Cost
from hwqnn.backends.registry import load_device
from hwqnn.devices.profile import Prices
from hwqnn.errors import InputError


def test_ibm_bills_whole_seconds_for_each_job():
    device = load_device("fake_manila").with_profile(limits={"max_rows": 60})
    qubit = device.calibration.qubit[1]
    row = 0.0002 + 500 * (259e-6 + 1e-9 * (qubit.gate_ns + qubit.readout_ns))
    seconds = math.ceil(2.65 + 60 * row) + math.ceil(2.65 + 40 * row)
    assert price(device, PULSE, 100, 500) == Cost(50_000, 100, 2, seconds, pytest.approx(1.6 * seconds))


@pytest.mark.parametrize("bill", BILLS, ids=lambda bill: f"{bill.device}-{sum(bill.rows)}x{bill.shots}")
def test_the_quote_is_near_real_ibm_figures(bill):
    assert quoted_seconds(bill) == pytest.approx(bill.seconds, rel=0.15, abs=1)


def test_small_jobs_with_a_table_are_not_quoted_short():
    """A budget equal to the quote must hold, and a training is many such jobs."""
    small = [bill for bill in BILLS if bill.device == "ibm_marrakesh" and bill.seconds < 10]
    assert [quoted_seconds(bill) for bill in small] == [bill.seconds for bill in small]


def test_only_a_cloud_device_that_bills_time_needs_a_margin():
    quote = Cost(1000, 10, 10, 100.0, 160.0)
    assert margin(load_device("fake_manila").in_cloud(), quote) == Cost(qpu_seconds=21, usd=1.6 * 21)
    assert margin(load_device("fake_manila"), quote) == Cost()
    assert margin(load_device("fake_garnet").in_cloud(), quote) == Cost()


def test_braket_bills_tasks_and_shots():
    device = load_device("fake_garnet").with_profile(
        prices={"usd_per_submission": 0.3, "usd_per_shot": 0.001},
        limits={"max_rows": 100, "max_executions": 200_000},
    )
    assert price(device, PULSE, 250, 100).usd == pytest.approx(3 * 0.3 + 25)
    assert price(device, PULSE, 250, 10_000).submissions == 13


def test_submissions_keep_to_any_limits(rng):
    for _ in range(100):
        most_shots, most_rows, executions, shots = (int(n) for n in rng.integers(1, 500, 4))
        limits = {"max_shots": most_shots, "max_rows": most_rows, "max_executions": executions}
        tariff = Tariff(load_device("ideal").with_profile(limits=limits), PULSE)
        assert sum(tariff.rounds(shots)) == shots
        for each in tariff.rounds(shots):
            rows = tariff.rows_per_submission(each)
            assert each <= most_shots and rows <= most_rows and rows * each <= executions
        assert tariff.cost(7, shots).shots == 7 * shots


@pytest.mark.parametrize(("rows", "shots"), [(1000, 10_000), (2, 1_000_000)])
def test_long_ibm_work_is_split_into_jobs_of_about_three_minutes(rows, shots):
    cost = price(load_device("fake_manila").with_profile(timing={"rep_delay_us": 4000}), PULSE, rows, shots)
    assert 120 < cost.qpu_seconds / cost.submissions < 185


def test_what_a_device_cannot_take_is_refused():
    with pytest.raises(InputError, match="at least 100"):
        price(load_device("fake_forte"), PULSE, 1, 99)
    with pytest.raises(InputError, match="at most 1"):
        price(load_device("fake_forte").with_profile(limits={"max_gates": 1}), PULSE * 2, 1, 100)


def test_a_budget_names_the_limit_and_forgives_rounding():
    assert Budget(usd=0.3).exceeded_by(Cost(usd=0.1) + Cost(usd=0.2)) is None
    assert "budget.shots" in Budget(usd=5, shots=10).exceeded_by(Cost(shots=11))
    assert Budget(usd=0).is_set and not Budget().is_set
    both = Budget(usd=100, qpu_seconds=45)
    assert both.seconds_left(Cost(qpu_seconds=10, usd=40), Prices(usd_per_second=2)) == 30
    assert Budget(usd=100).seconds_left(Cost(), Prices()) is None
