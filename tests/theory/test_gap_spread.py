"""`gap_spread`, against the gaps of runs on other splits."""

import numpy as np

import hwqnn


def test_the_gaps_spread_is_that_of_runs_on_other_splits(tmp_path, no_page):
    job = hwqnn.Job.load(
        {
            "device": "depolarizing:0.02",
            "simulator": "twin",
            "data": {"source": "breast_cancer", "features": 2, "train": 60, "test": 30},
            "model": {"qubits": 2, "layers": 1},
            "training": {"steps": 5, "batch": "full", "shots": "exact", "evaluations": 1},
            "execution": {"copies": 1, "probe": False},
            "forecast": {"members": 0},
        }
    )
    histories = [
        hwqnn.run(job.with_(data={"seed": seed}), tmp_path / str(seed)).history for seed in range(12)
    ]
    gaps = [history.test_loss[-1] - history.train_loss[-1] for history in histories]
    spread = hwqnn.predict(job.with_(forecast={"members": 1})).gap_spread
    assert 0.5 < spread / np.std(gaps, ddof=1) < 2
