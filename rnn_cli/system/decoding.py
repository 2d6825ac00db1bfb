"""Bytes into lines of text, for every file that a user hands in."""

import codecs
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from rnn_cli.errors import RnnError, listing
from rnn_cli.system.unpacking import unpacked

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_LINE_LENGTH = 20_000_000
DETECTED_BYTES = 10_000_000  # a file's first accent may come late


def user_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's version raises on "~nobody")


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's version raises on an overlong name)


def read_lines(
    path: Path,
    encoding: str | None = None,
    longest: int = MAX_LINE_LENGTH,
    lossy: bool = False,
    as_written: bool = False,
) -> Iterator[str]:
    """Stream a file's lines, or standard input's for `-`.

    Unless they are wanted `as_written`, any line end comes out as a newline.
    """
    name = "standard input" if path == STANDARD_INPUT else path
    with _open(path) as stream:
        encoding = encoding or encoding_of(stream.peek(), name)
        # Undecodable bytes become a marker, so that the message can name their line.
        errors = "replace" if lossy else "rnn.mark"
        text = io.TextIOWrapper(stream, encoding, errors, newline="" if as_written else None)
        try:
            for number, line in enumerate(iter(partial(text.readline, longest), ""), 1):
                if len(line) == longest:
                    raise RnnError(
                        f"{name}, line {number}: over the limit of {longest:,} characters "
                        "a line. Put one text on each line."
                    )
                if _UNDECODABLE in line:
                    later = () if path == STANDARD_INPUT else enumerate(text, number + 1)
                    damaged = [number, *(n for n, line in later if _UNDECODABLE in line)]
                    raise UnicodeError(f"line{'s' if damaged[1:] else ''} {listing(damaged)}")
                yield line if as_written and number > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise RnnError(
                f"{name} is not {encoding} text ({error}). Mend it, or name its encoding "
                "with --set data.encoding=NAME (such as gbk, big5 or cp1252)."
            ) from error


def read_text(path: Path, encoding: str | None = None, as_written: bool = False) -> str:
    return "".join(read_lines(path, encoding, sys.maxsize, as_written=as_written))


def with_newline(line: str) -> str:
    """A line that was read as written, as it would otherwise be."""
    if line.endswith(("\r\n", "\r")):
        line = line.rstrip("\r\n") + "\n"
    return line.removeprefix("\ufeff")


def encoding_of(content: bytes, name: object) -> str:
    import chardet  # which a prediction for one text should not wait for

    guess = chardet.detect(content, max_bytes=DETECTED_BYTES, compat_names=False)
    if guess["encoding"] in (None, "ascii", "utf-8", "utf-8-sig"):  # None: it has control codes
        return "utf-8"
    if guess["confidence"] < chardet.MINIMUM_THRESHOLD:
        raise RnnError(
            f"{name} is not UTF-8, and its encoding cannot be told. Save it as UTF-8, or name it: "
            "--set data.encoding=cp1252 for most files from Windows, or gbk for Chinese ones. "
            "If it should be UTF-8, --set data.encoding=utf-8 names the damaged lines."
        )
    log.info("Reading %s as %s (data.encoding overrides this).", name, guess["encoding"])
    return str(guess["encoding"])


_UNDECODABLE = "\udfff"  # a lone surrogate, which no valid file decodes to
codecs.register_error("rnn.mark", lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


@contextmanager
def _open(path: Path) -> Iterator[io.BufferedReader]:
    """Its `peek` gives as much as chardet reads, and of a pipe what has arrived."""
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else unpacked(path) as stream:
        raw: Any = _Pipe(stream) if path == STANDARD_INPUT else stream
        yield io.BufferedReader(raw, DETECTED_BYTES + 1)


class _Pipe(io.RawIOBase):
    """Hands on what has arrived without waiting for more, and never closes its source."""

    def __init__(self, source: BinaryIO) -> None:
        self.source = cast(io.BufferedReader, source)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self.source.readinto1(buffer)
