"""Shares work among the cores.

Plain threads do, since the kernels and onnxruntime release the GIL. Numba's own `parallel` would
abort when TensorFlow calls two kernels at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from rnn_cli.errors import RnnError


def thread_count() -> int:
    """Return `RNN_THREADS`, or else the number of cores that this process may use."""
    if wanted := os.environ.get("RNN_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise RnnError(f"RNN_THREADS is '{wanted}'; expected a whole number from 1.")
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(work: Callable[[int], None], jobs: int) -> None:
    """Call `work` with each job's index, on a shared pool of threads."""
    waiting = iter(range(jobs))

    def take_jobs() -> None:
        for job in waiting:
            work(job)

    helpers = [_pool().submit(take_jobs) for _ in range(min(thread_count(), jobs) - 1)]
    try:
        take_jobs()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="rnn")


if hasattr(os, "register_at_fork"):  # a child inherits the pool, but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
