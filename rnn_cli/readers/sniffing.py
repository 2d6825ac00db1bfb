"""How a file writes its numbers and its dates, decided from all of its cells at once.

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
from rnn_cli.readers.dates import ORDERS, date_readings
from rnn_cli.readers.numbers import amount_in
from rnn_cli.readers.table import Table, cell_text, unprinted

log = logging.getLogger(__name__)

MARKS = ("point", "comma")
IN_WORDS = {
    "point": "a decimal point",
    "comma": "a decimal comma",
    "mdy": "the month first",
    "dmy": "the day first",
    "ymd": "the year first",
}
DOUBTFUL_FOR_A_SLIP = 20  # so many cells that fit two ways outweigh one that tells
MANY_WITH_DOTS = 20
MAX_YEARS = 15


@dataclass(frozen=True)
class Readings:
    """A column's distinct cells, each with its value in every way of writing that it fits."""

    source: str
    column: Column
    counts: Counter[str]
    by_cell: dict[str, Mapping[str, Any]]

    @property
    def doubtful(self) -> list[str]:
        return [cell for cell, own in self.by_cell.items() if len(set(own.values())) > 1]

    def against(self, way: str) -> list[str]:
        return [cell for cell, own in self.by_cell.items() if way not in own]

    def fitting(self, ways: tuple[str, ...]) -> list[str]:
        return [way for way in ways if not self.against(way)]

    def instead_of(self, usual: str, ways: tuple[str, ...]) -> str | None:
        """Another way that fits every cell, if more than a slip speaks against the usual one."""
        telling = self.against(usual)
        rows_telling = sum(self.counts[cell] for cell in telling)
        rows_doubtful = sum(self.counts[cell] for cell in self.doubtful)
        if len(telling) < 2 or rows_telling * DOUBTFUL_FOR_A_SLIP <= rows_doubtful:
            return None
        return next(iter(self.fitting(ways)), None)


def sniff_cells(
    table: Table, schema: Schema, settings: DataConfig, default: Dialect | None
) -> Dialect:
    """The table's dialect, with its decimal marks and its orders of dates.

    `default` is the training file's, or None if this is that file.
    """
    columns = [column for column in schema.columns if column.kind in ("number", "date")]
    counts: list[Counter[str]] = [Counter() for _ in columns]
    for row in table.rows if columns else ():
        for column, own in zip(columns, counts, strict=True):
            cell = row.cells.get(column.name)
            if not isinstance(cell, str) or "[" in cell:
                cell = lone_value(cell)
            if isinstance(cell, str):
                own[cell.strip()] += 1

    found: dict[str, list[Readings]] = {"number": [], "date": []}
    for column, own in zip(columns, counts, strict=True):
        read: Callable[[str], Mapping[str, Any]] = (
            date_readings if column.kind == "date" else _number_readings
        )
        by_cell = {cell: readings for cell in own if (readings := read(cell))}
        source = f"{table.name}, column {column.name!r}"
        found[column.kind].append(Readings(source, column, own, by_cell))

    known = default or Dialect()
    marks = _decimal_marks(found["number"], settings.decimal_mark, known.decimal_marks)
    orders = _date_orders(found["date"], settings.day_first, known.date_orders, default is None)
    return replace(table.dialect, decimal_marks=marks, date_orders=orders)


def lone_value(cell: Any) -> Any:
    """A number may stand alone in a list, or as Label Studio writes a rating."""
    match unprinted(cell):
        case [{"rating": number}] | [{"number": number}] | [number]:
            return number
        case other:
            return other


def _number_readings(cell: str) -> Mapping[str, float]:
    return amount_in(cell).readings


def _carried_over(
    columns: list[Readings], known: Mapping[str, str], ways: tuple[str, ...], setting: str
) -> dict[str, str]:
    """For each column that the training file has settled."""
    columns = [own for own in columns if own.column.key in known]
    changes = {own.column.key: own.instead_of(known[own.column.key], ways) for own in columns}
    in_others = set(filter(None, changes.values()))
    found = {}
    for own in columns:
        usual = known[own.column.key]
        # A file that is saved again changes all its columns, though only some may show it.
        fitting = [way for way in own.fitting(ways) if way in in_others]
        way = changes[own.column.key] or next(iter(fitting), usual)
        found[own.column.key] = way
        if way != usual and own.doubtful:
            log.info("%s has %s, unlike the training file.", own.source, IN_WORDS[way])
        elif own.doubtful and (telling := own.against(way)):
            log.warning(
                "%s: %r is read with %s, as in training, but %s does not fit that format. If "
                "that is wrong, set %s.",
                *(own.source, own.doubtful[0], IN_WORDS[way], format_list(telling, 2), setting),
            )
    return found


