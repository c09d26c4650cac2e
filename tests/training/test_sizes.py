import pytest

from hwqnn.prediction.experiment import Experiment
from tests.circuits import device
from tests.jobs import load_job, price_parts, small_setup


def quickstart(*overrides):
    job = load_job("quickstart", overrides)
    return Experiment(job, device=device(job.device))


@pytest.mark.parametrize(
    ("setting", "optimizer"),
    [
        ("training.l2=0", "gauss-newton"),
        ("training.loss=cross-entropy", "gauss-newton"),
        ("training.learning_rate=0.1", "adam"),
        ("training.gradient=spsa", "adam"),
        ("training.loss=fidelity", "adam"),
        ("training.optimizer=adam", "adam"),
    ],
)
def test_gauss_newton_is_the_default_where_it_can_work_and_adam_keeps_its_sizes(setting, optimizer):
    schedule = small_setup("training={shots: 100}", setting).schedule
    assert schedule.optimizer == optimizer
    assert ((schedule.steps, schedule.batch) == (60, 16)) == (optimizer == "adam")


@pytest.mark.parametrize("rows", [114, 40])
def test_the_quickstart_takes_fifteen_submissions_and_thirty_seconds_beyond_their_fixed_cost(rows):
    experiment = quickstart("device=fake_fez", f"data.train={rows}")
    price = experiment.price
    assert price_parts(experiment)["training"].qpu_seconds == 4 * experiment.schedule.steps
    assert price.submissions <= 15
    assert price.qpu_seconds - price.submissions * experiment.device.profile.timing.submission_seconds < 30


def test_cheaper_rows_buy_more_of_them_in_the_same_seconds():
    cheap, dear = (
        quickstart("data.train=400", "data.test=50", f"timing={{row_seconds: {seconds}}}")
        for seconds in (0.0002, 0.002)
    )
    bought, fewer = (price_parts(experiment)["training"] for experiment in (cheap, dear))
    assert bought.circuits > 1.5 * fewer.circuits
    assert bought.qpu_seconds <= fewer.qpu_seconds


def test_a_tariff_by_the_shot_buys_smaller_steps_than_one_by_the_second():
    ibm, emerald = quickstart(), quickstart("device=fake_emerald")
    assert (
        emerald.schedule.batch * emerald.schedule.shots.mean
        < ibm.schedule.batch * ibm.schedule.shots.mean / 3
    )
    assert emerald.schedule.steps > ibm.schedule.steps
    more_rows = quickstart("device=fake_emerald", "data.train=400", "data.test=100")
    assert more_rows.schedule.batch % len(more_rows.placement.copies) == 0
    assert emerald.price.usd < 88_555 / 500  # the textbook run's


def test_a_queue_buys_fewer_and_larger_steps():
    slow = "timing={submission_seconds: 0, rep_delay_us: 500000}"
    idle, busy = (
        small_setup("training={}", slow, f"cloud.queue_minutes={minutes}").schedule for minutes in (0, 600)
    )
    assert busy.steps < idle.steps
    assert busy.batch * busy.shots.mean > idle.batch * idle.shots.mean


def test_given_sizes_are_kept_and_a_small_batch_takes_more_steps():
    given = small_setup("training={steps: 5, batch: 7, shots: 9}").schedule
    assert (given.steps, given.batch, given.shots.mean, given.repeats) == (5, 7, 9, 1)
    small, full = (small_setup(f"training={{batch: {size}, shots: exact}}").schedule for size in (2, "full"))
    assert small.steps > 2 * full.steps
