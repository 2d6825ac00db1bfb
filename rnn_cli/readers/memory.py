"""Read in-memory data. Other libraries' tables are recognized by duck typing."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import PAIR, TEXT, Dialect, Schema
from rnn_cli.errors import RnnError, format_list, pluralize, shorten
from rnn_cli.readers.applying import find_text_columns, parse_inputs, parse_keyed_rows
from rnn_cli.readers.table import (
    IN_MEMORY,
    Row,
    Table,
    cell_text,
    class_id_to_name,
    decode_bytes,
    evenly_spaced,
    is_missing,
)

log = logging.getLogger(__name__)


class WrongTypeError(RnnError, TypeError):
    """An `RnnError` that callers may also catch as a `TypeError`."""


@dataclass(frozen=True)
class FeaturesAndLabels:
    """scikit-learn's `X`, which is texts or a table, and a label for each of its rows."""

    features: Any
    labels: list[Any]


def labelled_table(data: Any, settings: DataConfig) -> tuple[Table, dict[str, Any]]:
    """Convert labelled in-memory data to a table, plus settings that name its columns."""
    is_pair = isinstance(data, list | tuple) and len(data) == 2 and all(map(_is_sequence, data))
    if is_pair and not hasattr(data[1], "columns"):
        data = FeaturesAndLabels(data[0], list(data[1]))
    if isinstance(data, FeaturesAndLabels):
        table = as_table(data.features) or _texts_table(data.features)
        rows = [row.cells for row in table.rows]
        if len(rows) != len(data.labels):
            raise RnnError(f"There are {len(rows):,} texts but {len(data.labels):,} labels.")
        name = "label"
        while name in table.columns:
            name += "'"
        records = (row | {name: label} for row, label in zip(rows, data.labels, strict=True))
        text = settings.text if table.columns[1:] else table.columns[0]
        return _of_records([*table.columns, name], records), {"text": text, "label": name}
    if not _are_pairs_of_texts(data) and (labelled := as_table(data)):  # those would lack labels
        return labelled, {}
    raise WrongTypeError(
        f"Cannot train on {_described(data)}. Give a path, a DataFrame, a Hugging Face dataset, "
        "a list of dicts, or a pair: (texts, labels)."
    )


def to_inputs(data: Any, schema: Schema, dialect: Dialect, may_guess: bool = True) -> Inputs:
    """Convert in-memory texts or a table to a run's `Inputs`.

    Without `may_guess`, a table must have the run's own column names.
    """
    if isinstance(data, Inputs):
        return data
    table = as_table(data) or _texts_table(data)
    rows = [row.cells for row in table.rows]
    texts = find_text_columns(schema, table.columns)
    if not texts and table.columns[1:] and not may_guess:
        expected = format_list(schema.names("text") or [TEXT])
        raise RnnError(
            f"{table.name} has no column {expected}; it has {format_list(table.columns, 20)}."
        )
    if not rows or (texts and schema.input_keys[1:] and isinstance(data, list | tuple)):
        return parse_keyed_rows(rows, dialect, schema)

    if table.columns == [TEXT] == schema.input_keys:
        schema = replace(schema, columns=tuple(texts))
    else:
        from rnn_cli.readers.columns import locate_inputs

        sample = replace(table, rows=[Row(0, row) for row in evenly_spaced(rows)])
        schema = locate_inputs(sample, schema, DataConfig())
    names = schema.names("text")
    if missing := sum(all(row.get(name) is None for name in names) for row in rows):
        log.warning("Missing (None or NaN), and so read as empty: %s.", pluralize(missing, "text"))
    return parse_inputs(rows, dialect, schema)


def as_table(data: Any) -> Table | None:
    """Convert a DataFrame, a Hugging Face dataset, dicts or text pairs to a table, else None."""
    if hasattr(data, "columns") and hasattr(data, "notna"):  # pandas
        names = list(map(str, data.columns))
        if len(set(names)) < len(names):
            raise RnnError(f"The DataFrame has two columns of one name: {shorten(str(names))}.")
        cells = zip(*(column.array for _, column in data.items()), strict=True)
        return _of_records(names, (dict(zip(names, row, strict=True)) for row in cells))
    if hasattr(data, "features") and hasattr(data, "column_names"):  # Hugging Face
        names_of = {name: _class_names(feature) for name, feature in data.features.items()}
        records = ({k: class_id_to_name(v, names_of[k]) for k, v in row.items()} for row in data)
        return _of_records(list(data.features), records)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return _of_records(list({str(key): None for row in data for key in row}), data)
    if _are_pairs_of_texts(data):
        return _of_records([TEXT, PAIR], ({TEXT: text, PAIR: pair} for text, pair in data))
    return None


def _texts_table(data: Any) -> Table:
    """Wrap a sequence of texts in a one-column table. Raise for anything else."""
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):
        data = data[:, 0]
    if not _is_sequence(data):
        advice = "put a single one in brackets" if isinstance(data, str) else "or a DataFrame"
        raise WrongTypeError(f"Expected a list of texts, {advice}; found {_described(data)}.")

    def records() -> Iterator[dict[str, Any]]:
        for value in data:
            if not (isinstance(value, str) or _to_builtin(value) is None):
                raise WrongTypeError(f"Expected texts; found {_described(value)} among them.")
            yield {TEXT: value}

    return _of_records([TEXT], records())


def _are_pairs_of_texts(data: Any) -> bool:
    if not isinstance(data, list | np.ndarray) or not _is_sequence(data) or not len(data):
        return False
    return all(
        isinstance(row, tuple | np.ndarray) and len(row) == 2 and isinstance(row[1], str)
        for row in data
    )


def _of_records(columns: list[str], records: Iterable[Mapping[Any, Any]]) -> Table:
    rows = ({str(key): _to_builtin(value) for key, value in record.items()} for record in records)
    return Table(IN_MEMORY, columns, (Row(*numbered) for numbered in enumerate(rows, 1)))


def _to_builtin(value: Any) -> Any:
    """Convert a NumPy, pandas or Decimal value to the built-in types that a file's cells have."""
    if type(value) is str:
        return value
    if isinstance(value, np.floating | Decimal):
        value = float(str(value))  # so that a float32's 0.1 is not 0.10000000149
    elif isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(cell_text, value))
    if isinstance(value, tuple | list):
        return list(map(_to_builtin, value))
    return None if is_missing(value) else decode_bytes(value)


def _class_names(feature: Any) -> list[str] | None:
    return getattr(getattr(feature, "feature", feature), "names", None)


def _is_sequence(data: Any) -> bool:
    scalar_array = isinstance(data, np.ndarray) and not data.ndim
    return isinstance(data, Iterable) and not (
        isinstance(data, str | bytes | Mapping) or scalar_array
    )


def _described(value: Any) -> str:
    return f"{shorten(repr(value), 40)} ({type(value).__name__})"
