"""Tunes the process. A command owns its process; a library call does not.

Each of these saves some command 5% or more of its time or its memory.
"""

import ctypes
import gc
import os
import platform
import sys
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from rnn_cli.config.schema import Config

# Keras imports these where it finds them, for features that no command uses: a third of its time.
OPTIONAL_FOR_KERAS = ("matplotlib", "pandas", "scipy.signal", "sklearn")


def shorten_start_up() -> None:
    # Imports make many lasting objects, which Python would walk again after every few hundred.
    gc.set_threshold(200_000)


def hide_harmless_warnings() -> None:
    # Colab's `requests`, which TensorFlow imports, works with a chardet that is newer than itself.
    warnings.filterwarnings("ignore", "urllib3 .* or chardet .* doesn't match a supported version")


def start_tensorflow(config: "Config") -> None:
    """Import TensorFlow quickly and quietly, and set its threads for this config."""
    set_tensorflow_variables()
    keep_freed_memory()
    hidden = [name for name in OPTIONAL_FOR_KERAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from rnn_cli.model import tf
    finally:
        for name in hidden:
            del sys.modules[name]
    from rnn_cli.model.engine import set_threads

    tf.get_logger().setLevel("ERROR")
    set_threads(config)


def set_tensorflow_variables() -> None:
    """Set TensorFlow's environment variables, which child processes inherit too."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Or the first process would take a GPU's whole memory, and leave none for a search's workers.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def fast_exit(end: SystemExit) -> NoReturn:
    """Exit without tearing TensorFlow down, which would take up to a second."""
    if "tensorflow" not in sys.modules or "distributed" in sys.modules:  # which cleans up at exit
        gc.freeze()  # spares the last collections
        raise end
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(int(end.code or 0))


def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory, which it would otherwise fault in again at each step."""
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
