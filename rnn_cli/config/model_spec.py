"""Specifies the layers that a config asks for, with their sizes.

The builder makes Keras layers of this spec. It needs no TensorFlow itself, so a model that is too
large is refused at once.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING, Any

from rnn_cli.errors import RnnError

if TYPE_CHECKING:
    from rnn_cli.config.schema import CellName, Config, ModelConfig, Pooling

MAX_PARAMETERS = 200_000_000
AUTO_DENSE_UNITS = 64
MIN_CHRONO_STEPS = 24  # in the median text, for `gate_start: auto`
MAX_CHRONO_MEDIANS = 4  # so that one very long text does not shut the gates for all the others
# Keras's name for each cell, its gates, and its biases for each gate.
CELLS: dict[CellName, tuple[str, int, int]] = {
    "simple_rnn": ("SimpleRNN", 1, 1),
    "lstm": ("LSTM", 4, 1),
    "gru": ("GRU", 3, 2),
}
POOLED_PARTS: dict[Pooling, tuple[str, ...]] = {
    "last": (),
    "max": ("max",),
    "mean": ("mean",),
    "max_mean": ("max", "mean"),
}


@dataclass(frozen=True)
class InputSizes:
    words: int  # rows of the embedding table
    subwords: int = 0  # rows of theirs
    subword_slots: int = 0
    dense_channels: int = 0  # at each position, that go past the embedding as they are
    row_channels: tuple[int, ...] = ()  # those that are the same all along a row, as a column is

    @property
    def channels(self) -> int:
        return 1 + self.subword_slots + self.dense_channels


@dataclass(frozen=True)
class LayerSpec:
    kind: str
    width: int  # of its output
    options: dict[str, Any] = field(default_factory=dict)  # for the layer's constructor
    parameters: int = 0
    has_time: bool = True
    merge_mode: str | None = None  # set if it reads in both directions

    def describe(self) -> dict[str, Any]:
        axes = "batch, time" if self.has_time else "batch"
        return {
            "layer": f"Bidirectional({self.kind})" if self.merge_mode else self.kind,
            "output": f"({axes}, {self.width})",
            "parameters": self.parameters,
        }


@dataclass(frozen=True)
class HeadSpec:
    """The output layer and the loss that a task needs."""

    units: int
    activation: str = "linear"  # as Keras names it
    loss: str = "MeanSquaredError"  # a class in `keras.losses`
    per_token: bool = False  # as against one output for the whole text
    dropout_shape: tuple[int | None, ...] | None = None  # Keras's `noise_shape`, before this layer

    def layer_spec(self, width: int) -> LayerSpec:
        """Return the spec of this layer, after one whose output has that width."""
        options = {"units": self.units, "activation": self.activation, "name": "head"}
        parameters = (width + 1) * self.units
        return LayerSpec("Dense", self.units, options, parameters, has_time=self.per_token)


@dataclass(frozen=True)
class ModelSpec:
    inputs: InputSizes
    body: list[LayerSpec]
    head: LayerSpec
    chrono_steps: int | None = None  # the longest memory of the gates. None: Keras's initializer

    def describe(self) -> list[dict[str, Any]]:
        return [layer.describe() for layer in (*self.body, self.head)]


def build_model_spec(
    config: Config, inputs: InputSizes, head: HeadSpec, vector_size: int | None = None
) -> ModelSpec:
    """Specify every layer, from the embedding to the head.

    `vector_size` is that of pretrained vectors, which override `embedding.size`.
    """
    body = list(_embedding_specs(config, inputs, vector_size))
    body += _convolution_specs(config.model, body[-1].width)
    body += recurrent_specs(config.model, body[-1].width, head.per_token)
    if not head.per_token:
        body += _pooling_specs(config.model, body[-1].width)
    if rate := config.model.dropout:
        options: dict[str, Any] = {"rate": rate, "name": "dropout"}
        if head.dropout_shape:
            options["noise_shape"] = head.dropout_shape
        body.append(LayerSpec("Dropout", body[-1].width, options, has_time=head.per_token))
    body += _dense_specs(config.model, inputs, body[-1].width, head.per_token)
    return check_parameter_count(ModelSpec(inputs, body, head.layer_spec(body[-1].width)))


def chrono_steps(model: ModelConfig, lengths: Sequence[int]) -> int | None:
    """Return the longest memory for chrono initialization, or None to keep Keras's initializer.

    Chrono nearly shuts the input gates, so on short texts it only slows learning down.
    """
    pool_size = math.prod(block.pool_size for block in model.conv)
    median_steps = int(median(lengths)) // pool_size
    if model.gate_start == "keras":
        return None
    if model.gate_start == "auto" and median_steps < MIN_CHRONO_STEPS:
        return None
    return min(max(lengths) // pool_size, MAX_CHRONO_MEDIANS * median_steps)


def check_parameter_count(model_spec: ModelSpec) -> ModelSpec:
    """Return the spec, or refuse it if the model would have too many weights."""
    if (
        parameters := sum(layer.parameters for layer in (*model_spec.body, model_spec.head))
    ) > MAX_PARAMETERS:
        raise RnnError(
            f"This model would have {parameters:,} weights; the limit is {MAX_PARAMETERS:,}. "
            "Lower tokenizer.num_words, embedding.size or model.units."
        )
    return model_spec


def _embedding_specs(
    config: Config, inputs: InputSizes, vector_size: int | None
) -> Iterator[LayerSpec]:
    """Yield the specs of the embedding layer and its dropout."""
    settings = config.embedding
    size = _first_width(config.model) if settings.kind == "one_hot" else settings.size
    size = vector_size or size
    parameters = (inputs.words + inputs.subwords) * size
    if inputs.channels > 1:
        options = {
            "words": inputs.words,
            "size": size,
            "name": "embedding",
            "subwords": inputs.subwords,
            "subword_slots": inputs.subword_slots,
            "dropout": settings.dropout,
            "word_dropout": settings.word_dropout,
        }
        yield LayerSpec("PackedEmbedding", size + inputs.dense_channels, options, parameters)
        return
    table = {"input_dim": inputs.words, "output_dim": size, "mask_zero": True, "name": "embedding"}
    yield LayerSpec("Embedding", size, table, parameters)
    if settings.dropout:
        yield LayerSpec("Dropout", size, {"rate": settings.dropout, "name": "embedding_dropout"})
    if settings.word_dropout:
        whole_words = {"noise_shape": (None, None, 1), "name": "word_dropout"}
        yield LayerSpec("Dropout", size, {"rate": settings.word_dropout, **whole_words})


def _first_width(model: ModelConfig) -> int:
    """Return the columns of the next layer's input kernel, over all its taps or gates."""
    if model.conv:
        return model.conv[0].kernel_size * model.conv[0].filters
    return CELLS[model.cell][1] * model.units[0] * model.directions


