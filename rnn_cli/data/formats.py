"""Opens a file of any tabular format as a `Table`."""

import json
import logging
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.columns import name_key
from rnn_cli.data.delimited import read_delimited
from rnn_cli.data.grid import Record, to_table
from rnn_cli.data.table import SAMPLE_ROWS, Row, Table, is_blank
from rnn_cli.decoding import read_lines, read_text
from rnn_cli.errors import RnnError, listing

log = logging.getLogger(__name__)

MAX_DATA_BYTES = 2_000_000_000  # of a file that is read whole
JSON_LINES, SHEETS, PARQUET = (".jsonl", ".ndjson"), (".xlsx", ".xlsm"), (".parquet", ".pq")
STRUCTURED = (".json", *JSON_LINES, *SHEETS, *PARQUET)
UNREAD = (".xls", ".ods", ".numbers", ".zip", ".gz", ".tgz", ".pkl", ".pickle", ".docx", ".pdf")

_JSON = json.JSONDecoder(strict=False)  # allows raw tabs and line breaks in a string


def open_table(path: Path, settings: DataConfig, hints: Sequence[str]) -> Table:
    suffix = path.suffix.lower()
    if suffix in SHEETS:
        return to_table(str(path), _sheet_records(path, settings.sheet), hints)
    if suffix in PARQUET:
        return _object_table(str(path), _parquet_objects(path), hints)
    if suffix == ".json":
        return _object_table(str(path), _json_objects(path, settings.encoding), hints)
    if suffix in JSON_LINES:
        return json_lines_table(str(path), read_lines(path, settings.encoding), hints)
    return read_delimited(str(path), read_lines(path, settings.encoding), hints)


def warn_of_idle_settings(path: Path, settings: DataConfig, *also_idle: str) -> None:
    suffix = path.suffix.lower()
    idle = [*also_idle, *["sheet"] * (suffix not in SHEETS)]
    idle += ["encoding"] * (suffix in (*SHEETS, *PARQUET))
    for key in idle:
        if getattr(settings, key) is not None:
            log.warning("data.%s has no effect on %s.", key, path)


def check_readable(path: Path) -> None:
    if not path.exists():
        raise RnnError(f"{path} does not exist.")
    if path.suffix.lower() in UNREAD and path.is_file():
        raise RnnError(
            f"{path}: {path.suffix} files are not read. Unpack it, or save it as CSV, xlsx, "
            "JSON Lines or Parquet."
        )


def check_size(path: Path, size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise RnnError(f"{path}: over the limit of {MAX_DATA_BYTES:,} bytes. Use a part of it.")


def json_lines_table(
    name: str, lines: Iterable[str], hints: Sequence[str], ahead: int = SAMPLE_ROWS
) -> Table:
    return _object_table(name, _line_objects(name, lines), hints, ahead)


def _object_table(
    name: str, objects: Iterator[tuple[int, Any]], hints: Sequence[str], ahead: int = SAMPLE_ROWS
) -> Table:
    """Numbered objects, lists or bare strings. None is a blank row."""
    sample = list(islice(objects, ahead))
    items, everything = [item for _, item in sample if item is not None], chain(sample, objects)
    if not items:
        raise RnnError(f"{name} is empty.")
    if all(isinstance(item, list) for item in items):
        cells = (Record(n, item if isinstance(item, list) else [item]) for n, item in everything)
        return to_table(name, cells, hints)

    columns: dict[str, str] = {}  # "Text" in one row and "text" in the next are one column

    def row(number: int, item: Any) -> Row:
        cells = {"text": item} if isinstance(item, str) else {} if item is None else item
        if not isinstance(cells, dict):
            raise RnnError(f'{name}, row {number}: expected an object such as {{"text": ...}}.')
        named = {columns.setdefault(name_key(key), key): value for key, value in cells.items()}
        return Row(number, named if len(named) == len(cells) else cells)

    rows = [row(*numbered) for numbered in sample]
    names = list(dict.fromkeys(key for sampled in rows for key in sampled.cells))
    if not names:
        raise RnnError(f"{name} is empty.")
    return Table(name, names, chain(rows, (row(*numbered) for numbered in objects)))


def _line_objects(name: str, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        yield number, _parse_json(name, line.strip(), number) if line.strip() else None


def _parse_json(name: str, text: str, first_line: int = 1) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise RnnError(f"{name}, line {line}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise RnnError(
            f"{name}, line {first_line}: JSON too deep, or a number too long."
        ) from error


def _json_objects(path: Path, encoding: str | None) -> Iterator[tuple[int, Any]]:
    check_size(path, path.stat().st_size)
    text = read_text(path, encoding)
    first, _, rest = text.strip().partition("\n")
    if not first or (rest and first.startswith("{") and first.rstrip().endswith("}")):
        return _line_objects(str(path), text.split("\n")[: -1 if text.endswith("\n") else None])
    return enumerate(_json_rows(path, _parse_json(str(path), text)), 1)


def _json_rows(path: Path, document: Any) -> list[Any]:
    """A list of rows, such a list under one key, or an object of columns as pandas writes it."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    nested = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(nested) > 1:
        raise RnnError(f"{path} holds several lists of rows ({listing(nested)}). Save each apart.")
    if nested:
        return document[nested[0]]
    if not all(isinstance(value, list | dict) for value in document.values()):
        return [document]
    columns = [v if isinstance(v, dict) else dict(enumerate(v)) for v in document.values()]
    return [
        dict(zip_longest(document, (column.get(row) for column in columns)))
        for row in dict.fromkeys(chain(*columns))
    ]


def _parquet_objects(path: Path) -> Iterator[tuple[int, Any]]:
    from pyarrow import parquet

    with _unreadable_as(path, "Parquet"), path.open("rb") as file:
        batches = parquet.ParquetFile(file).iter_batches(SAMPLE_ROWS)
        yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)


def _sheet_records(path: Path, wanted: str | None) -> Iterator[Record]:
    from openpyxl import load_workbook

    with _unreadable_as(path, "an Excel workbook"), path.open("rb") as file:
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and drawings
            workbook = load_workbook(file, read_only=True, data_only=True)
        sheets = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers state a wrong size
            if not all(map(is_blank, sheet.iter_rows(values_only=True))):
                sheets[sheet.title] = sheet
        chosen = [s for title, s in sheets.items() if name_key(wanted or title) == name_key(title)]
        if sheets and len(chosen) != 1:
            raise RnnError(
                f"{path} has the sheets {listing(sheets)}. Name one with --set data.sheet=NAME."
            )
        for sheet in chosen:
            for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Record(number, [_with_line_breaks(cell) for cell in cells])


def _with_line_breaks(cell: Any) -> Any:
    """Excel stores a carriage return as an escape, which openpyxl leaves in."""
    return re.sub(r"_x000[dD]_\n?", "\n", cell) if isinstance(cell, str) else cell


@contextmanager
def _unreadable_as(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a damaged file fails in these libraries in many ways
        raise RnnError(f"Cannot read {path} as {kind}: {error}") from error
