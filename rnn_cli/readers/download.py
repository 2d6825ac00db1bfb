"""Download a file once, and check its hash."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from rnn_cli.errors import RnnError
from rnn_cli.system.progress_bar import progress_bar
from rnn_cli.system.storage import file_digest, is_offline

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
PAUSES = (1, 3, 8)  # seconds
BUSY = (408, 429, 500, 502, 503, 504)


def download(url: str, sha256: str, path: Path) -> Path:
    """Download `url` to `path` unless it is there already, with retries, and verify its SHA-256."""
    if path.is_file() and file_digest(path) == sha256:
        return path
    if is_offline():
        raise RnnError(f"{path.name} is not in the cache, and RNN_OFFLINE is set.")
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", url)
    for pause in (*PAUSES, None):
        try:
            with ExitStack() as stack:
                # pooch writes to a temporary file, and moves it into place if the hash is right.
                bar = _PoochProgress(stack)
                fetch = pooch.HTTPDownloader(bar, chunk_size=65_536, timeout=TIMEOUT_SECONDS)
                pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, downloader=fetch)
            break
        except (OSError, ValueError) as error:
            reason = "wrong checksum" if "SHA256" in str(error) else type(error).__name__
            if pause is None or not _is_transient(error):
                raise RnnError(f"The download of {path.name} failed ({reason}).") from error
            log.info("That failed (%s). Trying again in %g s.", reason, pause)
            time.sleep(pause)
    return path


def _is_transient(error: Exception) -> bool:
    """Return whether a retry may help: the server was busy, or the connection broke."""
    status = getattr(getattr(error, "response", None), "status_code", None)
    # A stall in the middle of the body is a ConnectionError, with a ReadTimeoutError inside.
    kinds = {type(each).__name__ for each in (error, *error.args)}
    return status in BUSY or bool(
        kinds & {"ChunkedEncodingError", "ReadTimeout", "ReadTimeoutError"}
    )


class _PoochProgress:
    """Adapts the progress bar to the interface that pooch expects."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.total = 0

    @cached_property
    def update(self) -> Callable[[int], None]:
        return self.stack.enter_context(progress_bar("Downloading", self.total))

    def reset(self) -> None: ...

    def close(self) -> None: ...
