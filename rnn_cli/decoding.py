"""Bytes into lines of text, for every file that a user hands in."""

import codecs
import io
import logging
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from rnn_cli.errors import RnnError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_LINE_LENGTH = 20_000_000
SAMPLE_BYTES = 200_000
LIKELY_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]


def user_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's version raises on "~nobody")


def read_lines(
    path: Path, encoding: str | None = None, longest: int = MAX_LINE_LENGTH
) -> Iterator[str]:
    """Stream a file's lines, or standard input's for `-`. Any line end comes out as a newline."""
    name = "standard input" if path == STANDARD_INPUT else path
    with _open(path) as stream:
        if encoding is None:
            encoding = _detect(_sample(stream))
            if not encoding.startswith("utf-8"):
                log.info("Reading %s as %s (data.encoding overrides this).", name, encoding)
        # Undecodable bytes become a marker, so that the message can name their line.
        text = io.TextIOWrapper(stream, encoding, errors="rnn.mark")
        try:
            for number, line in enumerate(iter(partial(text.readline, longest), ""), 1):
                if len(line) == longest:
                    raise RnnError(
                        f"{name}, line {number}: over the limit of {longest:,} characters "
                        "a line. Put one text on each line."
                    )
                if _UNDECODABLE in line:
                    raise UnicodeError(f"line {number}")
                yield line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise RnnError(
                f"{name} is not {encoding} text ({error}). Save it as UTF-8, or name its encoding "
                "with --set data.encoding=NAME (such as gbk, big5 or cp1252)."
            ) from error


def read_text(path: Path, encoding: str | None = None) -> str:
    return "".join(read_lines(path, encoding, sys.maxsize))


def detect_encoding(path: Path) -> str:
    with _open(path) as stream:
        return _detect(_sample(stream))


_UNDECODABLE = "\udfff"  # a lone surrogate, which no valid file decodes to
codecs.register_error("rnn.mark", lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


def _open(path: Path) -> BinaryIO:
    if path == STANDARD_INPUT:
        return io.BufferedReader(cast(io.RawIOBase, _Pipe(sys.stdin.buffer)), SAMPLE_BYTES)
    try:
        return path.open("rb")
    except OSError as error:
        raise RnnError(f"Cannot read {path}: {error.strerror}.") from error


class _Pipe(io.RawIOBase):
    """Hands on what has arrived without waiting for more, and never closes its source."""

    def __init__(self, source: BinaryIO) -> None:
        self.source = cast(io.BufferedReader, source)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self.source.readinto1(buffer)


def _sample(stream: BinaryIO) -> bytes:
    """Whole lines from the first stretch that is not plain ASCII, since only those tell."""
    if not stream.seekable():
        arrived = cast(io.BufferedReader, stream).peek()
        return arrived[: arrived.rfind(b"\n") + 1] or arrived
    while (sample := stream.read(SAMPLE_BYTES) + stream.readline(SAMPLE_BYTES)).isascii():
        if not sample or b"\0" in sample:  # UTF-16 without a byte-order mark is ASCII and NULs
            break
    stream.seek(0)
    return sample


def _detect(sample: bytes) -> str:
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"  # spares most commands the detector's import
    import chardet

    guess = chardet.detect(sample, max_bytes=len(sample), include_encodings=LIKELY_ENCODINGS)
    return (guess["encoding"] or "utf-8").lower()
