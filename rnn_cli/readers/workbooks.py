"""Read the rows of a sheet in an Excel or OpenDocument workbook."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, wrap_parse_errors
from rnn_cli.readers.grid import Record
from rnn_cli.readers.table import ERROR_CELL, Unusable, is_blank, name_key
from rnn_cli.system.unpacking import check_size, open_decompressed

log = logging.getLogger(__name__)

MAX_CELLS = 30_000_000  # in the rectangle around a sheet's filled cells, which is held whole
MAX_TRIED_SHEETS = 6
NO_VALUE = Unusable.because("with a formula that has no saved value (open and save the workbook)")
# The reader gives both kinds of cell as empty, so they are looked up in the sheet's own XML.
_BROKEN = re.compile(
    rb'<c r="([A-Z]+)(\d+)"'
    rb'(?:[^>]* t="(e)"|(?![^>]* t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>)'
)
_FILLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</c>)')


def sheet_records(path: Path, wanted: str | None, limit: int) -> Iterator[Record]:
    """Yield the rows of the wanted or only sheet, filling merged cells and marking broken ones."""
    check_size(path, limit)
    with open_decompressed(path) as stream:
        content = io.BytesIO(stream.read())
    with wrap_parse_errors(path, "an Excel workbook"):
        sources = _sheet_sources(path, content, limit)
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        sheets: dict[str, Any] = {}
        for name in _candidates(path, workbook, wanted):
            _check_extent(path, sources.get(name, b""))
            if (sheet := workbook.get_sheet_by_name(name)).height:
                rows = sheet.to_python(skip_empty_area=False)
                sheets |= {} if all(map(is_blank, rows)) else {name: (sheet, rows)}
    if len(sheets) > 1:
        raise _which_sheet(path, list(sheets))
    for name, (sheet, rows) in sheets.items():
        _mark_broken(rows, sources.get(name, b""))
        if sheet.merged_cell_ranges is None and _may_have_merged_cells(rows):
            log.warning(
                "%s: in this format, a merged cell fills only its first row. If the sheet has "
                "merged cells, save it as .xlsx.",
                path,
            )
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # one label for many rows; a title spans columns
                row[column : column + 1] = rows[top][column : column + 1]
        yield from (Record(n, list(map(_with_line_breaks, row))) for n, row in enumerate(rows, 1))


def _may_have_merged_cells(rows: list[list[Any]]) -> bool:
    filled = [row for row in rows if not is_blank(row)]
    pairs = (pair for above, row in pairwise(filled) for pair in zip(above, row, strict=False))
    return any(above != "" and cell == "" for above, cell in pairs)


def _candidates(path: Path, workbook: Any, wanted: str | None) -> list[str]:
    """Return the name of the wanted sheet, or else those of all visible sheets."""
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted:
        if not (named := [each.name for each in sheets if name_key(each.name) == name_key(wanted)]):
            raise _which_sheet(path, [each.name for each in sheets])
        return named
    if hidden := [each.name for each in sheets if each.visible != SheetVisibleEnum.Visible]:
        log.info(
            "%s: passing over the hidden %s, unless data.sheet names it.", path, format_list(hidden)
        )
    return [each.name for each in sheets if each.name not in hidden]


def _which_sheet(path: Path, names: list[str]) -> DataSettingsError:
    choices = [Suggestion(f"For {name!r}", {"sheet": name}) for name in names[:MAX_TRIED_SHEETS]]
    return DataSettingsError(f"{path} has the sheets {format_list(names, 60)}.", choices)


def _sheet_sources(path: Path, content: io.BytesIO, limit: int) -> dict[str, bytes]:
    """Return each sheet's XML by name for an xlsx file, and {} for other formats."""
    if not zipfile.is_zipfile(content):
        return {}
    archive = zipfile.ZipFile(content)
    if sum(member.file_size for member in archive.infolist()) > limit:
        raise RnnError(f"{path}: over the limit of {limit:,} bytes, unpacked. Use a part of it.")
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    files = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
    return {
        sheet.get("name", ""): archive.read(files[link])
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and files[link] in archive.namelist()
    }


def _check_extent(path: Path, source: bytes) -> None:
    """Raise if the rectangle around a sheet's filled cells is too large to load."""
    cells = _FILLED.findall(source)
    last = max((letters for letters, _ in cells), key=lambda a: (len(a), a), default=b"A")
    if (_column(last) + 1) * (rows := max((int(row) for _, row in cells), default=0)) > MAX_CELLS:
        raise RnnError(
            f"{path}: its cells reach to column {last.decode()} and row {rows:,}, over the "
            f"limit of {MAX_CELLS:,} cells. Delete whatever lies far from the table."
        )


def _mark_broken(rows: list[list[Any]], source: bytes) -> None:
    """Mark error cells and formulas without a saved value as unusable, in place."""
    for letters, number, is_error in _BROKEN.findall(source):
        row = int(number) - 1
        column = _column(letters)
        if row < len(rows) and column < MAX_CELLS // len(rows):
            rows[row] += [""] * (column + 1 - len(rows[row]))
            rows[row][column] = ERROR_CELL if is_error else NO_VALUE


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**index for index, letter in enumerate(reversed(letters))) - 1


def _with_line_breaks(cell: Any) -> Any:
    return re.sub(r"_x000[dD]_", "\r", cell) if cell and isinstance(cell, str) else cell
