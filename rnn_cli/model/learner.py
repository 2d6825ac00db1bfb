"""A task's Keras side: the model that is trained, its loss, and the forms in which it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
import tensorflow as tf

from rnn_cli.config.plan import Head, Plan, Planned
from rnn_cli.config.schema import Config
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import SavedNetwork
from rnn_cli.linear.base import Blend, LinearPath
from rnn_cli.model.builder import build_network
from rnn_cli.model.engine import on_engine
from rnn_cli.model.finished import FinishedModel
from rnn_cli.model.fused import Fused
from rnn_cli.model.unrolled import UnrolledNetwork
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.text.batching import like_length_batches

VALIDATION_BATCH = 256
VALIDATION_POSITIONS = 60_000


class Finished(Protocol):
    def to_keras(self) -> keras.Model: ...

    def to_onnx(self) -> bytes: ...


class Learner(ABC):
    """The `Trainer` fits its `model`. It is also the `Network` that validation rows go through."""

    own_layers: ClassVar[tuple[str, ...]] = ()  # that its saved model has beside the usual ones
    unrolled_type: ClassVar[type[UnrolledNetwork]] = UnrolledNetwork  # for `rnn inspect`

    stock: keras.Model  # of Keras's own recurrent layers. Checkpoints and callbacks see this one
    model: keras.Model  # on the chosen engine, with the very same weights
    head: keras.layers.Layer
    table: keras.layers.Embedding

    @abstractmethod
    def __init__(self, config: Config, plan: Plan, vectors: np.ndarray | None, head: Head) -> None:
        """`vectors` start the embedding table."""

    @abstractmethod
    def loss(self) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]: ...

    def metrics(self) -> dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]]:
        """Functions of a batch's targets and outputs, to show in training."""
        return {}

    @abstractmethod
    def finished(self, linear: Sequence[LinearPath], blend: Blend) -> Finished: ...

    def output_for(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        return SavedNetwork(self.graph, width).output_for(inputs, name, width)

    @property
    def graph(self) -> OnnxModel:
        """Of the network alone, under its present weights."""
        return OnnxModel(self.finished((), Blend([1.0])).to_onnx(), runs_once=True)

    @property
    def fused_layers(self) -> list[Fused]:
        return [layer for layer in self.model.layers if isinstance(layer, Fused)]

    def weights_were_set(self) -> None:
        for layer in self.fused_layers:
            layer.copy_frozen_table()

    def epoch_begins(self) -> None:
        return


class SequentialLearner(Learner):
    """The layers of a plan, with a Dense head."""

    def __init__(self, config: Config, plan: Plan, vectors: np.ndarray | None, head: Head) -> None:
        self.settings = config.training
        self.loss_name = head.loss
        self.network = build_network(config, plan, vectors, self.make_head)
        self.stock = self.network.model
        self.head = self.network.head
        self.table = self.network.table
        self.model = self.network.sequential([*self.body_to_train(config), self.head])

    def make_head(self, planned: Planned, table: keras.layers.Embedding) -> keras.layers.Layer:
        return keras.layers.Dense(**planned.options)

    def body_to_train(self, config: Config) -> list[keras.layers.Layer]:
        return on_engine(self.network.body, config)

    def loss(self) -> Any:
        return getattr(keras.losses, self.loss_name)()

    def finished(self, linear: Sequence[LinearPath], blend: Blend) -> Finished:
        return FinishedModel(self.network, linear, blend)

    def head_output(self, states: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """What the saved graph gives the task."""
        return states @ self.head.kernel + self.head.bias

    def output_for(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        batches = like_length_batches(inputs.lengths, VALIDATION_BATCH, None, VALIDATION_POSITIONS)
        outputs = [self._batch_output(inputs.batch(rows)).numpy() for rows in batches]
        return inputs.gathered(batches, outputs, width)

    @cached_property
    def _batch_output(self) -> Any:
        body = keras.Sequential([layer for layer in self.model.layers if layer is not self.head])

        def output(batch: tf.Tensor) -> tf.Tensor:
            return self.head_output(body(batch, training=False), batch)

        spec = tf.TensorSpec(self.model.inputs[0].shape, self.model.inputs[0].dtype)
        return tf.function(output, [spec], autograph=False)
