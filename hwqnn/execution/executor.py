"""The only way to a backend: through the budget and the journal."""

from dataclasses import replace
from functools import cache, partial
from typing import Self, cast

import numpy as np

from hwqnn.backends.cost import Tariff
from hwqnn.backends.counts import Counts
from hwqnn.backends.protocol import Cost, Service, Simulator, Work
from hwqnn.devices.device import Device
from hwqnn.errors import HwqnnError, InputError
from hwqnn.execution.cloud.dispatch import CloudDispatch
from hwqnn.execution.journal.journal import Journal
from hwqnn.execution.journal.keys import circuit_document
from hwqnn.execution.journal.ledger import Submission
from hwqnn.execution.wallet import Allowance, Wallet

# Far below any shift, and above the rounding that differs between one machine and another.
SAME_ANGLE = 1e-7


class Executor:
    """Measures work once, whatever happens in between. Use it in a `with`, which ends any session.

    `ceiling` is the most that the journal may cost. `detach` stops a cloud run as soon as it would have
    to wait for the queue. `attempts` is how often a row may fail before the run pauses.
    """

    def __init__(
        self,
        journal: Journal,
        device: Device,
        backend: Simulator | Service,
        wallet: Wallet,
        *,
        ceiling: Cost | None = None,
        detach: bool = False,
        attempts: int = 3,
    ) -> None:
        self.journal = journal
        self.device = device
        self.backend = backend
        self.allowance = Allowance(wallet, journal, ceiling)
        self._tariff = cache(partial(Tariff, device))
        self._cloud = None
        if device.is_cloud:
            wallet.require_budget(device)
            journal.store.mark_paid()
            self._cloud = CloudDispatch(
                journal, device, cast(Service, backend), self.allowance, detach, attempts
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._cloud:
            self._cloud.close()

    def price(self, work: Work) -> Cost:
        """What measuring `work` costs or, on an offline device, would cost."""
        return self._tariff(work.copies).cost(len(work.angles), work.shots)

    def measure(self, key: str, work: Work) -> Counts:
        """Counts for every row of `work`: from the journal if `key` is there, or else from the backend."""
        complete = self.journal.is_complete(key)
        if complete is not None:
            work = self._journalled(key, work)
        if complete:
            return self.journal.counts(key, work)
        self.allowance.check_not_cancelled()
        if not np.isfinite(work.angles).all():
            raise HwqnnError(
                f"The angles of {key} are not all finite, so nothing was run. Lower training.learning_rate."
            )
        tariff = self._tariff(work.copies)
        if self._cloud is None:
            return self._simulate(key, work)
        tariff.rounds(work.shots)  # refuses too few shots before the journal holds them
        if complete is None:
            self.journal.begin(key, work)
        self._cloud.run(key, work, tariff)
        self.journal.complete(key)
        return self.journal.counts(key, work)

    def _simulate(self, key: str, work: Work) -> Counts:
        """A simulator takes all rows at once, and is charged as the device would be."""
        rows = np.arange(len(work.angles))
        cost = self.price(work)
        self.allowance.require(cost, key)
        counts = cast(Simulator, self.backend).sample(key, work)
        if not counts.shots.all():
            raise HwqnnError(f"The simulator left rows of {key} unmeasured.")
        with self.journal.store.transaction():
            self.journal.begin(key, work)
            self.journal.ledger.save(
                Submission(key, "", rows, 0, int(work.shots), cost, ended="done"), counts
            )
            self.journal.complete(key)
        return counts

    def _journalled(self, key: str, work: Work) -> Work:
        """The work that the journal holds under `key`, which must be what is asked for now."""
        stored = self.journal.work(key)
        if stored.shots != work.shots:
            difference = f"{stored.shots} shots, not {work.shots}"
        elif list(map(circuit_document, stored.copies)) != list(map(circuit_document, work.copies)):
            difference = "another circuit"
        elif stored.angles.shape != work.angles.shape or not np.allclose(
            stored.angles, work.angles, rtol=0, atol=SAME_ANGLE
        ):
            difference = "other angles"
        else:
            return replace(stored, copies=work.copies)  # with their suppression, which is not stored
        raise InputError(
            f"The journal holds {key} with {difference}, so the job or its data changed after the run "
            "began. Undo the change, or start a new run in another folder."
        )
