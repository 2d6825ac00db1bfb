"""What a kind of label must do, so that rows can be joined, checked, split and stored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from rnn_cli.config.schema import DataConfig, TaskName
from rnn_cli.data.identity import unguarded


class ColumnSchema(NamedTuple):
    """How the training data was read, for the data that goes with it."""

    columns: Sequence[Any] = ()  # for its texts, then its labels: each a name or a list of them
    multi_label: bool | None = None
    classes: Sequence[str] = ()
    task: str | None = None
    span_types: Sequence[str] = ()
    # Its `data.offsets` or `data.decimal_mark`, for a later file that could be read either way.
    notation: str | None = None
    pair: str | None = None  # the second text's column
    side_columns: Sequence[dict[str, Any]] = ()  # from `data.columns`, as `SideColumn` has them


class Target(ABC):
    """The labels of some rows."""

    task: ClassVar[TaskName]
    points_into_text: ClassVar[bool] = False  # so that it fits only that very form of the text
    repeats_may_differ: ClassVar[bool] = False  # as two people's ratings of one text do
    has_consecutive_rows: ClassVar[bool] = False  # so that each part of a split is one stretch
    part_noun: ClassVar[str] = "text"  # what `recognisable_parts` gives

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def take(self, rows: Sequence[int]) -> Self: ...

    @abstractmethod
    def answer(self, row: int, text: str) -> Any:
        """One row's label, in the form that a prediction has."""

    @abstractmethod
    def record(self, row: int, text: str) -> dict[str, Any]:
        """The same as keys for a line of JSON."""

    @classmethod
    @abstractmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self: ...

    @abstractmethod
    def fingerprint_parts(self) -> Iterator[str]:
        """Runs store their digest, so these never change."""

    @abstractmethod
    def schema(self) -> ColumnSchema: ...

    @abstractmethod
    def strata(self) -> Sequence[tuple[str, ...]]:
        """For each row, names for what every part of a split should have its share of."""

    @abstractmethod
    def check(self, source: str) -> None:
        """Refuses labels that nothing could be learnt from."""

    def recognisable_parts(self, texts: Iterable[str]) -> Iterator[str] | None:
        """What shows that a model has learnt these texts, if that is not the whole rows."""
        return None

    def tidied(self, settings: DataConfig, known: ColumnSchema) -> Self:
        """Ready to be learnt. Names that are `known` keep that spelling."""
        return self

    def conformed(self, source: str, known: ColumnSchema) -> Self:
        """In the form and the spelling of the labels that a model has."""
        return self

    def check_known(self, known: ColumnSchema, may_be_foreign: bool) -> None:
        """Of test rows, in which a name that the model lacks counts as a mistake."""
        return

    def unguarded(self, texts: Sequence[str]) -> tuple[list[str], Self]:
        """The texts without the apostrophe that guards a CSV cell, and their labels."""
        return list(map(unguarded, texts)), self

    @property
    def has_few_of_each(self) -> bool:
        """Whether its classes have so few rows that knowledge from elsewhere matters most."""
        return False
