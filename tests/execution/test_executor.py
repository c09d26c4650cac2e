"""The dispatcher and the journal, offline. tests/cloud has them against the vendors' SDKs."""

import sqlite3
from dataclasses import astuple, replace

import numpy as np
import pytest

from hwqnn.backends.cost import Budget, price
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Work
from hwqnn.backends.registry import load_device
from hwqnn.compiler.native import NativeCircuit
from hwqnn.errors import HwqnnError, InputError, RunStopped
from hwqnn.execution.executor import Executor
from hwqnn.execution.journal.journal import Journal, Step
from hwqnn.execution.wallet import Wallet
from hwqnn.model.gates import Gate

GATES = (Gate("sx", (0,)), Gate("rz", (0,), 0.25, 0))
COPIES = tuple(NativeCircuit(GATES, (qubit,), (0,), 1) for qubit in (1, 2))


class Coins:
    """Different counts at every call, so that a second measurement would show."""

    def __init__(self):
        self.rng, self.calls = np.random.default_rng(0), 0

    def sample(self, key, work):
        self.calls += 1
        return Counts.from_histogram(self.rng.multinomial(work.shots, [0.5, 0.5], work.angles.shape[:2]))


def dispatcher(journal, **budget):
    return Executor(journal, load_device("fake_garnet"), Coins(), Wallet(Budget(**budget)))


@pytest.fixture
def work(rng):
    return Work(COPIES, rng.normal(size=(250, 2, 1)), 100, progress=0.5)


def test_a_reopened_journal_serves_what_was_measured(tmp_path, work):
    works = {"b": work, "a": replace(work, copies=COPIES[::-1], shots=30)}
    with Journal(tmp_path / "journal") as journal:
        first = dispatcher(journal)
        counts = {key: first.measure(key, each).histogram for key, each in works.items()}
    with Journal(tmp_path / "journal") as journal:
        second = dispatcher(journal, usd=0)
        assert (second.measure("b", work).histogram == counts["b"]).all()
        assert second.backend.calls == 0
        for (key, stored, found), (asked_key, asked) in zip(
            journal.measurements(), works.items(), strict=True
        ):
            assert (key, stored.copies, stored.shots, stored.progress) == (
                asked_key,
                asked.copies,
                asked.shots,
                0.5,
            )
            assert (stored.angles == asked.angles).all() and (found.histogram == counts[key]).all()
        prices = sum((price(first.device, w.copies, 250, w.shots) for w in works.values()), Cost())
        assert astuple(journal.spent()) == pytest.approx(astuple(prices))
        assert journal.store.read("SELECT COUNT(*) FROM circuits").fetchone() == (2,)


def test_a_key_is_never_reused_for_other_work(work):
    measure = dispatcher(Journal()).measure
    measure("step-1", work)
    for change in (
        {"angles": work.angles + 1e-4},
        {"angles": work.angles[1:]},
        {"shots": 99},
        {"copies": COPIES[::-1]},
    ):
        with pytest.raises(InputError, match="The journal holds step-1 with"):
            measure("step-1", replace(work, **change))


def test_nothing_runs_past_the_budget_or_with_angles_that_are_not_numbers(work):
    limited = dispatcher(Journal(), shots=49_999)
    limited.measure("a", work)
    with pytest.raises(RunStopped, match=r"budget\.shots"):
        limited.measure("b", work)
    with pytest.raises(HwqnnError, match="not all finite"):
        limited.measure("c", replace(work, angles=work.angles[:1] * np.nan))
    assert limited.backend.calls == 1


def test_a_full_disk_pauses_the_run_and_leaves_the_journal_whole(tmp_path, work):
    with Journal(tmp_path / "journal") as journal:
        journal.store.read("PRAGMA max_page_count = 1")  # no more pages than it has
        big = replace(work, angles=np.tile(work.angles, (20, 1, 1)) * np.arange(5000)[:, None, None])
        with pytest.raises(RunStopped, match="disk is full"):
            dispatcher(journal).measure("a", big)
        assert journal.spent() == Cost()
        journal.store.read("PRAGMA max_page_count = 100000")
        dispatcher(journal).measure("a", big)
        assert [stored.copies for _, stored, _ in journal.measurements()] == [COPIES]


def test_steps_and_states_come_back():
    journal = Journal()
    assert journal.last_state() is None
    for step in (0, 1):
        journal.save_step(
            Step(step, {"loss": np.float32(0.5)}), {"step": step, "weights": np.full((1, 2), step / 3)}
        )
    assert journal.steps() == [Step(step, {"loss": 0.5}) for step in (0, 1)]
    assert {name: a.tolist() for name, a in journal.last_state().items()} == {
        "scored": True,
        "step": 1,
        "weights": [[1 / 3] * 2],
    }


def test_a_newer_or_damaged_journal_is_refused_by_name(tmp_path):
    Journal(tmp_path / "newer").close()
    sqlite3.connect(tmp_path / "newer").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="version 2"):
        Journal(tmp_path / "newer")
    for content in ("not a database " * 100, ""):
        (tmp_path / "text").write_text(content)
        with pytest.raises(InputError, match="damaged"):
            Journal(tmp_path / "text")
