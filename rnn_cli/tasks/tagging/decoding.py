"""From each token's scores to spans, each with a confidence."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.data.spans import Span, Spans
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.classification.decisions import DecodedClasses
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.scores import platt_scaling, sigmoid
from rnn_cli.tasks.tagging import tags as bio
from rnn_cli.tasks.tagging.scores import f1_from_counts, span_counts
from rnn_cli.text.ragged import Ragged

# Added to the score of "outside". Where entities are rare and new, a lower one finds more of them.
OUTSIDE_BIASES = (-0.5, -1.0, -1.5, -2.0, -3.0)
MIN_GAIN = 0.01  # in F1, and more on few spans, for such a bias to be taken
PROBABILITY_MARGIN = 1e-6  # from 0 and 1, where a probability's log-odds are cut off


class DecodedTags(NamedTuple):
    spans: list[Spans]
    confidence: list[list[float]]  # of each span
    uncertainty: np.ndarray  # (texts,): 1 less the probability of the least sure tag
    intents: DecodedClasses | None = None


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
    def masked_transitions(self) -> np.ndarray:
        return bio.mask_transitions(self.transitions)

    @property
    def tag_biases(self) -> np.ndarray:
        return np.float32(self.outside_bias) * (np.arange(self.tags) == 0)

    def decode(self, raw: RawOutput) -> DecodedTags:
        """Find the best spans by Viterbi, each with a confidence from the CRF's marginals.

        A span is as sure as its least sure tag, and as that it does not continue after its end.
        """
        from rnn_cli.kernels.crf import forward_backward

        offsets = raw.offsets
        tags = self._best_tags(raw)
        marginals = forward_backward(
            self._tag_scores(raw), offsets.lengths, self.masked_transitions
        ).marginals
        of_tags = marginals[np.arange(len(tags)), tags]
        tag_spans = bio.tags_to_spans(tags)
        following = np.pad(marginals, [(0, 1), (0, 0)])[tag_spans.lasts + 1]
        continuation_probability = following[np.arange(len(following)), 2 * tag_spans.types + 2]
        edges = zip(tag_spans.firsts, tag_spans.lasts, strict=True)
        lowest = [of_tags[first : last + 1].min() for first, last in edges]
        confidence = self.calibrated_confidence(np.minimum(lowest, 1 - continuation_probability))
        uncertainty = np.zeros(len(offsets.lengths))
        np.maximum.at(uncertainty, offsets.row_ids, 1 - of_tags)
        by_text = _group_by_text(confidence.tolist(), tag_spans, offsets)
        return DecodedTags(self.to_spans(tags, offsets), by_text, uncertainty)

    def decode_with_graph(self, raw: RawOutput, decision: OnnxModel) -> DecodedTags:
        """Decode one text's spans with the ONNX nodes of `graph.py`, for an export."""
        if not len(raw.logits):
            return DecodedTags([()], [[]], np.zeros(1))
        logits = raw.logits.astype(np.float32)
        logits[raw.offsets.values[:, 2] > 0, 2 : self.tags : 2] += bio.FORBIDDEN
        counts = dict.fromkeys(("words", "known_words"), np.ones(1, np.float32))
        tags, tag_confidence = decision.outputs(
            ["tags", "tag_confidence"], {"logits": logits, **counts}
        )
        tag_spans = bio.tags_to_spans(tags)
        edges = zip(tag_spans.firsts, tag_spans.lasts, strict=True)
        confidence = [float(tag_confidence[first : last + 1].min()) for first, last in edges]
        return DecodedTags(self.to_spans(tags, raw.offsets), [confidence], np.zeros(1))

    def to_spans(self, tags: np.ndarray, offsets: Ragged) -> list[Spans]:
        tag_spans = bio.tags_to_spans(tags)
        starts = offsets.values[tag_spans.firsts, 0].tolist()
        ends = offsets.values[tag_spans.lasts, 1].tolist()
        spans = list(map(Span, starts, ends, (self.types[n] for n in tag_spans.types.tolist())))
        return [tuple(text_spans) for text_spans in _group_by_text(spans, tag_spans, offsets)]

    def calibrated_confidence(self, probabilities: Any) -> Any:
        slope, offset = self.confidence_line
        return sigmoid(slope * _log_odds(probabilities) + offset)

    def calibrate(self, y_true: list[Spans], raw: RawOutput) -> Self:
        """Choose the bias of the O tag for the best F1, and calibrate the spans' confidence."""
        biased = [replace(self, outside_bias=bias) for bias in OUTSIDE_BIASES]
        best = max(biased, key=lambda decoder: decoder.f1(y_true, raw))
        least_gain = max(MIN_GAIN, 0.3 / max(sum(map(len, y_true)), 1) ** 0.5)
        decoder = best if best.f1(y_true, raw) > self.f1(y_true, raw) + least_gain else self
        decoded = decoder.decode(raw)
        confidence, is_correct, _ = span_outcomes(y_true, decoded.spans, decoded.confidence)
        return replace(decoder, confidence_line=platt_scaling(_log_odds(confidence), is_correct))

    def f1(self, y_true: list[Spans], raw: RawOutput) -> float:
        return f1_from_counts(span_counts(y_true, self.to_spans(self._best_tags(raw), raw.offsets)))

    def _tag_scores(self, raw: RawOutput) -> np.ndarray:
        scores = raw.logits[:, : self.tags] + self.tag_biases
        scores[raw.offsets.values[:, 2] > 0, 2::2] += bio.FORBIDDEN  # no span goes past a break
        return scores

    def _best_tags(self, raw: RawOutput) -> np.ndarray:
        from rnn_cli.kernels.crf import viterbi

        return viterbi(self._tag_scores(raw), raw.offsets.lengths, self.masked_transitions)


def span_outcomes(
    y_true: list[Spans], y_pred: list[Spans], confidence: list[list[float]]
) -> ConfidenceOutcomes:
    is_correct = [
        span in true for true, spans in zip(y_true, y_pred, strict=True) for span in spans
    ]
    return ConfidenceOutcomes(
        np.array([value for values in confidence for value in values]), np.array(is_correct, bool)
    )


def _log_odds(probabilities: Any) -> Any:
    probabilities = np.clip(probabilities, PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)
    return np.log(probabilities / (1 - probabilities))


def _group_by_text(items: list[Any], tag_spans: bio.TagSpans, offsets: Ragged) -> list[list[Any]]:
    """Group an item for each span into a list for each text."""
    stops = tag_spans.firsts.searchsorted(offsets.starts + offsets.lengths).tolist()
    return [items[start:stop] for start, stop in zip([0, *stops], stops, strict=False)]
