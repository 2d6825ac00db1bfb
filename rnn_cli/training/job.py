"""What a workflow hands to training."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from rnn_cli.config.schema import Config
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.tasks.base import Task


class WeightedRows(NamedTuple):
    rows: Examples
    weights: np.ndarray  # (rows,), where a row of the user's has 1


class ExtraRows(ABC):
    """Weighted rows to train on beside the user's. They are never held out."""

    # Whether the vocabulary, the features and the linear models are fitted on them too. If not,
    # only the network is.
    is_supervised: ClassVar[bool] = True

    @property
    @abstractmethod
    def texts(self) -> list[str]: ...

    @abstractmethod
    def label(self, train_rows: Examples) -> WeightedRows:
        """Label the texts. The labels may depend on `train_rows`, but on no held-out row."""


@dataclass(frozen=True)
class FixedRows(ExtraRows):
    """Extra rows whose labels are known in advance. Each has a weight of 1."""

    rows: Examples

    @property
    def texts(self) -> list[str]:
        return self.rows.texts

    def label(self, train_rows: Examples) -> WeightedRows:
        return WeightedRows(self.rows, np.ones(len(self.rows), np.float32))


@dataclass(frozen=True)
class Job:
    config: Config
    task: Task
    splits: DatasetSplits  # training never reads its test split
    encoder: PretrainedEncoder | None = None
    extra_rows: ExtraRows | None = None
    # False if the validation labels went into the extra rows. The validation rows then cannot
    # choose the epoch, and may only lower the model's confidence.
    validation_is_independent: bool = True

    @property
    def has_unsupervised_rows(self) -> bool:
        return self.extra_rows is not None and not self.extra_rows.is_supervised
