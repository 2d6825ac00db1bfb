"""A clock that leaves out what only a process's first training pays: imports and compiling."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_startup_seconds: list[float] = []


def training_clock() -> float:
    """Return seconds on a clock that leaves out start-up costs."""
    return time.perf_counter() - sum(_startup_seconds)


@contextmanager
def pause_training_clock() -> Iterator[None]:
    """Leave the time spent in this block out of `training_clock`."""
    started = training_clock()
    try:
        yield
    finally:
        _startup_seconds.append(training_clock() - started)
