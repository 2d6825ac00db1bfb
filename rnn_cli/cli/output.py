"""The file behind `--out`. It never replaces an input, or anything that holds a person's work."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from rnn_cli.errors import RnnError
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import MANIFEST
from rnn_cli.system.storage import atomic, cache_dir, file_digest

DELIMITERS = {".csv": ",", ".tsv": "\t"}
JSON_LINES = (".jsonl", ".ndjson")


def delimiter_for(out: Path, as_json: bool = False) -> str | None:
    """None for JSON Lines."""
    suffix = out.suffix.lower()
    if suffix in DELIMITERS and as_json:
        raise RnnError(f"--json does not go with {out}. Name a .jsonl file, or drop --json.")
    if suffix not in (*DELIMITERS, *JSON_LINES) and not (as_json or _is_stream(out)):
        raise RnnError(f"--out {out}: expected a name that ends in .csv, .tsv or .jsonl.")
    return DELIMITERS.get(suffix, None if as_json or suffix in JSON_LINES else ",")


def check_output(
    out: Path, inputs: Iterable[Path], data: Iterable[Path] = (), force: bool = False
) -> None:
    """`data` is what a run was trained and tested on."""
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
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise RnnError(f"{out} is read-only. Name another file.")
    has_content = target.stat().st_size and not _is_stream(out)
    if has_content and not (force or _receipt(out).exists()):
        raise RnnError(
            f"{out} is not as rnn wrote it, and may hold someone's labels. Name another file, or "
            "replace it with --force."
        )


def _receipt(out: Path) -> Path:
    """It exists if rnn has written these very bytes, under any name."""
    return cache_dir() / "outputs" / file_digest(out)


@contextmanager
def open_output(out: Path) -> Iterator[TextIO]:
    """A file appears whole or not at all. A link, a pipe or a device is written through."""
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    encoding = "utf-8-sig" if out.suffix.lower() in DELIMITERS else "utf-8"
    with ExitStack() as stack:
        path = out if _is_stream(out) else stack.enter_context(atomic(out.resolve()))
        with path.open("a", encoding=encoding, errors="backslashreplace", newline="") as file:
            if path != out and out.exists():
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
