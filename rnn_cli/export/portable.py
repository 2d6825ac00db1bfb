"""An export's one graph, which does in ONNX what the featurizer and the task do in Python."""

from typing import Any, cast

import numpy as np

from rnn_cli.features.base import PieceGraph, PortableFeature
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import Familiarity, word_flags
from rnn_cli.inference.predictor import Predictor
from rnn_cli.system.onnx_builder import INT32, INT64, Graph, declare
from rnn_cli.system.tracing import Traced
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.text.pieces import PieceSplitter
from rnn_cli.text.ragged import Ragged, kept_before_cut
from rnn_cli.text.tokens import Tokens


def portable_graph(predictor: Predictor, split: PieceSplitter) -> bytes:
    """One graph from a tokenizer's ids to the task's answers.

    `input_ids` is int64 (batch, time), padded on the right with -1. A text may have none.
    """
    graph = Graph()
    featurizer = predictor.featurizer
    ids = _cut(graph, featurizer)
    entries = graph("Add", ids, 1)
    graph.mask = graph("Unsqueeze", graph.nonzero(entries), [2])
    into = PieceGraph(graph, _every_piece(split), ids, entries)

    channels = [_own_ids(into, featurizer)]
    similarity = None
    for feature in cast(list[PortableFeature], featurizer.features):
        channels.append(feature.add_to_graph(into))
        similarity = feature.similarity_in_graph(graph, channels[-1]) or similarity
    tokens = graph("Concat", *channels, axis=2)
    if not featurizer.features:
        tokens = graph("Cast", graph("Squeeze", tokens, [2]), to=INT32)
    logits = graph.include(predictor.model.graph, {"tokens": tokens}) + "logits"

    def count(flags: np.ndarray) -> Traced:
        return Traced(graph, graph.to_float(graph("Gather", flags, entries))).sum(axis=1)

    words, known_words = map(
        count, word_flags(featurizer.vocabulary, featurizer.features, into.pieces.lexicon)
    )
    familiarity = Familiarity(words, known_words, Traced(graph, similarity) if similarity else 1)
    traced: Any = Traced(graph, logits)
    outputs = cast(LogitTask, predictor.task).add_decoding(graph, RawOutput(traced, familiarity))
    return graph.serialised([declare("input_ids", "batch", "time", kind=INT64)], outputs)


def _every_piece(split: PieceSplitter) -> Tokens:
    numbers = range(max(split.tokenizer.get_vocab().values()) + 1)
    lexicon = ["", *(split.tokenizer.id_to_token(number) or "" for number in numbers)]
    return Tokens(lexicon, Ragged(np.zeros(0, np.int32), np.zeros(0, np.int64)))


def _cut(graph: Graph, featurizer: Featurizer) -> str:
    """At least one position, and at most `max_length`: those that the model keeps."""
    ids = graph("Pad", "input_ids", [0, 0, 0, 1], -1)
    lengths = graph("ReduceSum", graph("Cast", graph("GreaterOrEqual", ids, 0), to=INT64), [1])
    kept = graph("Min", lengths, featurizer.max_length)
    places = graph.count_to(graph("Max", graph("ReduceMax", kept), 1))
    before = kept_before_cut(featurizer.max_length, featurizer.settings.truncating)
    skipped = graph("Where", graph("Less", places, before), 0, graph("Sub", lengths, kept))
    return graph("GatherElements", ids, graph("Add", places, skipped), axis=1)


def _own_ids(into: PieceGraph, featurizer: Featurizer) -> str:
    """(batch, time, 1). An empty text gets the blank id at its start."""
    graph = into.graph
    vocabulary = featurizer.vocabulary
    ids = graph("Gather", vocabulary.look_up(into.pieces.lexicon).astype(np.float32), into.entries)
    is_first = graph("Equal", graph.count_to(graph.size(into.entries, 1)), 0)
    is_blank = graph("And", is_first, graph("Equal", into.entries, 0))
    return graph("Unsqueeze", graph("Where", is_blank, np.float32(vocabulary.blank_id), ids), [2])
