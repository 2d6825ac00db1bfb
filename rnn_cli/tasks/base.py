"""What every task says for itself: how it is learnt, run, decoded, scored and saved.

Most tasks give logits in one pass, and so start from `logits.py`. What only some tasks can do is
in `capabilities.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from rnn_cli.config.plan import Head, InputSizes, Plan, plan_network
from rnn_cli.config.schema import Config, TrainingConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import Familiarity, ModelInputs
from rnn_cli.features.running import Network
from rnn_cli.linear.base import Blend
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.tasks.display import Display
from rnn_cli.tasks.scores import Metrics, bootstrap_interval, paired_bootstrap
from rnn_cli.tasks.train_set import TrainSet
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rnn_cli.model.learner import Learner
    from rnn_cli.system.onnx_model import OnnxModel

Raw = TypeVar("Raw")  # what a network makes of many texts, as a named tuple
Answers = TypeVar("Answers")  # the same once it is decoded
Prediction = dict[str, Any]  # for one text, as `rnn predict --json` prints it


def joined(parts: Sequence[Any]) -> Any:
    """The named tuples of several lots of texts as one, field by field."""
    first = parts[0]
    if isinstance(first, tuple):
        return type(first)(*map(joined, zip(*parts, strict=True)))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    return None if first is None else reduce(add, parts)


@dataclass(frozen=True)
class HeldOut(Generic[Raw]):
    """What a model makes of rows that it did not learn."""

    rows: Examples
    raw: Raw  # the network's
    familiarity: Familiarity
    linear: dict[str, np.ndarray] = field(default_factory=dict)  # each linear path's logits

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        rows = reduce(add, (part.rows for part in parts))
        linear = {name: joined([part.linear[name] for part in parts]) for name in parts[0].linear}
        familiarity = joined([part.familiarity for part in parts])
        return cls(rows, joined([part.raw for part in parts]), familiarity, linear)


class Encoded(NamedTuple):
    rows: Examples
    featurizer: Featurizer
    inputs: ModelInputs


class Judged(NamedTuple):
    """A model on some rows, to compare with another on the same."""

    metrics: Metrics
    row_results: np.ndarray


@dataclass(frozen=True)
class BaselineData:
    corpus: Corpus
    test: Examples
    settings: TrainingConfig
    featurizer: Featurizer

    @property
    def learnt_rows(self) -> Examples:
        """The rows that the run's final model was trained on."""
        return self.corpus.labelled if self.settings.refit else self.corpus.train


