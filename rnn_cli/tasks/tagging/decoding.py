"""From each token's scores to spans, each with a confidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.data.spans import Span, Spans
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks.capabilities import Claims
from rnn_cli.tasks.classification.decisions import ClassAnswers
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.scores import platt_line, sigmoid
from rnn_cli.tasks.tagging import tags as bio
from rnn_cli.tasks.tagging.scores import f1_of, span_counts
from rnn_cli.text.ragged import Ragged

# Added to the score of "outside". Where entities are rare and new, a lower one finds more of them.
OUTSIDE_BIASES = (-0.5, -1.0, -1.5, -2.0, -3.0)
LEAST_GAIN = 0.01  # in F1, and more on few spans, for such a bias to be taken
SURE = 1e-6  # from 0 and 1, where a probability's log-odds are cut off


class TagAnswers(NamedTuple):
    spans: list[Spans]
    confidence: list[list[float]]  # of each span
    doubt: np.ndarray  # (texts,): 1 less the probability of the least sure tag
    intents: ClassAnswers | None = None


@dataclass(frozen=True, eq=False)
class SpanDecoder:
    types: tuple[str, ...]
    transitions: np.ndarray  # (tags, tags)
    outside_bias: float = 0.0
    confidence_line: tuple[float, float] = (1.0, 0.0)  # the slope and the offset, in log-odds

    @property
    def tags(self) -> int:
        return 1 + 2 * len(self.types)

    @cached_property
    def moves(self) -> np.ndarray:
        return bio.with_forbidden_moves(self.transitions)

    @property
    def tag_biases(self) -> np.ndarray:
        return np.float32(self.outside_bias) * (np.arange(self.tags) == 0)

    def decode(self, raw: RawOutput) -> TagAnswers:
        """A span is as sure as its least sure tag, and as that it does not go on after its end."""
        from rnn_cli.kernels.crf import forward_backward

        offsets = raw.offsets
        tags = self._best_tags(raw)
        marginals = forward_backward(self._tag_scores(raw), offsets.lengths, self.moves).marginals
        of_tags = marginals[np.arange(len(tags)), tags]
        runs = bio.runs_in(tags)
        following = np.pad(marginals, [(0, 1), (0, 0)])[runs.lasts + 1]
        goes_on = following[np.arange(len(following)), 2 * runs.types + 2]
        edges = zip(runs.firsts, runs.lasts, strict=True)
        lowest = [of_tags[first : last + 1].min() for first, last in edges]
        confidence = self.calibrated_confidence(np.minimum(lowest, 1 - goes_on))
        doubt = np.zeros(len(offsets.lengths))
        np.maximum.at(doubt, offsets.owners, 1 - of_tags)
        by_text = _by_text(confidence.tolist(), runs, offsets)
        return TagAnswers(self.spans_of(tags, offsets), by_text, doubt)

    def decode_with_graph(self, raw: RawOutput, decision: OnnxModel) -> TagAnswers:
        """The same for one text, by the nodes of `graph.py`."""
        if not len(raw.logits):
            return TagAnswers([()], [[]], np.zeros(1))
        logits = raw.logits.astype(np.float32)
        logits[raw.offsets.values[:, 2] > 0, 2 : self.tags : 2] += bio.FORBIDDEN
        counts = dict.fromkeys(("words", "known_words"), np.ones(1, np.float32))
        tags, sureness = decision.outputs(["tags", "tag_confidence"], {"logits": logits, **counts})
        runs = bio.runs_in(tags)
        edges = zip(runs.firsts, runs.lasts, strict=True)
        confidence = [float(sureness[first : last + 1].min()) for first, last in edges]
        return TagAnswers(self.spans_of(tags, raw.offsets), [confidence], np.zeros(1))

    def spans_of(self, tags: np.ndarray, offsets: Ragged) -> list[Spans]:
        runs = bio.runs_in(tags)
        starts = offsets.values[runs.firsts, 0].tolist()
        ends = offsets.values[runs.lasts, 1].tolist()
        spans = list(map(Span, starts, ends, (self.types[n] for n in runs.types.tolist())))
        return [tuple(own) for own in _by_text(spans, runs, offsets)]

    def calibrated_confidence(self, probabilities: Any) -> Any:
        slope, offset = self.confidence_line
        return sigmoid(slope * _log_odds(probabilities) + offset)

    def calibrated(self, truth: list[Spans], raw: RawOutput) -> Self:
        biased = [replace(self, outside_bias=bias) for bias in OUTSIDE_BIASES]
        best = max(biased, key=lambda decoder: decoder.f1(truth, raw))
        least_gain = max(LEAST_GAIN, 0.3 / max(sum(map(len, truth)), 1) ** 0.5)
        decoder = best if best.f1(truth, raw) > self.f1(truth, raw) + least_gain else self
        found = decoder.decode(raw)
        confidence, right, _ = span_claims(truth, found.spans, found.confidence)
        return replace(decoder, confidence_line=platt_line(_log_odds(confidence), right))

    def f1(self, truth: list[Spans], raw: RawOutput) -> float:
        return f1_of(span_counts(truth, self.spans_of(self._best_tags(raw), raw.offsets)))

    def _tag_scores(self, raw: RawOutput) -> np.ndarray:
        scores = raw.logits[:, : self.tags] + self.tag_biases
        scores[raw.offsets.values[:, 2] > 0, 2::2] += bio.FORBIDDEN  # no span goes past a break
        return scores

    def _best_tags(self, raw: RawOutput) -> np.ndarray:
        from rnn_cli.kernels.crf import viterbi

        return viterbi(self._tag_scores(raw), raw.offsets.lengths, self.moves)


def span_claims(truth: list[Spans], found: list[Spans], confidence: list[list[float]]) -> Claims:
    right = [span in true for true, own in zip(truth, found, strict=True) for span in own]
    return Claims(np.array([value for own in confidence for value in own]), np.array(right, bool))


def _log_odds(probabilities: Any) -> Any:
    probabilities = np.clip(probabilities, SURE, 1 - SURE)
    return np.log(probabilities / (1 - probabilities))


def _by_text(items: list[Any], runs: bio.Runs, offsets: Ragged) -> list[list[Any]]:
    """From an item for each run."""
    stops = runs.firsts.searchsorted(offsets.starts + offsets.lengths).tolist()
    return [items[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
