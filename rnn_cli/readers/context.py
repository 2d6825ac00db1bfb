"""The context in which a labelled source is read, and the record of its dropped rows."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset
from rnn_cli.data.schema import Dialect, KnownLabels, Schema
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError, format_list, pluralize
from rnn_cli.readers.table import Row, Table

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("验证", "验证集"), "validation"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


class NoLabelsError(RnnError):
    """Raised for a source with no labelled row, such as a test split with withheld labels."""


class TaskReader(Protocol):
    """The part of a `TaskFactory` that the readers need."""

    target: type[Target]
    default_config: str | None

    def read(self, source: Any, reading: "ReadContext") -> Dataset: ...

    def before_split(self, dataset: Dataset, settings: DataConfig) -> Dataset: ...


@dataclass(frozen=True)
class ReadContext:
    """The settings, and the training file's schema and dialect, under which a source is read."""

    settings: DataConfig
    tasks: Mapping[str, TaskReader]
    # The training file's. They are None while that file itself is read.
    schema: Schema | None = None
    dialect: Dialect | None = None
    max_rows: int | None = None  # of each table, where a setting is only tried
    tables: dict[Path, Table] | None = None  # that are kept, for files that are read again
    other_targets: Sequence[str] = ()  # columns to pass over

    @property
    def task(self) -> str | None:
        return self.schema.task if self.schema else self.settings.task

    @property
    def label_kind(self) -> str | None:
        """Return the kind of label that the task expects, or None if the task is not known yet."""
        return self.tasks[self.task].target.kind if self.task else None

    @property
    def known(self) -> KnownLabels:
        return self.schema.labels if self.schema else KnownLabels()

    def task_for(self, label_kind: str) -> str:
        tasks = (name for name, task in self.tasks.items() if task.target.kind == label_kind)
        return self.task or next(tasks)

    def with_settings(self, **changes: Any) -> "ReadContext":
        return replace(self, settings=self.settings.model_copy(update=changes))

    def for_scoring(self, first: Dataset) -> "ReadContext":
        """Return the context for reading validation or test rows that go with a training set."""
        return self._after(first, first.train.target.label_set()).with_settings(time=None)

    def adding_to(self, first: Dataset) -> "ReadContext":
        """Return the context for reading more training rows, which may be multi-label."""
        labels = first.train.target.label_set()
        return self._after(first, labels._replace(multi_label=labels.multi_label or None))

    def _after(self, first: Dataset, labels: KnownLabels) -> "ReadContext":
        if self.schema and self.schema.columns:
            return self
        return replace(self, schema=replace(first.schema, labels=labels), dialect=first.dialect)


@dataclass(frozen=True)
class DroppedRows:
    """The rows of a table that are left out, by reason."""

    table_name: str
    numbers: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, row: Row) -> None:
        self.numbers[reason].append(row.number)

    @property
    def count(self) -> int:
        return sum(map(len, self.numbers.values()))

    def report(self, rows_kept: int) -> None:
        """Log the dropped rows by reason. Raise if no row was kept."""
        for reason, numbers in self.numbers.items():
            count = pluralize(len(numbers), "row")
            indices = format_list(sorted(numbers), 5)
            log.warning("%s: left out %s %s (at %s).", self.table_name, count, reason, indices)
        if not rows_kept:
            raise NoLabelsError(f"{self.table_name} has no labelled texts.")
