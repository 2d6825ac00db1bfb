"""A file's bytes, whether it is plain, compressed, or the one file in a zip."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from rnn_cli.errors import RnnError, format_list

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGE = (EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, NotImplementedError)


def inner_name(path: Path) -> PurePath:
    """Return the name that a file has once it is decompressed."""
    if path.suffix.lower() == ".zip":
        with _wrap_read_errors(path), zipfile.ZipFile(path) as archive:
            return PurePath(_only_member(path, archive).filename)
    return path.with_suffix("") if path.suffix.lower() in OPENERS else path


@contextmanager
def open_decompressed(path: Path) -> Iterator[BinaryIO]:
    """Open a plain file, a compressed one, or the one file in a zip, as a binary stream."""
    with _wrap_read_errors(path), ExitStack() as stack:
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            stream: Any = archive.open(_only_member(path, archive))
        else:
            stream = OPENERS.get(path.suffix.lower(), open)(path, "rb")
        yield stack.enter_context(stream)


def check_size(path: Path, limit: int) -> None:
    """Refuse a file that is larger than `limit` bytes when decompressed."""
    size = path.stat().st_size
    if inner_name(path) != path:
        with open_decompressed(path) as stream:
            size = stream.seek(limit + 1)  # unpacks without keeping, and stops at the end
    if size > limit:
        raise RnnError(f"{path}: over the limit of {limit:,} bytes, unpacked. Use a part of it.")


def is_hidden(path: PurePath) -> bool:
    system = ("thumbs.db", "desktop.ini", "__macosx")
    return any(part.startswith((".", "~$")) or part.lower() in system for part in path.parts)


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return a zip archive's only visible file, and refuse several, none or a password."""
    files = [m for m in archive.infolist() if not (m.is_dir() or is_hidden(PurePath(m.filename)))]
    if len(files) != 1:
        contents = format_list(member.filename for member in files) or "nothing"
        raise RnnError(f"{path}: expected one file in it, found {contents}. Unpack it first.")
    if files[0].flag_bits & 1:
        raise RnnError(f"{path} has a password. Unpack it first.")
    return files[0]


@contextmanager
def _wrap_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, *DAMAGE) as error:
        reason = getattr(error, "strerror", None) or error
        raise RnnError(f"Cannot read {path}: {reason}.") from error
