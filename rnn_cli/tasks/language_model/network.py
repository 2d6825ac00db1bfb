"""A language model's Keras side. In training, each batch starts from the last one's state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import LayerSpec
from rnn_cli.config.schema import Config
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.fused import Fused  # first, as it chooses how TensorFlow starts
from rnn_cli.model.masked import TensorShape
from rnn_cli.model.next_token import NextTokenHead
from rnn_cli.model.onnx_graph import add_stateful_layers
from rnn_cli.model.recurrent import rnn_directions, unwrapped
from rnn_cli.model.training_module import Exportable, SequentialModule
from rnn_cli.model.unrolled import UnrolledNetwork
from rnn_cli.system.onnx_builder import END, INT32, INT64, Graph, value_info
from rnn_cli.tasks.language_model.streams import max_streams

# isort: split
import keras
import tensorflow as tf


class StatefulRNN(keras.layers.Layer):
    """On stock Keras, what `Fused.carries_state` does on the kernels.

    Keras's `stateful` would fix the batch's size in the saved model, and carry in validation too.
    """

    def __init__(self, rnn: keras.layers.RNN, batch_size: int) -> None:
        """Create a variable for each of the RNN's states."""
        super().__init__()
        self.rnn = rnn
        self.carried = [
            self.add_weight((batch_size, size), initializer="zeros", trainable=False)
            for size in keras.tree.flatten(rnn.cell.state_size)
        ]
        self.built = True

    def reset_state(self) -> None:
        for state in self.carried:
            state.assign(tf.zeros(state.shape))

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Run the RNN. In training, start from the stored states, and store the last ones."""
        if not training:
            return self.rnn(inputs)
        batch = tf.shape(inputs)[0]
        self.rnn.return_state = True
        try:
            first_states = [state.value[:batch] for state in self.carried]
            outputs, *last_states = self.rnn.call(inputs, first_states, training=True)
        finally:
            self.rnn.return_state = False
        for state, last in zip(self.carried, last_states, strict=True):
            state.value[:batch].assign(last)
        return outputs

    def compute_mask(self, inputs: tf.Tensor, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: TensorShape) -> TensorShape:
        return self.rnn.compute_output_shape(input_shape)


class UnrolledLanguageModel(UnrolledNetwork):
    def head_scores(self, states: tf.Tensor) -> tf.Tensor:
        """Return the logit of the likeliest next token at each position."""
        return tf.reduce_max(states[0] @ self.head.kernel + self.head.bias, axis=1, keepdims=True)

    def logits(self, states: tf.Tensor, batch: np.ndarray) -> np.ndarray:
        """Return each token's log-probability, as the graph's `log_probabilities` does."""
        of_next = tf.nn.log_softmax(states[0, :-1] @ self.head.kernel + self.head.bias)
        return np.pad(tf.gather(of_next, batch[0, 1:, None], batch_dims=1), [(1, 0), (0, 0)])


class LanguageModelModule(SequentialModule):
    unrolled_type = UnrolledLanguageModel

    def make_head(self, layer_spec: LayerSpec, table: keras.layers.Embedding) -> NextTokenHead:
        head = NextTokenHead(layer_spec.options["counts"], name="head")
        if layer_spec.options["shares_table"]:
            head.table = table
        return head

    def body_to_train(self, config: Config) -> list[keras.layers.Layer]:
        """Return the layers to train, with each recurrent one made stateful."""
        body = super().body_to_train(config)
        for index, layer in enumerate(body):
            if isinstance(layer, Fused):
                layer.carries_state = True
            elif rnn_directions(layer):
                body[index] = StatefulRNN(unwrapped(layer), max_streams(config.training))
        return body

    def on_epoch_begin(self) -> None:
        """Reset the states, so that a checkpoint between two epochs needs none."""
        for layer in self.model.layers:
            if isinstance(layer, Fused | StatefulRNN):
                layer.reset_state()

    def loss(self) -> Any:
        return self.head.compute_loss

    def head_output(self, states: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        return self.head.log_probabilities(states, batch)

    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable:
        return self

    def to_keras(self) -> keras.Sequential:
        """Build the model to save. It reads one way only, so it needs no mask."""
        return self.network.sequential([*map(unwrapped, self.network.body), self.head.as_dense()])

    def to_onnx(self) -> bytes:
        """Build an ONNX graph that gives next-token `logits`, and the input's `log_probabilities`.

        It starts from zeros, or from a `state` that an earlier call gave as its `next_state`.
        """
        graph = Graph()
        kernel, bias = self.head.dense_weights()
        states, width = add_stateful_layers(graph, self.network.body, "tokens")
        logits = graph("Add", graph("MatMul", states, kernel), bias, name="logits")
        before = graph("LogSoftmax", graph("Slice", logits, [0], [-1], [1]))
        given = graph(
            "Unsqueeze", graph("Cast", graph("Slice", "tokens", [1], [END], [1]), to=INT64), [2]
        )
        picked = graph("GatherElements", before, given, axis=2)
        graph("Pad", picked, [0, 1, 0, 0, 0, 0], name="log_probabilities")

        inputs = [
            value_info("tokens", "batch", "time", kind=INT32),
            value_info("state", 1, "states", width),
        ]
        outputs = [
            value_info("logits", "batch", "time", len(bias)),
            value_info("log_probabilities", "batch", "time", 1),
            value_info("next_state", 1, "batch", width),
            value_info("embedding", "batch", "time", "size"),
        ]
        return graph.serialize(inputs, outputs)
