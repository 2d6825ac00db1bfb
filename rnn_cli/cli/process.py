"""Tunes the process. A command owns its process; a library call does not."""

import ctypes
import gc
import os
import platform
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from rnn_cli.config.schema import Config

# Keras imports these where it finds them, for features that no command uses: a third of its time.
OPTIONAL_FOR_KERAS = ("matplotlib", "pandas", "scipy.signal", "sklearn")


def shorten_start_up() -> None:
    # Imports make many lasting objects, which Python would walk again after every few hundred.
    gc.set_threshold(200_000)


def start_tensorflow(config: "Config") -> None:
    begin_import().join()
    from rnn_cli.model import tf
    from rnn_cli.model.engine import set_threads

    tf.get_logger().setLevel("ERROR")
    set_threads(config)


@cache
def begin_import() -> threading.Thread:
    """TensorFlow loads on one core while the texts are prepared on the others."""
    import scipy.sparse  # noqa: F401  (both threads need it, and must not race through it)

    set_tensorflow_variables()
    keep_freed_memory()
    thread = threading.Thread(target=_import_tensorflow, daemon=True)
    thread.start()
    return thread


def set_tensorflow_variables() -> None:
    """They also reach the processes that this one starts. A fatal error still shows."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Or the first process would take a GPU's whole memory, and leave none for a search's workers.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def leave(end: SystemExit) -> NoReturn:
    """Python would spend seconds taking TensorFlow apart, or crash if it is still loading."""
    if not begin_import.cache_info().currsize or "distributed" in sys.modules:  # it cleans up
        gc.freeze()  # spares the last collections
        raise end
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(int(end.code or 0))


def _import_tensorflow() -> None:
    hidden = [name for name in OPTIONAL_FOR_KERAS if name not in sys.modules]
    turn = sys.getswitchinterval()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    sys.setswitchinterval(0.0005)  # the other thread wants the GIL often, and only briefly
    gc.disable()  # the import makes a million lasting objects, which each collection would walk
    try:
        with suppress(Exception):  # the import in `start_tensorflow` reports it
            import rnn_cli.model  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
        sys.setswitchinterval(turn)
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """glibc would hand each step's arrays back to the system, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        # The numbers of these settings, from malloc.h.
        trim_threshold = -1
        top_pad = -2
        mmap_threshold = -3
        arenas = -8
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(top_pad, 64 << 20)
        mallopt(arenas, 1)  # so that what one thread frees serves the next
