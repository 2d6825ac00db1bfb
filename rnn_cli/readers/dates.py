"""Parse dates, for input columns and for `data.time`."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from rnn_cli.readers.table import cell_text

ORDERS = ("mdy", "dmy", "ymd")  # of the month, the day and the year
MISSING_PARTS = datetime(2000, 1, 1)  # so that "March 2024" does not depend on today
FIRST_SHORT_YEAR = 69  # of the last century, as `strptime` has it

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBERS = re.compile(r"(?<![\d:])(\d{1,4})([./-]) ?(\d{4}|\d\d?)(?:\2 ?(\d{4}|\d\d?))?(?![\d:])")
_CHINESE = re.compile(r"(\d{4}|\d\d) ?年 ?(\d\d?) ?月(?: ?(\d\d?) ?[日号]?)?")
_CHINESE_HALF_DAY = re.compile(r"(上午|下午) ?([\d:]+)")
# As Excel shows a month.
_MONTH_AND_YEAR = re.compile(rf"({_MONTH})(?:[-/]|\.? ['’]?)(\d\d)", re.IGNORECASE)
_NUMBER_AND_MONTH = re.compile(rf"(\d\d)[-/]({_MONTH})", re.IGNORECASE)


def parse_date(cell: Any, order: str | None) -> datetime | None:
    """Parse a cell as a date, or return None.

    `order` decides only where several orders fit, so 25/12/2024 is Christmas in any file.
    """
    by_order = dates_by_order(cell_text(cell))
    if order in by_order:
        return by_order[order]
    dates = set(by_order.values())
    return dates.pop() if len(dates) == 1 else None


@lru_cache(maxsize=2**16)
def dates_by_order(cell: str) -> dict[str, datetime]:
    """Parse a cell under each of the `ORDERS` that it fits. 2024-03-31 fits them all."""
    text = unicodedata.normalize("NFKC", cell).strip()
    if len(text) > 100 or text.isdecimal():
        return {}
    with suppress(ValueError):
        return dict.fromkeys(ORDERS, _with_zone(datetime.fromisoformat(text)))
    spellings = _spellings(text)
    dates = {spelling: _parse_with_dateutil(spelling) for spelling in set(spellings.values())}
    return {order: date for order, spelling in spellings.items() if (date := dates[spelling])}


def _spellings(text: str) -> dict[str, str]:
    """Rewrite a date for each order that it fits, so that dateutil has nothing to guess."""
    text = _CHINESE_HALF_DAY.sub(lambda m: f" {m[2]} {'AM' if m[1] == '上午' else 'PM'}", text)
    text = _CHINESE.sub(lambda m: f"{_year(m[1])}-{m[2]}-{m[3] or 1} ", text)
    # dateutil takes GMT+8 as POSIX does, for eight hours behind.
    text = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)", " ", text)
    if month := _MONTH_AND_YEAR.fullmatch(text):
        return dict.fromkeys(ORDERS, f"{month[1]} {_year(month[2])}")
    if month := _NUMBER_AND_MONTH.fullmatch(text):
        return {"dmy": text, "ymd": f"{month[2]} {_year(month[1])}"}
    if re.search(rf"(?i)(?<![a-z]){_MONTH}", text):
        return dict.fromkeys(ORDERS, text) if re.search(r"\d", text) else {}
    if not (numbers := _NUMBERS.search(text)):
        return {}

    parts = [part for part in numbers.group(1, 3, 4) if part]
    rest = f"{text[: numbers.start()]} {text[numbers.end() :]}"
    has_long_year = any(len(part) == 4 for part in parts)
    if len(parts) == 2 and (rest.strip() or (numbers[2] == "." and not has_long_year)):
        return {}  # such as a price
    spellings = {}
    for order in ORDERS:
        named = dict(zip(order if parts[2:] else order.replace("d", ""), parts, strict=True))
        is_year = len(named["y"]) == (4 if has_long_year else 2)
        if is_year and 1 <= int(named["m"]) <= 12:
            spellings[order] = f"{_year(named['y'])}-{named['m']}-{named.get('d', 1)} {rest}"
    if has_long_year and ("ymd" in spellings or len(parts) == 2) and spellings:
        return dict.fromkeys(ORDERS, spellings.popitem()[1])
    return spellings


def _year(digits: str) -> str:
    if len(digits) == 4:
        return digits
    return f"19{digits}" if int(digits) >= FIRST_SHORT_YEAR else f"20{digits}"


@cache
def _parser() -> Any:
    """Return a dateutil parser whose two-digit years do not depend on today."""
    from dateutil import parser

    class FixedCentury(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year > 99 else int(_year(f"{year:02}"))

    return parser.parser(FixedCentury())


def _parse_with_dateutil(text: str) -> datetime | None:
    # A zone's name is ignored: CST is in both China and America, and dateutil asks the machine.
    with suppress(ValueError, OverflowError):
        parsed = _parser().parse(text, default=MISSING_PARTS, tzinfos=lambda _, offset: offset)
        return _with_zone(parsed)
    return None


def _with_zone(date: datetime) -> datetime:
    """Set UTC on a naive date. Raises ValueError for an offset that no zone has."""
    return date.replace(tzinfo=UTC) if date.utcoffset() is None else date
