"""What several tasks can do, but not all. A task inherits from each that it has."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError
from rnn_cli.tasks.base import Decoded, Prediction, Task
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.tasks.scores import effective_sample_size
from rnn_cli.text.tokens import TokenizedTexts

SLOPE_STEP = 1e-5
Capable = TypeVar("Capable", bound=Task)


def require(task: Task, capability: Callable[..., Capable], needed_by: str) -> Capable:
    """Return the task if it has that capability, or else refuse the command that needs it."""
    kind: Any = capability  # mypy takes no abstract class for a `type`
    if not isinstance(task, kind):
        noun = task.formatter.model_noun
        raise RnnError(f"{needed_by} does not apply to this {noun}. {kind.purpose}")
    return cast(Capable, task)


class ConfidenceOutcomes(NamedTuple):
    """Confidence and correctness of each prediction, for choosing a threshold."""

    confidence: np.ndarray
    is_correct: np.ndarray
    effective_fraction: float = 1.0  # effective sample size over the number of predictions

    @classmethod
    def from_rows(
        cls, confidence: np.ndarray, is_correct: np.ndarray, split_groups: np.ndarray
    ) -> "ConfidenceOutcomes":
        effective_fraction = (
            effective_sample_size(is_correct, split_groups) / len(is_correct)
            if len(is_correct)
            else 1.0
        )
        return cls(confidence, is_correct, effective_fraction)


# From the index of each prediction's text and its confidence, to its new confidence.
ConfidenceChange = Callable[[np.ndarray, np.ndarray], np.ndarray]


class HasConfidence(Task[Any, Decoded]):
    purpose = "It is for predictions that are either right or wrong."

    @abstractmethod
    def confidence_outcomes(self, rows: Examples, decoded: Decoded) -> ConfidenceOutcomes: ...

    @abstractmethod
    def with_confidence(self, decoded: Decoded, change: ConfidenceChange) -> Decoded: ...


class HasTargetEncoding(Task[Any, Decoded]):
    """Its labels can be counted for each n-gram."""

    @property
    @abstractmethod
    def num_labels(self) -> int: ...

    @abstractmethod
    def encode_labels(self, rows: Examples, tokens: TokenizedTexts) -> np.ndarray:
        """Encode the labels to be counted, as `LabelledTokens` has them."""


class HasLinearMembers(LogitTask[Decoded]):
    """Linear models can form an ensemble with its network."""

    @abstractmethod
    def fit_sparse(self, features: Any, rows: Examples, weights: np.ndarray) -> np.ndarray:
        """Fit a linear model on a sparse matrix, and return its (columns, outputs) weights."""

    @abstractmethod
    def fit_dense(self, features: np.ndarray, rows: Examples, weights: np.ndarray) -> np.ndarray:
        """Fit a linear model on centred vectors, whose last column is an unpenalized 1."""

    @abstractmethod
    def hard_targets(self, rows: Examples) -> np.ndarray:
        """Return the true labels as (rows, outputs), neither smoothed nor softened."""

    @abstractmethod
    def grad_hess(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss's gradient and Hessian by each logit, for boosting trees."""


class Priorities(NamedTuple):
    """Each text's priority for labelling, for `--pick`."""

    priority: np.ndarray  # from 0 for a clear case to 1 for a toss-up
    groups: Sequence[Any]  # picks are spread over these; None is in no group


class SuggestsLabels(Task[Any, Decoded]):
    """Its predictions can serve as labels, for picking, auditing and distilling."""

    purpose = "It is for classes, entities and ratings."

    @abstractmethod
    def to_examples(self, inputs: Inputs, decoded: Decoded) -> Examples:
        """Turn predictions into labelled rows, for a model to train on or a person to check."""

    @abstractmethod
    def soften_labels(self, rows: Examples, decoded: Decoded) -> Examples:
        """Move the rows' labels half way to a better model's predictions."""

    @abstractmethod
    def priorities(self, decoded: Decoded) -> Priorities: ...

    @abstractmethod
    def label_error_scores(self, rows: Examples, decoded: Decoded) -> np.ndarray:
        """Return how likely each row's label is wrong, up to 1, with 0 where the model agrees."""

    def confused_pairs(self, rows: Examples, decoded: Decoded) -> list[dict[str, Any]]:
        return []


class Explains(LogitTask[Decoded]):
    """It explains a prediction by leaving out each word in turn."""

    purpose = "It weighs the words behind one prediction for the whole text."
    options: ClassVar[tuple[str, ...]] = ("explain",)

    @abstractmethod
    def label_to_explain(self, prediction: Prediction) -> str: ...

    @abstractmethod
    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        """Return the score, for each text, in which a word's weight is a change."""

    @abstractmethod
    def shown_score(self, decoded: Decoded, label: str) -> np.ndarray:
        """Return that score as people read it, such as a probability, for each text."""

    def gradient_target(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        label = self.label_to_explain(prediction)
        steps = SLOPE_STEP * np.eye(self.outputs)
        logits = raw.logits.astype(float)
        rise = self.explained_score(logits + steps, label) - self.explained_score(logits, label)
        return self.formatter.explained_score_title(label), rise[None] / SLOPE_STEP
