"""Whether a model trains on the fused kernels or on stock Keras."""

import logging
import os
from contextlib import suppress

import keras
import tensorflow as tf

from rnn_cli.config.schema import Config
from rnn_cli.model import HAS_GPU
from rnn_cli.model.builder import Network
from rnn_cli.model.carrying import Carrying
from rnn_cli.model.fused import Fused, fuse
from rnn_cli.model.recurrent import directions, unwrapped
from rnn_cli.system.threads import thread_count

log = logging.getLogger(__name__)


def set_threads(config: Config) -> None:
    """Threads that have little to share only wake each other. A process can choose just once."""
    if HAS_GPU:
        return
    with suppress(RuntimeError):  # TensorFlow has run something already
        tf.config.threading.set_inter_op_parallelism_threads(1)  # a Sequential is one chain
        if _uses_kernels(config) and not config.model.conv:  # the kernels have their own
            tf.config.threading.set_intra_op_parallelism_threads(1)
        elif "RNN_THREADS" in os.environ:
            tf.config.threading.set_intra_op_parallelism_threads(thread_count())


def on_engine(network: Network, config: Config, carries_state: bool = False) -> keras.Sequential:
    """A model to train that shares every weight with `network`, which stays the one to save."""
    if config.training.engine == "auto" and (obstacle := _obstacle(config)):
        log.info("Using stock Keras: %s.", obstacle)
    body = list(fuse(network.body) if _uses_kernels(config) else network.body)
    for place, layer in enumerate(body if carries_state else ()):
        if isinstance(layer, Fused):
            layer.carries_state = True
        elif directions(layer):
            body[place] = Carrying(unwrapped(layer), config.training.batch_size)
    return network.sequential([*body, network.head])


def forget_states(model: keras.Sequential) -> None:
    """Each epoch starts afresh, so a checkpoint between two needs no state."""
    for layer in model.layers:
        if isinstance(layer, Fused | Carrying):
            layer.forget_state()


def copy_frozen_tables(model: keras.Sequential) -> None:
    """After any weights were set from outside."""
    for layer in model.layers:
        if isinstance(layer, Fused):
            layer.copy_frozen_table()


def is_fused(model: keras.Sequential) -> bool:
    return any(isinstance(layer, Fused) for layer in model.layers)


def _uses_kernels(config: Config) -> bool:
    engine = config.training.engine
    return engine == "fused" or (engine == "auto" and not _obstacle(config))


def _obstacle(config: Config) -> str | None:
    if HAS_GPU:
        return "a GPU is visible"
    if config.model.recurrent_dropout:
        return "the faster fused kernels lack model.recurrent_dropout"
    return None
