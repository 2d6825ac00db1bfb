"""One run: its manifest, `run.json`, which is written first and again last, and its files."""

import json
import logging
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import row_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.provenance import TEST, UNLABELLED, RowProvenance
from rnn_cli.data.splitting import split_as_recorded, split_by_hashes
from rnn_cli.errors import RnnError, command_line, pluralize
from rnn_cli.readers.context import ReadContext
from rnn_cli.runs.metrics import expand_metrics
from rnn_cli.runs.stored_rows import (
    STORED_ROWS,
    STORED_TEST_ROWS,
    examples_from_records,
    read_records,
    write_rows,
)
from rnn_cli.system.storage import checksum, read_array, read_arrays, write_arrays, write_json
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.tasks.capabilities import ConfidenceOutcomes

log = logging.getLogger(__name__)

FORMAT_VERSION = 6
MANIFEST = "run.json"
TARGETS = "targets.json"  # in a folder with a run for each target
CONFIGS = "configs.json"  # in a folder with a run for each config
CHECKPOINTS = "checkpoint*.npz"
PROVENANCE_FILE = "ledger.npz"
VALIDATION_SCORES = "validation-scores.npy"
OOD_THRESHOLDS_FILE = "familiarity.npy"
PSEUDO_LABELS_FILE = "guessed-texts.npz"
LIBRARIES = ("rnn-cli", "tensorflow", "keras", "numpy", "numba", "onnxruntime", "regex", "rjieba")

T = TypeVar("T")


