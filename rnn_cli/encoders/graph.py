"""Build an ONNX graph from an encoder's weights, from piece ids to contextual vectors.

`ids` is int64 (batch, time), padded on the right with -1, and `vectors` is (batch, time, width).
The graph cuts a long text into windows, and puts the model's start and end marks around each.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnn_cli.encoders.blocks import Blocks
from rnn_cli.encoders.families import Family
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError
from rnn_cli.system.onnx_builder import DOUBLE, INT64, Graph, value_info
from rnn_cli.system.onnx_model import OnnxModel

# What a model with a head on top puts before its encoder's names.
_OWNER = re.compile(r"^(?:bert|roberta|distilbert|mpnet|model)\.")
_LAYER_NUMBER = re.compile(r"\blayers?\.(\d+)\.")
MAX_BYTES = 2_100_000_000
_SHARED_WEIGHTS = ("embeddings.", "encoder.relative", "final_norm.")


@dataclass(frozen=True)
class EncoderSpec:
    """An encoder's architecture, special tokens, window length and output layers."""

    family: type[Family]
    config: dict[str, Any]
    opening: tuple[int, ...]  # the ids before each window: a mark, and any prompt
    closing: int
    pools_by_first: bool  # whether the first mark's vector stands for the text
    longest: int  # window, with those
    layers: tuple[int, ...]  # whose mean is wanted; the first is 1


def encoder_graph(
    files: ModelFiles, spec: EncoderSpec, weight_bits: int, sample_ids: np.ndarray
) -> bytes:
    """Build and serialize an encoder's ONNX graph, with weights of `weight_bits` bits.

    Below 32 bits, the exact model first runs on `sample_ids` to calibrate the quantization.
    """
    weights = _weights(files, max(spec.layers))
    try:
        # Half of XLM-R large is its table of pieces, of which the sample needs a few rows.
        used = np.unique([0, *spec.opening, spec.closing, *sample_ids])
        exact = Blocks(Graph(), weights, 32, only_ids=None if weight_bits == 32 else used)
        _add_windowed_encoder(exact, spec)
        if sum(constant.ByteSize() for constant in exact.graph.constants) > MAX_BYTES:
            raise RnnError(
                f"{files.name} is too large: its layers are over ONNX's limit of 2 GB. Choose a "
                "smaller model, or lower layers with features.encoder_layers."
            )
        if weight_bits == 32:
            return _serialised(exact, spec)
        samples = _dense_inputs(exact, sample_ids)
        del exact
        rounded = Blocks(Graph(), weights, weight_bits, samples=samples)
        _add_windowed_encoder(rounded, spec)
    except (KeyError, ValueError, TypeError) as error:
        raise RnnError(f"{files.name} is not a whole encoder: it lacks {error}.") from error
    return _serialised(rounded, spec)


def _weights(files: ModelFiles, depth: int) -> dict[str, np.ndarray]:
    """Load the embeddings and the first `depth` layers' weights, under normalized names."""

    def is_needed(name: str) -> bool:
        if layer := _LAYER_NUMBER.search(name):
            return int(layer[1]) < depth
        return _plain_name(name).startswith(_SHARED_WEIGHTS)

    return {_plain_name(name): tensor for name, tensor in files.tensors(is_needed).items()}


def _plain_name(name: str) -> str:
    return _OWNER.sub("", name).replace(".gamma", ".weight").replace(".beta", ".bias")


def _add_windowed_encoder(blocks: Blocks, spec: EncoderSpec) -> None:
    """Add the whole encoder to the graph: cut texts into windows, encode those, and rejoin them."""
    g = blocks.graph
    time = g.axis_length("ids", 1)
    first = len(spec.opening)
    window = g("Min", time, [spec.longest - first - 1])
    filling = g("Concat", [0, 0, 0], g("Mod", g("Neg", time), window), axis=0)
    ids = g("Reshape", g("Pad", "ids", filling, -1), g("Concat", [-1], window, axis=0))
    last = g("Add", g("ReduceSum", g("Cast", g("GreaterOrEqual", ids, 0), to=INT64), [1]), first)
    ids = g("Pad", g("Max", ids, 0), [0, 0, 0, 1], spec.closing)
    for mark in reversed(spec.opening):
        ids = g("Pad", ids, [0, 1, 0, 0], mark)  # in the end (windows, first + window + 1)
    indices = g.arange(g.axis_length(ids, 1))
    ids = g("Where", g("Equal", indices, last), spec.closing, ids)
    is_padding = g("Unsqueeze", g("Cast", g("Greater", indices, last), to=DOUBLE), [1, 2])
    padding_bias = g("Mul", is_padding, np.float64(-1e9))

    encoder = spec.family(blocks, spec.config, indices, padding_bias, spec.longest)
    x = encoder.embed(ids)
    chosen = []
    for index in range(max(spec.layers)):
        x = encoder.layer(x, index)
        if index + 1 in spec.layers:
            chosen.append(encoder.output(x))

    width = encoder.dimensions.width
    by_window = g("Reshape", g("Mean", *chosen), g("Concat", g("Shape", ids), [width], axis=0))
    if spec.pools_by_first:
        is_token = g("And", g("GreaterOrEqual", indices, first), g("Less", indices, last))
        by_window = _with_mean_of_first(g, by_window, is_token)
    by_text = g("Concat", g.axis_length("ids", 0), [-1, width], axis=0)
    joined = g("Reshape", g("Slice", by_window, [first], [-1], [1]), by_text)
    g("Slice", joined, [0], time, [1], name="vectors")


def _with_mean_of_first(g: Graph, by_window: str, is_token: str) -> str:
    """Shift the token vectors so that their mean equals the [CLS] vector."""
    weights = g("Unsqueeze", g("Cast", is_token, to=DOUBLE), [2])  # (windows, length, 1)
    total = g("ReduceSum", g("Mul", g("Cast", by_window, to=DOUBLE), weights), [1])
    mean = g("Div", total, g("Max", g("ReduceSum", weights, [1]), np.float64(1)))
    return g("Add", by_window, g("Sub", g("Slice", by_window, [0], [1], [1]), g.to_float(mean)))


def _dense_inputs(exact: Blocks, ids: np.ndarray) -> dict[str, np.ndarray]:
    tensors = list(exact.dense_inputs.values())
    outputs = [value_info(tensor, "tokens", f"{tensor}_width") for tensor in tensors]
    model = OnnxModel(exact.graph.serialize([_ids()], outputs), runs_once=True)
    return dict(zip(exact.dense_inputs, model.outputs(tensors, {"ids": ids[None]}), strict=True))


def _serialised(blocks: Blocks, spec: EncoderSpec) -> bytes:
    width = spec.family.dimensions_in(spec.config).width
    return blocks.graph.serialize([_ids()], [value_info("vectors", "batch", "time", width)])


def _ids() -> Any:
    return value_info("ids", "batch", "time", kind=INT64)
