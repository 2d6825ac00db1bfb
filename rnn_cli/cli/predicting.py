"""The steps of `rnn predict`: read the input in chunks, predict them, and write the results."""

import logging
import os
import select
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from rnn_cli.cli import process
from rnn_cli.cli.chunk_predictor import ChunkPredictor, ChunkResult
from rnn_cli.cli.formats import format_for
from rnn_cli.cli.output import open_output
from rnn_cli.errors import command_line, format_list, pluralize
from rnn_cli.inference.input_warnings import InputWarnings
from rnn_cli.readers.applying import text_of
from rnn_cli.readers.unlabelled import NewRows, read_several
from rnn_cli.runs.folder import several_runs_error
from rnn_cli.system.decoding import STANDARD_INPUT

log = logging.getLogger(__name__)

CHUNK_CHARACTERS = 3_000_000
FILE_NAME_WIDTH = 20  # allowed for the name of a file inside a folder


def data_paths(predictor: Any) -> list[Path]:
    """Return the files that the model was trained and tested on."""
    return [Path(path) for run in predictor.runs for path in run.config.data.paths]


def read_files(
    predictor: Any, paths: Sequence[Path], overrides: dict[str, Any], whole: bool
) -> list[NewRows]:
    from rnn_cli.config.loading import reading_settings

    settings = reading_settings(overrides)
    return read_several(paths, settings, predictor.schema, predictor.dialect, whole)


def file_column_width(paths: Sequence[Path], whole: bool) -> int:
    """Return the width of the column that names each row's file, or 0 if none is needed."""
    if not paths or (len(paths) == 1 and not whole and not paths[0].is_dir()):
        return 0
    return max(len(str(path)) + (FILE_NAME_WIDTH if path.is_dir() else 0) for path in paths)


def in_chunks(sources: Iterable[NewRows], max_rows: int, piped: bool) -> Iterator[NewRows]:
    for source in sources:
        yield from _chunks_of(source, max_rows, piped)


def _chunks_of(source: NewRows, max_rows: int, piped: bool) -> Iterator[NewRows]:
    """Yield chunks large enough to be fast and small enough for memory, or when a pipe pauses."""
    texts = source.schema.with_role("text")
    rows = []
    characters = 0
    for row in source.rows:
        rows.append(row)
        characters += len(text_of(row.cells, texts))
        if len(rows) == max_rows or characters > CHUNK_CHARACTERS or (piped and _pipe_is_idle()):
            yield source._replace(rows=rows)
            rows = []
            characters = 0
    if rows:
        yield source._replace(rows=rows)


def _pipe_is_idle() -> bool:
    """Return whether standard input has nothing more to read right now."""
    with suppress(OSError, ValueError):
        return not select.select([sys.stdin], [], [], 0)[0]
    # Windows can ask that of sockets only, and calls a pipe seekable. Unless this is a file, a
    # caller may be waiting.
    with suppress(OSError, ValueError):
        return not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def pick_rows(
    predictor: Any, chunks: Iterable[NewRows], count: int
) -> tuple[Iterator[NewRows], list[str]]:
    """Return the rows most worth labelling, and the label columns to leave blank for them."""
    from rnn_cli.inference import active_learning

    if len(predictor.runs) > 1:
        raise several_runs_error("--pick is for one run.", [run.path for run in predictor.runs])
    candidates = (
        (chunk._replace(rows=[row]), inputs)
        for chunk in chunks
        for row, inputs in zip(chunk.rows, chunk.inputs().rows(), strict=True)
    )
    picked = [chunk for chunk, _ in active_learning.pick(predictor, candidates, count)]
    return iter(picked), predictor.task.formatter.columns_to_label(predictor.schema.names("label"))


def predict_chunks(
    chunk_predictor: ChunkPredictor, chunks: Iterable[NewRows], paths: Sequence[Path]
) -> Iterator[ChunkResult]:
    """Predict each chunk, in worker processes where that is faster."""
    # A pipe's predictions must not wait for later input, and slow work keeps every core busy.
    is_interactive = not paths or STANDARD_INPUT in paths
    if (
        is_interactive
        or chunk_predictor.predictor.has_slow_features
        or chunk_predictor.layout.explanations
        or chunk_predictor.layout.to_label
    ):
        return map(chunk_predictor, chunks)

    from rnn_cli.system.processes import map_in_processes

    process.keep_freed_memory()
    chunk_predictor.predictor.expect_bytes(sum(path.stat().st_size for path in paths))
    return map_in_processes(chunk_predictor, chunks)


def write_results(chunk_predictor: ChunkPredictor, results: Iterable[ChunkResult]) -> None:
    """Write the predictions as they come, and then any warnings about the input."""
    layout = chunk_predictor.layout
    count = 0
    input_warnings = InputWarnings()
    with open_output(layout.out) if layout.out else nullcontext(sys.stdout) as file:
        file.writelines(format_for(layout, chunk_predictor.predictor.schema).header)
        for result in results:
            file.writelines(result.lines)
            file.flush()
            count += len(result.lines)
            input_warnings.add(result.input_warnings)
    if layout.out and layout.to_label:
        run = str(chunk_predictor.predictor.run.path)
        log.info(
            "Wrote %s to %s, for you to label. Fill in %s, and then: %s",
            pluralize(count, "text"),
            layout.out,
            format_list(layout.to_label, 3),
            command_line("rnn", "train", "--from", run, "--data", str(layout.out)),
        )
    elif layout.out:
        log.info("Wrote %s to %s.", pluralize(count, "prediction"), layout.out)
    input_warnings.warn_about_cells()
    input_warnings.warn_about_texts()
