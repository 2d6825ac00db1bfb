"""Compile each kernel once per machine, and cache it."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from rnn_cli.kernels.simd import CPU_FEATURES
from rnn_cli.system.startup import pause_training_clock
from rnn_cli.system.storage import cache_dir, checksum, digest

log = logging.getLogger(__name__)

Kernel = Callable[..., Any]
_choosing_folder = threading.Lock()


def compiled(name: str, *functions: Kernel) -> list[Kernel]:
    """Wrap functions as Numba kernels that release the GIL, compiled at the first call."""
    # Numba's cache notices neither an edit to a file that a kernel calls nor two processes that
    # add different entries to one index at once. A folder for each version and name avoids both.
    folder = cache_dir() / "kernels" / _version() / name
    kernels = [numba.njit(nogil=True, error_model="numpy", _nrt=False)(each) for each in functions]
    with _choosing_folder:
        users_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            if not folder.exists():
                log.info("Compiling the %s code for this CPU. This happens once.", name)
            folder.mkdir(parents=True, exist_ok=True)
            for kernel, function in zip(kernels, functions, strict=True):
                kernel._cache = _CheckedCache(function)
                kernel.compile = pause_training_clock()(kernel.compile)
        except (OSError, RuntimeError) as error:
            log.info("Cannot keep the kernels in %s: %s.", folder, error)
        finally:
            numba.config.CACHE_DIR = users_folder
    return kernels


class _CheckedCache(FunctionCache):
    """A Numba cache that verifies checksums before loading, and tolerates failed writes."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a cached kernel if its checksums match. Otherwise delete its files."""
        with suppress(OSError):
            if self._seal.read_bytes() == self._checksums():
                # Numba's own way first loads all that compiling needs, which takes half a second.
                return self._load_overload(signature, context)
        with suppress(OSError):
            for file in self._files():
                file.unlink()
        return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be removed
            super().save_overload(signature, data)
            self._seal.write_bytes(self._checksums())

    @property
    def _seal(self) -> Path:
        return Path(self.cache_path, f"{self._impl.filename_base}.checksums")

    def _files(self) -> list[Path]:
        return sorted(Path(self.cache_path).glob(f"{self._impl.filename_base}*.nb[ic]"))

    def _checksums(self) -> bytes:
        return " ".join(map(checksum, self._files())).encode()


@cache
def _version() -> str:
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest([*sources, __file__, numba.__version__, CPU_FEATURES])[:16]
