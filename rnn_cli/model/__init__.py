"""A config into a `keras.Sequential`, and that into an ONNX graph.

Importing this package starts TensorFlow, which takes seconds, so commands do it late.
"""

import ctypes
import gc
import os
import platform
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow's C++ writes to the descriptor before any log level applies."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


@contextmanager
def _garbage_collector_spared() -> Iterator[None]:
    """The import makes a million lasting objects, which each full collection would walk."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


def _keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the system, to be faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(top_pad, 64 << 20)


_keep_freed_memory()
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# oneDNN brings an allocator of its own, which faults every large tensor in afresh.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["KERAS_BACKEND"] = "tensorflow"

with _native_logs_hidden(), _garbage_collector_spared():
    import tensorflow as tf

    HAS_GPU = bool(tf.config.list_physical_devices("GPU"))

tf.get_logger().setLevel("ERROR")
# Keras says this of a last recurrent layer, whose output has no time axis left to mask.
warnings.filterwarnings("ignore", message=".*will therefore destroy the mask information")
