"""What the builder, the fused layer and the ONNX graph need to know of a recurrent layer."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from rnn_cli.config.model_spec import CELLS
from rnn_cli.errors import RnnError
from rnn_cli.model.masked import KeepMask

CELL_LAYERS = {cell: getattr(keras.layers, name) for cell, (name, _, _) in CELLS.items()}


@contextmanager
def suppress_mask_warning() -> Iterator[None]:
    """Hide Keras's warning that a last recurrent layer drops the mask, which nothing needs."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*will therefore destroy the mask information")
        yield


@contextmanager
def tensorflow_context() -> Iterator[None]:
    """Hide TensorFlow's retracing and mask warnings, and explain an out-of-memory error.

    TensorFlow takes many models in a row, as in cross-validation, for one function that is traced
    again and again.
    """

    def is_worth_showing(record: logging.LogRecord) -> bool:
        return "retracing" not in record.getMessage()

    tf.get_logger().addFilter(is_worth_showing)
    try:
        with suppress_mask_warning():
            yield
    except tf.errors.ResourceExhaustedError as error:
        raise RnnError(
            "The GPU or the machine is out of memory. Lower training.batch_size or "
            "tokenizer.max_length, or train on the CPU by setting CUDA_VISIBLE_DEVICES=-1."
        ) from error
    finally:
        tf.get_logger().removeFilter(is_worth_showing)


def unwrapped(layer: keras.layers.Layer) -> keras.layers.Layer:
    return layer.layer if isinstance(layer, KeepMask) else layer


def rnn_directions(layer: keras.layers.Layer) -> list[keras.layers.RNN]:
    """Return the one or two RNNs in a layer, or none if it is not recurrent."""
    layer = unwrapped(layer)
    if isinstance(layer, keras.layers.Bidirectional):
        return [layer.forward_layer, layer.backward_layer]
    return [layer] if isinstance(layer, keras.layers.RNN) else []


def cell_name(rnn: keras.layers.RNN) -> str:
    return next(name for name, kind in CELL_LAYERS.items() if isinstance(rnn, kind))
