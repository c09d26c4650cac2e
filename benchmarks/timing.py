"""Timing that the benchmarks share."""

from time import perf_counter


def best_seconds(call, budget=1.0):
    """The quickest call within `budget` seconds, after one call that absorbs any compiling."""
    call()
    times, end = [], perf_counter() + budget
    while not times or perf_counter() < end:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)
