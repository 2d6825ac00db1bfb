"""Read a folder: splits, shards of one table, parallel files, or one class per entry."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from statistics import StatisticsError, correlation
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import natural_order
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, pluralize
from rnn_cli.readers.columns import guess_text_column
from rnn_cli.readers.context import SPLIT_NAMES
from rnn_cli.readers.formats import SUFFIXES, check_readable, open_table
from rnn_cli.readers.names import LABEL_NAMES, requested_columns, with_usual_name
from rnn_cli.readers.pair_columns import named_direction
from rnn_cli.readers.table import HOW_TO_CONVERT, Row, Table, evenly_spaced, is_blank
from rnn_cli.system.decoding import detect_file_encoding, read_lines, read_text
from rnn_cli.system.unpacking import OPENERS, is_hidden

log = logging.getLogger(__name__)

ABOUT_THE_DATA = ("readme", "license", "licence", "dataset_info", "dataset_dict", "citation")
LABEL_WORDS = {"label", "labels", "y", "target", "targets", "lab", "cat", "categories"}
LABEL_WORDS |= {"tgt", "trg"}
TEXT_WORDS = {"text", "texts", "x", "in", "sentence", "sentences", "data", "src", "source", "input"}
MAX_NUMBERED_CLASSES = 20
MIN_ALIGNED_LINES = 30
MIN_LENGTH_CORRELATION = 0.5
SHARDS = Suggestion("If the files are pieces of one table", {"format": "shards"})


def entries(folder: Path) -> list[Path]:
    visible = (entry for entry in folder.iterdir() if not is_hidden(PurePath(entry.name)))
    return sorted(visible, key=lambda entry: (natural_order(entry.name), entry.name))


def is_data(path: Path) -> bool:
    return path.is_file() and not path.name.lower().startswith(ABOUT_THE_DATA)


def find_splits(folder: Path) -> dict[str, list[Path]] | None:
    """Map each split to its files in a folder, or return None if there is no training split.

    Any other entry is listed under its own name.
    """
    inside = [entry for entry in entries(folder) if entry.is_dir() or is_data(entry)]
    if [entry.name for entry in inside] == ["data"] and inside[0].is_dir():  # as the hub has it
        return find_splits(inside[0])
    named = defaultdict(list)
    for entry in inside:
        if len(roles := {SPLIT_NAMES[word] for word in _words(entry) if word in SPLIT_NAMES}) == 1:
            named[roles.pop()].append(entry)
    splits = {role: _files_of_split(paths) for role, paths in named.items()}
    if "train" not in splits:
        return None
    # A folder of texts may also be a class that is called "train" or "test-drive".
    first = splits["train"][0]
    has_layout = first.is_file() or any(entry.is_dir() for entry in entries(first))
    alike = [
        _other_words(paths[0]) == _other_words(first)
        for role, paths in splits.items()
        if role != "train"
    ]
    if not (
        any(alike)
        or (
            has_layout and (not _other_words(first) or len(inside) == sum(map(len, named.values())))
        )
    ):
        return None
    used = {path for paths in splits.values() for path in paths}
    return splits | {entry.name: [entry] for entry in inside if entry not in used}


def _files_of_split(paths: list[Path]) -> list[Path]:
    """Choose a split's files: `train.csv` alone, even beside `train-small.csv`."""
    plain = [path for path in paths if _unpacked_name(path).stem.lower() in SPLIT_NAMES]
    go_together = _parallel_pair(paths) or _slot_files(paths) or sides_of(paths)
    return plain[-1:] if plain and not go_together else paths


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W\d_]+", path.name.lower())


def _other_words(path: Path) -> list[str]:
    """Return the words of a file name, without its split, numbers and suffix."""
    return [
        word for word in _words(Path(_unpacked_name(path).stem)) if word not in (*SPLIT_NAMES, "of")
    ]


def _unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (*OPENERS, ".zip") else path


def detect_layout(root: Path, paths: Sequence[Path], slots_too: bool = True) -> str:
    """Name the layout of a folder's entries, one of `FOLDER_LAYOUTS`. Raise if none fits."""
    if any(path.is_dir() for path in paths):
        return "class_folders"
    files = list(filter(is_data, paths))
    if any(file.suffix.lower() == ".ann" for file in files):
        raise RnnError(f"{root} is in brat's format, which is not read. {HOW_TO_CONVERT}")
    if slots_too and _slot_files(files):
        return "slots"
    if _parallel_pair(files):
        return "parallel"
    are_tables = [_unpacked_name(file).suffix.lower() in SUFFIXES for file in files]
    numbered = len({re.sub(r"-[0-9a-f]{16}|\d+", "", file.name) for file in files}) == 1
    if files and all(are_tables) and numbered:
        return "shards"
    are_parts = any(
        word in SPLIT_NAMES for file in files for word in _words(file)[:1] + _words(file)[-1:]
    )
    are_texts = numbered and len(files) > MAX_NUMBERED_CLASSES
    are_alike = all(are_tables) or not any(are_tables)
    if len(files) > 1 and are_alike and not (are_texts or (are_parts and len(files) < 3)):
        return "class_files"
    raise DataSettingsError(
        f"{root}: cannot tell how {format_list(file.name for file in files) or 'nothing'} holds "
        "texts and labels.",
        [SHARDS] if files and all(are_tables) else [],
        "Name the file to read. " + HOW_TO_CONVERT,
    )


