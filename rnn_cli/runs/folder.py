"""Finds and opens run folders, and makes new ones."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from rnn_cli.errors import RnnError
from rnn_cli.runs.migration import OlderRun
from rnn_cli.runs.run import CHECKPOINTS, FORMAT_VERSION, MANIFEST, Run, blaming_file, read_json
from rnn_cli.system.storage import locked, write_text

log = logging.getLogger(__name__)

RUNS = Path("runs")


def checkpoint_path(folder: Path | None, stage: str = "") -> Path | None:
    """Each fit of a training has its own."""
    return folder and folder / (f"checkpoint-{stage}.npz" if stage else "checkpoint.npz")


def open_run(path: Path, *, unfinished_too: bool = False) -> Run:
    file = path / MANIFEST
    if not path.is_dir():
        raise RnnError(f"{path} is not a folder. Name a run folder that `rnn train` wrote.")
    if not file.is_file():
        raise RnnError(f"{file} is missing, so {path} is not a run folder.")
    with blaming_file(file):
        manifest = read_json(file)
        if manifest["format_version"] > FORMAT_VERSION:
            raise RnnError(
                f"{file} is in format {manifest['format_version']}, newer than this rnn's "
                f"{FORMAT_VERSION}. Upgrade rnn to open it."
            )
        manifest["files"] = {name: int(size) for name, size in manifest["files"].items()}
        is_current = manifest["format_version"] == FORMAT_VERSION
        run = Run(path, manifest) if is_current else OlderRun.upgraded(path, manifest)
        if not (run.finished or unfinished_too):
            raise RnnError(f"{path} has not finished training. To go on: {run.resume_command}")
    return run


def finished_runs() -> list[Run]:
    """Those under ./runs, the oldest first."""
    runs = []
    for manifest in RUNS.glob(f"*/{MANIFEST}"):
        try:
            runs.append(open_run(manifest.parent, unfinished_too=True))
        except RnnError as error:
            log.warning("Passing over a run. %s", error)
    return sorted((run for run in runs if run.finished), key=lambda r: str(r.manifest["finished"]))


def find_run(path: Path | None) -> Run:
    """That run, or the newest finished one."""
    if path is not None:
        return open_run(path)
    if not (runs := finished_runs()):
        raise RnnError(f"No finished run in ./{RUNS}. Train one, or name one with --run DIR.")
    log.info("Using the newest run, %s.", runs[-1].path)
    return runs[-1]


@contextmanager
def new_run(out: Path | None, name: str) -> Iterator[Path]:
    """An empty folder claimed for a run."""
    path = _make_folder(out, name)
    with locked(path):
        refuse_unless_empty(path)
        try:
            yield path
        except RnnError:
            if not any(path.glob(CHECKPOINTS)):  # nothing to go on from, so free the name again
                for file in path.iterdir():
                    with suppress(OSError):
                        file.unlink()
                with suppress(OSError):
                    path.rmdir()
            raise


def write_config_copy(run: Run) -> None:
    """For people to read and to train from again. The manifest's copy is the one that counts."""
    from rnn_cli.config.loading import config_to_yaml

    write_text(run.path / "config.yaml", config_to_yaml(run.config))


def _make_folder(out: Path | None, name: str) -> Path:
    try:
        if out is not None:
            out.mkdir(parents=True, exist_ok=True)
            refuse_unless_empty(out)
            return out
        RUNS.mkdir(exist_ok=True)
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-" + re.sub(r"[^\w.-]+", "-", name)
        for attempt in count(1):
            path = RUNS / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                path.mkdir()
                break
        return path
    except OSError as error:
        raise RnnError(
            f"Cannot create the run folder {out or RUNS}: {error.strerror}. Change --out."
        ) from error


def refuse_unless_empty(path: Path) -> None:
    if any(not entry.name.startswith((".lock", ".partial-")) for entry in path.iterdir()):
        is_a_run = (path / MANIFEST).exists()
        resume = f", or go on with `{Run(path, {}).resume_command}`" if is_a_run else ""
        raise RnnError(
            f"{path} is not empty, and a run is never overwritten. Name another with --out{resume}."
        )
