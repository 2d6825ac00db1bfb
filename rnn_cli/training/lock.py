"""One training at a time in a process, and none in the fork of one that has trained."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rnn_cli.errors import RnnError

_lock = threading.RLock()


@contextmanager
def training_lock() -> Iterator[None]:
    """Keras takes its seeds from one generator for all threads. TensorFlow crashes in a fork."""
    if getattr(sys.modules.get("rnn_cli.model"), "PROCESS", os.getpid()) != os.getpid():
        raise RnnError(
            "Cannot train in a process that was forked after TensorFlow started. Use "
            'multiprocessing.get_context("spawn"), or fork before the first training.'
        )
    with _lock:
        yield
