"""A column of cells as numbers, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from rnn_cli.errors import RnnError, listing, shorten
from rnn_cli.readers.table import Unusable, cell_text

LEAST_NUMERIC = 0.8  # of a column's filled cells, for it to be taken for numbers unasked
LARGEST = 1e30  # an export computes in float32
SUMMARY_WORDS = ("total", "grand total", "sum", "average", "mean", "合计", "总计", "平均", "平均值")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|\d+"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?", re.A
    )


_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def are_continuous(cells: Sequence[Any]) -> bool:
    """Whether they have too many different fractions to be classes, as half stars may be."""
    texts = [text for text in map(_plain, cells) if text]
    fractions = {t for t in set(texts) if _is_number(t) and re.search(r"[.,]\d*[1-9]", t)}
    if len(fractions) <= min(20, max(8, len(cells) / 5)):
        return False
    others = [text for text in texts if not _is_number(text)]
    # "n/a" is a missing number, but "1,5,7" is a list of labels and "2.1.3" a section.
    has_other_digits = any(re.search(r"\d[.,;| ]+\d+[.,;| ]+\d|\d[;|]\d", text) for text in others)
    return len(others) <= (1 - LEAST_NUMERIC) * len(texts) and not has_other_digits


def are_numbers(cells: Sequence[Any]) -> bool:
    texts = [text for text in map(_plain, cells) if text]
    return bool(texts) and sum(map(_is_number, texts)) >= LEAST_NUMERIC * len(texts)


def is_summary(text: str, cells: Iterable[Any]) -> bool:
    """Whether a sheet's last row, with this text among these cells, sums up the rows above it."""
    captions = [text] if text.strip() else cells
    return any(_plain(caption).rstrip(":") in SUMMARY_WORDS for caption in captions)


def parsed_numbers(source: str, cells: Sequence[Any]) -> list[float | Unusable]:
    texts = list(map(_plain, cells))
    # A cell that a sheet or JSON holds as a number says nothing of how the typed ones are written.
    mark = _decimal_mark(
        source, {t for t, c in zip(texts, cells, strict=True) if isinstance(c, str)}
    )
    numbers = [
        _parsed(text, mark if isinstance(cell, str) else ".")
        for text, cell in zip(texts, cells, strict=True)
    ]
    odd = dict.fromkeys(
        shorten(cell_text(cell).strip(), 20)
        for cell, text, number in zip(cells, texts, numbers, strict=True)
        if text and number is None
    )
    no_number = Unusable.because(f"whose label is no number, such as {listing(odd, 3)}")
    no_label = Unusable.because("without a label")

    def reason(cell: Any, text: str) -> Unusable:
        return cell if isinstance(cell, Unusable) else no_number if text else no_label

    return [
        reason(cell, text) if number is None else number
        for cell, text, number in zip(cells, texts, numbers, strict=True)
    ]


def check_not_label_pairs(source: str, cells: Sequence[Any]) -> None:
    pairs = [
        re.fullmatch(r"(\d+),(0|[1-9]\d*)", text) for text in map(_plain, cells) if "," in text
    ]
    rising = [pair for pair in pairs if pair and int(pair[1]) < int(pair[2])]
    if pairs and len(rising) == len(pairs):
        raise RnnError(
            f"{source}: is {rising[0][0]!r} one number, or two labels? Say so with "
            "--set data.task=regression, or with --set data.label_separator=','."
        )


def _plain(cell: Any) -> str:
    return unicodedata.normalize("NFKC", cell_text(cell)).replace("−", "-").strip().lower()


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _BY_DECIMAL_MARK.values())


def _decimal_mark(source: str, texts: set[str]) -> str:
    """The one that more cells need. "1,234" goes either way."""
    fits = {mark: set(filter(each.fullmatch, texts)) for mark, each in _BY_DECIMAL_MARK.items()}
    if fits["."] != fits[","]:
        return max(fits, key=lambda mark: len(fits[mark]))
    if doubtful := sorted(text for text in fits["."] if "," in text):
        raise RnnError(
            f"{source}: the comma in {doubtful[0]!r} may part thousands or decimals. Save the "
            "numbers without thousands separators, and with a decimal point."
        )
    pointed = sorted(text for text in fits["."] if "." in text)
    hundreds = [int(text) for text in fits["."] if re.fullmatch(r"[1-9]\d\d", text)]
    # Beside 975, is 1.250 a little more or far less?
    if pointed and hundreds and all((_parsed(text, ".") or 0) < max(hundreds) for text in pointed):
        raise RnnError(
            f"{source}: the point in {pointed[0]!r} may part thousands or decimals. Save the "
            "numbers without thousands separators, and with other than three decimals."
        )
    return "."


def _parsed(text: str, mark: str) -> float | None:
    """A cell that only the other mark can read, as in a file that two people filled in, is read."""
    for decimal in (mark, *_BY_DECIMAL_MARK):
        if _BY_DECIMAL_MARK[decimal].fullmatch(text):
            number = float(re.sub(rf"[^-+\de{decimal}]", "", text).replace(",", "."))
            return number if math.isfinite(number) and abs(number) < LARGEST else None
    return None
