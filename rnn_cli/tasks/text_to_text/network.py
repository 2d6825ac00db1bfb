"""The Keras side: an encoder, a decoder, and attention between them (Luong et al. 2015).

The decoder reads only the output so far, and attention comes after it. So each recurrence runs
over a whole sequence at once, as the fused kernels need.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, ModelSpec
from rnn_cli.config.schema import Config
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights
from rnn_cli.model.builder import make_layer, seeded  # first, as it chooses how TensorFlow starts
from rnn_cli.model.engine import training_layers
from rnn_cli.model.fused import Fused
from rnn_cli.model.masked import TensorShape, saveable
from rnn_cli.model.next_token import NextTokenHead
from rnn_cli.model.onnx_graph import add_layers, add_stateful_layers
from rnn_cli.model.training_module import Exportable, TrainingModule
from rnn_cli.model.unrolled import Trace, UnrolledNetwork
from rnn_cli.system.onnx_builder import INT32, Graph, value_info
from rnn_cli.tasks.text_to_text.batches import shift_right

# isort: split
import keras
import tensorflow as tf

PADDING_SCORE = -1e4
STEEPNESS_UNIT = 4  # so that the optimizer's small steps move it enough


@saveable
class SourceAttention(keras.layers.Layer):
    """Each decoder state looks at the encoder's states, and is joined with what it finds.

    It starts out looking near the diagonal, which advances by `pace` for each output token.
    Plain attention would spend its first epochs on learning that.
    """

    def __init__(self, units: int, pace: float, steepness: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.pace = pace
        self.first_steepness = steepness

    def build(self, input_shape: list[TensorShape]) -> None:
        memory, states, _ = (shape[-1] for shape in input_shape)
        self.query = self.add_weight((states, memory), name="kernel")
        self.kernel = self.add_weight((states + memory, self.units), name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", name="bias")
        self.steepness = self.add_weight((), "zeros", name="bias")
        self.steepness.assign(self.first_steepness / STEEPNESS_UNIT)

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        """Attend to the encoder's states, with a diagonal prior, and mix in the context."""
        # (batch, source time, width), (batch, time, width), (batch, source time)
        memory, states, source = inputs
        scores = tf.matmul(tf.tensordot(states, self.query, 1), memory, transpose_b=True)
        indices, times = (tf.range(tf.shape(x)[1], dtype=tf.float32) for x in (memory, states))
        scores -= STEEPNESS_UNIT * self.steepness * tf.abs(indices - self.pace * times[:, None])
        scores += tf.where(source[:, None] > 0, 0.0, PADDING_SCORE)
        context = tf.nn.softmax(scores) @ memory
        return tf.tanh(tf.tensordot(tf.concat([states, context], 2), self.kernel, 1) + self.bias)

    def add_to_graph(self, graph: Graph, states: str) -> str:
        """Add one decoder step's attention as ONNX nodes. `states` is (sources, beam, width)."""
        query, kernel, bias, steepness = self.get_weights()
        keys = graph("Transpose", "memory", perm=[0, 2, 1])
        scores = graph("MatMul", graph("MatMul", states, query), keys)
        indices = graph.to_float(graph.arange(graph.axis_length("source", 1)))
        away = graph("Abs", graph("Sub", indices, graph("Mul", "time", np.float32(self.pace))))
        prior = graph("Mul", away, np.float32(-STEEPNESS_UNIT * steepness))
        prior = graph(
            "Where", graph("Greater", "source", np.int32(0)), prior, np.float32(PADDING_SCORE)
        )
        attention = graph("Softmax", graph("Add", scores, graph("Unsqueeze", prior, [1])))
        graph("Flatten", attention, axis=2, name="attention")
        both = graph("Concat", states, graph("MatMul", attention, "memory"), axis=2)
        return graph("Tanh", graph("Gemm", graph("Flatten", both, axis=2), kernel, bias))

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: list[TensorShape]) -> TensorShape:
        return *input_shape[1][:2], self.units

    def get_config(self) -> dict[str, Any]:
        config = {"units": self.units, "pace": self.pace, "steepness": self.first_steepness}
        return super().get_config() | config


class UnrolledEncoder(UnrolledNetwork):
    """Traces the encoder, for the summed scores of the output's tokens."""

    def __init__(self, model: keras.Model) -> None:
        super().__init__(model.get_layer("encoder"))
        self._body.append(self.head)  # the encoder has none
        self.decoder, self.attention, self.head = map(
            model.get_layer, ("decoder", "attention", "head")
        )

    def trace(self, batch: np.ndarray, weights: np.ndarray) -> Trace:
        """Trace one source. `weights` are the output's tokens, one-hot."""
        self.source = batch
        self.previous = shift_right(weights.argmax(axis=1)[None])
        return super().trace(batch, weights)

    def head_scores(self, states: tf.Tensor) -> tf.Tensor:
        joined = self.attention([states, self.decoder(self.previous), tf.constant(self.source)])
        return joined[0] @ self.head.kernel


