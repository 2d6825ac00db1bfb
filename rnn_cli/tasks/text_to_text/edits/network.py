"""The Keras side: a recurrent encoder, and a layer that scores each token's candidate edits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, ModelSpec
from rnn_cli.config.schema import Config
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.builder import build_network  # first, as it chooses how TensorFlow starts
from rnn_cli.model.engine import training_layers
from rnn_cli.model.ensemble import serialize_graph
from rnn_cli.model.fused import Fused
from rnn_cli.model.masked import TensorShape, saveable
from rnn_cli.model.onnx_graph import add_layers
from rnn_cli.model.training_module import Exportable, TrainingModule
from rnn_cli.model.unrolled import UnrolledNetwork
from rnn_cli.system.onnx_builder import Graph, value_info
from rnn_cli.tasks.text_to_text.edits.featurizer import CONTEXTS, EDIT_ROWS

# isort: split
import keras
import tensorflow as tf

# So that an untrained model gives each word its commonest edit.
INITIAL_COUNT_WEIGHTS = (1.0, 0.2, 0.2, 0.2, 0.2, 1.0, 0.5)


@saveable
class EditScorer(keras.layers.Layer):
    """A candidate's logit is its vector times the token's, plus its weighted log counts."""

    def build(self, input_shape: list[TensorShape]) -> None:
        self.embeddings = self.add_weight((EDIT_ROWS, input_shape[0][-1]), "zeros", name="edits")
        self.count_weights = self.add_weight((CONTEXTS,), "zeros", name="bias")
        self.count_weights.assign(INITIAL_COUNT_WEIGHTS)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        # (batch, time, size), (batch, time, slots), (batch, time, slots, CONTEXTS)
        queries, candidates, log_counts = inputs
        vectors = tf.gather(tf.convert_to_tensor(self.embeddings) + 0, candidates)
        logits = tf.reduce_sum(vectors * queries[:, :, None], 3)
        logits += tf.tensordot(log_counts, self.count_weights, 1)
        return tf.where(candidates > 0, logits, -1e4)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: list[TensorShape]) -> TensorShape:
        return input_shape[1]


class UnrolledEditEncoder(UnrolledNetwork):
    def __init__(self, model: keras.Model) -> None:
        super().__init__(model.get_layer("encoder"))


class EditModule(TrainingModule):
    custom_layers = ("Functional", "__keras_tensor__", "EditScorer")
    unrolled_type = UnrolledEditEncoder

    def __init__(
        self, config: Config, model_spec: ModelSpec, vectors: np.ndarray | None, head: HeadSpec
    ) -> None:
        """Build the encoder, which ends in a Dense layer, and the scorer."""
        self.network = build_network(
            config, model_spec, vectors, lambda spec, _: keras.layers.Dense(**spec.options)
        )
        self.table = self.network.table
        self.head = EditScorer(name="edits")
        self.body = training_layers(self.network.body, config)
        self.unfused_model = self._connect(self.network.body)
        self.model = self._connect(self.body)

    def _connect(self, body: list[Any]) -> keras.Model:
        encoder = self.network.sequential([*body, self.network.head], "encoder")
        inputs = [
            keras.Input(encoder.inputs[0].shape[1:], dtype=encoder.inputs[0].dtype, name="tokens"),
            keras.Input((None, None), dtype="int32", name="candidates"),
            keras.Input((None, None, CONTEXTS), name="log_counts"),
        ]
        return keras.Model(inputs, self.head([encoder(inputs[0]), *inputs[1:]]), name="rnn")

    @property
    def fused_layers(self) -> list[Any]:
        return [layer for layer in self.body if isinstance(layer, Fused)]

    def loss(self) -> Any:
        """Return the cross-entropy of the tokens whose true edit is among their candidates."""

        def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
            slots = tf.cast(targets[..., 0], tf.int32) - 1  # padding is 0
            is_known = tf.cast(slots >= 0, tf.float32)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(slots, 0), logits)
            return tf.reduce_sum(losses * is_known) / tf.maximum(tf.reduce_sum(is_known), 1)

        return loss

    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable:
        return self

    def to_keras(self) -> keras.Model:
        return self.unfused_model

    def to_onnx(self) -> bytes:
        """Build the encoder's ONNX graph, which gives each token's vector as `queries`."""
        graph = Graph()
        kernel, bias = self.network.head.get_weights()
        states = add_layers(graph, self.network.body, "tokens")
        graph("Add", graph("MatMul", states, kernel), bias, name="queries")
        return serialize_graph(
            graph, self.network, [value_info("queries", "batch", "time", len(bias))]
        )