def _parallel_pair(paths: Sequence[Path]) -> tuple[Path, Path] | None:
    """Return the (texts, labels) files among the paths, by their names, or None."""
    files = list(filter(is_data, paths))
    labels = [file for file in files if LABEL_WORDS & {*_words(file)}]
    others = [file for file in files if file not in labels]
    texts = others if len(others) == 1 else [f for f in others if TEXT_WORDS & {*_words(f)}]
    is_table = any(_unpacked_name(file).suffix.lower() in SUFFIXES for file in (*texts, *labels))
    return (texts[0], labels[0]) if len(texts) == len(labels) == 1 and not is_table else None


def sides_of(paths: Sequence[Path]) -> dict[str, Path]:
    """Key two parallel files by the word that tells them apart, as in train.en and train.zh."""
    files = list(filter(is_data, paths))
    if len(files) != 2 or not all(map(holds_lines, files)) or _parallel_pair(files):
        return {}
    first, second = ({*_words(file)} for file in files)
    differing = [*(first - second), *(second - first)]
    return (
        dict(zip(differing, files, strict=True))
        if len(first - second) == len(differing) / 2 == 1
        else {}
    )


def holds_lines(path: Path) -> bool:
    return path.is_file() and _unpacked_name(path).suffix.lower() not in SUFFIXES


def read_sides(root: Path, sides: dict[str, Path], settings: DataConfig) -> Table:
    """Read two parallel files as pairs, with `data.text` naming the side that has the sources."""
    source = settings.text or next(iter(named_direction(list(sides)) or ()), None)
    if source not in sides:
        choices = [Suggestion(f"From {sides[side].name}", {"text": side}) for side in sides]
        choices.append(Suggestion("If each file is a class", {"format": "class_files"}))
        raise DataSettingsError(f"{root} has parallel files. Which one holds the sources?", choices)
    pair = sorted(sides.values(), key=lambda path: path != sides[str(source)])
    return line_by_line(root, pair, settings)


def _parallel(root: Path, paths: Sequence[Path], settings: DataConfig) -> Table:
    if not (pair := _parallel_pair(paths)):
        raise RnnError(f"{root}: expected two text files, one with 'labels' in its name.")
    return line_by_line(root, pair, settings)


def line_by_line(root: Path, pair: Sequence[Path], settings: DataConfig) -> Table:
    """Read a file of texts and a file of labels, aligned by line, into a table."""
    texts, labels = _read_aligned_lines(pair, settings.encoding)
    log.info("%s: texts from '%s', labels from '%s'.", root, pair[0].name, pair[1].name)
    lines = enumerate(zip(texts, labels, strict=True), 1)
    return _table(root, (_row(pair[0], number, text, label) for number, (text, label) in lines))


def _read_aligned_lines(paths: Sequence[Path], encoding: str | None) -> list[list[str]]:
    """Read the lines of several files, and check that they have equally many."""
    columns = [_parallel_lines(path, encoding) for path in paths]
    for path, lines in zip(paths, columns, strict=True):
        if len(lines) != len(columns[0]):
            raise RnnError(
                f"{paths[0]} has {pluralize(len(columns[0]), 'line')}, but {path} has "
                f"{len(lines):,}. Each text needs its label on the same line."
            )
    return columns


def _parallel_lines(path: Path, encoding: str | None) -> list[str]:
    """Read a file's lines. Beside line feeds, a lone carriage return would shift them all."""
    check_readable(path)
    text = read_text(path, encoding, keep_line_ends=True).rstrip()
    lines = re.split(r"\r*\n" if "\n" in text else "\r", text) if text else []
    return [re.sub(r" ?\r ?", " ", line) for line in lines]


def are_aligned(paths: Iterable[Path], encoding: str | None) -> bool:
    """Return whether two files have equally many lines, whose lengths rise and fall together."""
    first, second = ([*map(len, _parallel_lines(path, encoding))] for path in paths)
    if len(first) != len(second) or len(first) < MIN_ALIGNED_LINES:
        return False
    with suppress(StatisticsError):  # of lines that are all equally long
        return correlation(first, second) > MIN_LENGTH_CORRELATION
    return False


