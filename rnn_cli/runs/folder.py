"""Finds and opens run folders, and makes new ones."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from rnn_cli.errors import RnnError, command_line
from rnn_cli.runs.migration import OlderRun, pin_decoder
from rnn_cli.runs.run import (
    CHECKPOINTS,
    CONFIGS,
    FORMAT_VERSION,
    MANIFEST,
    TARGETS,
    Run,
    read_json,
    wrap_damage_errors,
)
from rnn_cli.runs.targets import TargetsFolder
from rnn_cli.system.storage import RESERVED_NAME, check_not_reserved, locked, write_text

log = logging.getLogger(__name__)

RUNS = Path("runs")


class NamedRuns(NamedTuple):
    """What one or more `--run` options stand for."""

    runs: dict[str, Run]  # by their targets, or else by their folders
    folder: TargetsFolder | None  # if they were trained together


def checkpoint_path(folder: Path | None, name: str = "") -> Path | None:
    """Return the path of one fit's checkpoint, or None without a folder."""
    return folder and folder / (f"checkpoint-{name}.npz" if name else "checkpoint.npz")


def open_run(path: Path, *, unfinished_too: bool = False) -> Run:
    """Open a run folder of any format version, and refuse an unfinished one unless asked."""
    file = path / MANIFEST
    if not path.is_dir():
        raise RnnError(f"{path} is not a folder. Name a run folder that `rnn train` wrote.")
    if not file.is_file() and (inside := run_folders(path)):
        check_targets_file(path, inside)
        raise several_runs_error(f"{path} holds several runs, but this needs just one.", inside)
    if not file.is_file():
        raise RnnError(f"{file} is missing, so {path} is not a run folder.")
    with wrap_damage_errors(file):
        manifest = read_json(file)
        if manifest["format_version"] > FORMAT_VERSION:
            raise RnnError(
                f"{file} is in format {manifest['format_version']}, newer than this rnn's "
                f"{FORMAT_VERSION}. Upgrade rnn to open it."
            )
        manifest["files"] = {name: int(size) for name, size in manifest["files"].items()}
        pin_decoder(manifest)
        is_current = manifest["format_version"] > OlderRun.LAST_VERSION
        run = Run(path, manifest) if is_current else OlderRun.upgraded(path, manifest)
        if not (run.finished or unfinished_too):
            raise RnnError(f"{path} has not finished training. To go on: {run.resume_command}")
    return run


def several_runs_error(problem: str, folders: Sequence[Path]) -> RnnError:
    return RnnError(f"{problem} Choose from: {', '.join(command_line(str(f)) for f in folders)}")


def run_folders(path: Path, depth: int = 2) -> list[Path]:
    """Return the folder itself if it is a run, or else the runs inside it."""
    if (path / MANIFEST).is_file():
        return [path]
    if (path / TARGETS).is_file():
        return list(TargetsFolder.open(path).run_paths.values())
    inside = sorted(path.glob("[!.]*/")) if depth and path.is_dir() else []
    return [run for folder in inside for run in run_folders(folder, depth - 1)]


def open_models(paths: Sequence[Path]) -> list[NamedRuns]:
    """Open each model at these paths: a run, or a folder of targets as a whole."""
    models = []
    for path in paths:
        runs = run_folders(path) or [path]
        check_targets_file(path, runs)
        folders = dict.fromkeys(run if run == path else model_folder(run) for run in runs)
        models += [find_runs([folder]) for folder in folders]
    return models


def model_folder(run: Path) -> Path:
    """Return a run's folder of targets if it is in one, or else its own."""
    return run.parent if (run.parent / TARGETS).is_file() else run


def finished_runs() -> list[Run]:
    """Return the finished runs under ./runs, the oldest first."""
    runs = []
    for folder in run_folders(RUNS):
        try:
            runs.append(open_run(folder, unfinished_too=True))
        except RnnError as error:
            log.warning("Passing over a run. %s", error)
    return sorted((run for run in runs if run.finished), key=lambda r: str(r.manifest["finished"]))


def open_runs(paths: Sequence[Path]) -> list[Run]:
    return [open_run(folder) for path in paths for folder in run_folders(path) or [path]]


