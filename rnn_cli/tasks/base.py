"""What every task must say for itself: how it is learnt, decoded, scored and saved.

What only some tasks can do is in `capabilities.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from rnn_cli.config.plan import Head
from rnn_cli.config.schema import Config, TrainingConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.features.familiarity import Familiarity
from rnn_cli.features.featurizer import ModelInputs
from rnn_cli.tasks.display import Display
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.vocabulary import Vocabulary

Answers = TypeVar("Answers")  # a task's predictions for many texts
Prediction = dict[str, Any]  # for one text, as `rnn predict --json` prints it


class RawOutput(NamedTuple):
    """What a model makes of some texts, before the task decodes it."""

    logits: np.ndarray  # (texts, outputs)
    familiarity: Familiarity
    offsets: Any = None  # for a tagger, whose logits are for each token: a `Ragged` of their places


class Blend(NamedTuple):
    """A model's logits are those of its paths, each times its share, plus the bias."""

    shares: list[float]  # the network's first
    bias: np.ndarray | float = 0.0


@dataclass(frozen=True)
class HeldOut:
    """What each path makes of rows that it did not learn."""

    rows: Examples
    logits: dict[str, np.ndarray]  # by the path's name, the network's first
    familiarity: Familiarity
    offsets: Any = None  # as in `RawOutput`

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        rows = reduce(add, (part.rows for part in parts))
        logits = {name: np.concatenate([p.logits[name] for p in parts]) for name in parts[0].logits}
        offsets = parts[0].offsets and reduce(add, (part.offsets for part in parts))
        return cls(rows, logits, Familiarity.joined([part.familiarity for part in parts]), offsets)

    def blended(self, blend: Blend) -> RawOutput:
        logits = np.tensordot(blend.shares, list(self.logits.values()), 1) + blend.bias
        return RawOutput(logits, self.familiarity, self.offsets)


class Judged(NamedTuple):
    """A model on some rows, to compare with another on the same."""

    metrics: Metrics
    row_results: np.ndarray


class Task(ABC, Generic[Answers]):
    name: ClassVar[str]
    epoch_score: ClassVar[str]  # the key in `epoch_scores` that chooses the epoch
    names: tuple[str, ...] = ()  # of its labels

    @classmethod
    @abstractmethod
    def from_rows(cls, rows: Examples) -> Self: ...

    @classmethod
    @abstractmethod
    def load(cls, document: dict[str, Any]) -> Self: ...

    @abstractmethod
    def save(self) -> dict[str, Any]:
        """For labels.json, beside the task's name."""

    @property
    @abstractmethod
    def display(self) -> Display: ...

    @abstractmethod
    def schema(self, columns: Sequence[Any]) -> ColumnSchema:
        """How to read more rows of this task, where the first came from these columns."""

    # Training

    @property
    @abstractmethod
    def head(self) -> Head: ...

    @property
    def outputs(self) -> int:
        """The width of the logits."""
        return self.head.units

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, counts: dict[str, int]
    ) -> Self:
        """With whatever its head needs to know of the training texts' tokens."""
        return self

    def with_head(self, head: Any) -> Self:
        """With whatever decoding needs of the trained layer's weights."""
        return self

    @abstractmethod
    def steps_to_learn(self, steps_in_an_epoch: int) -> int:
        """What `training.epochs: auto` aims at."""

    @abstractmethod
    def targets(self, rows: Examples, inputs: ModelInputs) -> np.ndarray | Ragged:
        """What the head should give."""

    def token_warnings(self, rows: Examples, tokens: Tokens) -> Iterator[str]:
        return iter(())

    def row_weights(self, rows: Examples, settings: TrainingConfig) -> np.ndarray:
        return np.ones(len(rows), np.float32)

    def loss_options(self, settings: TrainingConfig) -> dict[str, Any]:
        return {}

    def training_metrics(self, ops: Any) -> dict[str, Any]:
        """Functions of a batch's targets and outputs, by name. `ops` is `keras.ops`."""
        return {}

    @abstractmethod
    def epoch_scores(self, rows: Examples, raw: RawOutput) -> dict[str, float | None]:
        """`val_loss` and others, from the network's own logits. With no rows, each is None."""

    def epoch_merit(self, scores: dict[str, float | None]) -> float:
        """What chooses the epoch. Higher is better."""
        return scores[self.epoch_score] or 0

    @abstractmethod
    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        """Unless it `may_sharpen`, the rows may only lower the network's confidence."""

    # Predicting

    @abstractmethod
    def decode(self, raw: RawOutput) -> Answers: ...

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        """For an export: `decode` on `Traced` tensors, which is the same code where it can be."""
        answers: Any = self.decode(raw)
        return answers._asdict()

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        widths = {"logits": [self.outputs], "probabilities": [len(self.names)]}
        return ("batch", *widths.get(output, []))

    @abstractmethod
    def as_json(
        self, texts: Sequence[str], answers: Answers, threshold: float | None
    ) -> Iterator[Prediction]:
        """Below the `threshold`, an answer is unsure."""

    @abstractmethod
    def answer_weights(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        """For one text: the number that stands for its answer, and its slope by each logit."""

    # Judging
    @abstractmethod
    def score(self, rows: Examples, answers: Answers) -> Metrics: ...

    @abstractmethod
    def row_results(self, rows: Examples, answers: Answers) -> np.ndarray:
        """(rows, ...): what `difference` needs to know of each row."""

    @abstractmethod
    def difference(self, first: Judged, second: Judged) -> dict[str, Any]:
        """How much better the second model is on the same rows, with an interval and a p-value."""
