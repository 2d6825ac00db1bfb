"""Parse numbers, for labels, input columns and `data.time`."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

import regex

from rnn_cli.readers.table import cell_text

LARGEST = 1e30  # an export computes in float32
CURRENCY = regex.compile(r"(?:us|hk|nt|r|c|a)?\p{Sc}|元|usd|eur|gbp|cny|rmb|jpy|chf|inr")

_DIGITS = re.compile(r"[-+]?(?:\d+(?:[.,']\d+| \d{3}\b)*|\.\d+|(?<!\w),\d+)(?:e[-+]?\d+)?", re.A)
_PLAIN = re.compile(r"-?\d{1,20}(?:\.(?:\d\d?|\d{4,}))?", re.A)  # 1.234 might be thousands
_FORMS = {
    "point": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[,' ]\d{3})+|\d*)(?:\.\d+)?(?:e[-+]?\d+)?"),
    "comma": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?(?:e[-+]?\d+)?"),
}


class Amount(NamedTuple):
    """A cell's first number, and the rest as its unit: "4.5" and "out of 5 star"."""

    digits: str
    unit: str
    by_mark: dict[str, float]  # under each decimal mark that it fits

    def value(self, mark: str | None, unit: str) -> float | None:
        """Return the number under a column's decimal mark and unit, or None if it does not fit.

        The mark decides only where both fit, as in 1,234. So 2,5 is 2.5 in any file.
        """
        is_plain_money = not unit and CURRENCY.fullmatch(self.unit)
        if self.unit not in ("", unit) and not is_plain_money:
            return None
        return self.by_mark.get(mark or "point", next(iter(self.by_mark.values()), None))


def parse_amount(cell: Any) -> Amount:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        # A cell that a sheet or JSON holds as a number has no decimal mark to misread.
        by_mark = dict.fromkeys(_FORMS, float(cell)) if abs(cell) < LARGEST else {}
        return Amount(cell_text(cell), "", by_mark)
    return _parse_amount_text(cell_text(cell))


@lru_cache(maxsize=2**16)
def _parse_amount_text(cell: str) -> Amount:
    """Split a string into its first number and its unit, and parse it under each decimal mark."""
    if _PLAIN.fullmatch(cell):  # most cells, and several times as quick
        return Amount(cell, "", dict.fromkeys(["point"] if "." in cell else _FORMS, float(cell)))
    text = unicodedata.normalize("NFKC", cell).casefold().replace("−", "-").strip()
    if not (match := _DIGITS.search(text)):
        return Amount("", "", {})
    digits = match[0]
    rest = f"{text[: match.start()]} {text[match.end() :]}".strip()
    is_in_brackets = text.startswith("(") and text.endswith(")")  # an accountant's minus
    if is_in_brackets or (text.startswith("-") and match.start()):  # or as in -$3
        digits = f"-{digits}"
        rest = rest[1:-1] if is_in_brackets else rest[1:]
    # "1 review" and "2 reviews" have one unit.
    unit = " ".join(word.removesuffix("s") or word for word in rest.strip("()").split())
    by_mark = {mark: _value(digits, mark) for mark in _FORMS if _FORMS[mark].fullmatch(digits)}
    by_mark = {mark: value for mark, value in by_mark.items() if abs(value) < LARGEST}
    return Amount(digits, "" if unit == "." else unit, by_mark)


def _value(digits: str, mark: str) -> float:
    without_thousands = re.sub(r"[,' ]" if mark == "point" else r"[.' ]", "", digits)
    return float(without_thousands.replace(",", "."))
