"""Bytes into lines of text, for every file that a user hands in."""

import codecs
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from rnn_cli.errors import RnnError, shorten
from rnn_cli.system.unpacking import unpacked

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
MAX_LINE_LENGTH = 20_000_000
SAMPLE_BYTES = 200_000
FARTHEST_SAMPLE = 2_000_000_000
UNSURE = 0.2  # chardet gives a right guess for a short file in a legacy encoding 0.3 to 0.5


class Guess(NamedTuple):
    encoding: str
    confidence: float
    sample: bytes

    def announce(self, name: object) -> None:
        if self.confidence < UNSURE:
            lines = self.sample.decode(self.encoding, "replace").splitlines()
            line = next((line for line in lines if not line.isascii()), "")
            first = next((at for at, letter in enumerate(line) if not letter.isascii()), 0)
            log.warning(
                "Reading %s as %s, which is a guess: %r. If that is garbled, name the encoding "
                "with --set data.encoding=NAME; utf-8 then names any damaged line.",
                name,
                self.encoding,
                shorten(line[max(first - 40, 0) :], 80),
            )
        elif not self.encoding.startswith("utf-8"):
            log.info("Reading %s as %s (data.encoding overrides this).", name, self.encoding)


def user_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111  (Path's version raises on "~nobody")


def read_lines(
    path: Path, encoding: str | None = None, longest: int = MAX_LINE_LENGTH, lossy: bool = False
) -> Iterator[str]:
    """Stream a file's lines, or standard input's for `-`. Any line end comes out as a newline."""
    name = "standard input" if path == STANDARD_INPUT else path
    with _open(path) as stream:
        if encoding is None:
            (guess := guess_encoding(_sample(stream, longest))).announce(name)
            encoding = guess.encoding
        # Undecodable bytes become a marker, so that the message can name their line.
        text = io.TextIOWrapper(stream, encoding, errors="replace" if lossy else "rnn.mark")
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


def detect_encoding(path: Path) -> Guess:
    with _open(path) as stream:
        return guess_encoding(_sample(stream))


def guess_encoding(sample: bytes) -> Guess:
    if sample.isascii() and b"\0" not in sample:
        return Guess("utf-8", 1, b"")  # spares most commands the detector's import
    import chardet

    guess = chardet.detect(sample, max_bytes=len(sample))
    encoding = (guess["encoding"] or "utf-8").lower()
    return Guess(encoding, 1 if encoding.startswith("utf") else guess["confidence"], sample)


_UNDECODABLE = "\udfff"  # a lone surrogate, which no valid file decodes to
codecs.register_error("rnn.mark", lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    if path == STANDARD_INPUT:
        yield io.BufferedReader(cast(io.RawIOBase, _Pipe(sys.stdin.buffer)), SAMPLE_BYTES)
    else:
        with unpacked(path) as stream:
            yield stream


class _Pipe(io.RawIOBase):
    """Hands on what has arrived without waiting for more, and never closes its source."""

    def __init__(self, source: BinaryIO) -> None:
        self.source = cast(io.BufferedReader, source)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return self.source.readinto1(buffer)


def _sample(stream: BinaryIO, longest: int = MAX_LINE_LENGTH) -> bytes:
    """Whole lines from the first stretch that is not plain ASCII, since only those tell."""
    if not stream.seekable():
        arrived = cast(io.BufferedReader, stream).peek()
        return arrived[: arrived.rfind(b"\n") + 1] or arrived
    unbroken = 0
    while (sample := stream.read(SAMPLE_BYTES) + stream.readline(SAMPLE_BYTES)).isascii():
        if not sample or b"\0" in sample:  # UTF-16 without a byte-order mark is ASCII and NULs
            break
        unbroken = 0 if b"\n" in sample or b"\r" in sample else unbroken + len(sample)
        if unbroken > longest or stream.tell() > FARTHEST_SAMPLE:  # a limit will refuse the file
            break
    stream.seek(0)
    return sample
