"""A run's journal: every measurement, submission and training step, in one SQLite file."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Work
from hwqnn.compiler.native import NativeCircuit
from hwqnn.execution.journal.keys import circuit_document, circuit_from
from hwqnn.execution.journal.ledger import Ledger
from hwqnn.execution.journal.store import Store, pack, unpack
from hwqnn.migrations import notes_in_state, upgraded_state
from hwqnn.storage import damaged, decoding


class Step(NamedTuple):
    """The record of a finished step. Step 0 is the evaluation before any training."""

    number: int
    figures: dict[
        str, float
    ]  # such as batch_loss and, where they were measured, train_loss and test_accuracy
    audit: dict[str, float] | None = None  # sums that compare its readings with the ideal outputs


class Stop(NamedTuple):
    state: str
    message: str


class Journal:
    """Each method that writes is atomic, and raises `RunStopped` if the disk is full."""

    def __init__(self, path: str | Path | None = None, *, writable: bool = True) -> None:
        self.path = None if path is None else Path(path)
        self.store = Store(self.path, writable)
        self.ledger = Ledger(self.store)
        self._circuit_ids: dict[NativeCircuit, int] = {}
        self._circuits: dict[int, NativeCircuit] = {}

    def __getstate__(self) -> bytes:
        """A copy is held in memory, as an estimator's is."""
        return self.store.connection.serialize()

    def __setstate__(self, content: bytes) -> None:
        Journal.__init__(self)
        self.store.connection.deserialize(content)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.connection.close()

    def save_step(self, record: Step, state: dict[str, np.ndarray], bulky: Collection[str] = ()) -> None:
        """Record a finished step, with all that the training loop needs to go on from it.

        The arrays named in `bulky` replace the previous step's, instead of joining the history.
        """
        step = record.number
        document = {"step": step, **record.figures} | ({"audit": record.audit} if record.audit else {})
        arrays = [(step, name, pack(np.asarray(array))) for name, array in state.items()]
        with self.store.transaction() as database:
            database.execute("REPLACE INTO steps VALUES (?, ?)", (step, _json(document)))
            database.execute("DELETE FROM states WHERE step = ?", (step,))
            database.executemany(
                "DELETE FROM states WHERE step = ? AND name = ?", [(step - 1, n) for n in bulky]
            )
            database.executemany("INSERT INTO states VALUES (?, ?, ?)", arrays)

    def last_state(self) -> dict[str, np.ndarray] | None:
        (step,) = self.store.read("SELECT MAX(step) FROM steps").fetchone()
        if step is None:
            return None
        found = self.store.read("SELECT name, array FROM states WHERE step = ?", (step,))
        return upgraded_state({name: unpack(array) for name, array in found})

    def steps(self) -> list[Step]:
        steps = []
        for number, text in self.store.read("SELECT step, record FROM steps ORDER BY step"):
            figures = self._document(text)
            audit = figures.pop("audit", None)
            figures.pop("step", None)
            with decoding(self.path):
                steps.append(Step(number, _numbers(figures), _numbers(audit) if audit else None))
        if [step.number for step in steps] != list(range(len(steps))):
            raise damaged(str(self.path), "one of its steps is lost")
        return steps

    def note(self, kind: str, payload: dict[str, Any]) -> None:
        with self.store.transaction() as database:
            database.execute("INSERT INTO notes (kind, payload) VALUES (?, ?)", (kind, _json(payload)))

    def notes(self, kind: str) -> list[dict[str, Any]]:
        found = self.store.read("SELECT payload FROM notes WHERE kind = ? ORDER BY id", (kind,))
        return [self._document(payload) for (payload,) in found] or notes_in_state(kind, self.last_state)

    def note_start(self) -> None:
        self.note("started", {"stops": len(self.notes("stopped"))})

    def note_stop(self, state: str, message: str) -> None:
        self.note("stopped", {"state": state, "message": message})

    def last_stop(self) -> Stop | None:
        """Why the run stopped, unless it has started again since."""
        stops = self.notes("stopped")
        starts = self.notes("started")
        with decoding(self.path):
            if len(stops) <= (starts[-1]["stops"] if starts else 0):
                return None
            return Stop(stops[-1]["state"], stops[-1]["message"])

    def spent(self) -> Cost:
        """What has been used. `ledger.reserved()` is what open submissions may yet use."""
        return self.ledger.spent()

    def complete_keys(self) -> list[str]:
        """Of the complete measurements, in the order in which they were asked for."""
        return [
            key for (key,) in self.store.read("SELECT key FROM measurements WHERE complete ORDER BY rowid")
        ]

    def measurements(self) -> Iterator[tuple[str, Work, Counts]]:
        for key in self.complete_keys():
            work = self.work(key)
            yield key, work, self.counts(key, work)

    def counts(self, key: str, work: Work) -> Counts:
        """Those of a complete measurement."""
        counts = self.ledger.merged(key, work)
        if not counts.shots.all():
            raise damaged(str(self.path), f"counts of {key} are lost")
        return counts

    def is_complete(self, key: str) -> bool | None:
        """Whether all of a measurement's counts are in; None if it was never begun."""
        found = self.store.read("SELECT complete FROM measurements WHERE key = ?", (key,)).fetchone()
        return None if found is None else bool(found[0])

    def begin(self, key: str, work: Work) -> None:
        with self.store.transaction() as database:
            copies = json.dumps([self._circuit_id(copy) for copy in work.copies])
            database.execute(
                "INSERT INTO measurements VALUES (?, ?, ?, ?, 0)",
                (key, copies, int(work.shots), float(work.progress)),
            )
            database.execute("INSERT INTO angles VALUES (?, ?)", (key, pack(work.angles)))

    def complete(self, key: str) -> None:
        with self.store.transaction() as database:
            database.execute("UPDATE measurements SET complete = 1 WHERE key = ?", (key,))

    def work(self, key: str) -> Work:
        found = self.store.read(
            "SELECT copies, shots, progress, angles FROM measurements JOIN angles USING (key) WHERE key = ?",
            (key,),
        ).fetchone()
        with decoding(self.path):
            copies, shots, progress, angles = found
            return Work(tuple(map(self._circuit, json.loads(copies))), unpack(angles), shots, progress)

    def _circuit_id(self, circuit: NativeCircuit) -> int:
        if circuit in self._circuit_ids:
            return self._circuit_ids[circuit]
        document = _json(circuit_document(circuit))
        found = self.store.read("SELECT id FROM circuits WHERE document = ?", (document,)).fetchone()
        if found is None:  # not cached yet: this transaction may still be rolled back
            return self.store.read("INSERT INTO circuits VALUES (NULL, ?)", (document,)).lastrowid or 0
        return self._circuit_ids.setdefault(circuit, found[0])

    def _circuit(self, id_: int) -> NativeCircuit:
        if id_ not in self._circuits:
            (text,) = self.store.read("SELECT document FROM circuits WHERE id = ?", (id_,)).fetchone()
            self._circuits[id_] = circuit_from(self._document(text))
        return self._circuits[id_]

    def _document(self, text: str) -> dict[str, Any]:
        with decoding(self.path):
            return dict(json.loads(text))


def _numbers(document: Any) -> dict[str, float]:
    return {name: float(value) for name, value in dict(document).items()}


def _json(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"), default=lambda array: array.tolist())
