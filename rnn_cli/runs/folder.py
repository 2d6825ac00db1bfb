"""A run folder and its manifest, `run.json`, which is written first and again last."""

import json
import logging
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import DataRecord
from rnn_cli.errors import RnnError, command_line
from rnn_cli.runs.metrics import from_stored
from rnn_cli.runs.migration import upgraded
from rnn_cli.system.storage import checksum, locked, write_json, write_text

log = logging.getLogger(__name__)

FORMAT_VERSION = 3
RUNS = Path("runs")
MANIFEST = "run.json"
CHECKPOINTS = "checkpoint*.npz"
KEPT_ROWS = "rows.jsonl"
KEPT_TEST_ROWS = "test-rows.jsonl"
LIBRARIES = ("rnn-cli", "tensorflow", "keras", "numpy", "numba", "onnxruntime", "regex", "rjieba")

T = TypeVar("T")


@dataclass
class Run:
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def begin(cls, path: Path, config: Config, data: DataRecord, sources: dict[str, Any]) -> "Run":
        """Write all that `--resume` needs to start the run over.

        `sources` pins what the run rests on beside its data, such as another run.
        """
        from importlib.metadata import version

        manifest = {
            "format_version": FORMAT_VERSION,
            "started": _now(),
            "finished": None,
            "files": {},
            "checksums": {},
            "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
            "config": config.model_dump(mode="json"),
            "data": asdict(data),
            "sources": sources,
        }
        write_json(path / MANIFEST, manifest)
        return cls(path, manifest)

    @property
    def format_version(self) -> int:
        """That its files were written in."""
        return self.manifest["format_version"]

    @property
    def finished(self) -> bool:
        return self.manifest["finished"] is not None

    @cached_property
    def config(self) -> Config:
        with _damaged(self.path / MANIFEST):
            return Config.model_validate(self.manifest["config"])

    @cached_property
    def data(self) -> DataRecord:
        with _damaged(self.path / MANIFEST):
            return DataRecord(**self.manifest["data"])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        with self.blaming("metrics.json"):
            return from_stored(self.document("metrics.json"))

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        return self.document("history.json")

    @property
    def pretrained(self) -> str | None:
        """The outside weights that its scores owe something to, through a teacher too."""
        return self.metrics.get("pretrained", self.config.pretrained)

    @property
    def resume_command(self) -> str:
        return command_line("rnn", "train", "--resume", str(self.path))

    def read(self, name: str, parse: Callable[[Path], T]) -> T:
        """One of the run's files, or a message that names it."""
        if problem := self._problem_with(name):
            raise RnnError(f"{problem} Restore it from a copy, or train again.")
        with self.blaming(name):
            if (expected := self.manifest.get("checksums", {}).get(name)) and (
                checksum(self.path / name) != expected
            ):
                raise ValueError("its checksum is wrong")
            return parse(self.path / name)

    def document(self, name: str) -> Any:
        """One of the run's JSON files, as today's format has it."""
        return self.read(name, lambda path: upgraded(name, read_json(path), self.format_version))

    def has(self, name: str) -> bool:
        return name in self.manifest["files"] or (self.path / name).exists()

    def blaming(self, name: str) -> AbstractContextManager[None]:
        return _damaged(self.path / name)

    def warn_of_damage(self, unless_read: tuple[str, ...]) -> None:
        for name in self.manifest["files"]:
            if not name.startswith(unless_read) and (problem := self._problem_with(name)):
                log.warning("%s This command can do without it.", problem)

    def _problem_with(self, name: str) -> str | None:
        path = self.path / name
        expected = self.manifest["files"].get(name)
        if not path.is_file():
            return f"{path} is missing."
        if expected not in (None, path.stat().st_size):
            return (
                f"{path} is cut short or changed: {path.stat().st_size:,} bytes, not {expected:,}."
            )
        return None

    def finish(self) -> None:
        checkpoints = list(self.path.glob(CHECKPOINTS))
        files = {
            path.name: path.stat().st_size
            for path in sorted(self.path.iterdir())
            if path.name != MANIFEST and path not in checkpoints and not path.name.startswith(".")
        }
        self.manifest |= {"format_version": FORMAT_VERSION, "finished": _now(), "files": files}
        self.manifest["checksums"] = {name: checksum(self.path / name) for name in files}
        write_json(self.path / MANIFEST, self.manifest)
        for checkpoint in checkpoints:
            checkpoint.unlink()


def checkpoint_path(folder: Path | None, stage: str = "") -> Path | None:
    """Each fit of a training has its own."""
    return folder and folder / (f"checkpoint-{stage}.npz" if stage else "checkpoint.npz")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def open_run(path: Path, *, unfinished_too: bool = False) -> Run:
    file = path / MANIFEST
    if not path.is_dir():
        raise RnnError(f"{path} is not a folder. Name a run folder that `rnn train` wrote.")
    if not file.is_file():
        raise RnnError(f"{file} is missing, so {path} is not a run folder.")
    with _damaged(file):
        manifest = read_json(file)
        if manifest["format_version"] > FORMAT_VERSION:
            raise RnnError(
                f"{file} is in format {manifest['format_version']}, newer than this rnn's "
                f"{FORMAT_VERSION}. Upgrade rnn to open it."
            )
        manifest["files"] = {name: int(size) for name, size in manifest["files"].items()}
        run = Run(path, upgraded(MANIFEST, manifest, manifest["format_version"]))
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
        _refuse_unless_empty(path)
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
            _refuse_unless_empty(out)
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


def _refuse_unless_empty(path: Path) -> None:
    if any(not entry.name.startswith((".lock", ".partial-")) for entry in path.iterdir()):
        resume = f", or go on with `{Run(path, {}).resume_command}`" * (path / MANIFEST).exists()
        raise RnnError(
            f"{path} is not empty, and a run is never overwritten. Name another with --out{resume}."
        )


@contextmanager
def _damaged(path: Path) -> Iterator[None]:
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a file from anywhere can fail a parser in any way
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:100]}"
        raise RnnError(f"{path} is damaged ({reason}). Restore it, or train again.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
