"""What every tabular format is read into."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

IN_MEMORY = "in-memory data"  # the name of a table that no file holds
SAMPLE_ROWS = 1_000  # looked at to find the separator, the header and the columns
UNNAMED = re.compile(r"column \d+")  # what a column without a header is called


class Unusable(str):
    """An empty cell that says why: a row with one for its text or label is never learnt."""

    reason: str

    @classmethod
    def because(cls, reason: str) -> "Unusable":
        cell = cls()
        cell.reason = reason
        return cell


UNANNOTATED = Unusable.because("not annotated")
ERROR_CELL = Unusable.because("with an error cell such as #N/A")


class Row(NamedTuple):
    number: int  # as a spreadsheet would show it
    cells: dict[str, Any]
    file: str | None = None  # if the table is put together from several


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]  # read on demand; blank rows are among them
    delimiter: str | None = None
    is_made_up: bool = False  # whether the columns are ours, for a format that has none
    reserved: Sequence[str] = ()  # columns that split the rows, and so hold no text or label
    parts: dict[str, Any] | None = None  # tables, in place of rows, by their names in the file


def cell_text(value: Any) -> str:
    """A cell as its writer saw it: a spreadsheet stores 1 as 1.0, and pandas nothing as NaN."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def is_blank(values: Any) -> bool:
    return not any(cell_text(value).strip() for value in values)


def class_named(value: Any, names: list[str] | None) -> Any:
    """A Hugging Face `ClassLabel` stores a number, and -1 for a row without a label."""
    if names and isinstance(value, list):
        return [class_named(item, names) for item in value]
    if not names or not isinstance(value, int) or value >= len(names):
        return value
    return names[value] if value >= 0 else UNANNOTATED
