"""What binary, multi-class and multi-label classification share as tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import Network
from rnn_cli.linear.base import TREES, Blend
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import BaselineData, HeldOut, Judged, Prediction
from rnn_cli.tasks.baselines import linear_baselines
from rnn_cli.tasks.capabilities import (
    Claims,
    ConfidenceChange,
    Explains,
    HasConfidence,
    HasEvidence,
    HasLinearPaths,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.classification import calibration, solvers
from rnn_cli.tasks.classification.confidence import REASONS, Confidence
from rnn_cli.tasks.classification.decisions import ClassAnswers, Decisions
from rnn_cli.tasks.classification.display import ClassDisplay
from rnn_cli.tasks.classification.marking import Marked
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.logits import RawOutput, paths_of
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.tokens import Tokens


@dataclass(frozen=True)
class Classification(
    Decisions,
    HasConfidence[ClassAnswers],
    HasEvidence[ClassAnswers],
    HasLinearPaths[ClassAnswers],
    SuggestsLabels[ClassAnswers],
    Explains[ClassAnswers],
):
    confidence: Confidence = field(default_factory=Confidence)

    @classmethod
    def from_rows(cls, rows: Examples[Classes]) -> Self:
        return cls(rows.target.names)

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(
            names=tuple(document["names"]),
            threshold=float(document["threshold"]),
            own_thresholds=dict(document["own_thresholds"]),
            confidence=Confidence(**document["confidence"]),
        )

    def save(self) -> dict[str, Any]:
        return {
            "names": self.names,
            "threshold": self.threshold,
            "own_thresholds": self.own_thresholds,
            "confidence": asdict(self.confidence),
            "reasons": REASONS,  # for an export's script
        }

    @property
    def display(self) -> ClassDisplay:
        return ClassDisplay(self)

    def learner_type(self) -> Any:
        from rnn_cli.tasks.classification.network import ClassLearner

        return ClassLearner

    def targets(self, rows: Examples[Classes], inputs: ModelInputs) -> np.ndarray:
        targets = self.truth(rows.target.labels).astype(np.float32)
        for row, info in enumerate(rows.info):
            if info.soft_label is not None:
                targets[row] = info.soft_label
        return self.by_output(targets)

    @property
    def tally_width(self) -> int:
        return self.outputs

    def tallies(self, rows: Examples[Classes], tokens: Tokens) -> np.ndarray:
        return self.plain_targets(rows)

    def plain_targets(self, rows: Examples[Classes]) -> np.ndarray:
        return self.by_output(self.truth(rows.target.labels))

    def slopes(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.by_output(self.probabilities(logits))
        return probabilities - targets, probabilities * (1 - probabilities)

    def row_weights(self, rows: Examples[Classes], settings: TrainingConfig) -> np.ndarray:
        """With class weights, a row weighs as its rarest label; with no label, as the commonest."""
        if not settings.class_weights:
            return super().row_weights(rows, settings)
        truth = self.truth(rows.target.labels)
        rarity = 1 / np.maximum(truth.sum(axis=0), 1).astype(np.float32)
        weights = np.maximum((truth * rarity).max(axis=1), rarity.min())
        return weights / weights.mean()

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        return self.epoch_scores(rows, self.run(network, inputs))

    def epoch_scores(self, rows: Examples[Classes], raw: RawOutput) -> dict[str, float | None]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_accuracy", "val_micro_f1"))
        truth = self.truth(rows.target.labels)
        probabilities = self.probabilities(raw.logits)
        found = scores.of_decisions(truth, self.decide(probabilities))
        return {
            "val_loss": self.log_loss(truth, probabilities),
            "val_accuracy": found["accuracy"],
            "val_micro_f1": found["micro_f1"],
        }

    def fit_sparse(self, features: Any, rows: Examples[Classes], weights: np.ndarray) -> np.ndarray:
        return solvers.svm(features, self.plain_targets(rows), weights)

    def fit_dense(
        self, features: np.ndarray, rows: Examples[Classes], weights: np.ndarray
    ) -> np.ndarray:
        return solvers.logistic_regression(self, features, self.truth(rows.target.labels), weights)

    def expected_blend(self, paths: Sequence[str], rows: int) -> Blend:
        if TREES in paths:  # which give true logits, as the network does
            return Blend([0.5, 0.6])
        return Blend(calibration.expected_shares(1 + len(paths), rows / len(self.names)))

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        truth = self.truth(held_out.rows.target.labels)
        blend = calibration.fit_blend(self, paths_of(held_out), truth, expected.shares)
        if not may_sharpen:
            blend.shares[0] = min(blend.shares[0], 1.0)
        probabilities = self.probabilities(self.blended(held_out, blend).logits)
        task = self.with_thresholds(probabilities, truth)
        right = (task.decide(probabilities) == truth).all(axis=1)
        stated = task.decision_probability(probabilities)
        return replace(
            task, confidence=Confidence.fit(stated, held_out.raw.familiarity, right)
        ), blend

    def decode(self, raw: RawOutput) -> ClassAnswers:
        probabilities = self.probabilities(raw.logits)
        stated = self.decision_probability(probabilities)
        return ClassAnswers(probabilities, *self.confidence.of(stated, raw.familiarity))

    def as_json(
        self, texts: Sequence[str], answers: ClassAnswers, threshold: float | None
    ) -> Iterator[Prediction]:
        decisions = self.decide(answers.probabilities).tolist()
        probabilities = answers.probabilities.tolist()
        confidence = answers.confidence.tolist()
        for row, text in enumerate(texts):
            chosen = self.chosen(decisions[row])
            prediction: Prediction = {"text": text}
            prediction |= {"labels": chosen} if self.multi_label else {"label": chosen[0]}
            prediction["probabilities"] = dict(zip(self.names, probabilities[row], strict=True))
            prediction["confidence"] = confidence[row]
            if threshold is not None:
                prediction["unsure"] = confidence[row] < threshold
            if prediction.get("unsure"):
                prediction["reason"] = REASONS[answers.reason[row]]
            yield prediction

    def as_examples(self, inputs: Inputs, answers: ClassAnswers) -> Examples[Classes]:
        labels = [tuple(self.chosen(row)) for row in self.decide(answers.probabilities)]
        rows = Examples.of(inputs, Classes(labels, self.multi_label))
        return rows.with_info("soft_label", answers.probabilities.astype(np.float32))

    def softened(self, rows: Examples[Classes], answers: ClassAnswers) -> Examples:
        half_way = (self.truth(rows.target.labels) + answers.probabilities) / 2
        return rows.with_info("soft_label", half_way)

    def label_to_explain(self, prediction: Prediction) -> str:
        return max(self.names, key=prediction["probabilities"].__getitem__)

    def shown_score(self, answers: ClassAnswers, label: str) -> np.ndarray:
        return answers.probabilities[:, self.names.index(label)]

    def score(self, rows: Examples[Classes], answers: ClassAnswers) -> Metrics:
        marked = Marked.of(self, rows.target, answers.probabilities)
        return marked.metrics(answers.confidence, rows.families)

    def row_results(self, rows: Examples[Classes], answers: ClassAnswers) -> np.ndarray:
        """Whether each row is right. One of a class that the model lacks never is."""
        return Marked.of(self, rows.target, answers.probabilities).is_right

    def claims(self, rows: Examples[Classes], answers: ClassAnswers) -> Claims:
        return Claims.of(answers.confidence, self.row_results(rows, answers), rows.families)

    def with_confidence(self, answers: ClassAnswers, change: ConfidenceChange) -> ClassAnswers:
        texts = np.arange(len(answers.confidence))
        return answers._replace(confidence=change(texts, answers.confidence))

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        return {
            "accuracy": second.metrics["accuracy"],
            **scores.paired_test(first.row_results, second.row_results, families),
            "classes": scores.f1_changes(first.metrics["per_class"], second.metrics["per_class"]),
        }

    def doubt(self, rows: Examples[Classes], answers: ClassAnswers) -> np.ndarray:
        gaps = self.truth(rows.target.labels) - answers.probabilities
        largest = (np.abs(gaps) if self.multi_label else gaps).max(axis=1)
        return np.where(self.row_results(rows, answers), 0, largest)

    def confused_pairs(
        self, rows: Examples[Classes], answers: ClassAnswers
    ) -> list[dict[str, Any]]:
        return Marked.of(self, rows.target, answers.probabilities).confused_pairs()

    def priorities(self, answers: ClassAnswers) -> Priorities:
        """Close calls, spread over the pairs of classes that they lie between."""
        likeliest_two = answers.probabilities.argsort()[:, -2:].tolist()
        groups = [frozenset(pair) if len(self.names) > 2 else None for pair in likeliest_two]
        return Priorities(self.closeness(answers.probabilities), groups)

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:

        return linear_baselines(self, data, solvers.sklearn_learners(self))
