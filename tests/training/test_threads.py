"""Loops of small products run on one BLAS thread, and the user's own setting comes back."""

import pytest
import scipy.linalg  # noqa: F401 - loads SciPy's pool
from threadpoolctl import threadpool_info, threadpool_limits

import hwqnn
from hwqnn.arrays import one_blas_thread
from hwqnn.training import head_fit


def blas_threads():
    """The thread count of each threaded BLAS. Aer brings one without threads, which may load in mid-test."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {pool["num_threads"] for pool in pools if pool.get("threading_layer") != "disabled"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, user_api="blas"):
        if max(blas_threads(), default=1) == 1:
            pytest.skip("this BLAS has no threads to limit")
        yield


def test_a_runs_steps_have_one_thread(tmp_path, no_page):
    job = {"device": "ideal", "data": "iris", "training": {"steps": 1}, "forecast": {"members": 0}}
    before, seen = blas_threads(), set()
    hwqnn.run(job, tmp_path / "run", on_step=lambda _: seen.update(blas_threads()))
    assert seen == {1} and blas_threads() == before


def test_a_heads_fit_has_one_thread_and_an_error_restores_the_others(monkeypatch):
    def fitter(*_):
        raise ValueError(blas_threads())

    monkeypatch.setattr(head_fit, "_fitter", fitter)
    before = blas_threads()
    with pytest.raises(ValueError, match=r"^\{1\}$"):
        head_fit.fit_head(None, None, 1.0)
    assert blas_threads() == before


def test_limits_that_overlap_as_in_two_threads_leave_none_behind():
    before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert blas_threads() == before
