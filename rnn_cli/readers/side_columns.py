"""A column beside the text: whether it holds numbers, dates or categories, and their values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from rnn_cli.data.identity import unguarded
from rnn_cli.errors import RnnError
from rnn_cli.readers.dates import has_day_first, seconds_of, telling_dates

SAMPLE = 2_000
MANY_MARKED = 20
MOSTLY = 0.8  # of the filled cells
MISSING = ("", "n/a", "na", "nan", "null", "none", "-", "?")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,']\d+| \d{3}\b)*|\.\d+)(?:e[-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[,' ]\d{3})+|\d*)(?:\.\d+)?(?:e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d+)(?:,\d+)?(?:e[-+]?\d+)?")
_DATE = re.compile(r"\d{4}[-/年]\d|\d[./-] ?\d\d?[./-] ?\d|[a-z]{3}.*\b\d{4}|\d-[a-z]{3}-\d")


class SideColumn(NamedTuple):
    name: str  # as the table has it
    kind: Literal["number", "date", "category"]
    unit: str = ""  # the words around a number
    has_decimal_comma: bool = False
    day_first: bool = False

    def described(self) -> str:
        return f"{self.name!r} ({self.kind})"

    def numbers(self, cells: Sequence[str]) -> np.ndarray:
        """A date is in seconds. NaN stands for a blank, and for a cell of another kind or unit."""
        distinct = set(cells)
        if self.kind == "date":
            day_first, month_first = map(bool, telling_dates(distinct))
            own = self._replace(day_first=_borne_out(day_first, month_first, self.day_first))
            values = {cell: own._seconds(cell) for cell in distinct}
        else:
            parts = {cell: _number_and_unit(plain(cell)) for cell in distinct}
            commas, points = _decimal_marks({digits for digits, _ in parts.values()})
            # One odd cell tells nothing.
            has_comma = _borne_out(commas > 1, points > 1, self.has_decimal_comma)
            own = self._replace(has_decimal_comma=has_comma)
            values = {cell: own._amount(*parts[cell]) for cell in distinct}
        return np.array([values[cell] for cell in cells], float)

    def _amount(self, digits: str, unit: str) -> float:
        if not digits or unit not in ("", self.unit):
            return np.nan
        if _WITH_COMMA.fullmatch(digits) and (
            self.has_decimal_comma or not _WITH_POINT.fullmatch(digits)
        ):
            return float(re.sub(r"[.' ]", "", digits).replace(",", "."))
        return float(re.sub(r"[,' ]", "", digits)) if _WITH_POINT.fullmatch(digits) else np.nan

    def _seconds(self, cell: str) -> float:
        if _DATE.search(plain(cell)):
            with suppress(RnnError):
                return seconds_of(self.name, cell.strip(), self.day_first)
        return np.nan


def plain(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", unguarded(cell)).casefold().split())


def side_column(name: str, cells: Sequence[str], day_first: bool | None) -> SideColumn:
    """How to take these cells."""
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    sample = filled[:: len(filled) // SAMPLE + 1]

    def fits(column: SideColumn) -> bool:
        return bool(sample) and np.isfinite(column.numbers(sample)).mean() >= MOSTLY

    if fits(SideColumn(name, "date")):
        if day_first is None:
            day_first = has_day_first(f"The column {name!r}", list(dict.fromkeys(filled)))
        return SideColumn(name, "date", day_first=day_first)

    parts = [_number_and_unit(plain(cell)) for cell in sample]
    units = Counter(unit for _, unit in parts if unit)
    unit = max(units, key=units.__getitem__, default="")
    as_numbers = SideColumn(name, "number", unit, _has_decimal_comma({d for d, _ in parts}))
    return as_numbers if fits(as_numbers) else SideColumn(name, "category")


def _borne_out(signs_for: bool, signs_against: bool, in_training: bool) -> bool:
    """A new file may write its cells in another way, and then it shows that itself."""
    return signs_for if signs_for != signs_against else in_training


def _decimal_marks(numbers: Collection[str]) -> tuple[int, int]:
    """How many can only have a decimal comma, and how many can only have a decimal point."""
    with_comma = set(filter(_WITH_COMMA.fullmatch, filter(None, numbers)))
    with_point = set(filter(_WITH_POINT.fullmatch, filter(None, numbers)))
    return len(with_comma - with_point), len(with_point - with_comma)


def _has_decimal_comma(numbers: Collection[str]) -> bool:
    commas, points = _decimal_marks(numbers)
    if commas or points:
        return commas > points
    # Beside 850, the dot of 2.500 marks thousands: as decimals they would be 850.000 or 2.5.
    dotted = [number for number in numbers if "." in number]
    has_hundreds = any(re.fullmatch(r"-?\d{3}", number) for number in numbers)
    keeps_zeros = any(number.endswith("0") for number in dotted)
    return has_hundreds and (keeps_zeros or len(dotted) >= MANY_MARKED)


def _number_and_unit(cell: str) -> tuple[str, str]:
    """The first number, and the rest: "4.5" and "out of 5 star". One review or two is one unit."""
    cell = cell.replace("−", "-")
    if not (found := _NUMBER.search(cell)):
        return "", ""
    rest = f"{cell[: found.start()]} {cell[found.end() :]}"
    is_in_brackets = cell.startswith("(") and cell.endswith(")")  # an accountant's minus
    unit = " ".join(word.removesuffix("s") or word for word in rest.strip("()").split())
    return f"-{found[0]}" if is_in_brackets else found[0], unit
