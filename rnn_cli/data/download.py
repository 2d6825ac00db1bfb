"""Fetches a file once, checked against its hash."""

import logging
from pathlib import Path

from rnn_cli.errors import RnnError
from rnn_cli.storage import file_digest, is_offline

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15


def download(url: str, sha256: str, path: Path) -> Path:
    if path.is_file() and file_digest(path) == sha256:
        return path
    if is_offline():
        raise RnnError(f"{path.name} is not in the cache, and RNN_OFFLINE is set.")
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    log.info("Downloading %s", url)
    bar = _ProgressBar()
    try:
        # pooch writes to a temporary file, and moves it into place only if the hash is right.
        fetch = pooch.HTTPDownloader(progressbar=bar, chunk_size=65_536, timeout=TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{sha256}", path.name, path.parent, downloader=fetch)
    except (OSError, ValueError) as error:
        reason = "wrong checksum" if "SHA256" in str(error) else type(error).__name__
        raise RnnError(f"The download of {path.name} failed ({reason}).") from error
    finally:
        bar.close()
    return path


class _ProgressBar:
    """A rich progress bar behind the interface that pooch expects."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

        self.total = 0
        console = Console(stderr=True)
        columns = (BarColumn(), DownloadColumn(), TimeRemainingColumn())
        self.progress = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self.task = self.progress.add_task("")
        self.progress.start()

    def update(self, count: int) -> None:
        self.progress.update(self.task, advance=count, total=self.total or None)

    def reset(self) -> None:
        self.progress.reset(self.task)

    def close(self) -> None:
        self.progress.stop()
