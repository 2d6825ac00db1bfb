"""What binary, multi-class and multi-label classification share as tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import TREES, EnsembleWeights
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import BaselineData, EvalResult, HeldOutOutputs, Prediction
from rnn_cli.tasks.baselines import linear_baselines
from rnn_cli.tasks.capabilities import (
    ConfidenceChange,
    ConfidenceOutcomes,
    Explains,
    HasConfidence,
    HasLinearMembers,
    HasTargetEncoding,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.classification import calibration, solvers
from rnn_cli.tasks.classification.confidence import REASONS, Confidence
from rnn_cli.tasks.classification.decisions import Decisions, DecodedClasses
from rnn_cli.tasks.classification.evaluation import ClassEvaluation
from rnn_cli.tasks.classification.formatter import ClassFormatter
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.logits import RawOutput, all_logits
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.tokens import TokenizedTexts


@dataclass(frozen=True)
class Classification(
    Decisions,
    HasConfidence[DecodedClasses],
    HasTargetEncoding[DecodedClasses],
    HasLinearMembers[DecodedClasses],
    SuggestsLabels[DecodedClasses],
    Explains[DecodedClasses],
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
    def formatter(self) -> ClassFormatter:
        return ClassFormatter(self)

    def training_module_type(self) -> Any:
        from rnn_cli.tasks.classification.network import ClassifierModule

        return ClassifierModule

    def targets(self, rows: Examples[Classes], inputs: ModelInputs) -> np.ndarray:
        targets = self.multi_hot(rows.target.labels).astype(np.float32)
        for row, info in enumerate(rows.info):
            if info.soft_label is not None:
                targets[row] = info.soft_label
        return self.to_output_columns(targets)

    @property
    def num_labels(self) -> int:
        return self.outputs

    def encode_labels(self, rows: Examples[Classes], tokens: TokenizedTexts) -> np.ndarray:
        return self.hard_targets(rows)

    def hard_targets(self, rows: Examples[Classes]) -> np.ndarray:
        return self.to_output_columns(self.multi_hot(rows.target.labels))

    def grad_hess(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = self.to_output_columns(self.probabilities(logits))
        return probabilities - targets, probabilities * (1 - probabilities)

    def row_weights(self, rows: Examples[Classes], settings: TrainingConfig) -> np.ndarray:
        """Return sample weights. With class weights, a row weighs as its rarest label."""
        if not settings.class_weights:
            return super().row_weights(rows, settings)
        y_true = self.multi_hot(rows.target.labels)
        rarity = 1 / np.maximum(y_true.sum(axis=0), 1).astype(np.float32)
        weights = np.maximum((y_true * rarity).max(axis=1), rarity.min())
        return weights / weights.mean()

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        return self.epoch_scores(rows, self.forward(network, inputs))

    def epoch_scores(self, rows: Examples[Classes], raw: RawOutput) -> dict[str, float | None]:
        """Return the validation loss, accuracy and micro-F1 of an epoch."""
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_accuracy", "val_micro_f1"))
        y_true = self.multi_hot(rows.target.labels)
        probabilities = self.probabilities(raw.logits)
        metrics = scores.classification_scores(y_true, self.decide(probabilities))
        return {
            "val_loss": self.log_loss(y_true, probabilities),
            "val_accuracy": metrics["accuracy"],
            "val_micro_f1": metrics["micro_f1"],
        }

    def fit_sparse(self, features: Any, rows: Examples[Classes], weights: np.ndarray) -> np.ndarray:
        return solvers.svm(features, self.hard_targets(rows), weights)

    def fit_dense(
        self, features: np.ndarray, rows: Examples[Classes], weights: np.ndarray
    ) -> np.ndarray:
        return solvers.logistic_regression(
            self, features, self.multi_hot(rows.target.labels), weights
        )

    def prior_ensemble_weights(self, members: Sequence[str], rows: int) -> EnsembleWeights:
        if TREES in members:  # which give true logits, as the network does
            return EnsembleWeights([0.5, 0.6])
        return EnsembleWeights(calibration.prior_weights(1 + len(members), rows / len(self.names)))

    def calibrate(
        self, held_out: HeldOutOutputs, prior: EnsembleWeights, allow_sharpening: bool
    ) -> tuple[Self, EnsembleWeights]:
        """Fit the ensemble weights, the thresholds and the confidence on held-out rows."""
        y_true = self.multi_hot(held_out.rows.target.labels)
        ensemble_weights = calibration.fit_ensemble_weights(
            self, all_logits(held_out), y_true, prior.weights
        )
        if not allow_sharpening:
            ensemble_weights.weights[0] = min(ensemble_weights.weights[0], 1.0)
        probabilities = self.probabilities(self.ensemble_output(held_out, ensemble_weights).logits)
        task = self.with_thresholds(probabilities, y_true)
        is_correct = (task.decide(probabilities) == y_true).all(axis=1)
        probability = task.decision_probability(probabilities)
        return replace(
            task, confidence=Confidence.fit(probability, held_out.raw.ood_signals, is_correct)
        ), ensemble_weights

    def decode(self, raw: RawOutput) -> DecodedClasses:
        probabilities = self.probabilities(raw.logits)
        probability = self.decision_probability(probabilities)
        return DecodedClasses(probabilities, *self.confidence.predict(probability, raw.ood_signals))

    def to_predictions(
        self, texts: Sequence[str], decoded: DecodedClasses, threshold: float | None
    ) -> Iterator[Prediction]:
        """Yield each text's label or labels, probabilities and confidence."""
        decisions = self.decide(decoded.probabilities).tolist()
        probabilities = decoded.probabilities.tolist()
        confidence = decoded.confidence.tolist()
        for row, text in enumerate(texts):
            chosen = self.selected_names(decisions[row])
            prediction: Prediction = {"text": text}
            prediction |= {"labels": chosen} if self.multi_label else {"label": chosen[0]}
            prediction["probabilities"] = dict(zip(self.names, probabilities[row], strict=True))
            prediction["confidence"] = confidence[row]
            if threshold is not None:
                prediction["unsure"] = confidence[row] < threshold
            if prediction.get("unsure"):
                prediction["reason"] = REASONS[decoded.reason[row]]
            yield prediction

    def to_examples(self, inputs: Inputs, decoded: DecodedClasses) -> Examples[Classes]:
        labels = [tuple(self.selected_names(row)) for row in self.decide(decoded.probabilities)]
        rows = Examples.from_inputs(inputs, Classes(labels, self.multi_label))
        return rows.with_info("soft_label", decoded.probabilities.astype(np.float32))

    def soften_labels(self, rows: Examples[Classes], decoded: DecodedClasses) -> Examples:
        half_way = (self.multi_hot(rows.target.labels) + decoded.probabilities) / 2
        return rows.with_info("soft_label", half_way)

    def label_to_explain(self, prediction: Prediction) -> str:
        return max(self.names, key=prediction["probabilities"].__getitem__)

    def shown_score(self, decoded: DecodedClasses, label: str) -> np.ndarray:
        return decoded.probabilities[:, self.names.index(label)]

    def score(self, rows: Examples[Classes], decoded: DecodedClasses) -> Metrics:
        evaluation = ClassEvaluation.from_decoded(self, rows.target, decoded)
        return evaluation.metrics(decoded.confidence, rows.split_groups)

    def row_results(self, rows: Examples[Classes], decoded: DecodedClasses) -> np.ndarray:
        """Return whether each row is right. One of a class that the model lacks never is."""
        return ClassEvaluation.from_decoded(self, rows.target, decoded).is_correct

    def confidence_outcomes(
        self, rows: Examples[Classes], decoded: DecodedClasses
    ) -> ConfidenceOutcomes:
        return ConfidenceOutcomes.from_rows(
            decoded.confidence, self.row_results(rows, decoded), rows.split_groups
        )

    def with_confidence(self, decoded: DecodedClasses, change: ConfidenceChange) -> DecodedClasses:
        texts = np.arange(len(decoded.confidence))
        return decoded._replace(confidence=change(texts, decoded.confidence))

    def compare(
        self, first: EvalResult, second: EvalResult, split_groups: np.ndarray
    ) -> dict[str, Any]:
        return {
            "accuracy": second.metrics["accuracy"],
            **scores.paired_test(first.row_results, second.row_results, split_groups),
            "classes": scores.f1_changes(first.metrics["per_class"], second.metrics["per_class"]),
        }

    def label_error_scores(self, rows: Examples[Classes], decoded: DecodedClasses) -> np.ndarray:
        gaps = self.multi_hot(rows.target.labels) - decoded.probabilities
        largest = (np.abs(gaps) if self.multi_label else gaps).max(axis=1)
        return np.where(self.row_results(rows, decoded), 0, largest)

    def confused_pairs(
        self, rows: Examples[Classes], decoded: DecodedClasses
    ) -> list[dict[str, Any]]:
        return ClassEvaluation.from_decoded(self, rows.target, decoded).confused_pairs()

    def priorities(self, decoded: DecodedClasses) -> Priorities:
        """Prioritize small margins, grouped by the two likeliest classes."""
        likeliest_two = decoded.probabilities.argsort()[:, -2:].tolist()
        groups = [frozenset(pair) if len(self.names) > 2 else None for pair in likeliest_two]
        return Priorities(self.uncertainty(decoded.probabilities), groups)

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:

        return linear_baselines(self, data, solvers.sklearn_estimators(self))
