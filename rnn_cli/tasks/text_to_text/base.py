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
from rnn_cli.features.running import Network
from rnn_cli.linear.base import Blend
from rnn_cli.tasks.base import BaselineData, HeldOut, Judged, Prediction
from rnn_cli.tasks.capabilities import (
    Claims,
    ConfidenceChange,
    HasConfidence,
)
from rnn_cli.tasks.scores import Metrics, calibration, paired_test, sigmoid
from rnn_cli.tasks.text_to_text.display import TextDisplay
from rnn_cli.tasks.text_to_text.scores import are_right, first_rows, text_scores
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.tasks.text_to_text.tokens import SourceFeaturizer

MOST_ALTERNATIVES = 50
EXAMPLES_SHOWN = 3
# The confidence's log-odds for each of the signs, before any are fitted.
PLAIN_CONFIDENCE = (0.0, 0.5, 0.0, -2.0, 0.0)


class Outputs(NamedTuple):
    """Of each source, the best first."""

    texts: list[list[str]]
    shares: list[np.ndarray]  # of the probability of all that were found
    signs: np.ndarray  # (sources, signs)
    ids: list[list[int]]  # of the best


class Answers(NamedTuple):
    outputs: list[str]
    confidence: np.ndarray
    found: Outputs


@dataclass(frozen=True, eq=False)
class TextToText(HasConfidence[Answers]):
    level: str = "characters"  # of the output
    confidence: Sequence[float] = PLAIN_CONFIDENCE
    alternatives: int = 0

    options = ("top",)
    featurizer_type = SourceFeaturizer

    @property
    def display(self) -> TextDisplay:
        return TextDisplay(self.alternatives > 1)

    def examples(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        rows = rows.take(range(0, len(rows), len(rows) // EXAMPLES_SHOWN + 1))
        outputs = self.decode(self.run(network, featurizer.encode(rows.inputs))).outputs
        return [
            f"{shorten(source, 40)} → {shorten(output, 40)}"
            + ("" if output == target else f"  (not {shorten(target, 40)})")
            for source, output, target in zip(rows.texts, outputs, rows.target.labels, strict=True)
        ]

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        from scipy.optimize import minimize

        firsts = first_rows(held_out.rows)
        is_right = are_right(held_out.rows, self.decode(held_out.raw).outputs)[firsts]
        signs = held_out.raw.signs[firsts]

        def surprise(weights: np.ndarray) -> float:
            log_odds = signs @ weights
            prior = np.square(weights - PLAIN_CONFIDENCE).sum() / 8
            return np.logaddexp(0, np.where(is_right, -log_odds, log_odds)).sum() + prior

        return replace(self, confidence=minimize(surprise, PLAIN_CONFIDENCE).x.tolist()), expected

    def findings(
        self, network: Network, featurizer: Featurizer, learnt: Examples, scored: Examples
    ) -> dict[str, Any]:
        return {"baseline": self._looked_up(learnt, scored)} if len(scored) else {}

    def with_option(self, name: str, value: Any) -> Self:
        if not 1 <= value <= MOST_ALTERNATIVES:
            raise RnnError(f"--top is {value}; expected 1 to {MOST_ALTERNATIVES}.")
        return replace(self, alternatives=value)

    def check_inputs(self, featurizer: Featurizer, inputs: Inputs) -> None:
        limit = featurizer.max_length
        for row, text in enumerate(inputs.texts):
            if len(text) > limit and (length := len(featurizer.split(text))) > limit:
                raise RowError(
                    row,
                    f"the source has {length:,} tokens, and the limit is {limit:,} "
                    "(tokenizer.max_length). Split it into shorter ones.",
                )

    def decode(self, raw: Outputs) -> Answers:
        outputs = [texts[0] for texts in raw.texts]
        confidence = sigmoid(raw.signs @ np.array(self.confidence))
        confidence[[not output for output in outputs]] = 0
        return Answers(outputs, confidence, raw)

    def as_json(
        self, texts: Sequence[str], answers: Answers, threshold: float | None
    ) -> Iterator[Prediction]:
        for row, confidence in enumerate(answers.confidence.tolist()):
            prediction = {
                "text": texts[row],
                "output": answers.outputs[row],
                "confidence": confidence,
            }
            if self.alternatives:
                # The others share what the best one leaves, and none is given more than it.
                others = np.minimum((1 - confidence) * answers.found.shares[row], confidence)
                pairs = zip(answers.found.texts[row], [confidence, *others.tolist()], strict=False)
                listed = [{"output": output, "probability": share} for output, share in pairs]
                prediction["alternatives"] = listed[: self.alternatives]
            if threshold is not None:
                prediction["unsure"] = confidence < threshold
            yield prediction

    def with_confidence(self, answers: Answers, change: ConfidenceChange) -> Answers:
        rows = np.arange(len(answers.outputs))
        return answers._replace(confidence=change(rows, answers.confidence))

    def row_results(self, rows: Examples, answers: Answers) -> np.ndarray:
        """(rows, [whether it is right, whether it is the first of its source])"""
        is_first = np.isin(np.arange(len(rows)), first_rows(rows))
        return np.column_stack([are_right(rows, answers.outputs), is_first])

    def claims(self, rows: Examples, answers: Answers) -> Claims:
        is_right, is_first = self.row_results(rows, answers).T
        return Claims.of(answers.confidence[is_first], is_right[is_first], rows.families[is_first])

    def score(self, rows: Examples, answers: Answers) -> Metrics:
        confidence, is_right, _ = self.claims(rows, answers)
        return text_scores(rows, answers.outputs, self.level) | calibration(confidence, is_right)

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        is_first = first.row_results[:, 1]
        before, after = (each.row_results[is_first, 0] for each in (first, second))
        return {
            "accuracy": second.metrics["accuracy"],
            **paired_test(before, after, families[is_first]),
        }

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        return {"baseline": self._looked_up(data.learnt_rows, data.test)}

    def _looked_up(self, learnt: Examples, scored: Examples) -> Metrics:
        known = targets_by_source(learnt)
        outputs = [Counter(known.get(text, [text])).most_common(1)[0][0] for text in scored.texts]
        metrics = text_scores(scored, outputs, self.level)
        shown = {score.key: metrics[score.key] for score in self.display.scores}
        return {"model": "Look up, else copy", "train": len(learnt), **shown}
