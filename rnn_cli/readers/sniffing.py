"""Detect a file's decimal marks and date orders, from all of its cells.

A setting decides first. Then a column's own cells do, then the file's other columns, and then the
training file. A later file differs from the training file only if all of a column's cells agree.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.schema import Column, Dialect, Schema
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list
from rnn_cli.readers.dates import ORDERS, dates_by_order
from rnn_cli.readers.numbers import parse_amount
from rnn_cli.readers.table import Table, cell_text, parse_printed

log = logging.getLogger(__name__)

MARKS = ("point", "comma")
IN_WORDS = {
    "point": "a decimal point",
    "comma": "a decimal comma",
    "mdy": "the month first",
    "dmy": "the day first",
    "ymd": "the year first",
}
AMBIGUOUS_PER_TYPO = 20  # so many cells that fit two ways outweigh one that tells
MANY_WITH_DOTS = 20
MAX_YEARS = 15


@dataclass(frozen=True)
class ColumnParses:
    """A column's distinct cells, each with its value in every format that it fits."""

    source: str
    column: Column
    counts: Counter[str]
    by_cell: dict[str, Mapping[str, Any]]

    @property
    def ambiguous(self) -> list[str]:
        return [cell for cell, values in self.by_cell.items() if len(set(values.values())) > 1]

    def cells_not_fitting(self, form: str) -> list[str]:
        return [cell for cell, values in self.by_cell.items() if form not in values]

    def fitting(self, forms: tuple[str, ...]) -> list[str]:
        return [form for form in forms if not self.cells_not_fitting(form)]

    def better_format(self, usual: str, forms: tuple[str, ...]) -> str | None:
        """Return another format that fits every cell, if more than a typo breaks the usual one."""
        telling = self.cells_not_fitting(usual)
        rows_telling = sum(self.counts[cell] for cell in telling)
        rows_ambiguous = sum(self.counts[cell] for cell in self.ambiguous)
        if len(telling) < 2 or rows_telling * AMBIGUOUS_PER_TYPO <= rows_ambiguous:
            return None
        return next(iter(self.fitting(forms)), None)


def sniff_cells(
    table: Table, schema: Schema, settings: DataConfig, default: Dialect | None
) -> Dialect:
    """Return the table's dialect, with each column's decimal mark or date order.

    `default` is the training file's, or None if this is that file.
    """
    columns = [column for column in schema.columns if column.kind in ("number", "date")]
    counts: list[Counter[str]] = [Counter() for _ in columns]
    for row in table.rows if columns else ():
        for column, cell_counts in zip(columns, counts, strict=True):
            cell = row.cells.get(column.name)
            if not isinstance(cell, str) or "[" in cell:
                cell = lone_value(cell)
            if isinstance(cell, str):
                cell_counts[cell.strip()] += 1

    by_kind: dict[str, list[ColumnParses]] = {"number": [], "date": []}
    for column, cell_counts in zip(columns, counts, strict=True):
        read: Callable[[str], Mapping[str, Any]] = (
            dates_by_order if column.kind == "date" else _numbers_by_mark
        )
        by_cell = {cell: values for cell in cell_counts if (values := read(cell))}
        source = f"{table.name}, column {column.name!r}"
        by_kind[column.kind].append(ColumnParses(source, column, cell_counts, by_cell))

    trained = default or Dialect()
    marks = _decimal_marks(by_kind["number"], settings.decimal_mark, trained.decimal_marks)
    orders = _date_orders(by_kind["date"], settings.day_first, trained.date_orders, default is None)
    return replace(table.dialect, decimal_marks=marks, date_orders=orders)


def lone_value(cell: Any) -> Any:
    """Unwrap a number that stands alone in a list, or in Label Studio's rating object."""
    match parse_printed(cell):
        case [{"rating": number}] | [{"number": number}] | [number]:
            return number
        case other:
            return other


def _numbers_by_mark(cell: str) -> Mapping[str, float]:
    return parse_amount(cell).by_mark


def _carried_over(
    columns: list[ColumnParses], trained: Mapping[str, str], forms: tuple[str, ...], setting: str
) -> dict[str, str]:
    """Return the training file's format for each column, unless this file clearly has another."""
    columns = [parses for parses in columns if parses.column.key in trained]
    changes = {
        parses.column.key: parses.better_format(trained[parses.column.key], forms)
        for parses in columns
    }
    in_others = set(filter(None, changes.values()))
    formats = {}
    for parses in columns:
        usual = trained[parses.column.key]
        # A file that is saved again changes all its columns, though only some may show it.
        fitting = [form for form in parses.fitting(forms) if form in in_others]
        form = changes[parses.column.key] or next(iter(fitting), usual)
        formats[parses.column.key] = form
        if form != usual and parses.ambiguous:
            log.info("%s has %s, unlike the training file.", parses.source, IN_WORDS[form])
        elif parses.ambiguous and (telling := parses.cells_not_fitting(form)):
            log.warning(
                "%s: %r is read with %s, as in training, but %s does not fit that format. If "
                "that is wrong, set %s.",
                *(
                    parses.source,
                    parses.ambiguous[0],
                    IN_WORDS[form],
                    format_list(telling, 2),
                    setting,
                ),
            )
    return formats


def _decimal_marks(
    columns: list[ColumnParses], setting: str | None, trained: Mapping[str, str]
) -> dict[str, str]:
    """Choose each numeric column's decimal mark. Raise if a label's is ambiguous."""
    if setting:
        return {parses.column.key: setting for parses in columns}
    marks = _carried_over(columns, trained, MARKS, "data.decimal_mark")
    shown = {parses.column.key: _shown_mark(parses) for parses in columns}
    in_file = set(filter(None, shown.values()))
    for parses in columns:
        key = parses.column.key
        mark = marks.get(key) or shown[key] or (min(in_file) if len(in_file) == 1 else None)
        if (
            not mark and parses.column.role == "input"
        ):  # only its ranks matter, so none is asked for
            mark = "comma" if _has_dots_for_thousands(parses) else "point"
        if mark:
            marks[key] = mark
        else:
            _raise_if_ambiguous(parses)
    return marks


