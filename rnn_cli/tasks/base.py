"""The interface of a task: how it is trained, run, decoded, scored and saved.

Most tasks give logits in one pass, and so start from `logits.py`. What only some tasks can do is in
`capabilities.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, InputSizes, ModelSpec, build_model_spec
from rnn_cli.config.schema import Config, TrainingConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Examples
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs, OODSignals
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.tasks.formatter import ResultFormatter
from rnn_cli.tasks.scores import Metrics, bootstrap_interval, paired_bootstrap
from rnn_cli.tasks.train_set import TrainSet
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rnn_cli.model.training_module import TrainingModule
    from rnn_cli.system.onnx_model import OnnxModel

Raw = TypeVar("Raw")  # what a network makes of many texts, as a named tuple
Decoded = TypeVar("Decoded")  # the same once it is decoded
Prediction = dict[str, Any]  # for one text, as `rnn predict --json` prints it


def concatenate_outputs(parts: Sequence[Any]) -> Any:
    """Concatenate the named tuples of several chunks of texts, field by field."""
    first = parts[0]
    if isinstance(first, tuple):
        return type(first)(*map(concatenate_outputs, zip(*parts, strict=True)))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    return None if first is None else reduce(add, parts)


@dataclass(frozen=True)
class HeldOutOutputs(Generic[Raw]):
    """A model's outputs on rows that it was not trained on."""

    rows: Examples
    raw: Raw  # the network's
    ood_signals: OODSignals
    member_logits: dict[str, np.ndarray] = field(default_factory=dict)  # each ensemble member's

    @classmethod
    def concatenate(cls, parts: Sequence["HeldOutOutputs"]) -> "HeldOutOutputs":
        rows = reduce(add, (part.rows for part in parts))
        linear = {
            name: concatenate_outputs([part.member_logits[name] for part in parts])
            for name in parts[0].member_logits
        }
        ood_signals = concatenate_outputs([part.ood_signals for part in parts])
        return cls(rows, concatenate_outputs([part.raw for part in parts]), ood_signals, linear)


class EncodedExamples(NamedTuple):
    rows: Examples
    featurizer: Featurizer
    inputs: ModelInputs


class EvalResult(NamedTuple):
    """A model's metrics and per-row results, to compare with another's on the same rows."""

    metrics: Metrics
    row_results: np.ndarray


@dataclass(frozen=True)
class BaselineData:
    splits: DatasetSplits
    test: Examples
    settings: TrainingConfig
    featurizer: Featurizer

    @property
    def train_rows(self) -> Examples:
        """The rows that the run's final model was trained on."""
        return self.splits.labelled if self.settings.refit else self.splits.train


