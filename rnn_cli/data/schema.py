"""The two values that say how rows are read. A run stores both.

They are apart because a file that is saved again may change its dialect, but not its meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

TEXT = "text"
PAIR = "pair"
# What a row or a prediction may hold beside its inputs. No input may have one of these keys.
TAKEN_KEYS = {
    *(TEXT, PAIR, "part", "group", "time", "row", "file", "unread", "targets", "running"),
    *("label", "labels", "probabilities", "confidence", "unsure", "reason", "entities"),
    *("value", "low", "high", "known_share", "read", "ignored", "cut", "explained_label"),
    *("pair_read", "pair_ignored", "pair_cut"),
    *("explanation", "pair_explanation", "column_explanation", "output", "alternatives"),
}

Role = Literal["text", "pair", "input", "label", "intent", "group", "time", "part", "unused"]


@dataclass(frozen=True)
class Dialect:
    """How one file is written. None stands for what does not apply, or is not known yet."""

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: bool | None = None  # whether double quotes enclose cells
    header: int | None = None  # the number of its row; 0 if there is none
    sheet: str | None = None
    offsets: str | None = None  # what spans' offsets count
    # By the key of each column: "point" or "comma", and "dmy", "mdy" or "ymd".
    decimal_marks: Mapping[str, str] = field(default_factory=dict)
    date_orders: Mapping[str, str] = field(default_factory=dict)


class Column(NamedTuple):
    name: str  # as its file has it. Without a header, that is its position, as in "column 2"
    role: Role
    # An input is a number, a date or a category. A label is a class, a number, spans or a text.
    kind: str = "text"
    unit: str = ""  # the words around a number
    input_key: str = ""

    @property
    def key(self) -> str:
        """Its name in a row of JSON, whatever a file calls it."""
        return self.input_key or self.role


class KnownLabels(NamedTuple):
    """What the training rows were labelled with."""

    classes: Sequence[str] = ()
    multi_label: bool | None = None
    span_types: Sequence[str] = ()


@dataclass(frozen=True)
class Schema:
    """What a run's rows mean."""

    task: str
    columns: tuple[Column, ...] = ()
    labels: KnownLabels = KnownLabels()

    def with_role(self, *roles: Role) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def names(self, *roles: Role) -> list[str]:
        return [column.name for column in self.with_role(*roles)]

    @property
    def input_keys(self) -> list[str]:
        """The keys of a row to predict for."""
        return [TEXT, *(column.key for column in self.with_role("pair", "input"))]

    def by_keys(self) -> Self:
        """Return the schema of its inputs, as a row of JSON names them."""
        others = (column._replace(name=column.key) for column in self.with_role("pair", "input"))
        return replace(self, columns=(Column(TEXT, "text"), *others))

    def plus(self, columns: Sequence[Column]) -> Self:
        return replace(self, columns=(*self.columns, *columns))

    def as_json(self) -> dict[str, Any]:
        columns = [column._asdict() for column in self.columns]
        return asdict(self) | {"columns": columns, "labels": self.labels._asdict()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        columns = tuple(Column(**column) for column in document["columns"])
        return cls(document["task"], columns, KnownLabels(**document["labels"]))


def input_key(name: str, other_names: Sequence[str]) -> str:
    """Return a JSON key for a column that collides with no prediction key and no other column."""
    key = name
    while key in TAKEN_KEYS or (key != name and key in other_names):
        key = f"input_{key}"
    return key
