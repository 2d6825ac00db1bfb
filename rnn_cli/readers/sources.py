"""Read one labelled source into a `Dataset`: IMDB, a file, a folder or in-memory data."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Dataset
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list
from rnn_cli.readers import folders, memory
from rnn_cli.readers.advice import muted_logging, read_with_checked_suggestions
from rnn_cli.readers.context import SPLIT_NAMES, NoLabelsError, ReadContext
from rnn_cli.readers.formats import FOLDER_LAYOUTS, open_table, warn_of_idle_settings
from rnn_cli.readers.labelled_table import table_dataset, target_columns
from rnn_cli.readers.names import SOURCE_NAMES, TARGET_NAMES
from rnn_cli.readers.table import IN_MEMORY, SAMPLE_ROWS, Table
from rnn_cli.system.decoding import user_path

log = logging.getLogger(__name__)

Part = TypeVar("Part")


def read_source(source: Any, reading: ReadContext) -> Dataset:
    """Read IMDB, a file, a folder or in-memory data into a `Dataset`."""
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, reading)
    if source in ("imdb", "imdb-train-half"):
        from rnn_cli.readers.imdb import load_imdb

        target = reading.tasks[reading.task_for("class")].target
        if target.kind != "class":
            raise RnnError(f"IMDB has classes, and data.task is {reading.task}. Add --data FILE.")
        # A run that is read again needs the same one: the official data or the stand-in.
        return load_imdb(target, str(source) if reading.schema else None)
    path = user_path(source)
    try:
        dataset = _read([path], reading)
    except OSError as error:
        raise RnnError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    is_generic = path.name.lower().partition(".")[0] in ("train", "test", "data")
    name = f"{path.absolute().parent.name}/{path.name}" if is_generic else path.name
    return replace(dataset, name=name)


def find_target_columns(source: Any, reading: ReadContext) -> list[str]:
    """Return the label columns of a source that has several targets, and otherwise []."""

    def find(settings: DataConfig, max_rows: int | None) -> list[str]:
        trial = replace(reading, settings=settings, tables=None if max_rows else reading.tables)
        table = _training_table(source, trial)
        return target_columns(table, trial) if table else []

    try:
        return read_with_checked_suggestions(find, reading.settings)
    except OSError as error:
        raise RnnError(f"Cannot read {error.filename or source}: {error.strerror}.") from error


def _training_table(source: Any, reading: ReadContext) -> Table | None:
    """Open the first table of a source's training split, if it has one."""
    if not isinstance(source, str | os.PathLike):
        has_splits = isinstance(source, Mapping) and "train" in source
        return memory.as_table(source["train"] if has_splits else source)
    if source in ("imdb", "imdb-train-half"):
        return None
    path = user_path(source)
    if path.is_dir():
        inside = (folders.find_splits(path) or {}).get("train") or folders.entries(path)
        paths = [entry for entry in inside if entry.is_dir() or folders.is_data(entry)]
        return _training_table(paths[0], reading) if paths else None
    table = _opened(path, reading)
    splits = {SPLIT_NAMES.get(key.lower()): split for key, split in (table.parts or {}).items()}
    return splits.get("train") if splits else table


def read_parallel(source: Any, other: Any, reading: ReadContext) -> Dataset | None:
    """Read two files of plain lines as sources and targets, or return None if they are not such."""
    if not all(isinstance(each, str | os.PathLike) for each in (source, other)):
        return None
    paths = [user_path(source), user_path(other)]
    if reading.label_kind not in (None, "text") or not all(map(folders.holds_lines, paths)):
        return None
    with muted_logging():
        if _opened(paths[0], reading).columns[1:]:
            return None
    table = folders.line_by_line(paths[0], paths, reading.settings)
    return replace(table_dataset(table, reading), name=f"{paths[0].name} to {paths[1].name}")


def join_splits(
    name: object,
    splits: Mapping[str, Part],
    read: Callable[[Part, ReadContext], Dataset],
    reading: ReadContext,
) -> Dataset:
    """Read sources named train, validation and test into one `Dataset`."""
    by_role = {
        SPLIT_NAMES[key.lower()]: split
        for key, split in splits.items()
        if key.lower() in SPLIT_NAMES
    }
    if "train" not in by_role:
        raise RnnError(f"{name} has the splits {format_list(splits)}, but none called 'train'.")
    if unused := [key for key in splits if key.lower() not in SPLIT_NAMES]:
        log.info("%s: not reading %s.", name, format_list(unused, 4))
    dataset = read(by_role.pop("train"), reading)
    for role, split in by_role.items():
        try:
            rows: dict[str, Any] = {role: read(split, reading.for_scoring(dataset)).train}
            dataset = replace(dataset, **rows)
        except NoLabelsError:
            log.warning("%s: left out the %s split, which has no labels.", name, role)
    return dataset


