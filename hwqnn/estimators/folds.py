"""Prices a cross-validation on a device as a whole, before any fold is paid for."""

from pathlib import Path

from hwqnn.backends.protocol import Cost
from hwqnn.execution.wallet import Wallet
from hwqnn.prediction.experiment import Experiment
from hwqnn.runs.running import fit_folder
from hwqnn.storage import JOB
from hwqnn.training.evaluators import table_rows


def approve_folds(fits: list[Experiment], test_rows: list[int], shots: int, folder: Path | None) -> None:
    """Refuse a cross-validation on the device unless the budget holds its fits and their predictions."""
    job = fits[0].job
    wallet = Wallet(job.budget, folder)
    wallet.require_folder(job.device, True)
    # The wallet already counts the whole price of a fit that has begun.
    new = [index for index, fit in enumerate(fits) if not (folder and fit_folder(fit, folder).has(JOB))]
    if not new:
        return
    cost = sum((fits[index].price for index in new), Cost())
    for index in {max(new[0] - 1, 0), *new}:  # the last one that began may not have been scored
        rows = table_rows(test_rows[index], len(fits[index].placement.copies))
        cost += fits[index].pricing.measurement(rows, shots)
    advice = "Raise the budget, or lower cv. On an offline device, the twin scores the folds for free."
    wallet.approve(fits[0].device, cost, f"The {len(new)} new folds", advice=lambda _: advice)
