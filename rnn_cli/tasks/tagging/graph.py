"""The CRF's decoding as ONNX nodes, so that an export gives tags and not mere scores."""

from typing import Any, cast

import numpy as np

from rnn_cli.system.onnx_builder import END, INT64, Graph, value_info
from rnn_cli.system.tracing import Traced
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.tagging.decoding import SpanDecoder
from rnn_cli.tasks.tagging.tags import FORBIDDEN


def decode_in_graph(decoder: SpanDecoder, raw: RawOutput) -> dict[str, Any]:
    """Add ONNX nodes for one text's best tags and their confidence, from (time, outputs) logits."""
    logits = cast(Traced, raw.logits)
    graph = logits.graph
    scores = graph("Add", graph("Slice", logits.name, [0], [decoder.tags], [1]), decoder.tag_biases)
    transitions = decoder.masked_transitions.astype(np.float32)

    # Each tag of the best path is the one whose own best path scores highest.
    tags = graph(
        "ArgMax", _path_scores(graph, scores, transitions, "ReduceMax"), axis=1
    )  # (time, 1)
    marginals = graph("Softmax", _path_scores(graph, scores, transitions, "ReduceLogSumExp"))
    of_tags = graph("GatherElements", marginals, tags, axis=1)

    def at_next_token(x: str) -> str:
        return graph("Slice", graph("Pad", x, [0, 0, 1, 0]), [1], [END], [0])

    continuing = graph("Add", tags, graph("Mod", tags, 2))
    continuation_probability = graph("GatherElements", at_next_token(marginals), continuing, axis=1)
    ends_here = graph(
        "Where",
        graph("Equal", at_next_token(tags), continuing),
        np.float32(1),
        graph("Sub", np.float32(1), continuation_probability),
    )
    lowest = Traced(graph, graph("Min", of_tags, ends_here))[:, 0]
    return {
        "tags": Traced(graph, graph("Squeeze", tags, [1]), kind=INT64),
        "tag_confidence": decoder.calibrated_confidence(lowest),
    }


def mean_of_columns(logits: Any, first: int) -> Any:
    """Add nodes for the mean over time of the columns from `first` on, as (1, columns)."""
    graph = logits.graph
    return Traced(graph, graph("ReduceMean", graph("Slice", logits.name, [first], [END], [1]), [0]))


def _path_scores(graph: Graph, scores: str, transitions: np.ndarray, reduction: str) -> str:
    """Add nodes for the maximum or log-sum of the scores of the paths through each (time, tag)."""
    before = _scan(graph, scores, transitions, reduction, backwards=False)
    after = _scan(graph, scores, transitions.T, reduction, backwards=True)
    return graph("Sum", before, scores, after)


def _scan(
    graph: Graph, scores: str, transitions: np.ndarray, reduction: str, backwards: bool
) -> str:
    """Add the CRF's forward or backward recursion as an ONNX Scan, giving (time, tags)."""
    count = len(transitions)
    step = Graph(prefix=f"sweep_{len(graph.nodes)}/")
    so_far = f"{step.prefix}so_far"
    step_scores = f"{step.prefix}scores"
    arriving = step(
        reduction, step("Add", step("Unsqueeze", so_far, [1]), transitions), [0], keepdims=0
    )
    arriving = step("Sub", arriving, step("ReduceMax", arriving))
    results = [step("Add", arriving, step_scores), step("Identity", arriving)]
    body = step.body(
        [value_info(name, count) for name in (so_far, step_scores)],
        [value_info(name, count) for name in results],
    )
    at_the_edge = np.where(np.arange(count) == 0, 0, FORBIDDEN).astype(np.float32)
    directions = {
        "scan_input_directions": [int(backwards)],
        "scan_output_directions": [int(backwards)],
    }
    outputs = [f"{step.prefix}last", f"{step.prefix}all"]
    graph.add(
        "Scan", [at_the_edge, scores], outputs, {"body": body, "num_scan_inputs": 1, **directions}
    )
    return outputs[1]
