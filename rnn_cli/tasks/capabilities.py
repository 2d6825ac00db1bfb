"""What several tasks can do, but not all. A task inherits from each that it has."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError
from rnn_cli.tasks.base import Answers, Prediction, Task
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.tasks.scores import independent_rows
from rnn_cli.text.tokens import Tokens

SLOPE_STEP = 1e-5
Capable = TypeVar("Capable", bound=Task)


def require(task: Task, capability: Callable[..., Capable], asked_for: str) -> Capable:
    """The task, if it has that capability. `asked_for` is the command or option that needs it."""
    kind: Any = capability  # mypy takes no abstract class for a `type`
    if not isinstance(task, kind):
        noun = task.display.model_noun
        raise RnnError(f"{asked_for} does not apply to this {noun}. {kind.purpose}")
    return cast(Capable, task)


class Claims(NamedTuple):
    """Answers that can be right or wrong. A threshold on confidence is chosen from these."""

    confidence: np.ndarray
    right: np.ndarray
    worth: float = 1.0  # of each, as evidence. Less where the claims of one family agree

    @classmethod
    def of(cls, confidence: np.ndarray, right: np.ndarray, families: np.ndarray) -> "Claims":
        worth = independent_rows(right, families) / len(right) if len(right) else 1.0
        return cls(confidence, right, worth)


# From the number of each answer's text and its confidence, to its new confidence.
ConfidenceChange = Callable[[np.ndarray, np.ndarray], np.ndarray]


class HasConfidence(Task[Any, Answers]):
    purpose = "It is for answers that are either right or wrong."

    @abstractmethod
    def claims(self, rows: Examples, answers: Answers) -> Claims: ...

    @abstractmethod
    def with_confidence(self, answers: Answers, change: ConfidenceChange) -> Answers: ...


class HasEvidence(Task[Any, Answers]):
    """Its labels can be counted for each n-gram."""

    @property
    @abstractmethod
    def tally_width(self) -> int: ...

    @abstractmethod
    def tallies(self, rows: Examples, tokens: Tokens) -> np.ndarray:
        """What is counted, as in `LabelledTokens`."""


class HasLinearPaths(LogitTask[Answers]):
    """Linear models can share the answer with its network."""

    @abstractmethod
    def fit_sparse(self, features: Any, rows: Examples, weights: np.ndarray) -> np.ndarray:
        """(columns, outputs): a linear model of a SciPy matrix, for the TF-IDF path."""

    @abstractmethod
    def fit_dense(self, features: np.ndarray, rows: Examples, weights: np.ndarray) -> np.ndarray:
        """The same for centred vectors. The last column is all 1, and has no penalty."""

    @abstractmethod
    def plain_targets(self, rows: Examples) -> np.ndarray:
        """(rows, outputs): the true labels, neither smoothed nor softened."""

    @abstractmethod
    def slopes(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's first and second derivative by each logit, for boosting trees."""


class Priorities(NamedTuple):
    """For `--pick`. Each is for one text."""

    worth: np.ndarray  # from 0 for a clear case to 1 for a toss-up
    groups: Sequence[Any]  # picks are spread over these; None is in no group


class SuggestsLabels(Task[Any, Answers]):
    """For picking, auditing and distilling."""

    purpose = "It is for classes, entities and ratings."

    @abstractmethod
    def as_examples(self, inputs: Inputs, answers: Answers) -> Examples:
        """The answers as labels, for another model to learn or for a person to check."""

    @abstractmethod
    def softened(self, rows: Examples, answers: Answers) -> Examples:
        """The rows, with their labels moved half way to a better model's answers."""

    @abstractmethod
    def priorities(self, answers: Answers) -> Priorities: ...

    @abstractmethod
    def doubt(self, rows: Examples, answers: Answers) -> np.ndarray:
        """(rows,): how unlikely each row's label looks, up to 1. 0 where the model agrees."""

    def confused_pairs(self, rows: Examples, answers: Answers) -> list[dict[str, Any]]:
        return []


class Explains(LogitTask[Answers]):
    """It explains a prediction by leaving out each word in turn."""

    purpose = "It weighs the words behind one prediction for the whole text."
    options: ClassVar[tuple[str, ...]] = ("explain",)

    @abstractmethod
    def label_to_explain(self, prediction: Prediction) -> str: ...

    @abstractmethod
    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        """(texts,): what a word's weight is a change in."""

    @abstractmethod
    def shown_score(self, answers: Answers, label: str) -> np.ndarray:
        """(texts,): the same as people read it, such as a probability."""

    def answer_weights(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        label = self.label_to_explain(prediction)
        steps = SLOPE_STEP * np.eye(self.outputs)
        logits = raw.logits.astype(float)
        rise = self.explained_score(logits + steps, label) - self.explained_score(logits, label)
        return self.display.explained_score_title(label), rise[None] / SLOPE_STEP