def _decimal_marks(
    columns: list[Readings], options: str | None, known: Mapping[str, str]
) -> dict[str, str]:
    if options:
        return {own.column.key: options for own in columns}
    marks = _carried_over(columns, known, MARKS, "data.decimal_mark")
    shown = {own.column.key: _shown_mark(own) for own in columns}
    in_file = set(filter(None, shown.values()))
    for own in columns:
        key = own.column.key
        mark = marks.get(key) or shown[key] or (min(in_file) if len(in_file) == 1 else None)
        if not mark and own.column.role == "input":  # only its ranks matter, so none is asked for
            mark = "comma" if _has_dots_for_thousands(own) else "point"
        if mark:
            marks[key] = mark
        else:
            _ask_if_doubtful(own)
    return marks


def _shown_mark(own: Readings) -> str | None:
    """The one that more cells need, unless those are so few that they may be slips."""
    mark, other = sorted(MARKS, key=lambda mark: len(own.against(mark)))
    lead = len(own.against(other)) - len(own.against(mark))
    doubtful = len(own.doubtful)
    is_thin = lead * DOUBTFUL_FOR_A_SLIP <= doubtful or (lead == 1 and doubtful > 2)
    return None if is_thin else mark


def _hundreds(own: Readings) -> list[float]:
    whole = (cell for cell in own.by_cell if re.fullmatch(r"-?[1-9]\d\d", amount_in(cell).digits))
    return [own.by_cell[cell]["point"] for cell in whole]


def _has_dots_for_thousands(own: Readings) -> bool:
    """Beside 850, the dot of 2.500 marks thousands: as decimals they would be 850.000 or 2.5."""
    dotted = [digits for cell in own.doubtful if "." in (digits := amount_in(cell).digits)]
    keeps_zeros = any(digits.endswith("0") for digits in dotted)
    return bool(_hundreds(own)) and (keeps_zeros or len(dotted) >= MANY_WITH_DOTS)


def _ask_if_doubtful(own: Readings) -> None:
    """1,234 goes either way. So does 1.250 beside 975: is it a little more, or far less?"""
    with_comma = [cell for cell in own.doubtful if "," in cell]
    largest = max(_hundreds(own), default=0)
    are_small = largest and all(own.by_cell[cell]["point"] < largest for cell in own.doubtful)
    if not (with_comma or (own.doubtful and are_small)):
        return
    example = (with_comma or own.doubtful)[0]
    odd = sorted(own.against("point") + own.against("comma"))
    slips = f" Only {format_list(odd, 3)} would tell, which may be a slip." if odd else ""
    choices = [
        Suggestion(f"If it is {value:g}", {"decimal_mark": mark})
        for mark, value in own.by_cell[example].items()
    ]
    raise DataSettingsError(f"{own.source}: {example!r} can be read in two ways.{slips}", choices)


def _date_orders(
    columns: list[Readings], day_first: bool | None, known: Mapping[str, str], is_training: bool
) -> dict[str, str]:
    allowed = {None: ORDERS, True: ("dmy",), False: ("mdy", "ymd")}[day_first]
    orders = _carried_over(columns, known, ORDERS, "data.day_first") if day_first is None else {}
    in_file = {fitting[0] for own in columns if len(fitting := own.fitting(ORDERS)) == 1}
    for own in columns:
        if own.column.key in orders:
            continue
        _refuse_days_without_a_year(own)
        fitting = own.fitting(allowed)
        fitting = [order for order in fitting if order in in_file] or fitting
        must_decide = is_training or own.column.role == "time"
        if not fitting and must_decide:
            unlike = dict.fromkeys(own.against(order)[0] for order in allowed)
            raise RnnError(
                f"{own.source}: no one order of day, month and year fits every date, as "
                f"{format_list(unlike)} shows. Write them all as in 2025-03-31."
            )
        rankings = [sorted(own.by_cell, key=lambda c: own.by_cell[c][way]) for way in fitting]
        if day_first is None and must_decide and any(r != rankings[0] for r in rankings):
            raise _which_order(own, fitting)
        is_shown = len(fitting) == 1 or day_first is not None or (must_decide and own.doubtful)
        if is_shown:  # otherwise a later date that fits two ways is named as unread
            orders[own.column.key] = (fitting or allowed)[0]
    return orders


def _refuse_days_without_a_year(own: Readings) -> None:
    """Jan-21 and 01/21 are months of 2021, unless their numbers are as many as a month's days."""
    short = (re.fullmatch(r"\w+[-/](\d\d)", cell) for cell in own.by_cell)
    numbers = {found[1] for found in short if found and not found[0][:4].isdecimal()}
    if len(numbers) > MAX_YEARS and max(numbers) <= "31":
        raise RnnError(
            f"{own.source}: {cell_text(next(iter(own.by_cell)))!r} may be a month of some year, or "
            "a day. Write the dates as in 2025-03-31."
        )


def _which_order(own: Readings, fitting: list[str]) -> DataSettingsError:
    example = own.doubtful[0]
    by_setting = {order == "dmy": order for order in reversed(fitting)}
    choices = [
        Suggestion(f"If it is {own.by_cell[example][order]:%d %B %Y}", {"day_first": day_first})
        for day_first, order in by_setting.items()
    ]
    problem = f"{own.source}: does {example!r} begin with the day, the month or the year?"
    return DataSettingsError(f"{problem} A form such as 2025-03-31 leaves no doubt.", choices)
