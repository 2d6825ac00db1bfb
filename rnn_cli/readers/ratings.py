"""Parse a label column as numbers, for regression."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rnn_cli.data.schema import Column, Dialect
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, shorten
from rnn_cli.readers.numbers import CURRENCY, Amount, parse_amount
from rnn_cli.readers.sniffing import lone_value
from rnn_cli.readers.table import UNLABELLED, Table, Unusable, cell_text

MIN_NUMERIC = 0.8  # of a column's filled cells, for it to be taken for numbers unasked
SUMMARY_WORDS = ("total", "grand total", "sum", "average", "mean", "合计", "总计", "平均", "平均值")
SUMMARY = Unusable.because("summing up the table")


def _is_plain(amount: Amount) -> bool:
    """Return whether an amount is a bare number, money or a percentage, unlike "Topic 3"."""
    has_plain_unit = amount.unit in ("", "%") or CURRENCY.fullmatch(amount.unit)
    return bool(amount.by_mark and has_plain_unit)


def _filled(cells: Sequence[Any]) -> list[str]:
    return [text for cell in cells if (text := cell_text(lone_value(cell)).strip())]


def are_numbers(cells: Sequence[Any]) -> bool:
    amounts = list(map(parse_amount, _filled(cells)))
    return bool(amounts) and sum(map(_is_plain, amounts)) >= MIN_NUMERIC * len(amounts)


def are_continuous(cells: Sequence[Any]) -> bool:
    """Return whether the cells are quantities, and not classes with numeric names such as 2.1."""
    amounts = {text: parse_amount(text) for text in set(_filled(cells))}
    others = [text for text, amount in amounts.items() if not _is_plain(amount)]
    # "n/a" is a missing number, but "1,5,7" is a list of labels and "2.1.3" a section.
    has_other_digits = any(re.search(r"\d[.,;| ]+\d+[.,;| ]+\d|\d[;|]\d", text) for text in others)
    if len(amounts) < 3 or has_other_digits or not are_numbers(cells):
        return False
    plain = list(filter(_is_plain, amounts.values()))
    fractions = {amount.digits for amount in plain if re.search(r"[.,]\d*[1-9]", amount.digits)}
    are_many = len(fractions) > min(20, max(8, len(cells) / 5))
    are_halves = len(fractions) > 1 and all(re.search(r"[.,](50?|[27]5)$", t) for t in fractions)
    are_fine = any(re.fullmatch(r"-?(0?\.\d+|\d+\.\d\d+|0,\d{3,})", text) for text in fractions)
    have_units = len(plain) > 20 and any(amount.unit for amount in plain)
    return are_many or are_halves or are_fine or have_units


def usual_unit(cells: Sequence[Any]) -> str:
    """Return the commonest unit, if it is money, a percentage or in many cells, or ""."""
    amounts = [amount for cell in cells if (amount := parse_amount(lone_value(cell))).by_mark]
    units = Counter(amount.unit for amount in amounts if amount.unit)
    for unit, count in units.most_common(1):
        if unit == "%" or CURRENCY.fullmatch(unit) or count >= len(amounts) / 4:
            return unit
    return ""


def check_not_label_pairs(source: str, cells: Sequence[Any]) -> None:
    """Raise if cells such as "1,3" could be two labels as well as one decimal number."""
    pairs = [re.fullmatch(r"(\d+),(0|[1-9]\d*)", text) for text in _filled(cells) if "," in text]
    rising = [pair for pair in pairs if pair and int(pair[1]) < int(pair[2])]
    if pairs and len(rising) == len(pairs) and {pair[2] for pair in rising} != {"5"}:
        choices = [
            Suggestion("If it is one number", {"task": "regression"}),
            Suggestion("If it is two labels", {"label_separator": ","}),
        ]
        raise DataSettingsError(f"{source}: {rising[0][0]!r} can be read in two ways.", choices)


def several_numbers_error(source: str, example: Sequence[Any]) -> RnnError:
    return RnnError(
        f"{source}: a row has several numbers in one cell, as {format_list(example, 3)}, and a run "
        "predicts one. Give each a column of its own."
    )


def parse_ratings(
    table: Table, column: Column, texts: Sequence[str], dialect: Dialect
) -> list[float | Unusable]:
    """Parse each row's label as a number, marking other cells and summary rows as unusable."""
    cells = list(map(lone_value, table.cells(column.name)))
    amounts = list(map(parse_amount, cells))
    _check_one_each(table.name, cells, amounts)
    mark = dialect.decimal_marks.get(column.key)
    values = [amount.value(mark, column.unit) for amount in amounts]
    if mark and any(len(set(amount.by_mark.values())) > 1 for amount in amounts):
        # Among 4,210 and 25,654, a lone 1,25 is more likely a slip than a small number.
        pairs = zip(values, amounts, strict=True)
        values = [value if mark in amount.by_mark else None for value, amount in pairs]

    odd = (cell for cell, value in zip(cells, values, strict=True) if value is None)
    examples = format_list(dict.fromkeys(shorten(text, 20) for text in _filled(list(odd))), 3)
    no_number = Unusable.because(f"whose label is no number, such as {examples}")

    def reason(cell: Any) -> Unusable:
        if isinstance(cell, Unusable):
            return cell
        return no_number if cell_text(cell).strip() else UNLABELLED

    read = zip(cells, values, strict=True)
    ratings = [reason(cell) if value is None else value for cell, value in read]
    for index, row in reversed(list(enumerate(table.rows))):
        captions = [texts[index]] if texts[index].strip() else map(cell_text, row.cells.values())
        if not any(text.strip().lower().rstrip(":：") in SUMMARY_WORDS for text in captions):
            break
        ratings[index] = SUMMARY
    return ratings


def _check_one_each(source: str, cells: Sequence[Any], amounts: Sequence[Amount]) -> None:
    """Raise if a cell holds several numbers, or if the labels mix units."""
    for cell in cells:
        if isinstance(cell, list) and cell[1:]:
            raise several_numbers_error(source, cell)
    plain = list(filter(_is_plain, amounts))
    units = sorted({amount.unit for amount in plain} - {""})
    if units[1:]:
        raise RnnError(
            f"{source}: the labels are in {format_list(units)}. Convert them to one unit."
        )
    bare = [amount.digits for amount in plain if not amount.unit and "." in amount.digits]
    if units == ["%"] and bare:
        raise RnnError(
            f"{source}: some labels are percentages, and {bare[0]!r} may or may not be one. Write "
            "every label with a percent sign, or none."
        )