def find_run(path: Path | None) -> Run:
    """Open the run at that path, or the newest finished one."""
    first, *others = open_runs([path or _newest()])
    if others:
        folders = [run.path for run in (first, *others)]
        raise several_runs_error("This takes one run, and not a folder of them.", folders)
    return first


def find_runs(paths: Sequence[Path]) -> NamedRuns:
    """Open and name the runs at these paths, or else the newest run and any trained with it."""
    first, *others = paths or [_newest()]
    if not others and (first / TARGETS).is_file():
        folder = TargetsFolder.open(first)
        return NamedRuns({name: open_run(path) for name, path in folder.run_paths.items()}, folder)
    runs_found = open_runs([first, *others])
    check_targets_file(first, run_folders(first))
    namings = (
        [" ".join(run.data.schema.names("label")) for run in runs_found],
        [run.path.resolve().name for run in runs_found],
        [str(run.path) for run in runs_found],
    )
    for names in namings:
        if all(names) and len(set(names)) == len(names):
            return NamedRuns(dict(zip(names, runs_found, strict=True)), None)
    raise RnnError("One run is named twice.")


def check_targets_file(path: Path, runs: Sequence[Path]) -> None:
    """Refuse a folder whose runs were trained together, but which has lost its targets.json."""
    if (path / TARGETS).is_file() or not runs or runs[0].parent != path:
        return
    if "target" in open_run(runs[0], unfinished_too=True).manifest["sources"]:
        raise RnnError(
            f"{path / TARGETS} is missing, so these targets cannot be predicted together. "
            "Restore it, or name each run in that folder by itself."
        )


def _newest() -> Path:
    if not (runs := finished_runs()):
        raise RnnError(f"No finished run in ./{RUNS}. Train one, or name one with --run DIR.")
    path = model_folder(runs[-1].path)
    log.info("Using the newest run, %s.", path)
    return path


def folder_names(names: Sequence[str]) -> dict[str, str]:
    """Map each name to a safe folder name, unique even where letter case does not count."""
    folders = {name: re.sub(r"[^\w-]+", "-", name).strip("-")[:60] for name in names}
    usable = {each.casefold() for each in folders.values() if not RESERVED_NAME.fullmatch(each)}
    if len(usable - {""}) == len(folders):
        return folders
    return {name: f"{number}-{folder}" for number, (name, folder) in enumerate(folders.items(), 1)}


@contextmanager
def new_run(out: Path | None, name: str) -> Iterator[Path]:
    """Create and lock an empty run folder, and remove it if training fails before a checkpoint."""
    path = _make_folder(out, name)
    with ExitStack() as lock:
        lock.enter_context(locked(path))
        refuse_unless_empty(path)
        try:
            yield path
        except RnnError:
            # With nothing to go on from, the name is freed again.
            if not any(path.rglob(CHECKPOINTS)) and not any(path.glob("*/model.onnx")):
                shutil.rmtree(path, ignore_errors=True)
                lock.close()  # Windows keeps the lock's file until now
                with suppress(OSError):
                    path.rmdir()
            raise


def write_config_copy(run: Run) -> None:
    """Write config.yaml, for people to read and reuse. Only the manifest's copy is loaded."""
    from rnn_cli.config.loading import config_to_yaml

    write_text(run.path / "config.yaml", config_to_yaml(run.config))


def _make_folder(out: Path | None, name: str) -> Path:
    """Create the `--out` folder, or else a new timestamped one under ./runs."""
    try:
        if out is not None:
            check_not_reserved(out)
            out.mkdir(parents=True, exist_ok=True)
            refuse_unless_empty(out)
            return out
        RUNS.mkdir(exist_ok=True)
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{folder_names([name])[name]}"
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
        is_a_run = any((path / name).exists() for name in (MANIFEST, TARGETS, CONFIGS))
        resume = f", or go on with `{Run(path, {}).resume_command}`" if is_a_run else ""
        raise RnnError(
            f"{path} is not empty, and a run is never overwritten. Name another with --out{resume}."
        )
