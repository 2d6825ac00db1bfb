"""A user's file or folder into a `Dataset`, whatever its format."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError
from rnn_cli.readers import folders
from rnn_cli.readers.formats import open_table, warn_of_idle_settings
from rnn_cli.readers.labelled_table import table_dataset
from rnn_cli.readers.parts import NoLabelsError, join_parts


def read_source(path: Path, settings: DataConfig, schema: ColumnSchema = ColumnSchema()) -> Dataset:
    try:
        dataset = _read([path], settings, schema)
    except OSError as error:
        raise RnnError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    generic = path.name.lower().partition(".")[0] in ("train", "test", "data")
    return replace(
        dataset, name=f"{path.absolute().parent.name}/{path.name}" if generic else path.name
    )


def _read(paths: Sequence[Path], settings: DataConfig, schema: ColumnSchema) -> Dataset:
    """One file, one folder, or the files that together are one part."""
    if paths[1:]:
        dataset = _read_together(paths[0].parent, paths, settings, schema)
    elif not paths[0].is_dir():
        reading = settings.model_copy(update={"task": settings.task or schema.task})
        table = open_table(paths[0], reading, schema.columns, labelled=True)
        dataset = table_dataset(table, settings, schema)
    elif parts := folders.parts_in(paths[0]):
        dataset = join_parts(
            paths[0], parts, lambda part, schema: _read(part, settings, schema), schema
        )
    else:
        dataset = _read_together(paths[0], folders.entries(paths[0]), settings, schema)
    if not len(dataset.train):
        raise NoLabelsError(f"{paths[0]} has no labelled texts.")
    return dataset


def _read_together(
    root: Path, paths: Sequence[Path], settings: DataConfig, schema: ColumnSchema
) -> Dataset:
    layout = (
        settings.format if settings.format in folders.LAYOUTS else folders.layout_of(root, paths)
    )
    if layout == "shards":
        first, *others = [path for path in paths if folders.is_data(path)]
        dataset = _read([first], settings, schema)
        multi_label = schema.multi_label or dataset.schema.multi_label or None
        later = schema._replace(**dataset.layout, multi_label=multi_label)
        return reduce(add, (_read([path], settings, later) for path in others), dataset)
    if layout == "slots" and (settings.task or schema.task) not in (None, "tagging"):
        layout = folders.layout_of(root, paths, slots_too=False)
    warn_of_idle_settings(root, settings, "text", "label", "header", "sheet")
    table = folders.READERS[layout](root, paths, settings.encoding)
    columns = settings.model_copy(update={"text": "text", "label": "label"})
    # The name of a file or a folder is one class, whatever marks it holds.
    kind = schema.multi_label if layout == "parallel" else bool(schema.multi_label)
    return replace(
        table_dataset(table, columns, schema._replace(columns=(), multi_label=kind)), columns=()
    )
