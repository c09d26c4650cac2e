"""The journal's submissions: what was sent, what came back, and what it cost."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from hwqnn.arrays import Ints
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Work
from hwqnn.execution.journal.store import Store, pack, unpack, unpack_all
from hwqnn.storage import decoding

SESSION = "(session)"
COST = ["shots", "circuits", "submissions", "qpu_seconds", "usd"]
KILLED = "it ran past its time limit"  # the failure of a submission that was stopped at its limit
COLUMNS = ["key", "token", "round", "row_shots", "sent", "job_id", "duplicate", "ended", "failure", *COST]


@dataclass(frozen=True, eq=False)
class Submission:
    """Some rows of one measurement, as one job. Without a `job_id` it is an intent of unknown fate."""

    key: str  # the measurement's
    token: str  # what the vendor knows it by: a tag on IBM, the client token on Braket
    rows: Ints
    round: int  # which pass over the rows, where their shots do not fit one
    shots: int
    cost: Cost  # reserved until it ends, then used
    sent: float = 0.0
    job_id: str | None = None
    duplicate: bool = False  # a second job under one token
    ended: str | None = None  # done, failed or cancelled
    failure: str = ""
    id: int | None = None

    def part_of(self, work: Work) -> Work:
        return replace(work, angles=work.angles[self.rows], shots=self.shots)


class Ledger:
    """The table of submissions. Each method that writes is atomic."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def save(self, submission: Submission, counts: Counts | None = None) -> Submission:
        """Add a submission, or bring it up to date."""
        values = [
            *(submission.id, submission.key, submission.token, submission.round, submission.shots),
            *(submission.sent, submission.job_id, submission.duplicate, submission.ended, submission.failure),
            *_plain(submission.cost),
            pack(submission.rows),
            None if counts is None else pack(*counts.arrays),
        ]
        with self.store.transaction() as database:
            cursor = database.execute(
                f"REPLACE INTO submissions VALUES ({', '.join('?' * len(values))})", values
            )
        return replace(submission, id=cursor.lastrowid)

    def rebook(self, submission: Submission, cost: Cost) -> None:
        """Correct what a submission that has ended cost, and keep its counts."""
        columns = ", ".join(f"{name} = ?" for name in COST)
        with self.store.transaction() as database:
            database.execute(f"UPDATE submissions SET {columns} WHERE id = ?", (*_plain(cost), submission.id))

    def forget(self, intent: Submission) -> None:
        """Drop an intent that never reached the service, and with it its reservation."""
        with self.store.transaction() as database:
            database.execute("DELETE FROM submissions WHERE id = ? AND job_id IS NULL", (intent.id,))

    def of(self, key: str) -> list[Submission]:
        return self._select("key = ?", key)

    def line(self, id_: int) -> Submission:
        return self._select("id = ?", id_)[0]

    def under(self, token: str) -> list[Submission]:
        return self._select("token = ?", token)

    def open(self) -> list[Submission]:
        """Those that have not ended, oldest first."""
        return self._select("ended IS NULL")

    def sent(self) -> list[Submission]:
        """Those that a vendor accepted, whatever became of them, oldest first."""
        return self._select("job_id IS NOT NULL AND sent > 0")

    def job_ids(self) -> list[str]:
        return [str(submission.job_id) for submission in self.sent()]

    def duplicates(self) -> list[Submission]:
        return self._select("duplicate")

    def failures(self) -> list[Submission]:
        return self._select("failure != '' AND NOT duplicate")

    def times_since(self, moment: float) -> list[float]:
        found = self.store.read("SELECT sent FROM submissions WHERE sent > ? ORDER BY sent", (moment,))
        return [sent for (sent,) in found]

    def spent(self) -> Cost:
        return self._total("ended IS NOT NULL")

    def succeeded(self) -> Cost:
        return self._total(f"ended = 'done' AND failure = '' AND key != '{SESSION}'")

    def sessions(self) -> list[str]:
        return [session.token for session in self.of(SESSION)]

    def book_session(self, session: str, cost: Cost) -> None:
        """A session is billed apart from its jobs, so it has a line of its own, with no rows."""
        earlier = self.under(session)
        if not earlier:
            self.save(Submission(SESSION, session, np.arange(0), 0, 0, cost, ended="done"))
        elif cost.qpu_seconds > earlier[0].cost.qpu_seconds:
            self.rebook(earlier[0], cost)

    def reserved(self) -> Cost:
        return self._total("ended IS NULL")

    def results(self, key: str, work: Work) -> list[tuple[int, Ints, Counts]]:
        """The round, the rows and the counts of each of a measurement's submissions that gave any."""
        found = self.store.read(
            "SELECT round, rows, counts FROM submissions WHERE key = ? AND counts IS NOT NULL ORDER BY id",
            (key,),
        )
        bits = len(work.copies[0].readout)
        with decoding(self.store.path):
            return [
                (round_, unpack(rows), Counts.from_arrays(unpack_all(counts), bits))
                for round_, rows, counts in found
            ]

    def merged(self, key: str, work: Work) -> Counts:
        """The sum of the rounds. A row that ran twice in a round counts once, so faults change nothing."""
        with decoding(self.store.path):
            parts = []
            taken: dict[int, np.ndarray] = {}
            for round_, rows, counts in self.results(key, work):
                seen = taken.setdefault(round_, np.zeros(len(work.angles), dtype=bool))
                fresh = ~seen[rows] & (counts.shots > 0)
                parts.append((rows[fresh], counts.take(fresh)))
                seen[rows[fresh]] = True
            if not parts:
                raise ValueError(f"counts of {key} are lost")
            return Counts.gathered(parts, len(work.angles))

    def _total(self, condition: str) -> Cost:
        sums = ", ".join(
            f"COALESCE(SUM({name}), {zero})" for name, zero in zip(COST, astuple(Cost()), strict=True)
        )
        return Cost(*self.store.read(f"SELECT {sums} FROM submissions WHERE {condition}").fetchone())

    def _select(self, condition: str, *values: object) -> list[Submission]:
        query = f"SELECT id, rows, {', '.join(COLUMNS)} FROM submissions WHERE {condition} ORDER BY id"
        found = []
        for id_, rows, key, token, round_, shots, *rest in self.store.read(query, values):
            sent, job_id, duplicate, ended, failure, *cost = rest
            sending = (sent, job_id, bool(duplicate), ended, failure)
            found.append(Submission(key, token, unpack(rows), round_, shots, Cost(*cost), *sending, id_))
        return found


def _plain(cost: Cost) -> list[float]:
    """SQLite would store NumPy's integers as blobs."""
    return [np.asarray(value).item() for value in astuple(cost)]
