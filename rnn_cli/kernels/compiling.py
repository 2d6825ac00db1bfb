"""Compiles a kernel once for each machine."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from rnn_cli.kernels.simd import CPU_FEATURES
from rnn_cli.storage import cache_dir, digest

log = logging.getLogger(__name__)

Kernel = Callable[..., Any]


def compiled(name: str, *functions: Kernel) -> list[Kernel]:
    """The functions as machine code that releases the GIL, made or loaded at the first call."""
    # Numba's cache notices neither an edit to a file that a kernel calls nor two processes that
    # add different entries to one index at once. A folder for each version and name avoids both.
    folder = cache_dir() / "kernels" / _version() / name
    if not folder.exists():
        log.info("Compiling the %s kernels for this CPU. This happens once.", name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        log.info("Cannot keep them in %s: %s.", folder, error.strerror)

    jit = numba.njit(nogil=True, cache=folder.exists(), error_model="numpy", _nrt=False)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return [jit(function) for function in functions]
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _version() -> str:
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest([*sources, __file__, numba.__version__, CPU_FEATURES])[:16]
