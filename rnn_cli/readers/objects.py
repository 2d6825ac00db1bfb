"""Read tables whose rows are objects: JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from rnn_cli.errors import RnnError, format_list, wrap_parse_errors
from rnn_cli.readers.annotation_tools import AnnotatedCells, flatten_label_studio_task
from rnn_cli.readers.context import SPLIT_NAMES
from rnn_cli.readers.grid import Record, TableHints, to_table
from rnn_cli.readers.names import is_bookkeeping
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, class_id_to_name, decode_bytes, name_key
from rnn_cli.system.unpacking import open_decompressed

_JSON = json.JSONDecoder(strict=False)  # allows raw tabs and line breaks in a string


def is_json_object(line: str) -> bool:
    return line.lstrip().startswith("{") and isinstance(_try_parse(line), dict)


def are_json_lines(filled: Sequence[str], by_suffix: str) -> bool:
    """Return whether the lines are JSON Lines and not one document, whatever the file's suffix."""
    if len(filled) > 1:
        return _try_parse(filled[0]) is not None
    return not filled or (by_suffix == "jsonl" and not filled[0].lstrip().startswith(("[{", "[[")))


def _try_parse(line: str) -> Any:
    with suppress(ValueError, RecursionError):
        return _JSON.decode(line.strip())


def json_lines_table(name: str, lines: Iterable[str], hints: TableHints) -> Table:
    objects = (
        (number, _parse_json(name, line.strip(), number) if line.strip() else None)
        for number, line in enumerate(lines, 1)
    )
    return _object_table(name, objects, hints)


def json_table(name: str, lines: Iterable[str], hints: TableHints, limit: int) -> Table:
    """Read a JSON document of at most `limit` characters into a table."""
    pieces = []
    size = 0
    for line in lines:
        pieces.append(line)
        if (size := size + len(line)) > limit:
            raise RnnError(f"{name}: over the limit of {limit:,} bytes. Save it as JSON Lines.")
    return _document_table(name, _parse_json(name, "".join(pieces)), hints)


def _document_table(name: str, document: Any, hints: TableHints) -> Table:
    """Turn a parsed JSON document into a table, or into one table per split that it names."""
    split_keys = isinstance(document, dict) and [
        key for key in document if key.lower() in SPLIT_NAMES
    ]
    if (
        split_keys
        and split_keys[1:]
        and all(isinstance(document[k], list | dict) for k in split_keys)
    ):
        parts = {
            key: _document_table(f"{name}, {key}", rows, hints) if key in split_keys else None
            for key, rows in document.items()
            if rows
        }
        return Table(name, [], iter(()), parts=parts)
    return _object_table(name, enumerate(_json_rows(name, document), 1), hints)


def parquet_table(path: Path, hints: TableHints, class_names: bool) -> Table:
    return _object_table(str(path), enumerate(_parquet_rows(path, class_names), 1), hints)


def _parquet_rows(path: Path, class_names: bool) -> Iterator[dict[str, Any]]:
    """Yield a Parquet file's rows as dicts, with Hugging Face's class ids replaced by names."""
    from pyarrow import parquet

    with open_decompressed(path) as stream, wrap_parse_errors(path, "Parquet"):
        file = parquet.ParquetFile(stream)
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {}) if class_names else {}
        names = {column: _class_names(feature) for column, feature in features.items()}
        for batch in file.iter_batches(SAMPLE_ROWS):
            columns = [_plain_values(column) for column in batch.columns]
            for values in zip(*columns, strict=True):
                row = zip(batch.schema.names, values, strict=True)
                yield {key: class_id_to_name(value, names.get(key)) for key, value in row}


def _plain_values(column: Any) -> list[Any]:
    """Convert an Arrow column to a list of the built-in types that the other formats have."""
    import pyarrow as pa
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if types.is_decimal(kind):
        return [value if value is None else _convert_decimal(value) for value in column.to_pylist()]
    if types.is_float32(kind):  # so that 0.1 is not 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    elif getattr(kind, "unit", None) == "ns":  # which Python's own types cannot hold
        in_microseconds = pa.time64("us") if types.is_time(kind) else pa.duration("us")
        if types.is_timestamp(kind):
            in_microseconds = pa.timestamp("us", kind.tz)
        column = column.cast(in_microseconds, safe=False)
    values = column.to_pylist()
    if types.is_map(kind):
        return [pairs if pairs is None else dict(pairs) for pairs in values]
    return list(map(decode_bytes, values)) if "binary" in str(kind) else values