class Task(ABC, Generic[Raw, Decoded]):
    """A frozen dataclass, whose fields are what is fitted beside the network's weights."""

    name: ClassVar[str]
    featurizer_type: ClassVar[type[Featurizer]] = Featurizer
    options: ClassVar[tuple[str, ...]] = ()  # which of explain, threshold and top it takes
    names: tuple[str, ...] = ()  # of its labels

    @classmethod
    def from_rows(cls, rows: Examples) -> Self:
        return cls()

    @classmethod
    def reads(cls, document: dict[str, Any]) -> bool:
        """Return whether a labels.json is this class's."""
        return document["task"] == cls.name

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        kind: Any = cls
        return cls(**{each.name: document[each.name] for each in fields(kind)})

    def save(self) -> dict[str, Any]:
        """Return its fields for labels.json."""
        instance: Any = self
        return {"names": []} | asdict(instance)

    def files(self) -> Files:
        """Return the files that it stores in a run beside labels.json."""
        return {}

    def with_files(self, read: FileReader) -> Self:
        return self

    @property
    @abstractmethod
    def formatter(self) -> ResultFormatter: ...

    # Training

    @property
    @abstractmethod
    def head(self) -> HeadSpec: ...

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, train: Examples, counts: dict[str, int]
    ) -> Self:
        """Return the task with what its head needs to know of the training rows and tokens."""
        return self

    def build_spec(
        self, config: Config, sizes: InputSizes, vector_size: int | None = None
    ) -> ModelSpec:
        return build_model_spec(config, sizes, self.head, vector_size)

    def training_module_type(self) -> "type[TrainingModule]":
        """Return its `TrainingModule` class. This is the one method that loads TensorFlow."""
        from rnn_cli.model.training_module import SequentialModule

        return SequentialModule

    @abstractmethod
    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> TrainSet: ...

    def row_weights(self, rows: Examples, settings: TrainingConfig) -> np.ndarray:
        return np.ones(len(rows), np.float32)

    def auto_epochs(self, config: Config, rows: int, tokens: TokenizedTexts) -> float:
        """Return the epochs for `training.epochs: auto`. `tokens` are the labelled rows'."""
        steps_in_an_epoch = -(-rows // config.training.batch_size_for(rows))
        return self.target_steps(steps_in_an_epoch) / steps_in_an_epoch

    def target_steps(self, steps_in_an_epoch: int) -> int:
        return 420

    def token_warnings(self, rows: Examples, tokens: TokenizedTexts) -> Iterator[str]:
        return iter(())

    def with_weights(self, training_module: Any) -> Self:
        """Return the task with the trained weights that decoding needs."""
        return self

    def after_fit(
        self, network: Network, train: EncodedExamples, validation: EncodedExamples
    ) -> Self:
        """Return the task with whatever else it fits once the network is trained."""
        return self

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        """Return an epoch's `val_loss` and other scores, from the network alone."""
        key = self.formatter.primary_metric.key
        metrics = self.score(rows, self.decode(self.forward(network, inputs))) if len(rows) else {}
        signed_score = self.formatter.primary_metric.signed_score(metrics) if metrics else None
        return {
            "val_loss": metrics.get("loss", signed_score and -signed_score),
            f"val_{key}": metrics.get(key),
        }

    def epoch_score(self, scores: dict[str, float | None]) -> float:
        """Return the validation score that chooses the epoch. Higher is better."""
        primary_metric = self.formatter.primary_metric
        return primary_metric.signed_score(
            {primary_metric.key: scores[f"val_{primary_metric.key}"] or 0}
        )

    def sample_outputs(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        """Return sample outputs to show after an epoch. The rows are held out, if any are."""
        return []

    def prior_ensemble_weights(self, members: Sequence[str], rows: int) -> EnsembleWeights:
        """Return the default ensemble weights, for these members and so many training rows."""
        return EnsembleWeights([1 / (1 + len(members))] * (1 + len(members)))

    def calibrate(
        self, held_out: HeldOutOutputs[Raw], prior: EnsembleWeights, allow_sharpening: bool
    ) -> tuple[Self, EnsembleWeights]:
        """Fit the task's calibration and the ensemble weights on held-out outputs.

        Without `allow_sharpening`, the rows may only lower the network's confidence.
        """
        return self, prior

    def ensemble_output(
        self, held_out: HeldOutOutputs[Raw], ensemble_weights: EnsembleWeights
    ) -> Raw:
        """Combine the held-out outputs of the network and the other members."""
        return held_out.raw

    def extra_metrics(
        self, network: Network, featurizer: Featurizer, train_rows: Examples, scored: Examples
    ) -> dict[str, Any]:
        """Return what a finished run adds to its metrics, beside its scores on `scored`."""
        return {}

    # Predicting

    def with_option(self, name: str, value: Any) -> Self:
        """Return the task as it predicts under one of its `options`."""
        return self

    def explanation(self, network: Network, featurizer: Featurizer, text: str) -> dict[str, Any]:
        """Return the keys that `--explain` adds, if the task needs no leave-one-out to explain."""
        return {}

    @property
    def relative_cost(self) -> float:
        """The work of predicting a token, where one forward pass has 1."""
        return 1

    def count_skipped(self, raw: Raw) -> int:
        """Return how many of these texts were too long to predict."""
        return 0

    @abstractmethod
    def forward(self, network: Network, inputs: ModelInputs) -> Raw:
        """Compute the raw output, in any number of passes through the network."""

    @abstractmethod
    def decode(self, raw: Raw) -> Decoded: ...

    def decode_in_export(self, raw: Raw, decision: "OnnxModel | None") -> Decoded:
        """Decode in an export's script, which has the `decision_graph` but no compiled kernels."""
        return self.decode(raw)

    def decision_graph(self, takes_similarity: bool) -> bytes | None:
        """Return `decode` as an ONNX graph, for an export."""
        return None

    def to_predictions(
        self, texts: Sequence[str], decoded: Decoded, threshold: float | None
    ) -> Iterator[Prediction]:
        """Yield each text's prediction as a dict. Below `threshold`, it is marked unsure."""
        columns: Any = decoded
        for text, *values in zip(texts, *(column.tolist() for column in columns), strict=True):
            yield {"text": text} | dict(zip(columns._fields, values, strict=True))

    @abstractmethod
    def gradient_target(self, raw: Raw, prediction: Prediction) -> tuple[str, np.ndarray]:
        """Name the score that `rnn inspect` differentiates, and return its output weights."""

    def inspection_extras(self, network: Network, inputs: ModelInputs) -> dict[str, Any]:
        """Return the keys that `rnn inspect` adds for one text."""
        return {}

    # Evaluating

    @abstractmethod
    def row_results(self, rows: Examples, decoded: Decoded) -> np.ndarray:
        """Return what `statistic` needs to know of each row, as (rows, ...)."""

    def statistic(self, row_results: np.ndarray) -> float:
        """Compute the score by which two models are compared."""
        return float(row_results.mean())

    def score(self, rows: Examples, decoded: Decoded) -> Metrics:
        results = self.row_results(rows, decoded)
        key = self.formatter.primary_metric.key
        interval = bootstrap_interval(self.statistic, results, rows.split_groups)
        return {"examples": len(rows), key: self.statistic(results), f"{key}_interval": interval}

    def compare(
        self, first: EvalResult, second: EvalResult, split_groups: np.ndarray
    ) -> dict[str, Any]:
        """Return the second model's gain on the same rows, with an interval and a p-value."""
        test = paired_bootstrap(self.statistic, first.row_results, second.row_results, split_groups)
        return {self.formatter.comparison_metric.key: self.statistic(second.row_results), **test}

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        """Fit simpler models on the same rows, and return their metrics by JSON key."""
        return {}
