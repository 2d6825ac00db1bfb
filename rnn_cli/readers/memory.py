"""Data that a Python caller holds. Other libraries' tables are known by their methods alone."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset
from rnn_cli.data.inputs import PAIR, TEXT, Inputs
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, counted, listing, shorten
from rnn_cli.readers.table import IN_MEMORY, Row, Table, cell_text, class_named

log = logging.getLogger(__name__)


class WrongTypeError(RnnError, TypeError):
    """Callers may catch either."""


@dataclass(frozen=True)
class FeaturesAndLabels:
    """scikit-learn's `X`, which is texts or a table, and a label for each of its rows."""

    features: Any
    labels: list[Any]

    def table(self) -> Table:
        """The labels are its last column."""
        given = _table(self.features)
        columns = given.columns if given else ["text"]
        cells = (
            [row.cells for row in given.rows]
            if given
            else [{"text": t} for t in _texts_in(self.features)]
        )
        if len(cells) != len(self.labels):
            raise RnnError(f"There are {len(cells):,} texts but {len(self.labels):,} labels.")
        name = "y"
        while name in columns:
            name += "'"
        records = (row | {name: label} for row, label in zip(cells, self.labels, strict=True))
        return _of_records([*columns, name], records)


def dataset_in(data: Any, settings: DataConfig, schema: ColumnSchema) -> Dataset:
    from rnn_cli.readers.labelled_table import table_dataset
    from rnn_cli.readers.parts import join_parts

    if isinstance(data, FeaturesAndLabels):
        joined = data.table()
        text = settings.text if joined.columns[2:] else None
        columns = settings.model_copy(update={"text": text, "label": joined.columns[-1]})
        return table_dataset(joined, columns, schema)
    if isinstance(data, Mapping) and "train" in data and _table(data["train"]):  # a DatasetDict
        return join_parts(
            IN_MEMORY, data, lambda rows, schema: dataset_in(rows, settings, schema), schema
        )
    if not _are_pairs_of_texts(data) and (table := _table(data)):  # those would lack labels
        return table_dataset(table, settings, schema)
    if table := _pair_table(data):
        columns = settings.model_copy(update={"text": "text", "label": "label"})
        return table_dataset(table, columns, schema._replace(columns=()))
    raise WrongTypeError(
        f"Cannot train on {_described(data)}. Give a path, a DataFrame, a Hugging Face dataset, "
        "a list of dicts, or a pair: (texts, labels)."
    )


def inputs_in(data: Any, schema: ColumnSchema = ColumnSchema(), may_guess: bool = True) -> Inputs:
    """Unless it `may_guess`, a table of several columns must have those that were trained on."""
    if isinstance(data, Inputs):
        return data
    if not (schema.pair or schema.side_columns):
        return Inputs.of_texts(_texts_in(data, schema, may_guess))

    from rnn_cli.readers.unlabelled import table_inputs

    table = _table(data) or _of_records([TEXT], ({TEXT: text} for text in _texts_in(data)))
    if hasattr(data, "__len__") and not len(data):
        return Inputs.of_texts([])
    rows = table_inputs(table, DataConfig(), schema)
    given = list(rows.rows)
    for row in given:  # each dict of a list has keys of its own
        if missing := [name for name in rows.other_inputs.values() if name not in row.cells]:
            raise RnnError(f"Row {row.number} lacks {listing(missing)}, which the model reads.")
    return rows.inputs_of(given)


def _texts_in(
    data: Any, schema: ColumnSchema = ColumnSchema(), may_guess: bool = True
) -> Iterator[str]:
    """A missing value is an empty text, as it is in a file, and a warning counts those."""
    missing = 0
    for value in _text_values(data, schema, may_guess):
        if is_missing(value):
            missing += 1
            yield ""
        elif isinstance(value, str):
            yield str(value)
        else:
            raise WrongTypeError(f"Expected texts; found {_described(value)} among them.")
    if missing:
        log.warning("Missing (None or NaN), and so read as empty: %s.", counted(missing, "text"))


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas's NA or NaT."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def _text_values(data: Any, schema: ColumnSchema, may_guess: bool) -> Iterable[Any]:
    if table := _table(data):
        from rnn_cli.readers.unlabelled import table_inputs

        required = (
            schema.columns[0] if schema.columns and table.columns[1:] and not may_guess else None
        )
        rows = table_inputs(table, DataConfig(text=required), schema)
        return (
            rows.text_of(row)
            if any(row.cells.get(name) is not None for name in rows.text_columns)
            else None
            for row in rows.rows
        )
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):
        data = data[:, 0]
    if not _is_sequence(data):
        advice = "put a single one in brackets" if isinstance(data, str) else "or a DataFrame"
        raise WrongTypeError(f"Expected a list of texts, {advice}; found {_described(data)}.")
    return data


def _table(data: Any) -> Table | None:
    if hasattr(data, "columns") and hasattr(data, "notna"):  # pandas
        names = list(map(str, data.columns))
        if len(set(names)) < len(names):
            raise RnnError(f"The DataFrame has two columns of one name: {shorten(str(names))}.")
        cells = data.itertuples(index=False, name=None)
        return _of_records(names, (dict(zip(names, row, strict=True)) for row in cells))
    if hasattr(data, "features") and hasattr(data, "column_names"):  # Hugging Face
        names_of = {name: _class_names(feature) for name, feature in data.features.items()}
        records = ({k: class_named(v, names_of[k]) for k, v in row.items()} for row in data)
        return _of_records(list(data.features), records)
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        return _of_records(list({str(key): None for row in data for key in row}), data)
    if _are_pairs_of_texts(data):
        return _of_records([TEXT, PAIR], ({TEXT: text, PAIR: pair} for text, pair in data))
    return None


def _are_pairs_of_texts(data: Any) -> bool:
    if not isinstance(data, list | np.ndarray) or not _is_sequence(data) or not len(data):
        return False
    return all(
        isinstance(row, tuple | np.ndarray) and len(row) == 2 and isinstance(row[1], str)
        for row in data
    )


def _pair_table(data: Any) -> Table | None:
    if not (isinstance(data, list | tuple) and len(data) == 2 and all(map(_is_sequence, data))):
        return None
    texts = list(_texts_in(data[0]))
    labels = data[1]
    if hasattr(labels, "columns"):
        return None
    if len(texts) != len(labels := list(labels)):
        raise RnnError(f"There are {len(texts):,} texts but {len(labels):,} labels.")
    records = ({"text": text, "label": label} for text, label in zip(texts, labels, strict=True))
    return _of_records(["text", "label"], records)


def _of_records(columns: list[str], records: Iterable[Mapping[Any, Any]]) -> Table:
    rows = ({str(key): _plain(value) for key, value in record.items()} for record in records)
    return Table(IN_MEMORY, columns, (Row(*numbered) for numbered in enumerate(rows, 1)))


def _plain(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(cell_text, value))
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value


def _class_names(feature: Any) -> list[str] | None:
    return getattr(getattr(feature, "feature", feature), "names", None)


def _is_sequence(data: Any) -> bool:
    scalar_array = isinstance(data, np.ndarray) and not data.ndim
    return isinstance(data, Iterable) and not (
        isinstance(data, str | bytes | Mapping) or scalar_array
    )


def _described(value: Any) -> str:
    return f"{shorten(repr(value), 40)} ({type(value).__name__})"
