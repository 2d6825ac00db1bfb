"""Stream the rows to predict: one text per line, a table's rows, or whole documents.

Blank ones are kept, so that predictions line up with their rows, except at the end of a table.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import TEXT, Column, Dialect, Schema
from rnn_cli.errors import RnnError, format_list, pluralize
from rnn_cli.readers.applying import match_input_columns, parse_inputs
from rnn_cli.readers.table import SAMPLE_ROWS, Row, Table, is_blank
from rnn_cli.system.decoding import STANDARD_INPUT, read_text, user_path
from rnn_cli.system.unpacking import check_size

log = logging.getLogger(__name__)

DOCUMENT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".eml", ".html", ".htm", ".log")
MAX_DOCUMENT_BYTES = 20_000_000


class NewRows(NamedTuple):
    """The unlabelled rows of one source, with the schema and dialect that parse them."""

    columns: list[str]
    rows: Iterable[Row]  # each names its `file`, if there are several
    schema: Schema  # with the names that these rows give their columns
    dialect: Dialect

    def inputs(self) -> Inputs:
        return parse_inputs([row.cells for row in self.rows], self.dialect, self.schema)


def read_inputs(
    path: Path,
    settings: DataConfig,
    schema: Schema = Schema(""),
    dialect: Dialect = Dialect(),
    whole: bool = False,
) -> NewRows:
    """Open an unlabelled file or pipe, and match its columns to a run's `schema` and `dialect`.

    The rows stream, unless `whole` is set.
    """
    from rnn_cli.readers.advice import muted_logging, read_with_checked_suggestions
    from rnn_cli.readers.columns import locate_inputs
    from rnn_cli.readers.formats import open_table, warn_of_idle_settings
    from rnn_cli.readers.sniffing import sniff_cells

    is_a_file = path != STANDARD_INPUT and path.is_file()

    def read(settings: DataConfig, max_rows: int | None) -> NewRows:
        table = open_table(path, settings, schema, "none", whole)
        if table.parts:
            raise RnnError(
                f"{path} holds several splits ({format_list(table.parts)}). Save one as its own "
                "file."
            )
        rows = iter(table.rows) if table.has_generated_columns else _without_blank_end(table.rows)
        sample = list(
            islice(rows, SAMPLE_ROWS if is_a_file and not table.has_generated_columns else 1)
        )
        matched = locate_inputs(replace(table, rows=sample), schema, settings)
        if not table.has_generated_columns:
            log.info("%s: texts from %s.", table.name, format_list(matched.names("text")))

        whole_file = replace(
            table, rows=()
        )  # a pipe has the run's dialect, or that of the settings
        if is_a_file and any(column.kind in ("number", "date") for column in matched.columns):
            with muted_logging():
                whole_file = open_table(path, settings, schema, "none", whole)
        file_dialect = sniff_cells(whole_file, matched, settings, dialect)
        all_rows = _noting_line_breaks(table, chain(sample, rows), matched.names("text")[0])
        return NewRows(table.columns, all_rows, matched, file_dialect)

    warn_of_idle_settings(path, settings, "label", "label_separator", "multi_label")
    return read_with_checked_suggestions(read, settings) if is_a_file else read(settings, None)


def read_unlabelled(settings: DataConfig, schema: Schema) -> list[str]:
    """Return the non-blank texts of the files in `data.unlabelled`."""
    texts_alone = replace(schema, columns=tuple(schema.with_role("text", "label")))
    texts: list[str] = []
    for name in settings.unlabelled:
        file_settings = DataConfig(encoding=settings.encoding)
        rows = read_inputs(user_path(name), file_settings, texts_alone, whole=True)
        texts += filter(None, map(str.strip, rows.inputs().texts))
    return texts


def _without_blank_end(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows, dropping only the blank ones at the end."""
    blanks: list[Row] = []
    for row in rows:
        blanks.append(row)
        # A lone "" is how an empty text is written in a file of one column.
        if not is_blank(row.cells.values()) or list(row.cells.values()) == [""]:
            yield from blanks
            blanks.clear()


def _noting_line_breaks(table: Table, rows: Iterator[Row], column: str) -> Iterator[Row]:
    """Yield the rows, then log any with line breaks, which may come from two stray quotes."""
    joined = []
    for row in rows:
        if table.dialect.quoting and "\n" in row.cells.get(column, ""):
            joined.append(row.number)
        yield row
    if joined:
        count = pluralize(len(joined), "quoted text")
        log.info(
            "%s: %s with line breaks, the first at row %d. If that is unexpected, look for a "
            "stray quote.",
            table.name,
            count,
            joined[0],
        )


def read_several(
    paths: Sequence[Path], settings: DataConfig, schema: Schema, dialect: Dialect, whole: bool
) -> list[NewRows]:
    """Open several unlabelled paths. A folder's files, or any with `whole`, are documents."""
    sources = []
    for path in paths:
        if path.is_dir() or whole:
            text_schema = match_input_columns(str(path), schema, [TEXT], [Column(TEXT, "text")])
            files = _text_files_in(path) if path.is_dir() else [path]
            rows = (Row(1, {TEXT: read_document(file, settings)}, str(file)) for file in files)
            sources.append(NewRows([TEXT], rows, text_schema, dialect))
        else:
            source = read_inputs(path, settings, schema, dialect)
            sources.append(_naming_its_file(source, path) if paths[1:] else source)
    return sources


def _naming_its_file(source: NewRows, path: Path) -> NewRows:
    return source._replace(rows=(row._replace(file=str(path)) for row in source.rows))


def read_document(path: Path, settings: DataConfig) -> str:
    """Read a file as one text, keeping its line ends so that offsets index the file itself."""
    from rnn_cli.readers.formats import check_readable

    if path != STANDARD_INPUT:
        check_readable(path, whole=False)
        check_size(path, MAX_DOCUMENT_BYTES)
    return read_text(path, settings.encoding, keep_line_ends=True)


def _text_files_in(folder: Path) -> list[Path]:
    """List the text files below a folder, and warn about the others. Raise if there is none."""
    from rnn_cli.readers.folders import files_below

    files = files_below(folder)
    texts = [file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES]
    others = [file.name for file in files if file.suffix.lower() not in DOCUMENT_SUFFIXES]
    if not texts:
        raise RnnError(
            f"{folder} has no text file, such as a .txt or .md. For a table, give its path."
        )
    if others:
        log.warning("%s: only text files are read, so not %s.", folder, format_list(others, 5))
    return texts
