"""Shares work among the cores.

Plain threads do, since the kernels and onnxruntime release the GIL. Numba's own `parallel` would
abort when TensorFlow calls two kernels at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from rnn_cli.errors import RnnError


def thread_count() -> int:
    """`RNN_THREADS`, or else the cores that this process may use."""
    if wanted := os.environ.get("RNN_THREADS"):
        if not wanted.isdecimal() or int(wanted) < 1:
            raise RnnError(f"RNN_THREADS is '{wanted}'; expected a whole number from 1.")
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_shared(work: Callable[[range], None], jobs: int) -> None:
    """Deal `jobs` numbers out to the threads, and call `work` with each thread's share."""
    threads = max(1, min(thread_count(), jobs))
    helpers = [_pool().submit(work, range(first, jobs, threads)) for first in range(1, threads)]
    try:
        work(range(0, jobs, threads))
    finally:
        wait(helpers)
    for helper in helpers:
        helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="rnn")
