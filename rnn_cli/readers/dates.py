"""A column of cells as times, which only need to be in the right order."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rnn_cli.errors import RnnError, shorten
from rnn_cli.readers.table import cell_text

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[./-] ?(\d\d?)[./-] ?(?:\d{4}|\d\d)\b")
_CHINESE = str.maketrans({"年": "-", "月": "-", "日": " ", "号": " ", "：": ":"})
_CHINESE_HALF_DAY = re.compile(r"(上午|下午) ?([\d:]+)")
SECONDS_A_DAY = 86_400
SHEET_DAYS = (20_000, 60_000)  # as a spreadsheet counts them: 1954 to 2064
SHEET_DAY_OF_1970 = 25_569
MISSING_PARTS = datetime(2000, 1, 1)  # so that "March 2024" does not depend on today


def parsed_times(source: str, cells: Sequence[Any], day_first: bool | None) -> list[float | None]:
    """Dates become seconds since 1970. A column of other numbers, such as years, stays as it is."""
    texts = [cell_text(cell).strip() for cell in cells]
    distinct = list(dict.fromkeys(filter(None, texts)))
    if day_first is None:
        day_first = has_day_first(source, distinct)
    numbers = {text: float(text) for text in distinct if _NUMBER.fullmatch(text)}
    if all(SHEET_DAYS[0] <= number < SHEET_DAYS[1] for number in numbers.values()):
        times = {t: (n - SHEET_DAY_OF_1970) * SECONDS_A_DAY for t, n in numbers.items()}
    elif len(numbers) == len(distinct):
        times = numbers
    else:
        times = {}  # such as 20250304, beside other dates
    for text in distinct:
        if text not in times:
            times[text] = seconds_of(source, text, day_first)
    return [times.get(text) for text in texts]


def telling_dates(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those that can only begin with the day, and those that can only begin with the month."""
    dates = [match for text in texts if (match := _DAY_AND_MONTH.search(text))]
    day_first = [date[0] for date in dates if int(date[1]) > 12]
    month_first = [date[0] for date in dates if int(date[2]) > 12]
    return day_first, month_first


def has_day_first(source: str, texts: list[str]) -> bool:
    day_first, month_first = telling_dates(texts)
    if day_first and month_first:
        raise RnnError(
            f"{source} has both {day_first[0]} and {month_first[0]}. Write every date alike, as "
            "in 2025-03-31."
        )
    dates = filter(None, map(_DAY_AND_MONTH.search, texts))
    doubtful = [date[0] for date in dates if int(date[1]) != int(date[2])]
    if doubtful and not (day_first or month_first):
        raise RnnError(
            f"{source}: does {doubtful[0]} begin with the day or with the month? Say so with "
            "--set data.day_first=true, or false."
        )
    return bool(day_first)


def seconds_of(source: str, text: str, day_first: bool) -> float:
    try:
        time = _parsed(text, day_first)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise RnnError(
            f"{source}: {shorten(text)!r} is no date. Write it as in 2025-03-31, or leave it blank."
        ) from None


def _parsed(text: str, day_first: bool) -> datetime:
    from dateutil import parser

    with suppress(ValueError):
        return datetime.fromisoformat(text)
    text = _CHINESE_HALF_DAY.sub(lambda m: f" {m[2]} {'AM' if m[1] == '上午' else 'PM'}", text)
    # dateutil would also swap the day and the month after a year.
    swaps = day_first and bool(_DAY_AND_MONTH.search(text))
    with warnings.catch_warnings(action="ignore"):  # of a zone's name that it does not know
        return parser.parse(
            text.translate(_CHINESE).rstrip("- "), default=MISSING_PARTS, dayfirst=swaps
        )
