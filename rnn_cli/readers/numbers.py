"""A column of cells as numbers, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import regex

from rnn_cli.errors import RnnError, listing, shorten
from rnn_cli.readers.label_cells import unprinted
from rnn_cli.readers.table import Unusable, cell_text

LEAST_NUMERIC = 0.8  # of a column's filled cells, for it to be taken for numbers unasked
LARGEST = 1e30  # an export computes in float32
SUMMARY_WORDS = ("total", "grand total", "sum", "average", "mean", "合计", "总计", "平均", "平均值")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+|\d+"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d+)?", re.A
    )


_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_CURRENCY_CODE = r"(?<![a-z])(?:usd|eur|gbp|cny|rmb|jpy|chf|inr)(?![a-z])"
_UNIT = regex.compile(rf" ?(?:(?:\b(?:us|hk|nt|r|c|a))?\p{{Sc}}|%|元|{_CURRENCY_CODE}) ?")


def are_continuous(cells: Sequence[Any]) -> bool:
    """Whether they are amounts, and not classes with numbers for names, as 3 and 2.1 may be."""
    texts = [text for text in map(_plain, cells) if text]
    others = [text for text in texts if not _is_number(text)]
    # "n/a" is a missing number, but "1,5,7" is a list of labels and "2.1.3" a section.
    has_other_digits = any(re.search(r"\d[.,;| ]+\d+[.,;| ]+\d|\d[;|]\d", text) for text in others)
    if len(others) > (1 - LEAST_NUMERIC) * len(texts) or has_other_digits or len({*texts}) < 3:
        return False
    fractions = {text for text in {*texts} - {*others} if re.search(r"[.,]\d*[1-9]", text)}
    are_many = len(fractions) > min(20, max(8, len(cells) / 5))
    are_halves = len(fractions) > 1 and all(re.search(r"[.,](50?|[27]5)$", t) for t in fractions)
    are_fine = any(re.fullmatch(r"-?(0?\.\d+|\d+\.\d\d+|0,\d{3,})", text) for text in fractions)
    have_units = len({*texts}) > 20 and any(map(_unit_of, cells[:100]))
    return are_many or are_halves or are_fine or have_units


def are_numbers(cells: Sequence[Any]) -> bool:
    texts = [text for text in map(_plain, cells) if text]
    return bool(texts) and sum(map(_is_number, texts)) >= LEAST_NUMERIC * len(texts)


def is_summary(text: str, cells: Iterable[Any]) -> bool:
    """Whether a sheet's last row, with this text among these cells, sums up the rows above it."""
    captions = [text] if text.strip() else cells
    return any(_plain(caption).rstrip(":") in SUMMARY_WORDS for caption in captions)


def parsed_numbers(
    source: str, cells: Sequence[Any], asked: str | None, known: str | None
) -> tuple[list[float | Unusable], str | None]:
    """Also returns their `data.decimal_mark`, if they show it. An earlier file's is `known`."""
    _check_one_each(source, cells)
    texts = list(map(_plain, cells))
    # A cell that a sheet or JSON holds as a number says nothing of how the typed ones are written.
    typed = {text for text, cell in zip(texts, cells, strict=True) if isinstance(cell, str)}
    fits = {name: set(filter(each.fullmatch, typed)) for name, each in _PATTERNS.items()}
    doubtful = sorted(text for text in fits["point"] & fits["comma"] if re.search("[.,]", text))
    mark = asked or _shown_mark(fits, len(doubtful)) or known
    if not mark:
        _refuse_if_doubtful(source, doubtful, fits)
    # Where no cell is in doubt, two people may have filled the file in, each in their own way.
    marks = [mark or "point"] if doubtful else [mark or "point", *_PATTERNS]
    numbers = [
        _parsed(text, marks if isinstance(cell, str) else ["point"])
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
    ], mark


