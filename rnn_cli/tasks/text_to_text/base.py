"""What a text-to-text model does with its outputs: their confidence, JSON and scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError, RowError, shorten
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import Network
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.tasks.base import BaselineData, EvalResult, HeldOutOutputs, Prediction
from rnn_cli.tasks.capabilities import (
    ConfidenceChange,
    ConfidenceOutcomes,
    HasConfidence,
)
from rnn_cli.tasks.scores import Metrics, calibration, paired_test, sigmoid
from rnn_cli.tasks.text_to_text.formatter import TextFormatter
from rnn_cli.tasks.text_to_text.scores import exact_matches, first_rows, text_scores
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.tasks.text_to_text.tokens import SourceFeaturizer

MAX_ALTERNATIVES = 50
EXAMPLES_SHOWN = 3
# The confidence's log-odds for each of the signs, before any are fitted.
CONFIDENCE_PRIOR = (0.0, 0.5, 0.0, -2.0, 0.0)


class Candidates(NamedTuple):
    """The candidate outputs of each source, the best first."""

    texts: list[list[str]]
    probabilities: list[np.ndarray]  # of the probability of all that were found
    signals: np.ndarray  # (sources, signs)
    ids: list[list[int]]  # of the best


class DecodedTexts(NamedTuple):
    outputs: list[str]
    confidence: np.ndarray
    candidates: Candidates


@dataclass(frozen=True, eq=False)
class TextToText(HasConfidence[DecodedTexts]):
    level: str = "characters"  # of the output
    confidence: Sequence[float] = CONFIDENCE_PRIOR
    alternatives: int = 0

    options = ("top",)
    featurizer_type = SourceFeaturizer

    @property
    def formatter(self) -> TextFormatter:
        return TextFormatter(self.alternatives > 1)

    def sample_outputs(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        """Return a few sources with their outputs, and the target where that differs."""
        rows = rows.take(range(0, len(rows), len(rows) // EXAMPLES_SHOWN + 1))
        outputs = self.decode(self.forward(network, featurizer.encode(rows.inputs))).outputs
        return [
            f"{shorten(source, 40)} → {shorten(output, 40)}"
            + ("" if output == target else f"  (not {shorten(target, 40)})")
            for source, output, target in zip(rows.texts, outputs, rows.target.labels, strict=True)
        ]

    def calibrate(
        self, held_out: HeldOutOutputs, prior: EnsembleWeights, allow_sharpening: bool
    ) -> tuple[Self, EnsembleWeights]:
        """Fit a logistic regression from the signals to whether an output is right."""
        from scipy.optimize import minimize

        firsts = first_rows(held_out.rows)
        is_correct = exact_matches(held_out.rows, self.decode(held_out.raw).outputs)[firsts]
        signals = held_out.raw.signals[firsts]

        def nll(weights: np.ndarray) -> float:
            log_odds = signals @ weights
            prior = np.square(weights - CONFIDENCE_PRIOR).sum() / 8
            return np.logaddexp(0, np.where(is_correct, -log_odds, log_odds)).sum() + prior

        return replace(self, confidence=minimize(nll, CONFIDENCE_PRIOR).x.tolist()), prior

    def extra_metrics(
        self, network: Network, featurizer: Featurizer, train_rows: Examples, scored: Examples
    ) -> dict[str, Any]:
        return {"baseline": self._lookup_baseline(train_rows, scored)} if len(scored) else {}

    def with_option(self, name: str, value: Any) -> Self:
        if not 1 <= value <= MAX_ALTERNATIVES:
            raise RnnError(f"--top is {value}; expected 1 to {MAX_ALTERNATIVES}.")
        return replace(self, alternatives=value)

    def check_inputs(self, featurizer: Featurizer, inputs: Inputs) -> None:
        """Refuse a source that has more tokens than `tokenizer.max_length`."""
        limit = featurizer.max_length
        for row, text in enumerate(inputs.texts):
            if len(text) > limit and (length := len(featurizer.tokenizer(text))) > limit:
                raise RowError(
                    row,
                    f"the source has {length:,} tokens, and the limit is {limit:,} "
                    "(tokenizer.max_length). Split it into shorter ones.",
                )

    def decode(self, raw: Candidates) -> DecodedTexts:
        outputs = [texts[0] for texts in raw.texts]
        confidence = sigmoid(raw.signals @ np.array(self.confidence))
        confidence[[not output for output in outputs]] = 0
        return DecodedTexts(outputs, confidence, raw)

    def to_predictions(
        self, texts: Sequence[str], decoded: DecodedTexts, threshold: float | None
    ) -> Iterator[Prediction]:
        """Yield each source's output and confidence, and any alternatives."""
        for row, confidence in enumerate(decoded.confidence.tolist()):
            prediction = {
                "text": texts[row],
                "output": decoded.outputs[row],
                "confidence": confidence,
            }
            if self.alternatives:
                # The others share what the best one leaves, and none is given more than it.
                others = np.minimum(
                    (1 - confidence) * decoded.candidates.probabilities[row], confidence
                )
                pairs = zip(
                    decoded.candidates.texts[row], [confidence, *others.tolist()], strict=False
                )
                listed = [
                    {"output": output, "probability": probability} for output, probability in pairs
                ]
                prediction["alternatives"] = listed[: self.alternatives]
            if threshold is not None:
                prediction["unsure"] = confidence < threshold
            yield prediction

    def with_confidence(self, decoded: DecodedTexts, change: ConfidenceChange) -> DecodedTexts:
        rows = np.arange(len(decoded.outputs))
        return decoded._replace(confidence=change(rows, decoded.confidence))

    def row_results(self, rows: Examples, decoded: DecodedTexts) -> np.ndarray:
        """Return (rows, [whether it is right, whether it is the first of its source])."""
        is_first = np.isin(np.arange(len(rows)), first_rows(rows))
        return np.column_stack([exact_matches(rows, decoded.outputs), is_first])

    def confidence_outcomes(self, rows: Examples, decoded: DecodedTexts) -> ConfidenceOutcomes:
        is_correct, is_first = self.row_results(rows, decoded).T
        return ConfidenceOutcomes.from_rows(
            decoded.confidence[is_first], is_correct[is_first], rows.split_groups[is_first]
        )

    def score(self, rows: Examples, decoded: DecodedTexts) -> Metrics:
        confidence, is_correct, _ = self.confidence_outcomes(rows, decoded)
        return text_scores(rows, decoded.outputs, self.level) | calibration(confidence, is_correct)

    def compare(
        self, first: EvalResult, second: EvalResult, split_groups: np.ndarray
    ) -> dict[str, Any]:
        is_first = first.row_results[:, 1]
        before, after = (each.row_results[is_first, 0] for each in (first, second))
        return {
            "accuracy": second.metrics["accuracy"],
            **paired_test(before, after, split_groups[is_first]),
        }

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        return {"baseline": self._lookup_baseline(data.train_rows, data.test)}

    def _lookup_baseline(self, train_rows: Examples, scored: Examples) -> Metrics:
        """Score the baseline that looks each source up in the training rows, or else copies it."""
        targets = targets_by_source(train_rows)
        outputs = [Counter(targets.get(text, [text])).most_common(1)[0][0] for text in scored.texts]
        metrics = text_scores(scored, outputs, self.level)
        shown = {score.key: metrics[score.key] for score in self.formatter.metric_specs}
        return {"model": "Look up, else copy", "train": len(train_rows), **shown}
