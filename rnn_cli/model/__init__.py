"""Builds a `keras.Sequential` from a model spec, and converts it to an ONNX graph.

Importing this package starts TensorFlow, which takes seconds, so commands do it late.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rnn_cli.errors import RnnError

PROCESS = os.getpid()  # that TensorFlow started in


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    """Set environment variables for the duration of a block."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


# All are read once, on import. oneDNN's allocator faults every large tensor in afresh. The log
# level hides the "error" of finding no CUDA.
with _environment(
    KERAS_BACKEND="tensorflow",
    TF_ENABLE_ONEDNN_OPTS=os.environ.get("TF_ENABLE_ONEDNN_OPTS", "0"),
    TF_CPP_MIN_LOG_LEVEL=os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3"),
):
    import keras
    import tensorflow as tf

    # TensorFlow uses no GPU on Windows, and warns of that if it is asked.
    HAS_GPU = sys.platform != "win32" and bool(tf.config.list_physical_devices("GPU"))

if keras.backend.backend() != "tensorflow":
    raise RnnError(
        f"Keras is running on {keras.backend.backend()} in this process, and rnn needs it on "
        "TensorFlow. Set KERAS_BACKEND=tensorflow and start again."
    )
