"""Writing files safely, and the cache folder."""

import hashlib
import json
import logging
import os
import re
import sys
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from rnn_cli.errors import RnnError

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
Files = Mapping[str, bytes | np.ndarray]  # contents by name
CACHE_ENTRIES_KEPT = 4
# Windows takes these for devices, in any folder and with any suffix.
RESERVED_NAME = re.compile(r"(con|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³]) *(\..*)?", re.IGNORECASE)

T = TypeVar("T")


class FileReader(Protocol):
    def __call__(self, name: str, parse: Callable[[Path], T]) -> T:
        """Check and parse one of a folder's files, or raise an error that names it."""


def check_not_reserved(path: Path) -> None:
    """Raise on Windows if a path to write has a device's name, where its content would be lost."""
    reserved = [part for part in path.parts if RESERVED_NAME.fullmatch(part)]
    if reserved and sys.platform == "win32":
        raise RnnError(f"Cannot write {path}: Windows reserves the name {reserved[0]!r}.")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RnnError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder for one writer, and delete the partial files of an earlier one.

    The system frees the lock however its holder ends.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise RnnError(f"{folder} is in use by another rnn. Wait for it, or stop it.") from None
    except OSError as error:
        raise RnnError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        for stale_file in folder.glob(".partial-*"):
            stale_file.unlink()
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic(path) as partial:
        np.save(partial, array, allow_pickle=False)


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        if isinstance(content, bytes):
            write_bytes(folder / name, content)
        else:
            write_array(folder / name, content)


def write_new_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files into a new or empty folder, and leave none of them if one fails."""
    check_not_reserved(folder)
    if folder.is_dir() and any(
        not entry.name.startswith(".partial-") for entry in folder.iterdir()
    ):
        raise RnnError(
            f"{folder} is not empty, and nothing is overwritten. Name another with --out."
        )
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, content)
    except BaseException:
        for name in files:
            with suppress(OSError):
                (folder / name).unlink(missing_ok=True)
                if "/" in name:
                    (folder / name).parent.rmdir()
        raise


def mapped_array(path: Path) -> np.ndarray:
    """Memory-map a .npy file, since one prediction touches few pages of a large table.

    On Windows it is read whole, since a mapped file could be neither deleted nor moved.
    """
    if sys.platform == "win32":
        return read_array(path)
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def read_array(path: Path) -> np.ndarray:
    return np.load(path, allow_pickle=False)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=1) + "\n")


def write_arrays(path: Path, arrays: Arrays) -> None:
    with atomic(path) as partial:
        np.savez(partial, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return dict(archive)


def digest(strings: Iterable[str]) -> str:
    """Return the SHA-256 of a sequence of strings."""
    sha = hashlib.sha256()
    for string in strings:
        sha.update(string.encode("utf-8", "surrogatepass") + b"\xff")  # 0xff is never in UTF-8
    return sha.hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> str:
    """Return a file's CRC-32, which finds damage at over a gigabyte a second."""
    value = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            value = zlib.crc32(block, value)
    return f"{value:08x}"


def is_offline() -> bool:
    return os.environ.get("RNN_OFFLINE", "").lower() not in ("", "0", "false", "no")


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("RNN_CACHE_DIR") or user_cache_path("rnn")).expanduser()


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays cached on disk under `key`, or compute and cache them."""
    path = cache_dir() / "arrays" / f"{key}.npz"
    with suppress(Exception):  # a damaged archive fails in many ways
        arrays = read_arrays(path)
        with suppress(OSError):
            path.touch()
        return arrays
    arrays = compute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(path, arrays)
        entries = sorted(path.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)
        for entry in entries[:-CACHE_ENTRIES_KEPT]:
            entry.unlink(missing_ok=True)
    except (OSError, RnnError) as error:
        log.info("Going on without the cache. %s", error)
    return arrays


def pack_strings(strings: Iterable[str]) -> np.ndarray:
    """Encode strings as one array of bytes, which NumPy stores without pickling."""
    joined = b"".join(string.encode("utf-8", "surrogatepass") + b"\xff" for string in strings)
    return np.frombuffer(joined, np.uint8)


def unpack_strings(packed: np.ndarray) -> list[str]:
    return [part.decode("utf-8", "surrogatepass") for part in packed.tobytes().split(b"\xff")[:-1]]
