"""An export's one graph, which does in ONNX what the featurizer and the task do in Python."""

from typing import Any, cast

import numpy as np

from rnn_cli.features.base import ExportGraph, PortableFeature
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import OODSignals, word_flags
from rnn_cli.inference.predictor import Predictor
from rnn_cli.system.onnx_builder import INT32, INT64, Graph, value_info
from rnn_cli.system.tracing import Traced
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.text.pieces import PieceTokenizer
from rnn_cli.text.ragged import Ragged, head_length
from rnn_cli.text.tokens import TokenizedTexts


def portable_graph(predictor: Predictor, tokenizer: PieceTokenizer) -> bytes:
    """Build one ONNX graph from a tokenizer's ids to the task's decoded outputs.

    `input_ids` is int64 (batch, time), padded on the right with -1. A text may have none.
    """
    graph = Graph()
    featurizer = predictor.featurizer
    ids = _add_truncation(graph, featurizer)
    token_indices = graph("Add", ids, 1)
    graph.mask = graph("Unsqueeze", graph.nonzero(token_indices), [2])
    export = ExportGraph(graph, _every_piece(tokenizer), ids, token_indices)

    channels = [_add_vocabulary_ids(export, featurizer)]
    similarity = None
    for feature in cast(list[PortableFeature], featurizer.features):
        channels.append(feature.add_to_graph(export))
        similarity = feature.similarity_in_graph(graph, channels[-1]) or similarity
    tokens = graph("Concat", *channels, axis=2)
    if not featurizer.features:
        tokens = graph("Cast", graph("Squeeze", tokens, [2]), to=INT32)
    logits = graph.include(predictor.model.graph, {"tokens": tokens}) + "logits"

    def count(flags: np.ndarray) -> Traced:
        return Traced(graph, graph.to_float(graph("Gather", flags, token_indices))).sum(axis=1)

    words, known_words = map(
        count, word_flags(featurizer.vocabulary, featurizer.features, export.pieces.unique_tokens)
    )
    ood_signals = OODSignals(words, known_words, Traced(graph, similarity) if similarity else 1)
    traced: Any = Traced(graph, logits)
    outputs = cast(LogitTask, predictor.task).add_decoding(graph, RawOutput(traced, ood_signals))
    return graph.serialize([value_info("input_ids", "batch", "time", kind=INT64)], outputs)


def _every_piece(tokenizer: PieceTokenizer) -> TokenizedTexts:
    numbers = range(max(tokenizer.backend_tokenizer.get_vocab().values()) + 1)
    unique_tokens = [
        "",
        *(tokenizer.backend_tokenizer.id_to_token(number) or "" for number in numbers),
    ]
    return TokenizedTexts(unique_tokens, Ragged(np.zeros(0, np.int32), np.zeros(0, np.int64)))


def _add_truncation(graph: Graph, featurizer: Featurizer) -> str:
    """Add nodes that truncate `input_ids` to `max_length`, keeping at least one position."""
    ids = graph("Pad", "input_ids", [0, 0, 0, 1], -1)
    lengths = graph("ReduceSum", graph("Cast", graph("GreaterOrEqual", ids, 0), to=INT64), [1])
    kept = graph("Min", lengths, featurizer.max_length)
    indices = graph.arange(graph("Max", graph("ReduceMax", kept), 1))
    before = head_length(featurizer.max_length, featurizer.settings.truncating)
    skipped = graph("Where", graph("Less", indices, before), 0, graph("Sub", lengths, kept))
    return graph("GatherElements", ids, graph("Add", indices, skipped), axis=1)


def _add_vocabulary_ids(export: ExportGraph, featurizer: Featurizer) -> str:
    """Add nodes for the model's own ids, as (batch, time, 1). An empty text gets the blank id."""
    graph = export.graph
    vocabulary = featurizer.vocabulary
    ids = graph(
        "Gather",
        vocabulary.lookup(export.pieces.unique_tokens).astype(np.float32),
        export.token_indices,
    )
    is_first = graph("Equal", graph.arange(graph.axis_length(export.token_indices, 1)), 0)
    is_blank = graph("And", is_first, graph("Equal", export.token_indices, 0))
    return graph("Unsqueeze", graph("Where", is_blank, np.float32(vocabulary.blank_id), ids), [2])