def _shown_mark(parses: ColumnParses) -> str | None:
    """Return the decimal mark that more cells need, or None if those may be mere typos."""
    mark, other = sorted(MARKS, key=lambda mark: len(parses.cells_not_fitting(mark)))
    lead = len(parses.cells_not_fitting(other)) - len(parses.cells_not_fitting(mark))
    ambiguous = len(parses.ambiguous)
    is_thin = lead * AMBIGUOUS_PER_TYPO <= ambiguous or (lead == 1 and ambiguous > 2)
    return None if is_thin else mark


def _hundreds(parses: ColumnParses) -> list[float]:
    whole = (
        cell for cell in parses.by_cell if re.fullmatch(r"-?[1-9]\d\d", parse_amount(cell).digits)
    )
    return [parses.by_cell[cell]["point"] for cell in whole]


def _has_dots_for_thousands(parses: ColumnParses) -> bool:
    """Return whether dots mark thousands, as in 2.500 beside 850, and not decimals."""
    dotted = [digits for cell in parses.ambiguous if "." in (digits := parse_amount(cell).digits)]
    keeps_zeros = any(digits.endswith("0") for digits in dotted)
    return bool(_hundreds(parses)) and (keeps_zeros or len(dotted) >= MANY_WITH_DOTS)


def _raise_if_ambiguous(parses: ColumnParses) -> None:
    """Raise if a column's numbers can be read in two ways, as 1,234 can, or 1.250 beside 975."""
    with_comma = [cell for cell in parses.ambiguous if "," in cell]
    largest = max(_hundreds(parses), default=0)
    are_small = largest and all(
        parses.by_cell[cell]["point"] < largest for cell in parses.ambiguous
    )
    if not (with_comma or (parses.ambiguous and are_small)):
        return
    example = (with_comma or parses.ambiguous)[0]
    odd = sorted(parses.cells_not_fitting("point") + parses.cells_not_fitting("comma"))
    slips = f" Only {format_list(odd, 3)} would tell, which may be a slip." if odd else ""
    choices = [
        Suggestion(f"If it is {value:g}", {"decimal_mark": mark})
        for mark, value in parses.by_cell[example].items()
    ]
    raise DataSettingsError(
        f"{parses.source}: {example!r} can be read in two ways.{slips}", choices
    )


def _date_orders(
    columns: list[ColumnParses],
    day_first: bool | None,
    trained: Mapping[str, str],
    is_training: bool,
) -> dict[str, str]:
    """Choose each date column's order of day, month and year. Raise if that is ambiguous."""
    allowed = {None: ORDERS, True: ("dmy",), False: ("mdy", "ymd")}[day_first]
    orders = _carried_over(columns, trained, ORDERS, "data.day_first") if day_first is None else {}
    in_file = {fitting[0] for parses in columns if len(fitting := parses.fitting(ORDERS)) == 1}
    for parses in columns:
        if parses.column.key in orders:
            continue
        _refuse_days_without_a_year(parses)
        fitting = parses.fitting(allowed)
        fitting = [order for order in fitting if order in in_file] or fitting
        must_decide = is_training or parses.column.role == "time"
        if not fitting and must_decide:
            unlike = dict.fromkeys(parses.cells_not_fitting(order)[0] for order in allowed)
            raise RnnError(
                f"{parses.source}: no one order of day, month and year fits every date, as "
                f"{format_list(unlike)} shows. Write them all as in 2025-03-31."
            )
        rankings = [
            sorted(parses.by_cell, key=lambda c: parses.by_cell[c][form]) for form in fitting
        ]
        if day_first is None and must_decide and any(r != rankings[0] for r in rankings):
            raise _date_order_error(parses, fitting)
        is_shown = len(fitting) == 1 or day_first is not None or (must_decide and parses.ambiguous)
        if is_shown:  # otherwise a later date that fits two ways is named as unread
            orders[parses.column.key] = (fitting or allowed)[0]
    return orders


def _refuse_days_without_a_year(parses: ColumnParses) -> None:
    """Raise if cells such as Jan-21 look more like days of a month than like months of a year."""
    short = (re.fullmatch(r"\w+(?:[-/]|\.? )(\d\d?)", cell) for cell in parses.by_cell)
    numbers = {match[1] for match in short if match and not match[0][:4].isdecimal()}
    has_both_widths = len(set(map(len, numbers))) > 1
    if has_both_widths or (len(numbers) > MAX_YEARS and max(map(int, numbers)) <= 31):
        raise RnnError(
            f"{parses.source}: {cell_text(next(iter(parses.by_cell)))!r} may be a month of some "
            "year, or a day. Write the dates as in 2025-03-31."
        )


def _date_order_error(parses: ColumnParses, fitting: list[str]) -> DataSettingsError:
    """Build the error that asks whether a column's dates begin with the day."""
    example = parses.ambiguous[0]
    by_setting = {order == "dmy": order for order in reversed(fitting)}
    choices = [
        Suggestion(f"If it is {parses.by_cell[example][order]:%d %B %Y}", {"day_first": day_first})
        for day_first, order in by_setting.items()
    ]
    problem = f"{parses.source}: does {example!r} begin with the day, the month or the year?"
    return DataSettingsError(f"{problem} A form such as 2025-03-31 leaves no doubt.", choices)
