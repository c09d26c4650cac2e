"""What one piece of work in a folder means for the next."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris

import hwqnn
from tests.jobs import small_job


def test_an_unfinished_run_keeps_the_rest_of_its_price_from_other_work(tmp_path, no_page):
    def interrupt(step):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hwqnn.run(small_job("execution.copies=1", "forecast.members=0"), tmp_path, on_step=interrupt)
    run, row = hwqnn.open_run(tmp_path), load_breast_cancer().data[:1]
    price = run.prediction.cost.shots
    assert run.spent.shots + 100 < price
    with pytest.raises(hwqnn.InputError, match=r"is over budget\.shots"):
        run.model.on(budget={"shots": price + 99}, folder=tmp_path).predict(row, shots=100)
    assert len(run.model.on(budget={"shots": 2 * price}, folder=tmp_path).predict(row, shots=100)) == 1


def test_a_fit_with_other_sample_weights_is_another_fit(tmp_path, no_page):
    rows, labels = (part[50:130:4] for part in load_iris(return_X_y=True))

    def weights_after(sample_weight, folder):
        qnn = hwqnn.QNNClassifier("fake_manila", layers=1, steps=2, shots=50, start="random", copies=1)
        qnn.set_params(folder=folder, settings={"forecast.members": 0})
        return qnn.fit(rows, labels, sample_weight).weights_.tolist()

    rising = np.linspace(0.1, 1.9, len(rows))
    first, second = (weights_after(each, tmp_path) for each in (rising, rising[::-1]))
    assert first != second
    assert second == weights_after(rising[::-1], None)