def _slot_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Find seq.in, seq.out and any file of intents, keyed by the column that each gives."""
    files = {}
    for path in filter(is_data, paths):
        if words := _words(path):
            if words[-2:] == ["seq", "in"]:
                files["text"] = path
            elif words[-2:] == ["seq", "out"]:
                files["tags"] = path
            elif {"label", "labels", "intent", "intents"} & {*words}:
                files["label"] = path
    return files if "text" in files and "tags" in files else {}


def _slots(root: Path, paths: Sequence[Path], settings: DataConfig) -> Table:
    """Read seq.in, seq.out and any intents into a table."""
    if not (files := _slot_files(paths)):
        raise RnnError(f"{root}: expected seq.in with the texts, and seq.out with their tags.")
    lines = zip(*_read_aligned_lines(list(files.values()), settings.encoding), strict=True)
    rows = (
        Row(number, dict(zip(files, cells, strict=True)), str(files["tags"]))
        for number, cells in enumerate(lines, 1)
    )
    return Table(str(root), list(files), rows, has_generated_columns=True)


def _class_files(root: Path, paths: Sequence[Path], settings: DataConfig) -> Table:
    """Read a table from one file per class, named after the file."""
    files = list(filter(is_data, paths))
    names = [_unpacked_name(file) for file in files]
    by_suffix = len({name.stem for name in names}) == 1  # as in reviews.pos and reviews.neg
    classes = [name.suffix[1:] if by_suffix else name.stem for name in names]
    log.info("%s: each file is a class, with a text in each row: %s.", root, format_list(classes))
    rows = (
        _row(file, number, text, name)
        for file, name in zip(files, classes, strict=True)
        for number, text in _texts_of_a_class(file, settings)
        if not is_blank([text])
    )
    return _table(root, rows)


def _texts_of_a_class(file: Path, settings: DataConfig) -> Iterable[tuple[int, Any]]:
    """Return the numbered texts in one class's file, which has plain lines or is a table."""
    if _unpacked_name(file).suffix.lower() not in SUFFIXES:
        return enumerate(_lines(file, settings.encoding), 1)
    table = open_table(file, settings, None, "none", whole=True)
    labels = with_usual_name(table.columns, LABEL_NAMES)
    if labels and not settings.format:
        choices = [SHARDS, Suggestion("If each file is a class", {"format": "class_files"})]
        raise DataSettingsError(f"{file} has labels of its own, in {labels[0]!r}.", choices)
    rows = list(table.rows)
    requested = requested_columns(table, settings.text, "text")
    column = (
        requested[0]
        if requested
        else guess_text_column(replace(table, rows=evenly_spaced(rows)), table.columns)
    )
    return ((row.number, row.cells.get(column)) for row in rows)


def _class_folders(root: Path, paths: Sequence[Path], settings: DataConfig) -> Table:
    """Read a table from one folder per class, with one text per file."""
    folders = [path for path in paths if path.is_dir()]
    if {folder.name for folder in folders} == {"neg", "pos", "unsup"}:
        log.info("%s: left out 'unsup', IMDB's unlabelled reviews.", root)
        folders = folders[:2]
    if loose := sum(path.is_file() for path in paths):
        log.warning("%s: left out %s in no class folder.", root, pluralize(loose, "file"))
    classes: dict[Path, str] = {}
    for folder in folders:
        files = files_below(folder)
        for file in files:
            check_readable(file)
        if not files:
            log.warning("%s is empty, so it is not a class.", folder)
        elif len(files) <= 3 and (_parallel_pair(files) or _slot_files(files)):
            raise RnnError(f"{folder} is a data set of its own, not a class. Pass it to --data.")
        classes |= dict.fromkeys(files, folder.name)
    # Short files say too little one by one, so they are judged together.
    encoding = settings.encoding or detect_file_encoding(classes, root)
    rows = (_row(file, 1, read_text(file, encoding), name) for file, name in classes.items())
    return _table(root, rows)


def files_below(folder: Path) -> list[Path]:
    inside = (files_below(entry) if entry.is_dir() else [entry] for entry in entries(folder))
    return list(chain.from_iterable(inside))


def _lines(path: Path, encoding: str | None) -> list[str]:
    check_readable(path)
    lines = [line.removesuffix("\n") for line in read_lines(path, encoding)]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _row(file: Path, number: int, text: Any, label: str) -> Row:
    return Row(number, {"text": text, "label": label}, str(file))


def _table(root: Path, rows: Iterator[Row]) -> Table:
    return Table(str(root), ["text", "label"], rows, has_generated_columns=True)


READERS = {
    "class_folders": _class_folders,
    "class_files": _class_files,
    "parallel": _parallel,
    "slots": _slots,
}
