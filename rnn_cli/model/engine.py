"""Whether a model trains on the fused kernels or on stock Keras."""

import logging
import os
from contextlib import suppress

import keras
import tensorflow as tf

from rnn_cli.config.schema import Config
from rnn_cli.model import HAS_GPU
from rnn_cli.model.fused import fuse
from rnn_cli.system.threads import thread_count

log = logging.getLogger(__name__)


def set_threads(config: Config) -> None:
    """Set TensorFlow's thread pools for this config. A process can do so only once."""
    if HAS_GPU:
        return
    with suppress(RuntimeError):  # TensorFlow has run something already
        # A Sequential is one chain of operations. Muon adds a chain for each matrix.
        chains = thread_count() if config.training.optimizer == "muon" else 1
        tf.config.threading.set_inter_op_parallelism_threads(chains)
        if _uses_kernels(config) and not config.model.conv:  # the kernels have their own
            tf.config.threading.set_intra_op_parallelism_threads(1)
        elif "RNN_THREADS" in os.environ:
            tf.config.threading.set_intra_op_parallelism_threads(thread_count())


def training_layers(layers: list[keras.layers.Layer], config: Config) -> list[keras.layers.Layer]:
    """Return the layers to train: fused ones that share these layers' weights, where possible."""
    if config.training.engine == "auto" and (obstacle := _reason_not_to_fuse(config)):
        log.info("Using stock Keras: %s.", obstacle)
    return list(fuse(layers) if _uses_kernels(config) else layers)


def _uses_kernels(config: Config) -> bool:
    engine = config.training.engine
    return engine == "fused" or (engine == "auto" and not _reason_not_to_fuse(config))


def _reason_not_to_fuse(config: Config) -> str | None:
    if HAS_GPU:
        return "a GPU is visible"
    if config.model.recurrent_dropout:
        return "the faster fused kernels lack model.recurrent_dropout"
    return None