def _in_memory(data: Any, reading: ReadContext) -> Dataset:
    if isinstance(data, Mapping) and "train" in data and memory.as_table(data["train"]):
        return join_splits(IN_MEMORY, data, _in_memory, reading)  # a DatasetDict
    table, columns = memory.labelled_table(data, reading.settings)
    return table_dataset(table, reading.with_settings(**columns))


def _read(paths: Sequence[Path], reading: ReadContext) -> Dataset:
    """Read one file, one folder, or several files that together are one split."""
    if paths[1:]:
        return _read_together(paths[0].parent, paths, reading)
    if not paths[0].is_dir():
        return _table_dataset(_opened(paths[0], reading), reading)
    if not (splits := folders.find_splits(paths[0])):
        return _read_together(paths[0], folders.entries(paths[0]), reading)
    dataset = join_splits(paths[0], splits, _read, reading)
    for name, (spare, *_) in splits.items() if not reading.schema else ():
        if name not in SPLIT_NAMES and spare.suffix == splits["train"][0].suffix:
            _check_spare_file(spare, dataset, reading)
    return dataset


def _opened(path: Path, reading: ReadContext) -> Table:
    if reading.tables is not None and path in reading.tables:
        return reading.tables[path]
    table = open_table(path, reading.settings, reading.schema, reading.label_kind, whole=True)
    if reading.tables is not None:
        table = reading.tables[path] = replace(table, rows=list(table.rows))
    return table


def _table_dataset(table: Table, reading: ReadContext) -> Dataset:
    if table.parts:
        return join_splits(table.name, table.parts, _table_dataset, reading)
    return table_dataset(table, reading)


def _check_spare_file(spare: Path, dataset: Dataset, reading: ReadContext) -> None:
    """Raise if a file beside the splits has new labelled rows, and no setting says what for."""
    if any(spare.resolve() == user_path(path).resolve() for path in reading.settings.paths):
        return
    try:
        with muted_logging():
            rows = _read([spare], replace(reading.for_scoring(dataset), max_rows=SAMPLE_ROWS)).train
            rows.align_as_test(dataset.train.target.label_set())
    except RnnError:
        return
    if np.isin(rows.hashes, dataset.all_rows.hashes).mean() > 0.5:
        return
    choices = [Suggestion("To train on it", {"extra": [*reading.settings.extra, str(spare)]})]
    if not (dataset.validation or reading.settings.validation):
        choices.append(Suggestion("To validate on it", {"validation": str(spare)}))
    if not (dataset.test or reading.settings.test):
        choices.append(Suggestion("To test on it", {"test": str(spare)}))
    problem = f"{spare} has more labelled rows, and its name does not say what they are for."
    raise DataSettingsError(f"{problem} To do without them, move it out of the folder.", choices)


def _read_together(root: Path, paths: Sequence[Path], reading: ReadContext) -> Dataset:
    """Read several paths as one dataset: parallel files, shards, or one class each."""
    settings = reading.settings
    requested_layout = settings.format if settings.format in FOLDER_LAYOUTS else None
    sides = {} if requested_layout else folders.sides_of(paths)
    if sides and (reading.label_kind == "text" or _are_pairs(sides, reading)):
        table = folders.read_sides(root, sides, settings)
        return table_dataset(table, reading.with_settings(text=None, label=None))
    layout = requested_layout or folders.detect_layout(
        root, paths, reading.label_kind in (None, "spans")
    )
    if layout == "shards":
        first, *others = filter(folders.is_data, paths)
        dataset = _read([first], reading)
        return reduce(add, (_read([path], reading.adding_to(dataset)) for path in others), dataset)
    warn_of_idle_settings(root, settings, "label")
    table = folders.READERS[layout](root, paths, settings)
    if layout.startswith("class_"):  # a name is one class, whatever marks it holds
        rows = (
            row._replace(cells=row.cells | {"label": [row.cells["label"]]}) for row in table.rows
        )
        table = replace(table, rows=rows)
        reading = reading.with_settings(multi_label=bool(reading.known.multi_label))
    return table_dataset(table, reading.with_settings(text=None, label=None))


def _are_pairs(sides: dict[str, Path], reading: ReadContext) -> bool:
    """Return whether two files are parallel, and not two classes as a.pos and a.neg are."""
    are_languages = {*map(len, sides)} == {2}
    if are_languages or reading.label_kind:
        return are_languages
    first, second = (side.casefold() for side in sides)
    are_named = any(
        a in SOURCE_NAMES and b in TARGET_NAMES for a, b in ((first, second), (second, first))
    )
    return are_named or folders.are_aligned(sides.values(), reading.settings.encoding)
