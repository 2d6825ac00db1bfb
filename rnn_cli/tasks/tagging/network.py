"""A tagger's Keras side. Its last layer scores each tag at each token, under a CRF."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import LayerSpec
from rnn_cli.kernels.crf import crf_loss
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.ensemble import serialize_graph  # first, as it chooses how TensorFlow starts
from rnn_cli.model.masked import MaskedGlobalPooling1D, TensorShape, saveable
from rnn_cli.model.onnx_graph import add_layers
from rnn_cli.model.training_module import Exportable, SequentialModule
from rnn_cli.model.unrolled import UnrolledNetwork, no_padding
from rnn_cli.system.onnx_builder import Graph, value_info
from rnn_cli.tasks.tagging.tags import mask_transitions

# isort: split
import keras
import tensorflow as tf


@saveable
class TagHead(keras.layers.Layer):
    """(batch, time, width) to (batch, time, [tags' scores, the text's intent logits]).

    A Sequential gives one tensor, so the intent's logits are repeated at every token.
    """

    def __init__(self, tags: int, intents: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tags = tags
        self.intents = intents
        self.scores = keras.layers.Dense(tags, name="scores")
        self.pooling = MaskedGlobalPooling1D("max_mean")
        self.intent = keras.layers.Dense(intents, name="intent") if intents else None
        self.transitions = self.add_weight((tags, tags), initializer="zeros", name="transitions")

    def build(self, input_shape: TensorShape) -> None:
        self.scores.build(input_shape)
        if self.intent is not None:
            self.intent.build((None, 2 * input_shape[2]))

    def call(self, states: tf.Tensor, mask: Any = None) -> tf.Tensor:
        """Score each tag at each token, and append the intent's logits."""
        # Not a call of the layer, which would hand the mask on to the loss.
        # One product for all positions, where `@` would take one for each text.
        scores = tf.tensordot(states, self.scores.kernel, 1) + self.scores.bias
        if self.intent is None:
            return scores
        intent = self.intent(self.pooling(states, mask=mask))  # (batch, intents)
        return tf.concat([scores, intent[:, None] + tf.zeros_like(scores[..., :1])], axis=2)

    def compute_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Return the batch's mean CRF loss, plus the intent's cross-entropy.

        `targets` are like `outputs`, but with one column in place of the tags': each token's tag
        plus 1, and 0 for padding.
        """

        @tf.custom_gradient
        def of_tags(scores: tf.Tensor, transitions: tf.Tensor) -> Any:
            arguments = [scores, transitions, targets[..., 0]]
            loss, *gradients = tf.numpy_function(_batch_loss, arguments, [tf.float32] * 3)
            shaped = list(map(tf.ensure_shape, gradients, (scores.shape, transitions.shape)))
            return tf.ensure_shape(loss, ()), lambda d_loss: [d_loss * each for each in shaped]

        loss = of_tags(outputs[..., : self.tags], tf.convert_to_tensor(self.transitions))
        if self.intent is None:
            return loss
        of_intent = (
            keras.losses.binary_crossentropy
            if self.intents == 1
            else keras.losses.categorical_crossentropy
        )
        by_text = of_intent(targets[:, 0, 1:], outputs[:, 0, self.tags :], from_logits=True)
        return loss + tf.reduce_mean(by_text * tf.sign(targets[:, 0, 0]))

    def compute_mask(self, states: tf.Tensor, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return *input_shape[:2], self.tags + self.intents

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"tags": self.tags, "intents": self.intents}


def _batch_loss(scores: np.ndarray, transitions: np.ndarray, tags: np.ndarray) -> list[Any]:
    """Compute a batch's mean CRF loss, and its gradients by the scores and the transitions."""
    is_token = tags > 0
    true_tags = tags[is_token].astype(np.int64) - 1
    loss = crf_loss(
        scores[is_token], is_token.sum(axis=1), mask_transitions(transitions), true_tags
    )
    d_scores = np.zeros_like(scores)
    d_scores[is_token] = loss.d_scores
    return [np.float32(each / len(tags)) for each in (loss.total, d_scores, loss.d_transitions)]


class UnrolledTagger(UnrolledNetwork):
    def head_scores(self, states: tf.Tensor) -> tf.Tensor:
        return self.head(states, mask=no_padding(states))[0]

    def logits(self, states: tf.Tensor, batch: np.ndarray) -> np.ndarray:
        return self.head_scores(states).numpy()


class TaggerModule(SequentialModule):
    custom_layers = ("TagHead",)
    unrolled_type = UnrolledTagger

    def make_head(self, layer_spec: LayerSpec, table: keras.layers.Embedding) -> TagHead:
        return TagHead(**layer_spec.options)

    def loss(self) -> Any:
        return self.head.compute_loss

    def head_output(self, states: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        ids = batch if len(batch.shape) == 2 else batch[..., 0]
        return self.head(states, mask=keras.ops.not_equal(ids, 0))

    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable:
        return self

    def to_keras(self) -> keras.Sequential:
        return self.unfused_model

    def to_onnx(self) -> bytes:
        """Build an ONNX graph that gives each token's tag scores and any intent logits."""
        graph = Graph()
        head = self.head
        states = add_layers(graph, self.network.body, "tokens")
        kernel, bias = head.scores.get_weights()
        parts = [graph("Add", graph("MatMul", states, kernel), bias)]
        if head.intent is not None:
            pooled = add_layers(graph, [head.pooling], states)
            intent = graph("Unsqueeze", graph("Gemm", pooled, *head.intent.get_weights()), [1])
            parts.append(graph("Expand", intent, graph("Shape", graph.mask)))
        graph("Concat", *parts, axis=2, name="logits")
        logits = value_info("logits", "batch", "time", head.tags + head.intents)
        return serialize_graph(graph, self.network, [logits])