def _convert_decimal(value: Decimal) -> float | int | str:
    """Convert a decimal without rounding it, since a long one may be an id."""
    if value.as_tuple().exponent == 0:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _class_names(feature: Any) -> list[str] | None:
    """Return the names of a Hugging Face `ClassLabel` feature, or of a list of them."""
    inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
    return inner.get("names") if inner.get("_type") == "ClassLabel" else None


def _object_table(name: str, objects: Iterator[tuple[int, Any]], hints: TableHints) -> Table:
    """Build a table from numbered objects, lists or bare strings. None is a blank row."""
    sample = list(islice(objects, hints.ahead))
    items = [item for _, item in sample if item is not None]
    everything = chain(sample, objects)
    if not items:
        raise RnnError(f"{name} is empty.")
    if all(isinstance(item, list) for item in items):
        cells = (Record(n, item if isinstance(item, list) else [item]) for n, item in everything)
        return to_table(name, cells, hints._replace(rarely_has_header=True))
    columns: dict[str, str] = {}  # "Text" in one row and "text" in the next are one column

    def row(number: int, item: Any) -> Row:
        cells = {"text": item} if isinstance(item, str) else {} if item is None else item
        if not isinstance(cells, dict):
            raise RnnError(f'{name}, row {number}: expected an object such as {{"text": ...}}.')
        cells = _with_inner_keys(flatten_label_studio_task(cells), hints)
        named = {columns.setdefault(name_key(key), key): value for key, value in cells.items()}
        is_renamed = len(named) == len(cells) and not isinstance(cells, AnnotatedCells)
        return Row(number, named if is_renamed else cells)

    rows = [row(*numbered) for numbered in sample]
    names = list(dict.fromkeys(key for sampled in rows for key in sampled.cells))
    if not names:
        raise RnnError(f"{name} is empty.")
    return Table(name, names, chain(rows, (row(*numbered) for numbered in objects)))


def _with_inner_keys(cells: dict[str, Any], hints: TableHints) -> dict[str, Any]:
    """Flatten an object into columns such as `translation.en`, if the texts are inside it."""
    objects = {key: cell for key, cell in cells.items() if isinstance(cell, dict)}
    if not objects:
        return cells
    has_text = any(
        cell and isinstance(cell, str | list) and not is_bookkeeping(key)
        for key, cell in cells.items()
    )
    for key, inner in objects.items():
        is_named = any(name.startswith(f"{key}.") and name not in cells for name in hints.columns)
        if is_named or (not has_text and all(isinstance(cell, str) for cell in inner.values())):
            cells = {name: cell for name, cell in cells.items() if name != key}
            cells |= {f"{key}.{name}": cell for name, cell in inner.items()}
    return cells


def _parse_json(name: str, text: str, first_line: int = 1) -> Any:
    """Parse JSON, raising an error that names the file and the line."""
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise RnnError(f"{name}, line {line}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise RnnError(
            f"{name}, line {first_line}: JSON too deep, or a number too long."
        ) from error


def _is_row(item: Any) -> bool:
    """Return whether an item is an object, or spaCy's pair of a text and its annotations."""
    return isinstance(item[-1] if isinstance(item, list) and len(item) == 2 else item, dict)


def _json_rows(name: str, document: Any) -> list[Any]:
    """Extract the rows from a list, a list under one key, or pandas's object of columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    document = document.get("rasa_nlu_data", document)
    if isinstance(document.get("common_examples"), list):
        return document["common_examples"]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    nested = [
        key
        for key, value in document.items()
        if isinstance(value, list) and value and _is_row(value[0])
    ]
    if len(nested) > 1:
        raise RnnError(
            f"{name} holds several lists of rows ({format_list(nested)}). "
            "Call them train, validation and test, or save each apart."
        )
    if nested:
        return document[nested[0]]
    if not all(isinstance(value, list | dict) for value in document.values()):
        return [document]
    columns = [v if isinstance(v, dict) else dict(enumerate(v)) for v in document.values()]
    return [
        dict(zip_longest(document, (column.get(row) for column in columns)))
        for row in dict.fromkeys(chain(*columns))
    ]
