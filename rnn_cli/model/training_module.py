"""A task's Keras side: the model that is trained, its loss, and the forms in which it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

import keras
import numpy as np
import tensorflow as tf

from rnn_cli.config.model_spec import HeadSpec, LayerSpec, ModelSpec
from rnn_cli.config.schema import Config
from rnn_cli.features.forward import OnnxNetwork
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.builder import build_network
from rnn_cli.model.engine import training_layers
from rnn_cli.model.ensemble import EnsembleModel
from rnn_cli.model.fused import Fused
from rnn_cli.model.unrolled import UnrolledNetwork
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.text.batching import bucket_by_length

VALIDATION_BATCH = 256
VALIDATION_POSITIONS = 60_000


class Exportable(Protocol):
    def to_keras(self) -> keras.Model: ...

    def to_onnx(self) -> bytes: ...


class TrainingModule(ABC):
    """The Keras model, loss and export of a task. It is also the `Network` for validation rows."""

    custom_layers: ClassVar[tuple[str, ...]] = ()  # that its saved model has beside the usual ones
    unrolled_type: ClassVar[type[UnrolledNetwork]] = UnrolledNetwork  # for `rnn inspect`

    unfused_model: (
        keras.Model
    )  # of Keras's own recurrent layers. Checkpoints and callbacks see this one
    model: keras.Model  # on the chosen engine, with the very same weights
    head: keras.layers.Layer
    table: keras.layers.Embedding

    @abstractmethod
    def __init__(
        self, config: Config, model_spec: ModelSpec, vectors: np.ndarray | None, head: HeadSpec
    ) -> None:
        """Build the model. `vectors` initialize the embedding table."""

    @abstractmethod
    def loss(self) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]: ...

    def metrics(self) -> dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]]:
        """Return the metrics to show in training, as functions of a batch's targets and outputs."""
        return {}

    @abstractmethod
    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable: ...

    def forward(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        return OnnxNetwork(self.graph, width).forward(inputs, name, width)

    @property
    def graph(self) -> OnnxModel:
        """The ONNX graph of the network alone, under its present weights."""
        return OnnxModel(self.exportable((), EnsembleWeights([1.0])).to_onnx(), runs_once=True)

    @property
    def fused_layers(self) -> list[Fused]:
        return [layer for layer in self.model.layers if isinstance(layer, Fused)]

    def on_weights_set(self) -> None:
        for layer in self.fused_layers:
            layer.copy_frozen_table()

    def on_epoch_begin(self) -> None:
        return


class SequentialModule(TrainingModule):
    """The layers of a model spec, with a Dense head."""

    def __init__(
        self, config: Config, model_spec: ModelSpec, vectors: np.ndarray | None, head: HeadSpec
    ) -> None:
        self.settings = config.training
        self.loss_name = head.loss
        self.network = build_network(config, model_spec, vectors, self.make_head)
        self.unfused_model = self.network.model
        self.head = self.network.head
        self.table = self.network.table
        self.model = self.network.sequential([*self.body_to_train(config), self.head])

    def make_head(self, layer_spec: LayerSpec, table: keras.layers.Embedding) -> keras.layers.Layer:
        return keras.layers.Dense(**layer_spec.options)

    def body_to_train(self, config: Config) -> list[keras.layers.Layer]:
        return training_layers(self.network.body, config)

    def loss(self) -> Any:
        return getattr(keras.losses, self.loss_name)()

    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable:
        return EnsembleModel(self.network, members, ensemble_weights)

    def head_output(self, states: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        """Compute from the last states what the saved graph would give the task."""
        return states @ self.head.kernel + self.head.bias

    def forward(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        batches = bucket_by_length(inputs.lengths, VALIDATION_BATCH, None, VALIDATION_POSITIONS)
        outputs = [self._batch_output(inputs.batch(rows)).numpy() for rows in batches]
        return inputs.reorder_outputs(batches, outputs, width)

    @cached_property
    def _batch_output(self) -> Any:
        body = keras.Sequential([layer for layer in self.model.layers if layer is not self.head])

        def output(batch: tf.Tensor) -> tf.Tensor:
            return self.head_output(body(batch, training=False), batch)

        spec = tf.TensorSpec(self.model.inputs[0].shape, self.model.inputs[0].dtype)
        return tf.function(output, [spec], autograph=False)