@dataclass
class Run:
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def begin(
        cls, path: Path, config: Config, splits: DatasetSplits, sources: dict[str, Any]
    ) -> "Run":
        """Write all that `--resume` needs to start the run over.

        `sources` pins what the run rests on beside its data, such as another run.
        """
        from importlib.metadata import version

        for name, rows in ((STORED_ROWS, splits.labelled), (STORED_TEST_ROWS, splits.test)):
            if rows and splits.dataset_info.kept:
                write_rows(path / name, rows)
        write_arrays(
            path / PROVENANCE_FILE,
            RowProvenance.from_examples(splits.rows, splits.split_ids)._asdict(),
        )
        manifest = {
            "format_version": FORMAT_VERSION,
            "started": _now(),
            "finished": None,
            "files": {},
            "checksums": {},
            "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
            "config": config.model_dump(mode="json"),
            "data": splits.dataset_info.as_json(),
            "sources": sources,
        }
        write_json(path / MANIFEST, manifest)
        return cls(path, manifest)

    @property
    def finished(self) -> bool:
        return self.manifest["finished"] is not None

    @cached_property
    def config(self) -> Config:
        with wrap_damage_errors(self.path / MANIFEST):
            return Config.model_validate(self.manifest["config"])

    @cached_property
    def data(self) -> DatasetInfo:
        with wrap_damage_errors(self.path / MANIFEST):
            return DatasetInfo.from_json(self.manifest["data"])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        with self.wrap_file_errors("metrics.json"):
            return expand_metrics(self.read_document("metrics.json"))

    def with_metrics(self, changes: dict[str, Any]) -> "Run":
        """Return a copy whose `metrics` have these changes. The folder is left as it is."""
        run = copy(self)
        vars(run)["metrics"] = self.metrics | changes
        return run

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        return self.read_document("history.json")

    @property
    def pretrained(self) -> str | None:
        """The pretrained weights that its scores depend on, through a teacher too."""
        return self.metrics["pretrained"]

    @property
    def resume_command(self) -> str:
        folder = self.path
        for marker in (TARGETS, CONFIGS):  # the whole folder goes on, and not this run alone
            folder = folder.parent if (folder.parent / marker).is_file() else folder
        return command_line("rnn", "train", "--resume", str(folder))

    # Its rows

    @property
    def provenance(self) -> RowProvenance:
        return self.read(PROVENANCE_FILE, lambda path: RowProvenance(**read_arrays(path)))

    @property
    def split_ids(self) -> np.ndarray:
        """The split of each of its own rows."""
        return self.provenance.own_rows.parts

    def reading(self, settings: DataConfig) -> ReadContext:
        """Return the context for reading more rows in the run's own schema and dialect."""
        return ReadContext(settings, TASK_FACTORIES, self.data.schema, self.data.dialect)

    def load_splits(
        self, settings: DataConfig | None = None, must_be_same: bool = False
    ) -> DatasetSplits:
        """Read the run's data again, and split it as the run did. Corrected labels are today's."""
        info = self.data
        if info.kept:
            return self._stored_splits()
        settings = settings or self.config.data
        dataset = self._read_again(settings)
        if dataset.fingerprint() != info.fingerprint:  # the task may have left some rows out
            dataset = TASK_FACTORIES[info.schema.task].before_split(dataset, settings)
        provenance = self._provenance_for(dataset, settings)
        if provenance and dataset.fingerprint() == info.fingerprint:
            return split_as_recorded(dataset, settings, info, provenance)

        named = (settings.source, *settings.extra, settings.validation, settings.test)
        changed = f"{' or '.join(filter(None, named))} has changed since this run began."
        hashes = self._hashes(dataset.all_rows.inputs)
        labelled = hashes[: len(dataset.labelled)]
        if must_be_same or not provenance or not np.isin(labelled, provenance.rows).any():
            raise RnnError(
                f"{changed} Restore it, train again, or score a file of new rows with "
                "`rnn evaluate --data FILE`."
            )
        splits = split_by_hashes(dataset, settings, info, provenance, hashes)
        gone = len(provenance.rows) - len(splits.rows)
        log.warning(
            "%s Each text stays in its training, validation or test set, with its new label.%s",
            changed,
            f" No longer there: {pluralize(gone, 'text')}." if gone else "",
        )
        return splits

    def _read_again(self, settings: DataConfig) -> Dataset:
        """Read the run's data sources again, in its stored schema and dialect."""
        from rnn_cli.readers.reading import read_sources

        # The built-in IMDB has two forms, and the run's name for its data says which it had.
        source = (
            self.data.name.partition(" + ")[0] if settings.source == "imdb" else settings.source
        )
        return read_sources(self.reading(settings), {"source": source})

    def _provenance_for(self, dataset: Dataset, settings: DataConfig) -> RowProvenance | None:
        return self.provenance.own_rows

    def _hashes(self, inputs: Inputs) -> np.ndarray:
        return row_hashes(inputs)

    def _stored_splits(self) -> DatasetSplits:
        """Load the splits from the rows that are stored in the run folder."""
        info = self.data
        sizes = {STORED_ROWS: info.train + info.validation, STORED_TEST_ROWS: info.test}
        records = [row for name in filter(sizes.get, sizes) for row in self._stored_records(name)]
        with self.wrap_file_errors(STORED_ROWS):
            rows = examples_from_records(
                records, TASK_FACTORIES[info.schema.task].target, info.schema, info.dialect
            )
            test_rows_last = np.argsort(self.split_ids == TEST, kind="stable")
            rows = rows.take(np.argsort(test_rows_last).tolist())
        return DatasetSplits(rows, self.split_ids, info).with_split_groups(self._split_groups())

    def _stored_records(self, name: str) -> list[dict[str, Any]]:
        return self.read(name, read_records)

    def _split_groups(self) -> np.ndarray:
        return self.provenance.own_rows.families

    def prepare_resume(self, splits: DatasetSplits) -> "Run":
        return self

    # What it has seen

    def labelled_hashes(self) -> np.ndarray:
        """Return the hashes of the rows that it was trained on, directly or via a teacher."""
        provenance = self.provenance
        return provenance.rows[provenance.learnt]

    def unlabelled_hashes(self) -> np.ndarray:
        provenance = self.provenance
        return provenance.rows[provenance.parts == UNLABELLED]

    def mistakes(self) -> np.ndarray:
        """Return the hashes of the rows that it got wrong while they were held out."""
        provenance = self.provenance
        return provenance.rows[provenance.mistaken]

    def was_trained_on(self, inputs: Inputs) -> np.ndarray:
        """Return whether it was trained on each row's label."""
        return np.isin(self._hashes(inputs), self.labelled_hashes())

    def overlap_mask(self, rows: Examples) -> np.ndarray | None:
        """Return whether it was trained on each of the rows' `unit_hashes`."""
        provenance = self.provenance
        return np.isin(rows.unit_hashes, provenance.texts[provenance.learnt])

    def validation_outcomes(self) -> ConfidenceOutcomes | None:
        if not self.has(VALIDATION_SCORES):
            return None
        with self.wrap_file_errors(VALIDATION_SCORES):
            confidence, is_correct, effective_fraction = self.read(VALIDATION_SCORES, read_array)
        return ConfidenceOutcomes(
            confidence,
            is_correct > 0,
            float(effective_fraction[0]) if len(effective_fraction) else 1.0,
        )

    # Its files

    def read(self, name: str, parse: Callable[[Path], T]) -> T:
        """Check one of the run's files against the manifest, and parse it."""
        if problem := self._problem_with(name):
            raise RnnError(f"{problem} Restore it from a copy, or train again.")
        with self.wrap_file_errors(name):
            if (expected := self.manifest["checksums"].get(name)) and (
                checksum(self.path / name) != expected
            ):
                raise ValueError("its checksum is wrong")
            return parse(self.path / name)

    def read_document(self, name: str) -> Any:
        return self.read(name, read_json)

    def has(self, name: str) -> bool:
        return name in self.manifest["files"] or (self.path / name).exists()

    def wrap_file_errors(self, name: str) -> AbstractContextManager[None]:
        return wrap_damage_errors(self.path / name)

    def warn_of_damage(self, unless_read: tuple[str, ...]) -> None:
        for name in self.manifest["files"]:
            if not name.startswith(unless_read) and (problem := self._problem_with(name)):
                log.warning("%s This command can do without it.", problem)

    def _problem_with(self, name: str) -> str | None:
        """Return a message if a file is missing or has the wrong size."""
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
        """Record every file's size and checksum in the manifest, and delete the checkpoints."""
        checkpoints = list(self.path.glob(CHECKPOINTS))
        files = {
            path.name: path.stat().st_size
            for path in sorted(self.path.iterdir())
            if path.name != MANIFEST and path not in checkpoints and not path.name.startswith(".")
        }
        self.manifest |= {"finished": _now(), "files": files}
        self.manifest["checksums"] = {name: checksum(self.path / name) for name in files}
        write_json(self.path / MANIFEST, self.manifest)
        for checkpoint in checkpoints:
            checkpoint.unlink()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def wrap_damage_errors(path: Path) -> Iterator[None]:
    """Turn any failure to parse a file into an `RnnError` that calls it damaged."""
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a file from anywhere can fail a parser in any way
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:100]}"
        raise RnnError(f"{path} is damaged ({reason}). Restore it, or train again.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
