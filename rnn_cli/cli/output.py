"""The file behind `--out`. It never replaces an input, or anything that holds a person's work."""

import csv
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from rnn_cli.cli.interruption import unwind_on_sigterm
from rnn_cli.cli.workbook import open_sheet
from rnn_cli.data.identity import escape_formula
from rnn_cli.errors import RnnError
from rnn_cli.readers.table import cell_text
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import CONFIGS, MANIFEST, TARGETS
from rnn_cli.runs.targets import JOINT_FILES
from rnn_cli.system.storage import atomic, cache_dir, check_not_reserved, file_digest

DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOK = ".xlsx"

MakeLine = Callable[[list[Any]], Any]


def line_formatter(out: Path, as_json: bool = False) -> MakeLine | None:
    """Return a function that turns cells into a line for this file, or None for JSON Lines."""
    suffix = out.suffix.lower()
    if suffix in (*DELIMITERS, WORKBOOK) and as_json:
        raise RnnError(f"--json does not go with {out}. Name a .jsonl file, or drop --json.")
    if suffix not in (*DELIMITERS, WORKBOOK, *JSON_LINES) and not (as_json or _is_stream(out)):
        raise RnnError(f"--out {out}: expected a name that ends in .csv, .tsv, .xlsx or .jsonl.")
    if as_json or suffix in JSON_LINES:
        return None
    if suffix == WORKBOOK:
        return list
    writer = csv.writer(_Echo(), delimiter=DELIMITERS.get(suffix, ","))
    return lambda cells: writer.writerow(escape_formula(cell_text(cell)) for cell in cells)


class _Echo:
    """A file that hands back what it is given, which `writerow` then returns."""

    write = str


def check_output(
    out: Path, inputs: Iterable[Path], data: Iterable[Path] = (), force: bool = False
) -> None:
    """Refuse an `--out` that is an input, a run's `data` or file, or a file edited by hand."""
    check_not_reserved(out)
    target = out.resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise RnnError(
            f"Cannot write {out}: " + ("it is a folder." if target.is_dir() else "no such folder.")
        )
    if not target.is_file():
        return
    for paths, what in ((inputs, "the input"), (data, "the run's data")):
        for path in paths:
            if path.exists() and (path.samefile(target) or path.resolve() in target.parents):
                raise RnnError(f"--out would overwrite {what}, {out}. Name another file.")
    with suppress(OSError, ValueError):  # standard input may be no file at all
        if os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat()):
            raise RnnError(f"--out would overwrite standard input, {out}. Name another file.")
    if (target.parent / MANIFEST).is_file():
        run = open_run(target.parent, unfinished_too=True)
        if not run.finished or target.name in (MANIFEST, *run.manifest["files"]):
            raise RnnError(f"--out would overwrite part of a run, {out}. Name another file.")
    is_joint_file = (target.parent / TARGETS).is_file() and target.name in JOINT_FILES
    if is_joint_file or target.name == CONFIGS:
        raise RnnError(f"--out would overwrite part of a folder of runs, {out}. Name another file.")
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise RnnError(f"{out} is read-only. Name another file.")
    try:
        target.open("ab").close()  # which fails on Windows while Excel has it open
    except OSError as error:
        raise RnnError(f"Cannot write {out}: {error.strerror}. Is it open in Excel?") from error
    has_content = target.stat().st_size and not _is_stream(out)
    if has_content and not (force or _receipt(out).exists()):
        raise RnnError(
            f"{out} was edited, or not written by rnn, so it may hold work that you want. Name "
            "another file, or replace it with --force."
        )


def check_page(out: Path, force: bool) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise RnnError(f"--out {out}: expected a name that ends in .html.")
    check_output(out, [], force=force)


def _receipt(out: Path) -> Path:
    """Return the path of the marker that exists if rnn has written these very bytes."""
    return cache_dir() / "outputs" / file_digest(out)


@contextmanager
def open_output(out: Path) -> Iterator[Any]:
    """Open `--out` for an atomic write. A link, a pipe or a device is written through."""
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    encoding = "utf-8-sig" if out.suffix.lower() in DELIMITERS else "utf-8"
    with ExitStack() as stack:
        stack.enter_context(unwind_on_sigterm())
        path = out if _is_stream(out) else stack.enter_context(atomic(out.resolve()))
        if out.suffix.lower() == WORKBOOK:
            file: Any = stack.enter_context(open_sheet(path))
        else:
            file = stack.enter_context(path.open("a", -1, encoding, "backslashreplace", newline=""))
        if path != out and out.exists():
            path.touch()
            shutil.copymode(out, path)
        yield file
    if not _is_stream(out):
        with suppress(OSError):
            receipt = _receipt(out)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def _is_stream(out: Path) -> bool:
    is_descriptor = str(out).startswith(("/dev/std", "/dev/fd/"))  # even if a file is behind it
    return out.exists() and (is_descriptor or not (out.is_file() or out.is_dir()))