def _convolution_specs(model: ModelConfig, width: int) -> Iterator[LayerSpec]:
    for number, block in enumerate(model.conv, 1):
        options = {"filters": block.filters, "kernel_size": block.kernel_size, "padding": "same"}
        options |= {"activation": "relu", "name": f"conv_{number}"}
        parameters = (block.kernel_size * width + 1) * block.filters
        yield LayerSpec("Conv1D", width := block.filters, options, parameters)
        if block.pool_size > 1:
            options = {"pool_size": block.pool_size, "name": f"pool_{number}"}
            yield LayerSpec("MaxPooling1D", width, options)


def recurrent_specs(model: ModelConfig, width: int, per_token: bool) -> Iterator[LayerSpec]:
    """Yield the spec of each recurrent layer."""
    kind, gates, biases = CELLS[model.cell]
    merge_mode = model.merge_mode if model.bidirectional else None
    for number, units in enumerate(model.units, 1):
        all_states = number < len(model.units) or per_token or bool(POOLED_PARTS[model.pooling])
        options = {"units": units, "return_sequences": all_states, "name": f"{model.cell}_{number}"}
        options |= {"dropout": model.input_dropout, "recurrent_dropout": model.recurrent_dropout}
        parameters = model.directions * gates * (width + units + biases) * units
        width = units * (2 if merge_mode == "concat" else 1)
        yield LayerSpec(kind, width, options, parameters, all_states, merge_mode)


def _pooling_specs(model: ModelConfig, width: int) -> Iterator[LayerSpec]:
    if parts := POOLED_PARTS[model.pooling]:
        width *= len(parts)
        options = {"mode": model.pooling, "name": "pooling"}
        yield LayerSpec("GlobalPooling1D", width, options, has_time=False)


def _dense_specs(
    model: ModelConfig, inputs: InputSizes, width: int, has_time: bool
) -> Iterator[LayerSpec]:
    """Yield the spec of any hidden Dense layer, which lets the inputs interact."""
    units = model.dense
    if units == "auto":
        units = AUTO_DENSE_UNITS if inputs.row_channels else None
    if units:
        options = {"units": units, "activation": "relu", "name": "dense"}
        yield LayerSpec("Dense", units, options, (width + 1) * units, has_time)