class Task(ABC, Generic[Raw, Answers]):
    """A frozen dataclass. Its fields are what it has learnt beside the network's weights."""

    name: ClassVar[str]
    featurizer_type: ClassVar[type[Featurizer]] = Featurizer
    options: ClassVar[tuple[str, ...]] = ()  # which of explain, threshold and top it takes
    names: tuple[str, ...] = ()  # of its labels

    @classmethod
    def from_rows(cls, rows: Examples) -> Self:
        return cls()

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        kind: Any = cls
        return cls(**{each.name: document[each.name] for each in fields(kind)})

    def save(self) -> dict[str, Any]:
        """For labels.json, beside the task's name."""
        own: Any = self
        return {"names": []} | asdict(own)

    def files(self) -> Files:
        """What it keeps in a run beside labels.json."""
        return {}

    def with_files(self, read: FileReader) -> Self:
        return self

    @property
    @abstractmethod
    def display(self) -> Display: ...

    # Training

    @property
    @abstractmethod
    def head(self) -> Head: ...

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, train: Examples, counts: dict[str, int]
    ) -> Self:
        """With whatever its head needs to know of the training rows, and of their tokens."""
        return self

    def plan(self, config: Config, sizes: InputSizes, vector_size: int | None = None) -> Plan:
        return plan_network(config, sizes, self.head, vector_size)

    def learner_type(self) -> "type[Learner]":
        """Its Keras side. This is the one method that loads TensorFlow."""
        from rnn_cli.model.learner import SequentialLearner

        return SequentialLearner

    @abstractmethod
    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> TrainSet: ...

    def row_weights(self, rows: Examples, settings: TrainingConfig) -> np.ndarray:
        return np.ones(len(rows), np.float32)

    def automatic_epochs(self, config: Config, rows: int, tokens: Tokens) -> float:
        """What `training.epochs: auto` aims at. `tokens` are those of the labelled rows."""
        steps_in_an_epoch = -(-rows // config.training.batch_size_for(rows))
        return self.steps_to_learn(steps_in_an_epoch) / steps_in_an_epoch

    def steps_to_learn(self, steps_in_an_epoch: int) -> int:
        return 420

    def token_warnings(self, rows: Examples, tokens: Tokens) -> Iterator[str]:
        return iter(())

    def with_weights(self, learner: Any) -> Self:
        """With whatever decoding needs of its `Learner` as that now stands."""
        return self

    def after_fit(self, network: Network, learnt: Encoded, validation: Encoded) -> Self:
        """With whatever else it learns, once the network is trained."""
        return self

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        """An epoch's `val_loss` and other scores, from the network alone. None without rows."""
        key = self.display.headline.key
        metrics = self.score(rows, self.decode(self.run(network, inputs))) if len(rows) else {}
        merit = self.display.headline.merit(metrics) if metrics else None
        return {"val_loss": metrics.get("loss", merit and -merit), f"val_{key}": metrics.get(key)}

    def epoch_merit(self, scores: dict[str, float | None]) -> float:
        """What chooses the epoch. Higher is better."""
        headline = self.display.headline
        return headline.merit({headline.key: scores[f"val_{headline.key}"] or 0})

    def examples(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        """Lines to show after each epoch. The rows are held out, if any are."""
        return []

    def expected_blend(self, paths: Sequence[str], rows: int) -> Blend:
        """What usually works, beside linear paths of these names that learnt so many rows."""
        return Blend([1 / (1 + len(paths))] * (1 + len(paths)))

    def calibrated(
        self, held_out: HeldOut[Raw], expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        """Unless it `may_sharpen`, the rows may only lower the network's confidence."""
        return self, expected

    def blended(self, held_out: HeldOut[Raw], blend: Blend) -> Raw:
        return held_out.raw

    def findings(
        self, network: Network, featurizer: Featurizer, learnt: Examples, scored: Examples
    ) -> dict[str, Any]:
        """What a finished run adds to its result, beside its scores on the `scored` rows."""
        return {}

    # Predicting

    def with_option(self, name: str, value: Any) -> Self:
        """Return the task as it predicts under one of its `options`."""
        return self

    def explanation(self, network: Network, featurizer: Featurizer, text: str) -> dict[str, Any]:
        """Return the keys that `--explain` adds, if the task needs no leave-one-out to explain."""
        return {}

    def check_inputs(self, featurizer: Featurizer, inputs: Inputs) -> None:
        """Raises a `RowError` for a row that it cannot answer."""

    @abstractmethod
    def run(self, network: Network, inputs: ModelInputs) -> Raw:
        """It may take any number of passes through the network."""

    @abstractmethod
    def decode(self, raw: Raw) -> Answers: ...

    def decode_in_export(self, raw: Raw, decision: "OnnxModel | None") -> Answers:
        """For an export's script, which has the `decision_graph` but no compiled kernels."""
        return self.decode(raw)

    def decision_graph(self, takes_similarity: bool) -> bytes | None:
        """`decode` as an ONNX graph, for an export."""
        return None

    def as_json(
        self, texts: Sequence[str], answers: Answers, threshold: float | None
    ) -> Iterator[Prediction]:
        """Below the `threshold`, an answer is unsure."""
        columns: Any = answers
        for text, *values in zip(texts, *(column.tolist() for column in columns), strict=True):
            yield {"text": text} | dict(zip(columns._fields, values, strict=True))

    @abstractmethod
    def answer_weights(self, raw: Raw, prediction: Prediction) -> tuple[str, np.ndarray]:
        """For one text: the number that stands for its answer, and its slope by each output."""

    def inspected(self, network: Network, inputs: ModelInputs) -> dict[str, Any]:
        """What `rnn inspect` adds for one text."""
        return {}

    # Judging

    @abstractmethod
    def row_results(self, rows: Examples, answers: Answers) -> np.ndarray:
        """(rows, ...): what `statistic` needs to know of each row."""

    def statistic(self, row_results: np.ndarray) -> float:
        """The score by which two models are compared."""
        return float(row_results.mean())

    def score(self, rows: Examples, answers: Answers) -> Metrics:
        results = self.row_results(rows, answers)
        key = self.display.headline.key
        interval = bootstrap_interval(self.statistic, results, rows.families)
        return {"examples": len(rows), key: self.statistic(results), f"{key}_interval": interval}

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        """How much better the second model is on the same rows, with an interval and a p-value."""
        found = paired_bootstrap(self.statistic, first.row_results, second.row_results, families)
        return {self.display.compared.key: self.statistic(second.row_results), **found}

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        """Fit simpler models on the same rows, and return their metrics by JSON key."""
        return {}
