"""What binary, multi-class and multi-label classification share.

Logits and targets are (rows, outputs). Probabilities, truth and decisions are (rows, classes).
`probabilities`, `decide` and `decode` are also traced into an export's graph.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.data.examples import ColumnSchema, Examples
from rnn_cli.data.labels import label_names
from rnn_cli.features.featurizer import ModelInputs
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import (
    Blend,
    Claims,
    HeldOut,
    Judged,
    Prediction,
    Priorities,
    RawOutput,
    Task,
)
from rnn_cli.tasks.classification import calibration, solvers
from rnn_cli.tasks.classification.confidence import REASONS, Confidence
from rnn_cli.tasks.classification.display import ClassDisplay
from rnn_cli.tasks.classification.marking import Marked
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.tokens import Tokens

if TYPE_CHECKING:
    from rnn_cli.tasks.baselines import BaselineData


class ClassAnswers(NamedTuple):
    probabilities: np.ndarray  # (texts, classes)
    confidence: np.ndarray  # (texts,)
    reason: np.ndarray  # (texts,): the place among `REASONS` of what lowers it most


@dataclass(frozen=True)
class Classification(Task[ClassAnswers]):
    names: tuple[str, ...] = ()
    threshold: float = 0.5  # from which a label is given, where each is decided alone
    own_thresholds: Mapping[str, float] = field(default_factory=dict)  # of labels that have one
    confidence: Confidence = field(default_factory=Confidence)

    epoch_score = "val_micro_f1"  # with one label a text, that is accuracy
    multi_label: ClassVar[bool] = False

    @abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decide(self, probabilities: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """Probabilities or truth as (independent questions, possible answers)."""

    @abstractmethod
    def stated(self, truth: np.ndarray, probabilities: np.ndarray) -> Claims:
        """The probabilities that calibration is judged by, and whether each came true."""

    @abstractmethod
    def decision_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """(rows,): that a row's whole decision is right."""

    @abstractmethod
    def closeness(self, probabilities: np.ndarray) -> np.ndarray:
        """(rows,): from 0 for a clear decision to 1 for a toss-up."""

    def confusion_matrix(self, truth: np.ndarray, decided: np.ndarray) -> list[list[int]] | None:
        return None

    def with_thresholds(self, probabilities: np.ndarray, truth: np.ndarray) -> Self:
        """The task as it decides best on these rows."""
        return self

    @classmethod
    def from_rows(cls, rows: Examples) -> Self:
        return cls(label_names(rows))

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
    def thresholds(self) -> np.ndarray:
        """(classes,)"""
        return np.array([self.own_thresholds.get(name, self.threshold) for name in self.names])

    @property
    def display(self) -> ClassDisplay:
        return ClassDisplay(self)

    def schema(self, columns: Sequence[Any]) -> ColumnSchema:
        return ColumnSchema(columns, self.multi_label, self.names, "classification")

    def truth(self, labels: Sequence[tuple[str, ...]]) -> np.ndarray:
        column = {name: index for index, name in enumerate(self.names)}
        matrix = np.zeros((len(labels), len(self.names)), bool)
        for row, names in enumerate(labels):
            for name in names:
                matrix[row, column[name]] = True
        return matrix

    def by_output(self, by_class: np.ndarray) -> np.ndarray:
        """A binary head has no unit for the first class."""
        return by_class[:, -self.outputs :].astype(np.float32)

    def chosen(self, decided: Any) -> list[str]:
        """The names in one row of decisions or truth."""
        return [self.names[index] for index in np.flatnonzero(decided)]

    def targets(self, rows: Examples, inputs: ModelInputs) -> np.ndarray:
        if rows.soft_labels is None:
            return self.tallies(rows, inputs.whole)
        return self.by_output(np.reshape(rows.soft_labels, (len(rows), len(self.names))))

    def tallies(self, rows: Examples, tokens: Tokens) -> np.ndarray:
        return self.by_output(self.truth(rows.labels))

    def row_weights(self, rows: Examples, settings: TrainingConfig) -> np.ndarray:
        """With class weights, a row weighs as its rarest label; with no label, as the commonest."""
        if not settings.class_weights:
            return super().row_weights(rows, settings)
        truth = self.truth(rows.labels)
        rarity = 1 / np.maximum(truth.sum(axis=0), 1).astype(np.float32)
        weights = np.maximum((truth * rarity).max(axis=1), rarity.min())
        return weights / weights.mean()

    def loss_options(self, settings: TrainingConfig) -> dict[str, Any]:
        return {"label_smoothing": settings.label_smoothing}

    def training_metrics(self, ops: Any) -> dict[str, Any]:
        def is_right(targets: Any, outputs: Any) -> Any:
            if self.head.activation == "softmax":
                return ops.equal(ops.argmax(targets, axis=-1), ops.argmax(outputs, axis=-1))
            return ops.all(ops.equal(targets > 0.5, outputs > 0.5), axis=-1)

        return {"accuracy": is_right}

    def epoch_scores(self, rows: Examples, raw: RawOutput) -> dict[str, float | None]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_accuracy", "val_micro_f1"))
        truth = self.truth(rows.labels)
        probabilities = self.probabilities(raw.logits)
        found = scores.of_decisions(truth, self.decide(probabilities))
        return {
            "val_loss": self.log_loss(truth, probabilities),
            "val_accuracy": found["accuracy"],
            "val_micro_f1": found["micro_f1"],
        }

    def log_loss(self, truth: np.ndarray, probabilities: np.ndarray) -> float:
        return scores.cross_entropy(self.outcomes(truth), self.outcomes(probabilities))

    def fit_sparse(self, features: Any, rows: Examples, weights: np.ndarray) -> np.ndarray:
        return solvers.svm(features, self.by_output(self.truth(rows.labels)), weights)

    def fit_dense(self, features: np.ndarray, rows: Examples, weights: np.ndarray) -> np.ndarray:
        return solvers.logistic_regression(self, features, self.truth(rows.labels), weights)

    def expected_blend(self, paths: Sequence[str], rows: int) -> Blend:
        return Blend(calibration.expected_shares(len(paths), rows / len(self.names)))

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        truth = self.truth(held_out.rows.labels)
        blend = calibration.fit_blend(self, [*held_out.logits.values()], truth, expected.shares)
        if not may_sharpen:
            blend.shares[0] = min(blend.shares[0], 1.0)
        probabilities = self.probabilities(held_out.blended(blend).logits)
        task = self.with_thresholds(probabilities, truth)
        right = (task.decide(probabilities) == truth).all(axis=1)
        stated = task.decision_probability(probabilities)
        return replace(task, confidence=Confidence.fit(stated, held_out.familiarity, right)), blend

    def decode(self, raw: RawOutput) -> ClassAnswers:
        probabilities = self.probabilities(raw.logits)
        stated = self.decision_probability(probabilities)
        return ClassAnswers(probabilities, *self.confidence.of(stated, raw.familiarity))

    def as_json(
        self, texts: Sequence[str], answers: ClassAnswers, threshold: float | None
    ) -> Iterator[Prediction]:
        decisions = self.decide(answers.probabilities)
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

    def as_examples(self, texts: Sequence[str], answers: ClassAnswers) -> Examples:
        labels = [tuple(self.chosen(row)) for row in self.decide(answers.probabilities)]
        soft_labels = list(answers.probabilities.astype(np.float32))
        return Examples(list(texts), labels, self.multi_label, soft_labels=soft_labels)

    def softened(self, rows: Examples, answers: ClassAnswers) -> Examples:
        return replace(
            rows, soft_labels=list((self.truth(rows.labels) + answers.probabilities) / 2)
        )

    def label_to_explain(self, prediction: Prediction) -> str:
        return max(self.names, key=prediction["probabilities"].__getitem__)

    def against(self, rows: Examples, probabilities: np.ndarray) -> Marked:
        """A label that the model lacks becomes a class of probability 0."""
        unseen = sorted({name for names in rows.labels for name in names} - {*self.names})
        task = replace(self, names=(*self.names, *unseen))
        probabilities = np.pad(probabilities, [(0, 0), (0, len(unseen))])
        decided = task.decide(probabilities) & (np.arange(len(task.names)) < len(self.names))
        return Marked(task, task.truth(rows.labels), probabilities, decided)

    def score(self, rows: Examples, answers: ClassAnswers) -> Metrics:
        return self.against(rows, answers.probabilities).metrics(answers.confidence)

    def row_results(self, rows: Examples, answers: ClassAnswers) -> np.ndarray:
        """Whether each row is right. One of a class that the model lacks never is."""
        return self.against(rows, answers.probabilities).is_right

    def claims(self, rows: Examples, answers: ClassAnswers) -> Claims:
        return Claims(answers.confidence, self.row_results(rows, answers))

    def difference(self, first: Judged, second: Judged) -> dict[str, Any]:
        return {
            "accuracy": second.metrics["accuracy"],
            **scores.paired_test(first.row_results, second.row_results),
            "classes": scores.f1_changes(first.metrics["per_class"], second.metrics["per_class"]),
        }

    def doubt(self, rows: Examples, answers: ClassAnswers) -> np.ndarray:
        gaps = self.truth(rows.labels) - answers.probabilities
        return (np.abs(gaps) if self.multi_label else gaps).max(axis=1) * ~self.row_results(
            rows, answers
        )

    def confused_pairs(self, rows: Examples, answers: ClassAnswers) -> list[dict[str, Any]]:
        return self.against(rows, answers.probabilities).confused_pairs()

    def priorities(self, answers: ClassAnswers) -> Priorities:
        """Close calls, spread over the pairs of classes that they lie between."""
        likeliest_two = answers.probabilities.argsort()[:, -2:].tolist()
        groups = [frozenset(pair) if len(self.names) > 2 else None for pair in likeliest_two]
        return Priorities(self.closeness(answers.probabilities), groups)

    def baselines(self, data: "BaselineData") -> dict[str, Metrics]:
        from rnn_cli.tasks.baselines import linear_baselines

        return linear_baselines(self, data, solvers.sklearn_learners(self))
