"""A cache of each text's vectors: in memory while they are few, and on disk in SQLite."""

import logging
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rnn_cli.system.storage import cache_dir

log = logging.getLogger(__name__)

T = TypeVar("T")
BYTES_IN_MEMORY = 300_000_000
MAX_BYTES = 5_000_000_000  # on disk, unless the texts of one command alone need more
SCHEMA = "CREATE TABLE vectors (key BLOB UNIQUE, checksum INTEGER, value BLOB)"
TEMPORARY = ""  # SQLite's name for a file that goes when it is closed


class VectorCache:
    """A first-in, first-out cache of bytes. Any failure shows only as a miss."""

    def __init__(self, persistent: bool) -> None:
        """Create the cache. Only a `persistent` one keeps its entries for the next command."""
        self.persistent = persistent
        self._memory: dict[bytes, bytes] = {}
        self._memory_bytes = 0
        self._in_use: set[bytes] = set()
        self._path = str(cache_dir() / "vectors.sqlite") if persistent else TEMPORARY
        self._database: sqlite3.Connection | None = None
        self._was_rebuilt = False
        self._lock = threading.Lock()

    def get(self, key: bytes) -> bytes | None:
        """Return a key's value from memory or disk, or None if it is missing or corrupt."""
        if (value := self._memory.get(key)) is not None:
            return value
        if not (self.persistent or self._database):
            return None
        query = "SELECT checksum, CAST(value AS BLOB) FROM vectors WHERE key = ?"
        row = self._attempt(lambda database: database.execute(query, [key]).fetchone())
        if row is None or row[0] != zlib.crc32(row[1] or b""):
            return None
        self._hold(key, row[1])
        return row[1]

    def put(self, values: Mapping[bytes, bytes]) -> None:
        rows = []
        for key, value in values.items():
            if not self._hold(key, value) or self.persistent:
                rows.append((key, zlib.crc32(value), value))
        if rows:
            self._attempt(lambda database: self._write(database, rows))

    def _hold(self, key: bytes, value: bytes) -> bool:
        """Keep a value in memory, and return whether there was room for it."""
        self._in_use.add(key)
        if self._memory_bytes + len(value) > BYTES_IN_MEMORY:
            return False
        self._memory[key] = value
        self._memory_bytes += len(value)
        return True

    def _write(self, database: sqlite3.Connection, rows: list[tuple[bytes, int, bytes]]) -> None:
        """Insert rows, then evict the oldest unused entries until the file is within its limit."""
        with database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            if _used_bytes(database) <= MAX_BYTES:
                return
            for _, key in sorted(database.execute("SELECT rowid, key FROM vectors ORDER BY key")):
                if key not in self._in_use:
                    database.execute("DELETE FROM vectors WHERE key = ?", [key])
                    if _used_bytes(database) <= MAX_BYTES:
                        break

    def _attempt(self, action: Callable[[sqlite3.Connection], T]) -> T | None:
        """Run an action on the database, rebuilding a damaged file or using a temporary one."""
        with self._lock:
            while True:
                try:
                    self._database = self._database or _connect(self._path)
                    return action(self._database)
                # Damage can also show as a name or a message that is not valid UTF-8.
                except (sqlite3.Error, UnicodeError, OSError) as error:
                    if self._path == TEMPORARY:
                        return None
                    self._recover_from(error)

    def _recover_from(self, error: Exception) -> None:
        """Delete a damaged cache file once, or else switch to a temporary database."""
        self._close()
        reason = getattr(error, "sqlite_errorname", "")
        is_in_the_way = reason.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL"))
        path = cache_dir() / "vectors.sqlite"
        if not (is_in_the_way or self._was_rebuilt) and path.is_file():
            log.info("The cache in %s is damaged, so it starts again.", path)
            self._was_rebuilt = True
            with suppress(OSError):
                path.unlink()
        else:
            log.info("Going on without the cache in %s: %s.", path, error)
            self._path = TEMPORARY

    def _close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    __del__ = _close


_open_caches = weakref.WeakValueDictionary[Path, VectorCache]()


def persistent_cache() -> VectorCache:
    """Return the shared on-disk cache. Its memory is freed when its last user is done."""
    return _open_caches.setdefault(cache_dir(), VectorCache(persistent=True))


def _connect(path: str) -> sqlite3.Connection:
    """Open the SQLite file, creating its table. Raise if it holds any other table."""
    if path != TEMPORARY:
        cache_dir().mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        database.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut leaves
        database.execute(SCHEMA.replace("TABLE", "TABLE IF NOT EXISTS"))
        tables = database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        if tables != [(SCHEMA,)]:
            raise sqlite3.DatabaseError("its table is not the one that rnn made")
    except Exception:
        database.close()
        raise
    return database


def _used_bytes(database: sqlite3.Connection) -> int:
    def pragma(name: str) -> int:
        return database.execute(f"PRAGMA {name}").fetchone()[0]

    return (pragma("page_count") - pragma("freelist_count")) * pragma("page_size")