class EncoderDecoderModule(TrainingModule):
    custom_layers = ("Functional", "__keras_tensor__", "SourceAttention")
    unrolled_type = UnrolledEncoder

    def __init__(
        self, config: Config, model_spec: ModelSpec, vectors: np.ndarray | None, head: HeadSpec
    ) -> None:
        """Build the encoder, the decoder, the attention and the output layer."""
        self.smoothing = config.training.label_smoothing
        decoder_start = [layer_spec.options["name"] for layer_spec in model_spec.body].index(
            "output_embedding"
        )
        *decoder, attention, dropout = model_spec.body[decoder_start:]
        with seeded(config.training.seed):
            self.encoder = list(map(make_layer, model_spec.body[:decoder_start]))
            self.decoder = list(map(make_layer, decoder))
            self.attention = SourceAttention(**attention.options)
            self.dropout = make_layer(dropout)
            self.head = NextTokenHead(**model_spec.head.options)
            self.unfused_model = self._connect(self.encoder, self.decoder, self.head)
        self.table = self.encoder[0]
        if vectors is not None:
            self.table.embeddings.assign(vectors)
        self.table.trainable = config.embedding.trainable
        self.sides = [training_layers(layers, config) for layers in (self.encoder, self.decoder)]
        self.model = self._connect(self.sides[0], self.sides[1], self.head)

    def _connect(self, encoder: list[Any], decoder: list[Any], head: Any) -> keras.Model:
        """Connect an encoder, a decoder and a head through the attention, as a functional model."""
        source, previous = (
            keras.Input((None,), dtype="int32", name=n) for n in ("source", "previous")
        )
        memory = _sequential(encoder, "encoder")(source)
        states = _sequential(decoder, "decoder")(previous)
        joined = self.dropout(self.attention([memory, states, source]))
        return keras.Model([source, previous], head(joined), name="rnn")

    @property
    def fused_layers(self) -> list[Any]:
        return [layer for layers in self.sides for layer in layers if isinstance(layer, Fused)]

    def loss(self) -> Any:
        """Return the label-smoothed cross-entropy of the target tokens, ignoring padding."""

        def loss(targets: tf.Tensor, joined: tf.Tensor) -> tf.Tensor:
            is_token = targets[..., 0] > 0
            ids = tf.boolean_mask(targets[..., 0], is_token)
            states = tf.convert_to_tensor(tf.gather_nd(joined, tf.where(is_token)))
            return self.head.compute_loss(ids, states) + self.smoothing * self._smoothing_term(
                ids, states
            )

        return loss

    def _smoothing_term(self, ids: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        """Return the true logit's average margin over the mean logit, for label smoothing."""
        ids = tf.cast(ids, tf.int32)
        table = tf.convert_to_tensor(self.head.table.embeddings)
        bias = tf.convert_to_tensor(self.head.bias)
        vectors = tf.gather(table, ids) - tf.reduce_mean(table[1:], axis=0)
        leads = tf.reduce_sum(states * vectors, 1) + tf.gather(bias, ids) - tf.reduce_mean(bias[1:])
        return tf.reduce_mean(leads)

    def exportable(
        self, members: Sequence[EnsembleMember], ensemble_weights: EnsembleWeights
    ) -> Exportable:
        return self

    def to_keras(self) -> keras.Model:
        return self._connect(self.encoder, self.decoder, self.head.as_dense())

    def to_onnx(self) -> bytes:
        """Build the encoder's ONNX graph. Its states are the decoder's attention `memory`."""
        graph = Graph()
        graph("Identity", add_layers(graph, self.encoder, "tokens"), name="memory")
        outputs = [
            value_info(name, "batch", "time", f"{name}_size") for name in ("memory", "embedding")
        ]
        return graph.serialize([value_info("tokens", "batch", "time", kind=INT32)], outputs)

    def step_graph(self) -> bytes:
        """Build the ONNX graph of one decoder step. Its outputs have a row for each beam."""
        graph = Graph()
        tokens = graph("Reshape", "previous", [-1, 1])
        states, width = add_stateful_layers(graph, self.decoder, tokens)
        states = graph("Reshape", states, graph("Concat", graph("Shape", "previous"), [-1], axis=0))
        joined = self.attention.add_to_graph(graph, states)
        logits = graph("Gemm", joined, *self.head.dense_weights())
        graph("LogSoftmax", logits, name="log_probabilities")
        inputs = [
            value_info("previous", "sources", "beam", kind=INT32),
            value_info("memory", "sources", "source_time", "size"),
            value_info("source", "sources", "source_time", kind=INT32),
            value_info("time", 1),
            value_info("state", 1, "states", width),
        ]
        outputs = [
            value_info("log_probabilities", "rows", "ids"),
            value_info("attention", "rows", "source_time"),
            value_info("next_state", 1, "rows", width),
        ]
        return graph.serialize(inputs, outputs)


def _sequential(layers: list[Any], name: str) -> keras.Sequential:
    return keras.Sequential([keras.Input((None,), dtype="int32"), *layers], name=name)
