"""Bytes into lines of text, for every file that a user hands in."""

import codecs
import io
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

from rnn_cli.errors import RnnError, format_list, shorten
from rnn_cli.system.unpacking import open_decompressed

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_LINE_LENGTH = 20_000_000
BLOCK_BYTES = 4_000_000
WIDE_SAMPLE_BYTES = 20_000
ENOUGH_CELLS = 5_000  # to tell an encoding by
# What Excel and Notepad write, beside UTF-8.
WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
SPREADSHEET_ENCODINGS = (
    *("gb18030", "big5hkscs", "cp932", "cp949", "cp874", "mac_roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258"),
)


def user_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's version raises on "~nobody")


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's version raises on an overlong name)


def read_lines(
    path: Path,
    encoding: str | None = None,
    max_line_length: int = MAX_LINE_LENGTH,
    lossy: bool = False,
    keep_line_ends: bool = False,
) -> Iterator[str]:
    """Yield a file's lines, or standard input's for `-`, detecting the encoding if needed.

    Unless `keep_line_ends` is set, every line end becomes a newline.
    """
    name = "standard input" if path == STANDARD_INPUT else path
    with _open(path) as stream:
        if path == STANDARD_INPUT or not path.is_file():  # a pipe can be read only once
            encoding = encoding or _detect_encoding([stream.peek()], name)
        encoding = encoding or detect_file_encoding([path], name)
        # Undecodable bytes become a marker, so that the message can name their line.
        errors = "replace" if lossy else "rnn.mark"
        text = io.TextIOWrapper(stream, encoding, errors, newline="" if keep_line_ends else None)
        try:
            for number, line in enumerate(iter(partial(text.readline, max_line_length), ""), 1):
                if len(line) == max_line_length:
                    raise RnnError(
                        f"{name}, line {number}: over the limit of {max_line_length:,} characters "
                        "a line. Put one text on each line."
                    )
                if _UNDECODABLE in line:
                    later = () if path == STANDARD_INPUT else enumerate(text, number + 1)
                    damaged = [number, *(n for n, line in later if _UNDECODABLE in line)]
                    raise UnicodeError(f"line{'s' if damaged[1:] else ''} {format_list(damaged)}")
                yield line if keep_line_ends and number > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise RnnError(
                f"{name} is not {encoding} text ({error}). Correct it, or save it again as UTF-8."
            ) from error


def read_text(path: Path, encoding: str | None = None, keep_line_ends: bool = False) -> str:
    return "".join(read_lines(path, encoding, sys.maxsize, keep_line_ends=keep_line_ends))


def normalize_line_end(line: str) -> str:
    """Replace a CR or CRLF line end by a newline, and drop any byte-order mark."""
    if line.endswith(("\r\n", "\r")):
        line = line.rstrip("\r\n") + "\n"
    return line.removeprefix("\ufeff")


def detect_file_encoding(paths: Iterable[Path], name: object) -> str:
    """Detect the one encoding of these files, from all of their bytes."""
    return _detect_encoding(chain.from_iterable(map(_blocks, paths)), name)


def _blocks(path: Path) -> Iterator[bytes]:
    with open_decompressed(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            yield block + stream.readline(BLOCK_BYTES)


def _detect_encoding(blocks: Iterable[bytes], name: object) -> str:
    """Return "utf-8" if the bytes mostly decode as that, and otherwise chardet's best guess."""
    start = b""
    in_utf8 = 0  # characters that are not ASCII
    foreign: dict[bytes, None] = {}
    undecodable = 0
    for block in blocks:
        start = start or block[:WIDE_SAMPLE_BYTES]
        if block.isascii():
            continue
        text = block.decode(errors="rnn.mark")
        marks = text.count(_UNDECODABLE)
        in_utf8 += len(text) - len(text.encode("ascii", "ignore")) - marks
        undecodable += marks
        if marks:
            # chardet scores only the start of its input, so it gets the cells that tell.
            cells = re.split(rb"[\n,\t;]", block)
            foreign |= dict.fromkeys(cell for cell in cells if not cell.isascii())
        if len(foreign) > ENOUGH_CELLS:
            break
    is_wide = b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Other encodings seldom form UTF-8 by chance. Reading it names any damaged line.
    if not is_wide and undecodable <= in_utf8:
        return "utf-8"

    import chardet  # which most commands need not wait for

    guesses = chardet.detect_all(
        start if is_wide else b"\n".join(foreign),
        ignore_threshold=True,  # its confidence measures how ordinary the prose is
        compat_names=False,
        include_encodings=WIDE_ENCODINGS if is_wide else SPREADSHEET_ENCODINGS,
        no_match_encoding=None,
    )
    # A few accents fit several code pages about as well, and one of those is by far the commonest.
    best = max(guesses, key=lambda g: g["confidence"] * (2 if g["encoding"] == "cp1252" else 1))
    encoding = best["encoding"] or "utf-8"
    sample = "" if is_wide else shorten(next(iter(foreign)).decode(encoding, "replace").strip())
    example = f", which gives {sample!r}" if sample else ""
    log.info("Reading %s as %s%s. data.encoding overrides this.", name, encoding, example)
    return encoding


_UNDECODABLE = "\udfff"  # a lone surrogate, which no valid file decodes to
codecs.register_error("rnn.mark", lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


@contextmanager
def _open(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file or standard input as a buffered stream, whose `peek` never blocks for more."""
    with (
        nullcontext(sys.stdin.buffer)
        if path == STANDARD_INPUT
        else open_decompressed(path) as stream
    ):
        raw: Any = _Pipe(stream) if path == STANDARD_INPUT else stream
        yield io.BufferedReader(raw, BLOCK_BYTES)


class _Pipe(io.RawIOBase):
    """A stream that returns the bytes that have arrived, and never closes its source."""

    def __init__(self, source: BinaryIO) -> None:
        self.source = cast(io.BufferedReader, source)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self.source.readinto1(buffer)