def check_not_label_pairs(source: str, cells: Sequence[Any]) -> None:
    pairs = [
        re.fullmatch(r"(\d+),(0|[1-9]\d*)", text) for text in map(_plain, cells) if "," in text
    ]
    rising = [pair for pair in pairs if pair and int(pair[1]) < int(pair[2])]
    if pairs and len(rising) == len(pairs) and {pair[2] for pair in rising} != {"5"}:
        raise RnnError(
            f"{source}: is {rising[0][0]!r} one number, or two labels? Say so with "
            "--set data.task=regression, or with --set data.label_separator=','."
        )


def _unwrapped(cell: Any) -> Any:
    """A number may stand alone in a list, or as Label Studio writes a rating."""
    match unprinted(cell.strip()) if isinstance(cell, str) and cell[:1] == "[" else cell:
        case [{"rating": number}] | [{"number": number}] | [number]:
            return number
        case other:
            return other


def _plain(cell: Any) -> str:
    """Without its currency or its percent sign, and with a minus for an accountant's brackets."""
    text = _UNIT.sub("", _normal(cell)).strip()
    return f"-{text[1:-1].strip()}" if text[:1] == "(" and text[-1:] == ")" else text


def _normal(cell: Any) -> str:
    text = unicodedata.normalize("NFKC", cell_text(_unwrapped(cell)))
    return text.replace("−", "-").strip().lower()


def _unit_of(cell: Any) -> str:
    unit = _UNIT.search(_normal(cell))
    return unit[0].strip() if unit and _is_number(_plain(cell)) else ""


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _PATTERNS.values())


def _check_one_each(source: str, cells: Sequence[Any]) -> None:
    for cell in map(_unwrapped, cells):
        if isinstance(cell, list) and cell[1:]:
            raise several_numbers(source, cell)
    units = sorted({*map(_unit_of, cells)} - {""})
    if units[1:]:
        raise RnnError(f"{source}: the labels are in {listing(units)}. Convert them to one unit.")
    if units == ["%"] and (
        bare := [c for c in cells if _is_number(_normal(c)) and "." in _normal(c)]
    ):
        raise RnnError(
            f"{source}: beside percentages, is {bare[0]!r} one too, or a share of 1? Write every "
            "label with a percent sign, or none."
        )


def several_numbers(source: str, example: Sequence[Any]) -> RnnError:
    return RnnError(
        f"{source}: a row has several numbers, as {listing(example, 3)}, and a run predicts one. "
        "Give each a column, and train a run for each with --set data.label=NAME."
    )


def _shown_mark(fits: dict[str, set[str]], doubtful: int) -> str | None:
    """The one that more cells need, unless those are so few that they may be slips."""
    mark, other = sorted(fits, key=lambda name: -len(fits[name]))
    lead = len(fits[mark]) - len(fits[other])
    is_thin = lead <= doubtful / 20 or (lead == 1 and doubtful > 2)
    return None if is_thin else mark


def _refuse_if_doubtful(source: str, doubtful: list[str], fits: dict[str, set[str]]) -> None:
    """ "1,234" goes either way. So does "1.250" beside 975: is it a little more, or far less?"""
    hundreds = [int(text) for text in fits["point"] if re.fullmatch(r"[1-9]\d\d", text)]
    with_comma = [text for text in doubtful if "," in text]
    are_small = bool(hundreds) and all(
        (_parsed(t, ["point"]) or 0) < max(hundreds) for t in doubtful
    )
    if not (with_comma or (doubtful and are_small)):
        return
    odd = sorted(fits["point"] ^ fits["comma"])
    slips = f" Only {listing(odd, 3)} would tell, which may be a slip." if odd else ""
    example = (with_comma or doubtful)[0]
    raise RnnError(
        f"{source}: the mark in {example!r} may part thousands or decimals.{slips} "
        "Name the decimal mark with --set data.decimal_mark=point, or comma."
    )


def _parsed(text: str, marks: list[str]) -> float | None:
    for mark in marks:
        if _PATTERNS[mark].fullmatch(text):
            digits = re.sub(r"[^-+\de.]" if mark == "point" else r"[^-+\de,]", "", text)
            number = float(digits.replace(",", "."))
            return number if math.isfinite(number) and abs(number) < LARGEST else None
    return None
