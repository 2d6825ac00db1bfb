"""Open a file of any supported format as a `Table`, for labelled and unlabelled texts."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.schema import Schema
from rnn_cli.data.spans import MARKUP
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, shorten
from rnn_cli.readers import delimited, lines, objects
from rnn_cli.readers.grid import TableHints, to_table
from rnn_cli.readers.names import as_name_list
from rnn_cli.readers.table import HOW_TO_CONVERT, SAMPLE_ROWS, UNNAMED, Table
from rnn_cli.readers.tagged import conll, rasa
from rnn_cli.system.decoding import (
    MAX_LINE_LENGTH,
    STANDARD_INPUT,
    detect_file_encoding,
    normalize_line_end,
    read_lines,
)
from rnn_cli.system.unpacking import check_size, inner_name, open_decompressed

log = logging.getLogger(__name__)

MAX_DATA_BYTES = 2_000_000_000  # of a file that is read whole
SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    ".json": "json",
}
WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0")
CONLL_SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes", ".bioes")
UNREAD = (".numbers", ".tar", ".tgz", ".7z", ".rar", ".pkl", ".pickle", ".docx", ".pdf", ".spacy")
FOLDER_LAYOUTS = ("class_folders", "class_files", "parallel", "slots", "shards")


def open_table(
    path: Path, settings: DataConfig, schema: Schema | None, label_kind: str | None, whole: bool
) -> Table:
    """Detect a file's format and encoding, and open it as a table whose rows are read lazily.

    Only with `whole` is its size limited.

    `schema` is the training file's. A `label_kind` of "none" wants no labels, and None any.
    """
    piped = path == STANDARD_INPUT
    if not piped:
        check_readable(path, whole=False)
    name = "standard input" if piped else str(path)
    by_suffix = SUFFIXES.get(_suffix(path))
    if by_suffix == "excel" and not settings.format and _is_text_called_a_workbook(path):
        by_suffix = "csv"
    requested_format = None if settings.format in FOLDER_LAYOUTS else settings.format
    schema_names = schema.names("text", "pair", "input", "label") if schema else []
    hints = TableHints(
        columns=[*as_name_list(settings.text), *as_name_list(settings.label), *schema_names],
        header=settings.header,
        # A pipe is judged by its first line alone, so that a prediction need not wait for more.
        ahead=1 if piped and not settings.text else SAMPLE_ROWS,
        has_only_usual_header=bool(schema_names) and all(map(UNNAMED.fullmatch, schema_names)),
    )
    if (requested_format or by_suffix) == "excel":
        from rnn_cli.readers.workbooks import sheet_records

        warn_of_idle_settings(name, settings, "encoding")
        table = to_table(name, sheet_records(path, settings.sheet, MAX_DATA_BYTES), hints)
        return _update_dialect(table, format="excel", sheet=settings.sheet)
    if (requested_format or by_suffix) == "parquet":
        warn_of_idle_settings(name, settings, "encoding", "sheet", "header")
        check_readable(path, whole)
        return _update_dialect(
            objects.parquet_table(path, hints, settings.class_names), format="parquet"
        )

    warn_of_idle_settings(name, settings, "sheet")
    longest = MAX_DATA_BYTES if by_suffix == "json" else MAX_LINE_LENGTH
    # A packed file tells its size only once it is unpacked. An overlong line shows sooner.
    is_packed = not piped and inner_name(path) != path and by_suffix != "json"
    if is_packed:
        next(read_lines(path, "latin-1", longest), None)
    if not piped:
        check_readable(path, whole)
    is_a_file = not piped and path.is_file()
    encoding = settings.encoding or (detect_file_encoding([path], name) if is_a_file else None)
    read = partial(read_lines, path, encoding, longest, keep_line_ends=True)
    rest = read()
    written_opening = _first_lines(rest, 1 if piped else SAMPLE_ROWS)
    opening = list(map(normalize_line_end, written_opening))
    written = chain(written_opening, rest)

    labelled = label_kind != "none"
    text_format: str | None = requested_format
    if not (text_format or piped) and label_kind in (None, "none", "spans"):
        text_format = _tagged_format(opening, _suffix(path), labelled)
    wants_table = bool(settings.text or settings.header)
    text_format = text_format or _text_format(
        name, opening, by_suffix, hints, labelled, wants_table
    )
    if text_format in ("csv", "tsv"):  # a quoted cell keeps its line ends, which offsets may count
        separator = "\t" if text_format == "tsv" else None
        table = delimited.read_delimited(
            name, written, hints, separator, read if is_a_file else None
        )
    else:
        table = _text_table(
            name, text_format, map(normalize_line_end, written), hints, settings, labelled
        )
    return _update_dialect(table, format=text_format, encoding=encoding)


def _update_dialect(table: Table, **fields: Any) -> Table:
    return replace(table, dialect=replace(table.dialect, **fields))


def _first_lines(lines: Iterator[str], count: int) -> list[str]:
    """Take `count` lines, or fewer if they are very long."""
    opening = []
    size = 0
    for line in islice(lines, count):
        opening.append(line)
        if (size := size + len(line)) > 5 * MAX_LINE_LENGTH:
            break
    return opening


def _is_text_called_a_workbook(path: Path) -> bool:
    """Return whether a file named .xls or .xlsx is really text. Raise if it is HTML or XML."""
    with open_decompressed(path) as stream:
        start = stream.read(1_000)
    if not start or start.startswith(WORKBOOK_SIGNATURES):
        return False
    if (
        start.replace(b"\0", b"")
        .lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        .startswith((b"<", b"MIME-"))
    ):
        raise RnnError(
            f"{path} is HTML or XML, though it is named as a workbook. Open it in Excel or "
            "LibreOffice, and save it as .xlsx or .csv."
        )
    is_text = b"\n" in start and (
        b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    )
    if is_text:
        log.info("%s is a text file, though it is named as a workbook, and is read as one.", path)
    return is_text


def _tagged_format(opening: list[str], suffix: str, labelled: bool) -> str | None:
    """Detect a format of tagged texts (CoNLL, Rasa, word/tag) from the first lines, or None."""
    filled = [line for line in opening if line.strip()]
    if suffix in CONLL_SUFFIXES:
        return "tagged_words" if lines.has_tagged_words(filled) else "conll"
    if suffix in (".json", ".jsonl", ".ndjson") or _is_lexicon(opening, filled):
        return None
    if rasa.is_rasa(opening):
        return "rasa"
    if lines.has_tagged_words(filled):
        return "tagged_words"
    return "conll" if conll.is_conll(opening, labelled) else None


def _is_lexicon(opening: list[str], filled: list[str]) -> bool:
    """Return whether the lines are a lexicon. CoNLL's look alike, but have blank ones between."""
    return len(filled) > 0.98 * len(opening) and lines.is_lexicon(filled)


