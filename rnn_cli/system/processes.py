"""Shares Python work among the cores. Threads cannot, since only one holds the GIL."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from rnn_cli.errors import RnnError
from rnn_cli.system.threads import thread_count

Item = TypeVar("Item")
ReturnValue = TypeVar("ReturnValue")

MAX_WORKERS = 8  # more would take memory, and wait for the one process that reads
# A fork inherits what is loaded, and so starts a second sooner. It is safe on Linux alone.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"

_work: Callable[[Any], Any]  # set in each worker


def map_in_processes(
    work: Callable[[Item], ReturnValue], items: Iterable[Item]
) -> Iterator[ReturnValue]:
    """Map `work` over `items` in worker processes, in order, reading only a few items ahead.

    `work` is sent to each process once, and must pickle. A lone item starts no process.
    """
    items = iter(items)
    first = list(islice(items, min(thread_count(), MAX_WORKERS)))
    workers = len(first)
    if workers < 2:
        yield from map(work, chain(first, items))
        return
    context = multiprocessing.get_context(START_METHOD)
    pool = ProcessPoolExecutor(workers, context, _start_worker, (work,))
    started: deque[Future[ReturnValue]] = deque()
    try:
        for item in chain(first, items):
            started.append(pool.submit(_do_work, item))
            if len(started) > 2 * workers:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    except BrokenExecutor as error:
        raise RnnError(
            "A worker process was killed, perhaps for lack of memory. Try RNN_THREADS=1."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    """Set up a worker process: one thread, default signals, and exit with the parent."""
    global _work
    _work = work
    os.environ["RNN_THREADS"] = "1"
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit once the parent has, since a killed parent's workers would wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do_work(item: Any) -> Any:
    return _work(item)
