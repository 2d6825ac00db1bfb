"""The labels of some rows. Each task has its own subclass of `Target`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.schema import KnownLabels

Label = TypeVar("Label")


@dataclass(frozen=True)
class Target(Generic[Label]):
    """The labels of some rows."""

    labels: list[Label]

    task: ClassVar[str]  # as `data.task` names it
    # What the readers make of each cell: a tuple of classes, a float, a string, or a pair of
    # spans and a tuple with any intent.
    kind: ClassVar[Literal["class", "number", "text", "spans", "none"]]
    key: ClassVar[str] = "label"  # in a line of JSON
    has_offsets: ClassVar[bool] = False  # so that it fits only that very form of the text
    repeats_may_differ: ClassVar[bool] = False  # as two people's ratings of one text do
    has_alternatives: ClassVar[bool] = False  # so that any of a text's labels is right
    numbers_matter: ClassVar[bool] = False  # so that texts with other numbers are no copies
    row_noun: ClassVar[str] = "row"  # what `size` counts
    unit_noun: ClassVar[str] = "text"  # what `overlap_units` gives

    @classmethod
    def from_labels(cls, labels: list[Any], multi_label: bool = False) -> Self:
        return cls(labels)

    def __add__(self, other: Self) -> Self:
        return replace(self, labels=self.labels + other.labels)

    def take(self, rows: Sequence[int]) -> Self:
        return replace(self, labels=[self.labels[row] for row in rows])

    # Storing

    def get_label(self, row: int, text: str) -> Any:
        """Return one row's label, in the form that a prediction has."""
        return self.labels[row]

    def to_record(self, row: int, text: str) -> dict[str, Any]:
        """Return one row's label as keys for a line of JSON."""
        return {self.key: self.labels[row]}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        return cls([row[cls.key] for row in records])

    def fingerprint_parts(self) -> Iterator[str]:
        """Yield strings that identify the labels. Runs store their digest, so they never change."""
        return map(repr, self.labels)

    # Checking

    def label_set(self) -> KnownLabels:
        return KnownLabels()

    def check(self, source: str) -> None:
        """Refuse labels that no model could be trained on."""

    def normalize_labels(
        self, settings: DataConfig, label_set: KnownLabels = KnownLabels()
    ) -> Self:
        """Clean the labels for training. Names in `label_set` keep that spelling."""
        return self

    def align_labels(self, source: str, label_set: KnownLabels) -> Self:
        """Convert the labels to the form and the spelling that a model has."""
        return self

    def check_unseen(self, label_set: KnownLabels, allow_unknown_labels: bool) -> None:
        """Warn of test labels that the model lacks, which count as mistakes."""

    @property
    def is_few_shot(self) -> bool:
        """Whether its classes have so few rows that pretrained knowledge matters most."""
        return False

    # Splitting

    def strata(self) -> Sequence[tuple[str, ...]]:
        """Return each row's strata, which every split should have in proportion."""
        return [()] * len(self.labels)

    def split_groups(self) -> np.ndarray | None:
        """Return each row's split group, or None to leave that to `split_groups.py`."""
        return None

    def hold_out(self, texts: Sequence[str], split: str, fraction: float) -> np.ndarray | None:
        """Return a mask of the rows for a split, or None to leave that to `sampling.py`."""
        return None

    def describe_hold_out(self) -> str | None:
        """Describe how `hold_out` chooses rows, if it does."""
        return None

    def size(self, texts: Sequence[str]) -> int:
        """Return the size of these texts, in the unit that `row_noun` names."""
        return len(texts)

    def overlap_units(self, texts: Iterable[str]) -> Iterator[str] | None:
        """Yield the units by which overlap with training is measured, or None for whole texts."""
        return None
