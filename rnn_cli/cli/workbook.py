"""Write rows to an .xlsx file, with each cell in its own type."""

import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from rnn_cli.errors import RnnError
from rnn_cli.readers.table import cell_text

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767  # in UTF-16 units, of which an emoji takes two
FIRST_YEAR = 1901  # Excel has no dates before 1900, and takes that for a leap year
DATE_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
DATE_WIDTH = 19
_EXACT = re.compile(r"-?\d{1,15}(\.\d+)?")  # Excel would round a longer id


class Number(str):
    """A number as it is written. A workbook stores it as a number, if it is one."""


class Sheet:
    """A worksheet that takes rows as a file takes lines. A text never becomes a formula."""

    def __init__(self, workbook: Any) -> None:
        self.sheet = workbook.add_worksheet()
        self.sheet.freeze_panes(1, 0)
        self.formats = {
            kind: workbook.add_format({"num_format": code}) for kind, code in DATE_FORMATS.items()
        }
        self.date_columns: set[int] = set()
        self.rows = 0

    def writelines(self, lines: Iterable[list[Any]]) -> None:
        """Append rows, and raise if one does not fit."""
        for cells in lines:
            error_codes = [self._write(column, cell) for column, cell in enumerate(cells)]
            if any(error_codes) or self.rows == MAX_ROWS:
                raise RnnError(
                    f"Row {self.rows + 1:,} does not fit: a sheet holds {MAX_ROWS:,} rows and "
                    f"{MAX_COLUMNS:,} columns, and a cell {MAX_CELL_LENGTH:,} characters. Write a "
                    ".csv file instead."
                )
            self.rows += 1

    def _write(self, column: int, cell: Any) -> int:
        """Write one cell, and return XlsxWriter's code, which is 0 for success."""
        text = cell_text(cell).encode(errors="backslashreplace").decode()
        if isinstance(cell, bool):
            return self.sheet.write_boolean(self.rows, column, cell)
        if isinstance(cell, float) and math.isfinite(cell):
            return self.sheet.write_number(self.rows, column, cell)
        if isinstance(cell, Number | int) and _EXACT.fullmatch(text):
            return self.sheet.write_number(self.rows, column, float(text))
        if _is_excel_date(cell):
            if column not in self.date_columns:  # in a narrow column, Excel shows ####
                self.date_columns.add(column)
                self.sheet.set_column(column, column, DATE_WIDTH)
            return self.sheet.write_datetime(self.rows, column, cell, self.formats[type(cell)])
        if len(text.encode("utf-16-le")) > 2 * MAX_CELL_LENGTH:
            return -2  # XlsxWriter counts code points
        return self.sheet.write_string(self.rows, column, text) if text else 0

    def flush(self) -> None:
        return


def _is_excel_date(cell: Any) -> bool:
    """Return whether a cell is a date or a time that Excel can hold: one without a zone."""
    is_in_range = getattr(cell, "year", FIRST_YEAR) >= FIRST_YEAR
    return type(cell) in DATE_FORMATS and is_in_range and not getattr(cell, "tzinfo", None)


@contextmanager
def open_sheet(path: Path) -> Iterator[Sheet]:
    """Open a one-sheet workbook for streaming rows into."""
    import xlsxwriter

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, path.open("wb") as file:
        workbook = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder})
        yield Sheet(workbook)
        try:
            workbook.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise RnnError(f"Cannot write the workbook: {error}") from error
