"""What a text-to-text model does with its outputs: their confidence, JSON and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import RnnError, shorten
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.tasks.base import BaselineData, EvalResult, HeldOutOutputs, Prediction
from rnn_cli.tasks.capabilities import (
    ConfidenceChange,
    ConfidenceOutcomes,
    HasConfidence,
)
from rnn_cli.tasks.scores import Metrics, calibration, paired_test, sigmoid
from rnn_cli.tasks.text_to_text.baselines import score_baselines
from rnn_cli.tasks.text_to_text.formatter import TextFormatter
from rnn_cli.tasks.text_to_text.scores import exact_matches, first_rows, text_scores
from rnn_cli.text.vocabulary import OOV_ID

MAX_ALTERNATIVES = 50
EXAMPLES_SHOWN = 3
# The weights of the confidence's signals, before any are fitted: an intercept, the best output's
# margin, its log-probability, the fraction of unknown tokens, and the output's log length.
CONFIDENCE_PRIOR = (0.0, 0.5, 0.0, -2.0, 0.0)
UNKNOWN_SIGNAL = 3


class Candidates(NamedTuple):
    """The candidate outputs of each source, the best first."""

    texts: list[list[str]]
    odds: list[np.ndarray]  # of each of the others, against the best
    signals: np.ndarray  # (sources, 5): what the confidence depends on
    ids: list[list[int]]  # of the best
    unknown: list[list[str]]  # the source's tokens that training did not have
    is_too_long: np.ndarray


class DecodedTexts(NamedTuple):
    outputs: list[str]
    confidence: np.ndarray
    candidates: Candidates


@dataclass(frozen=True, eq=False)
class TextToText(HasConfidence[DecodedTexts]):
    confidence: Sequence[float] = CONFIDENCE_PRIOR
    usual_unknown: float = 0.3  # the fraction of unknown tokens that held-out sources stay within
    alternatives: int = 0

    name = "text_to_text"
    options = ("top",)
    decoder: ClassVar[str]  # as `model.decoder` names it
    saved_fields: ClassVar[tuple[str, ...]]

    @classmethod
    def reads(cls, document: dict[str, Any]) -> bool:
        return super().reads(document) and document.get("decoder", "attention") == cls.decoder

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(**{key: document[key] for key in cls.saved_fields if key in document})

    def save(self) -> dict[str, Any]:
        fields = {key: getattr(self, key) for key in self.saved_fields}
        return {"names": [], "decoder": self.decoder, **fields}

    @property
    def formatter(self) -> TextFormatter:
        return TextFormatter(self.alternatives > 1, self.decoder)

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

        weights = minimize(nll, CONFIDENCE_PRIOR).x.tolist()
        usual_unknown = float(np.quantile(signals[:, UNKNOWN_SIGNAL], 0.99, method="lower"))
        return replace(self, confidence=weights, usual_unknown=usual_unknown), prior

    def extra_metrics(
        self, network: Network, featurizer: Featurizer, train_rows: Examples, scored: Examples
    ) -> dict[str, Any]:
        """Score the baselines and, if most targets occur in training, the rows with new ones."""
        if not len(scored):
            return {}
        groups = {info.split_group for info in train_rows.info}
        has_training_rows = any(info.split_group in groups for info in scored.info)
        metrics = score_baselines(train_rows, scored, has_training_rows)
        seen = set(train_rows.target.labels)
        new = scored.where(np.array([label not in seen for label in scored.target.labels]))
        if len(new) < len(scored) / 2 and not has_training_rows:
            metrics["new_targets"] = {"examples": 0}
            if len(new):
                decoded = self.decode(self.forward(network, featurizer.encode(new.inputs)))
                metrics["new_targets"] = text_scores(new, decoded.outputs)
        return metrics

    def with_option(self, name: str, value: Any) -> Self:
        if not 1 <= value <= MAX_ALTERNATIVES:
            raise RnnError(f"--top is {value}; expected 1 to {MAX_ALTERNATIVES}.")
        return replace(self, alternatives=value)

    def count_skipped(self, raw: Candidates) -> int:
        return int(raw.is_too_long.sum())

    def candidates(
        self,
        inputs: ModelInputs,
        texts: list[list[str]],
        odds: list[np.ndarray],
        margins: Sequence[float],
        log_probabilities: Sequence[float],
        ids: list[list[int]],
    ) -> Candidates:
        """Gather a model's outputs with what its confidence depends on."""
        is_unknown = inputs.ids.values == OOV_ID
        unknown = replace(
            inputs.tokens, token_indices=inputs.tokens.token_indices.where(is_unknown)
        )
        fractions = unknown.token_indices.lengths / np.maximum(inputs.lengths, 1)
        log_lengths = np.log([len(each) + 1 for each in ids])
        signals = np.column_stack(
            [
                np.ones(len(texts)),
                np.minimum(margins, 10),
                log_probabilities,
                fractions,
                log_lengths,
            ]
        )
        is_too_long = inputs.full_tokens.token_indices.lengths > inputs.lengths
        texts = [
            [""] if skipped else each for each, skipped in zip(texts, is_too_long, strict=True)
        ]
        names = [list(dict.fromkeys(tokens)) for tokens in unknown.tolist()]
        return Candidates(texts, odds, signals, ids, names, is_too_long)

    def decode(self, raw: Candidates) -> DecodedTexts:
        """Return the best outputs, whose confidence falls on more unknown tokens than is usual."""
        outputs = [texts[0] for texts in raw.texts]
        confidence = sigmoid(raw.signals @ np.array(self.confidence))
        # Held-out rows say nothing of sources that are stranger than they are.
        unknown = raw.signals[:, UNKNOWN_SIGNAL]
        known_part = np.minimum((1 - unknown) / max(1 - self.usual_unknown, 1e-6), 1)
        confidence *= np.where(unknown > self.usual_unknown, 0.5 * known_part**2, 1)
        confidence[[not output for output in outputs]] = 0
        return DecodedTexts(outputs, confidence, raw)

    def to_predictions(
        self, texts: Sequence[str], decoded: DecodedTexts, threshold: float | None
    ) -> Iterator[Prediction]:
        """Yield each source's output and confidence, and any alternatives."""
        candidates = decoded.candidates
        for row, confidence in enumerate(decoded.confidence.tolist()):
            output = None if candidates.is_too_long[row] else decoded.outputs[row]
            prediction = {"text": texts[row], "output": output, "confidence": confidence}
            if candidates.unknown[row]:
                prediction["unknown"] = candidates.unknown[row]
            if self.alternatives:
                # The others keep their odds, unless that would add up to over 1.
                odds = candidates.odds[row]
                others = odds * min(confidence, (1 - confidence) / max(odds.sum(), 1e-300))
                pairs = zip(candidates.texts[row], [confidence, *others.tolist()], strict=False)
                listed = [{"output": text, "probability": value} for text, value in pairs]
                prediction["alternatives"] = [] if output is None else listed[: self.alternatives]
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
        return text_scores(rows, decoded.outputs) | calibration(confidence, is_correct)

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
        return score_baselines(data.train_rows, data.test, out_of_fold=False)