def _text_format(
    name: str,
    opening: list[str],
    by_suffix: str | None,
    hints: TableHints,
    labelled: bool,
    wants_table: bool,
) -> str:
    """Detect a text file's format from its first lines: JSON, CSV, fastText or plain lines."""
    filled = [line for line in opening if line.strip()]
    if by_suffix in ("json", "jsonl"):
        return "jsonl" if objects.are_json_lines(filled, by_suffix) else "json"
    if filled and objects.is_json_object(filled[0]):
        return "jsonl"
    if labelled and filled and re.match(r"\s*<(\?xml|!doctype|html|\w+>\s*$)", filled[0], re.I):
        raise RnnError(f"{name} is XML or HTML, which is not read. {HOW_TO_CONVERT}")
    if wants_table or delimited.has_header(opening, hints):
        return "csv"
    if by_suffix is None and (labelled or name.endswith(".dict")) and lines.is_lexicon(filled):
        return "lexicon"
    if labelled and lines.take_turns(filled) and not delimited.is_regular(opening, "\t"):
        raise DataSettingsError(
            f"{name}: its lines take turns, as in {shorten(filled[0], 30)!r} and "
            f"{shorten(filled[1], 30)!r}. If they are pairs, save them as a table with the columns "
            "source and target, or as two files of parallel lines.",
            [Suggestion("If each prefix is a class", {"format": "label_first"})],
        )
    if lines.is_fasttext(filled) and not delimited.is_regular(opening, ",;", min_width=3):
        return "fasttext"
    if by_suffix is None and (not labelled or _are_marked_up(filled)):
        return "lines"  # a text may hold any separator, so only a header makes this a table
    if labelled and not delimited.is_regular(opening) and lines.has_labels_first(filled):
        return "label_first"
    return "csv"


def _are_marked_up(filled: list[str]) -> bool:
    """Return whether the lines are texts with [spans](type) in them, and no other label."""
    marked = sum(bool(MARKUP.search(line)) for line in filled)
    without_prose_commas = [re.sub(r"[,;] ", " ", line) for line in filled]
    return marked > len(filled) / 5 and not delimited.is_regular(without_prose_commas)


def _text_table(
    name: str,
    kind: str,
    text: Iterator[str],
    hints: TableHints,
    settings: DataConfig,
    labelled: bool,
) -> Table:
    """Dispatch the lines of a text file to the reader for its format."""
    if kind == "conll":
        return conll.conll_table(name, text, settings.label, labelled)
    if kind == "rasa":
        return rasa.rasa_table(name, text, labelled)
    if kind == "tagged_words":
        return lines.tagged_words_table(name, text, labelled)
    if kind == "jsonl":
        return objects.json_lines_table(name, text, hints)
    if kind == "json":
        return objects.json_table(name, text, hints, MAX_DATA_BYTES)
    if kind == "label_first" or (kind == "fasttext" and not labelled):
        log.info("%s: read as %s, with the labels taken out of the texts.", name, kind)
    return lines.line_table(name, kind, text, labelled)


def warn_of_idle_settings(name: object, settings: DataConfig, *ignored: str) -> None:
    for key in ignored:
        if getattr(settings, key) is not None:
            log.warning("data.%s has no effect on %s.", key, name)


def check_readable(path: Path, whole: bool = True) -> None:
    """Raise if a file is missing, of an unsupported type or, with `whole`, too large."""
    if not path.exists():
        raise RnnError(f"{path} does not exist.")
    if path.is_file() and _suffix(path) in UNREAD:
        raise RnnError(
            f"{path}: {_suffix(path)} files are not read. Unpack it, or save it as CSV, xlsx, "
            "JSON Lines or Parquet."
        )
    if whole:
        check_size(path, MAX_DATA_BYTES)


def _suffix(path: Path) -> str:
    return inner_name(path).suffix.lower()
