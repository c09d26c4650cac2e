"""The journal's SQLite file: its tables, its transactions, and arrays as blobs."""

import io
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hwqnn.errors import InputError, RunStopped
from hwqnn.migrations import VERSIONS, check_version
from hwqnn.storage import JOURNAL, damaged, write_file

_PASSING = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_BUSY", "SQLITE_CANTOPEN")
TABLES = (
    "run (id TEXT NOT NULL)",
    "circuits (id INTEGER PRIMARY KEY, document TEXT NOT NULL UNIQUE)",
    """measurements (key TEXT PRIMARY KEY, copies TEXT NOT NULL, shots INTEGER NOT NULL,
        progress REAL NOT NULL, complete INTEGER NOT NULL)""",
    "angles (key TEXT PRIMARY KEY, angles BLOB NOT NULL)",
    # The cost is the reservation until the submission ends, and the vendor's usage after.
    """submissions (id INTEGER PRIMARY KEY, key TEXT NOT NULL, token TEXT NOT NULL, round INTEGER NOT NULL,
        row_shots INTEGER NOT NULL, sent REAL NOT NULL, job_id TEXT, duplicate INTEGER NOT NULL,
        ended TEXT, failure TEXT NOT NULL, shots INTEGER NOT NULL, circuits INTEGER NOT NULL,
        submissions INTEGER NOT NULL, qpu_seconds REAL NOT NULL, usd REAL NOT NULL,
        rows BLOB NOT NULL, counts BLOB)""",
    "steps (step INTEGER PRIMARY KEY, record TEXT NOT NULL)",
    "states (step INTEGER NOT NULL, name TEXT NOT NULL, array BLOB NOT NULL, PRIMARY KEY (step, name))",
    "notes (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, payload TEXT NOT NULL)",
)
_NUMBERS = {
    "measurements": "shots progress complete",
    "submissions": "round row_shots sent duplicate shots circuits submissions qpu_seconds usd",
}


class Store:
    """One connection. Only the process that holds the folder writes; any may read.

    It uses a rollback journal, since a write-ahead log needs shared memory, which hosts do not share.
    """

    def __init__(self, path: Path | None, writable: bool) -> None:
        self.path = path
        if path is not None and not path.exists():
            if not writable or paid_marker(path).exists():
                raise damaged(path, "without it, what was already paid for is unknown")
            write_file(path, _new_database().serialize())  # whole, so an empty file is always a damaged one
        try:
            if path is None:
                self.connection = _new_database()
            else:  # a reader too may have to roll back what a killed writer left
                address = f"{path.resolve().as_uri()}?mode=rw"
                self.connection = sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
        except sqlite3.DatabaseError as error:
            raise damaged(str(path), error) from None
        self.run_id = self._checked_id(writable)
        self.survive_power_loss(False)

    def read(self, query: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        try:
            return self.connection.execute(query, values)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname.startswith(_PASSING):
                raise self._unwritable(error) from None
            raise damaged(str(self.path), error) from None

    def mark_paid(self) -> None:
        """From now on the journal is missed if it is deleted, and is not begun anew."""
        if self.path and not paid_marker(self.path).exists():
            write_file(paid_marker(self.path), "")

    def survive_power_loss(self, survive: bool) -> None:
        """Whether each commit waits for the disk. Either way, it survives the death of the process."""
        self.read(f"PRAGMA synchronous = {'FULL' if survive else 'NORMAL'}")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the writes or none. A transaction inside another is part of it."""
        if self.connection.in_transaction:
            yield self.connection
            return
        try:
            with self.connection:
                self.read("BEGIN IMMEDIATE")
                yield self.connection
        except sqlite3.OperationalError as error:
            raise self._unwritable(error) from None
        except (sqlite3.DataError, OverflowError):
            raise InputError(
                "A measurement is larger than the 1 GB that the journal holds of one. Use fewer rows at once."
            ) from None

    def _checked_id(self, writable: bool) -> str:
        has_tables = self.read("SELECT name FROM sqlite_master").fetchall()
        run = self.read("SELECT id FROM run").fetchone() if has_tables else None
        if not run:
            raise damaged(str(self.path), "it is empty, so what was already paid for is unknown")
        check_version("journal", self.read("PRAGMA user_version").fetchone()[0], self.path)
        for table, columns in _NUMBERS.items():  # SQLite lets any column hold text
            wrong = " OR ".join(f"typeof({column}) NOT IN ('integer', 'real')" for column in columns.split())
            if self.read(f"SELECT 1 FROM {table} WHERE {wrong}").fetchone():
                raise damaged(str(self.path), f"a number in its {table} is garbled")
        if not writable:
            self.read("PRAGMA query_only = ON")
        elif self.read("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise damaged(str(self.path), "SQLite finds it inconsistent")
        else:
            self.read("PRAGMA journal_mode = DELETE")
        return run[0]

    def _unwritable(self, error: Exception) -> RunStopped:
        return RunStopped(
            "paused",
            f"The journal {self.path} cannot be written: {error}. Nothing is lost. "
            "If the disk is full, free some space; then resume.",
        )


def paid_marker(journal: Path) -> Path:
    return journal.with_name(f".{journal.name}.paid")


def find_journals(root: Path, folders: str) -> list[Path]:
    """Those in the folders that match a glob under `root`, with any that paid and has been deleted."""
    signs = (JOURNAL, paid_marker(Path(JOURNAL)).name)
    return sorted({path.with_name(JOURNAL) for sign in signs for path in root.glob(f"{folders}/{sign}")})


def _new_database() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    for table in TABLES:
        database.execute(f"CREATE TABLE {table}")
    database.execute("CREATE INDEX submissions_by_key ON submissions (key)")
    database.execute("CREATE INDEX submissions_by_token ON submissions (token)")
    database.execute("CREATE INDEX notes_by_kind ON notes (kind)")
    database.execute("INSERT INTO run VALUES (?)", (uuid.uuid4().hex,))
    database.execute(f"PRAGMA user_version = {VERSIONS['journal']}")
    return database


def pack(*arrays: np.ndarray) -> bytes:
    """NumPy's .npy format for each in turn, compressed: shifted rows of angles are nearly all alike."""
    buffer = io.BytesIO()
    for array in arrays:
        np.save(buffer, array, allow_pickle=False)
    return zlib.compress(buffer.getbuffer(), 1)


def unpack(blob: bytes) -> np.ndarray:
    return unpack_all(blob)[0]


def unpack_all(blob: bytes) -> list[np.ndarray]:
    try:
        content = zlib.decompress(blob)
        buffer = io.BytesIO(content)
        arrays = [np.load(buffer, allow_pickle=False)]
        while buffer.tell() < len(content):
            arrays.append(np.load(buffer, allow_pickle=False))
    except (zlib.error, EOFError, ValueError, TypeError) as error:
        raise damaged("An array in the journal", error) from None
    return arrays
