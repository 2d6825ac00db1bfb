"""What every tabular format is read into."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

SAMPLE_ROWS = 1_000  # looked at to find the separator, the header and the columns
UNNAMED = re.compile(r"column \d+")  # what a column without a header is called


class Row(NamedTuple):
    number: int  # as the user would count it in their editor or spreadsheet
    cells: dict[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]  # read on demand; blank rows are among them
    delimiter: str | None = None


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
