"""One run: its manifest, `run.json`, which is written first and again last, and its files."""

import json
import logging
import platform
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.corpus import Corpus, DataRecord
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.identity import row_hashes, text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.json_lines import read_rows
from rnn_cli.data.splitting import changed_source, split_as_recorded, split_by_texts
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, command_line, counted
from rnn_cli.runs.metrics import from_stored
from rnn_cli.system.storage import checksum, read_array, write_json
from rnn_cli.tasks import Task, setup_for
from rnn_cli.tasks.capabilities import Claims

log = logging.getLogger(__name__)

FORMAT_VERSION = 4
MANIFEST = "run.json"
CHECKPOINTS = "checkpoint*.npz"
KEPT_ROWS = "rows.jsonl"
KEPT_TEST_ROWS = "test-rows.jsonl"
VALIDATION_SCORES = "validation-scores.npy"
ROW_PARTS = "row-parts.npy"
FAMILIES = "families.npy"
FAMILIARITY = "familiarity.npy"
GUESSED_TEXTS = "guessed-texts.npz"
# Each holds `text_hashes`.
VALIDATION_TEXTS = "validation-texts.npy"  # in the order of their scores
LABELLED_TEXTS = "trained-texts.npy"  # whose labels the run learnt, itself or from another model
UNLABELLED_TEXTS = "unlabelled-texts.npy"  # that it learnt from without their labels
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
    def finished(self) -> bool:
        return self.manifest["finished"] is not None

    @cached_property
    def config(self) -> Config:
        with blaming_file(self.path / MANIFEST):
            return Config.model_validate(self.manifest["config"])

    @cached_property
    def data(self) -> DataRecord:
        with blaming_file(self.path / MANIFEST):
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
        return self.metrics["pretrained"]

    @property
    def resume_command(self) -> str:
        return command_line("rnn", "train", "--resume", str(self.path))

    def corpus(self, settings: DataConfig | None = None, must_be_same: bool = False) -> Corpus:
        """The rows that the run began with. Labels that were corrected since are today's."""
        record = self.data
        if record.kept:
            has_rows = record.train + record.validation > 0
            labelled = self.read(KEPT_ROWS, read_rows) if has_rows else Examples.from_records([])
            is_validation = np.isin(np.arange(len(labelled)), record.validation_rows)
            test = self.read(KEPT_TEST_ROWS, read_rows) if record.test else None
            return self._with_its_families(Corpus(labelled, is_validation, test, record))

        settings = settings or self.config.data
        dataset = self._read_again(settings)
        if not (changed := changed_source(dataset, settings, record)):
            return self._with_its_families(self._split_as_recorded(dataset, settings))
        row_parts = None if must_be_same else self._row_parts(dataset, settings)
        if row_parts is None or not np.isin(dataset.labelled.hashes, row_parts[:, 0]).any():
            raise RnnError(
                f"{changed} has changed since this run began. Restore it, train again, or score a "
                "file of new rows with `rnn evaluate --data FILE`."
            )
        corpus = split_by_texts(dataset, settings, record, row_parts)
        gone = len(row_parts) - len(corpus.labelled) - len(corpus.test or ())
        log.warning(
            "%s has changed since this run began. Each text keeps its part, with today's label.%s",
            changed,
            f" No longer there: {counted(gone, 'text')}." if gone else "",
        )
        return corpus

    def _read_again(self, settings: DataConfig) -> Dataset:
        from rnn_cli.readers.reading import read_parts

        read = setup_for(self.config).read
        return read_parts(settings, name=self.data.name, schema=self.data.schema, read=read)

    def _split_as_recorded(self, dataset: Dataset, settings: DataConfig) -> Corpus:
        return split_as_recorded(dataset, settings, self.data)

    def _row_parts(self, dataset: Dataset, settings: DataConfig) -> np.ndarray | None:
        return self.read(ROW_PARTS, read_array)

    def _with_its_families(self, corpus: Corpus) -> Corpus:
        """So that its folds and its intervals come out the same, with no search for copies."""
        if not self.has(FAMILIES):
            return corpus
        families = self.read(FAMILIES, read_array).tolist()
        count = len(corpus.labelled)
        labelled = corpus.labelled.with_info("family", families[:count])
        test = corpus.test and corpus.test.with_info("family", families[count:])
        return replace(corpus, labelled=labelled, test=test)

    def schema_for(self, task: Task) -> ColumnSchema:
        """How to read more rows like its own."""
        own = self.data.schema
        return task.schema(own.columns)._replace(
            notation=own.notation, pair=own.pair, side_columns=own.side_columns
        )

    def settings_to_resume(self, corpus: Corpus) -> Config:
        return self.config

    def labelled_hashes(self) -> np.ndarray:
        return self.read(LABELLED_TEXTS, read_array)

    def unlabelled_hashes(self) -> np.ndarray:
        if not self.has(UNLABELLED_TEXTS):
            return text_hashes([])
        return self.read(UNLABELLED_TEXTS, read_array)

    def was_trained_on(self, inputs: Inputs) -> np.ndarray:
        """Whether it learnt each row's label."""
        return np.isin(row_hashes(inputs), self.labelled_hashes())

    def learnt_parts(self, rows: Examples) -> np.ndarray | None:
        """Whether it learnt each of their `part_hashes`."""
        return np.isin(rows.part_hashes, self.labelled_hashes())

    def validation_claims(self) -> Claims | None:
        if not self.has(VALIDATION_SCORES):
            return None
        with self.blaming(VALIDATION_SCORES):
            confidence, right, worth = self.read(VALIDATION_SCORES, read_array)
        return Claims(confidence, right > 0, float(worth[0]) if len(worth) else 1.0)

    def mistakes(self) -> np.ndarray:
        """The hashes of the texts that it got wrong while they were held out from it."""
        if (claims := self.validation_claims()) is None:
            return text_hashes([])
        hashes = self.read(VALIDATION_TEXTS, read_array)
        has_a_claim_a_text = len(hashes) == len(claims.right)
        return hashes[~claims.right] if has_a_claim_a_text else text_hashes([])

    def read(self, name: str, parse: Callable[[Path], T]) -> T:
        """One of the run's files, or a message that names it."""
        if problem := self._problem_with(name):
            raise RnnError(f"{problem} Restore it from a copy, or train again.")
        with self.blaming(name):
            if (expected := self.manifest["checksums"].get(name)) and (
                checksum(self.path / name) != expected
            ):
                raise ValueError("its checksum is wrong")
            return parse(self.path / name)

    def document(self, name: str) -> Any:
        return self.read(name, read_json)

    def has(self, name: str) -> bool:
        return name in self.manifest["files"] or (self.path / name).exists()

    def blaming(self, name: str) -> AbstractContextManager[None]:
        return blaming_file(self.path / name)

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


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except RnnError:
        raise
    except Exception as error:  # a file from anywhere can fail a parser in any way
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:100]}"
        raise RnnError(f"{path} is damaged ({reason}). Restore it, or train again.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
