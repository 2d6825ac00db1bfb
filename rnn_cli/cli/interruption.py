"""Ctrl-C and SIGTERM during a long command."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rnn_cli.cli.terminal import printable

CLEAR_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


@contextmanager
def exit_on_interrupt(resume_command: Callable[[], str | None]) -> Iterator[None]:
    """Exit at once on either signal, and say how to go on.

    Every write is atomic, so nothing needs unwinding; and TensorFlow would swallow or garble a
    KeyboardInterrupt, depending on where it landed.
    """

    def stop(signal_number: int, frame: Any) -> None:
        command = resume_command()
        message = f"Stopped. To go on: {printable(command)}\n" if command else "Stopped.\n"
        if os.isatty(2):
            message = CLEAR_LINE_AND_SHOW_CURSOR + message
        os.write(2, message.encode())
        os._exit(128 + signal_number)

    before = {
        signal_number: signal.signal(signal_number, stop)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in before.items():
            signal.signal(signal_number, handler)


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind as Ctrl-C does, so that no half-written file is left."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(
        signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
