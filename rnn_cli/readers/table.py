"""The table that every format is read into: rows of cells, by column name."""

import ast
import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeGuard

from rnn_cli.data.schema import Dialect

IN_MEMORY = "in-memory data"  # the name of a table that no file holds
SAMPLE_ROWS = 1_000  # looked at to find the separator, the header and the columns
UNNAMED = re.compile(r"column \d+")  # what a column without a header is called
MAX_PRINTED_LENGTH = 100_000
HOW_TO_CONVERT = (
    "Convert it to CSV with the header text,label, or to JSON Lines with a line for each text, as "
    'in {"text": "Great film", "label": "pos"} or {"text": "to Oslo", "entities": [[3, 7, "city"]]}'
)

# A list of quoted labels or of numbers, as JSON, Python or NumPy prints it into a cell.
_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+(?:\.\d*)?|True|False|true|false)"""
_PRINTED_LIST = re.compile(rf"\[(?>\s*(?:{_ITEM})\s*,?)*\s*\]")


class Unusable(str):
    """An empty cell with a reason. A row with one as its text or label is left out."""

    reason: str

    @classmethod
    def because(cls, reason: str) -> "Unusable":
        cell = cls()
        cell.reason = reason
        return cell


UNANNOTATED = Unusable.because("not annotated")
UNLABELLED = Unusable.because("without a label")
ERROR_CELL = Unusable.because("with an error cell such as #N/A")


class Row(NamedTuple):
    number: int  # as a spreadsheet would show it
    cells: dict[str, Any]
    file: str | None = None  # if the table is put together from several


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Iterable[Row]  # a list, or read on demand; blank rows are among them
    dialect: Dialect = Dialect()
    has_generated_columns: bool = False  # for a format that has no columns
    parts: dict[str, Any] | None = None  # tables, in place of rows, by their names in the file

    def cells(self, column: str) -> list[Any]:
        return [row.cells.get(column) for row in self.rows]

    def filled(self, column: str) -> list[str]:
        return [text for cell in self.cells(column) if (text := cell_text(cell).strip())]


def evenly_spaced(items: Sequence[Any], max_count: int = SAMPLE_ROWS) -> Sequence[Any]:
    return items[:: len(items) // max_count + 1]


@lru_cache(maxsize=256)  # every row of a JSON file names its columns again
def name_key(name: str) -> str:
    """Normalize a column name, ignoring case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]", "", name.casefold())


def column_called(columns: Sequence[str], name: str) -> str | None:
    alike = (column for column in columns if name_key(column) == name_key(name))
    return name if name in columns else next(alike, None)


def cell_text(value: Any) -> str:
    """Return a cell as its writer saw it: 1.0 as "1", and NaN or None as ""."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, or pandas's NA or NaT."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_blank(values: Iterable[Any]) -> bool:
    return not any(cell_text(value).strip() for value in values)


def is_list_of_strings(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def parse_printed(cell: Any) -> Any:
    """Parse a list or a dict that was printed into a cell. Any other cell is returned unchanged."""
    text = cell.strip() if isinstance(cell, str) else ""
    if not text.startswith(("[", "{")):
        return cell
    if _PRINTED_LIST.fullmatch(text):
        with suppress(ValueError):
            return json.loads(text)
        return ["".join(groups) for groups in re.findall(_ITEM, text)]
    if text.startswith(("{", "[{", "[[", "[(")) and len(text) < MAX_PRINTED_LENGTH:
        for parse in (json.loads, ast.literal_eval):  # the second reads values, and runs nothing
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return sorted(value) if isinstance(value := parse(text), set) else value
    return cell


def decode_bytes(value: Any) -> Any:
    """Decode a cell of UTF-8 bytes, or a list of them."""
    if isinstance(value, list):
        return list(map(decode_bytes, value))
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeError:
        return Unusable.because("with bytes that are not UTF-8 text")


def class_id_to_name(value: Any, names: list[str] | None) -> Any:
    """Replace a Hugging Face `ClassLabel` id by its name. -1 marks an unannotated row."""
    if names and isinstance(value, list):
        return [class_id_to_name(item, names) for item in value]
    if not names or not isinstance(value, int) or value >= len(names):
        return value
    return names[value] if value >= 0 else UNANNOTATED
