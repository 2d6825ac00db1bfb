"""What `training.teacher` does to a job: another run labels more texts, and softens the labels."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from rnn_cli.config.loading import with_absolute_paths
from rnn_cli.config.schema import Config
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.provenance import TEST, TRAIN
from rnn_cli.data.sampling import folds
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.errors import RnnError, format_list, pluralize
from rnn_cli.export.folder import exported_files
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.inference.pseudo_labels import is_withheld
from rnn_cli.runs.files import ONNX, TOKENIZER
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import Run
from rnn_cli.system.storage import digest, file_digest
from rnn_cli.tasks import task_factory
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.training.job import FixedRows, Job
from rnn_cli.training.train import TrainOutput
from rnn_cli.workflows.augmentation import ENOUGH_WORDS, NO_FOLD, perturbed_copies
from rnn_cli.workflows.class_names import predicted_class_distribution
from rnn_cli.workflows.provenance import (
    InheritedRows,
    save_pseudo_label_calibrator,
    save_row_provenance,
)
from rnn_cli.workflows.request import TrainRequest

log = logging.getLogger(__name__)

BASE_SIZE_WIDTH = 768  # such an encoder reads a fifth as quickly as a small one
TIMED_TEXTS = 2_000
TIMED_CHARACTERS = 100_000


class PseudoLabelledRows(FixedRows):
    is_supervised = False


@dataclass(frozen=True)
class DistillRequest(TrainRequest):
    """A training whose labels are softened, and added to, by a teacher."""

    inherited_keys = ("data.",)

    @cached_property
    def teacher(self) -> "Teacher":
        return Teacher.from_config(self.config)

    @classmethod
    def resolve(
        cls,
        name: str,
        config: Config,
        splits: DatasetSplits,
        encoder: PretrainedEncoder | None = None,
    ) -> Self:
        """Check that the rows are single texts, and drop test rows that the teacher has seen."""
        task_factory(config).check(config)
        if len(splits.labelled.inputs.columns) > 1:
            raise RnnError("Distilling is for single texts, and these rows have pairs or columns.")
        splits = Teacher.from_config(with_absolute_paths(config)).drop_leaked_test_rows(splits)
        return super().resolve(name, config, splits, encoder)

    @classmethod
    def from_unfinished_run(cls, run: Run) -> Self:
        request = super().from_unfinished_run(run)
        request.teacher.check_unchanged(run.manifest["sources"].get("teacher"))
        return request

    def sources(self) -> dict[str, Any]:
        return super().sources() | {"teacher": self.teacher.fingerprint}

    def build_job(self) -> Job:
        return self.teacher.add_soft_labels(super().build_job())

    def save_provenance(self, folder: Path, job: Job, trained: TrainOutput) -> None:
        """Record the teacher's rows with the student's, and fit the pseudo-label calibrator."""
        teacher = self.teacher
        inherited = InheritedRows(
            teacher.labelled_hashes, teacher.unlabelled_hashes, teacher.model.run.mistakes()
        )
        save_row_provenance(folder, trained, self.splits, inherited)
        texts = list(job.splits.unlabelled)
        save_pseudo_label_calibrator(folder, trained.predictor, texts, self.splits.unlabelled)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        metrics = self.teacher.compare_with_student(predictor, self.splits)
        if self.splits.descriptions and self.splits.unlabelled:
            metrics["classes"] = predicted_class_distribution(
                predictor, list(self.splits.unlabelled)
            )
        return metrics


@dataclass(frozen=True)
class Teacher:
    model: SavedPredictor

    @classmethod
    def from_config(cls, config: Config) -> Self:
        try:
            return cls(SavedPredictor(open_run(Path(str(config.training.teacher)))))
        except RnnError as error:
            raise RnnError(f"Cannot open the teacher (training.teacher): {error}") from error

    @cached_property
    def fingerprint(self) -> str:
        return digest(file_digest(self.model.run.path / name) for name in (ONNX, TOKENIZER))

    @cached_property
    def labelled_hashes(self) -> np.ndarray:
        return self.model.run.labelled_hashes()

    @cached_property
    def unlabelled_hashes(self) -> np.ndarray:
        return self.model.run.unlabelled_hashes()

    def check_unchanged(self, fingerprint: str | None) -> None:
        if fingerprint not in (None, self.fingerprint):
            raise RnnError(
                f"The teacher, {self.model.run.path}, is not the model that this run began with. "
                "Put that one back, or train again."
            )

    def drop_leaked_test_rows(self, splits: DatasetSplits) -> DatasetSplits:
        """Drop the test rows that the teacher was trained on, since it would leak their labels."""
        if splits.test is None:
            return splits
        seen = np.union1d(self.labelled_hashes, self.unlabelled_hashes)
        # A test text that is among the student's own rows too has a warning of its own.
        is_leaked = np.isin(splits.test.hashes, np.setdiff1d(seen, splits.labelled.hashes))
        if is_leaked.all():
            raise RnnError(
                f"The teacher was trained on all {len(splits.test):,} test texts, so no score on "
                "them would be fair. Use `rnn distill`, which keeps the teacher's test rows, or "
                "name others with --test."
            )
        if not is_leaked.any():
            return splits
        log.warning(
            "The teacher was trained on %s of the %s test texts, so those are left out of the "
            "score.",
            f"{is_leaked.sum():,}",
            f"{len(splits.test):,}",
        )
        is_kept = splits.split_ids != TEST
        is_kept[splits.split_ids == TEST] = ~is_leaked
        return splits.where(is_kept).as_stored()

    def add_soft_labels(self, job: Job) -> Job:
        """Soften a job's labels, and add pseudo-labelled and perturbed texts as extra rows."""
        task: SuggestsLabels = require(self.model.task, SuggestsLabels, "Distilling")
        self._check_labels(job.task)
        texts = job.splits.unlabelled
        splits = replace(job.splits, unlabelled=list(compress(texts, ~is_withheld(texts))))
        if not (len(splits.train) or splits.unlabelled):
            raise RnnError("The teacher has no texts to teach from. Name some with --unlabelled.")
        # A copy shares the fold of its sources, so that its evidence cannot see their labels.
        fold_of = folds(splits.labelled, job.config.data.seed)
        labelled = splits.labelled.with_info("fold", fold_of.tolist())
        split_ids = splits.split_ids[splits.split_ids != TEST]
        sources = [*splits.train.texts, *splits.unlabelled]
        source_folds = [
            *fold_of[split_ids == TRAIN].tolist(),
            *[NO_FOLD] * len(splits.unlabelled),
        ]
        copies, copy_folds = perturbed_copies(
            sources, source_folds, job.config.training.seed, self._enough_words
        )
        log.info(
            "The teacher labels your %s. To teach more, it also labels %s made-up variants of "
            "them, with some words dropped or changed.",
            pluralize(len(sources), "text"),
            f"{len(copies):,}",
        )

        def pseudo_label(texts: list[str], in_folds: list[int]) -> Any:
            inputs = Inputs.from_texts(texts)
            rows = task.to_examples(inputs, self.model.predict_decoded(inputs, cache=True))
            return rows.with_info("fold", in_folds)

        scored = splits.validation + splits.test if splits.test else splits.validation
        perturbed = pseudo_label(copies, copy_folds)
        perturbed = perturbed.where(~np.isin(text_hashes(copies), scored.hashes))
        unlabelled = pseudo_label(list(splits.unlabelled), [NO_FOLD] * len(splits.unlabelled))
        labelled = task.soften_labels(
            labelled, self.model.predict_decoded(labelled.inputs, cache=True)
        )
        return replace(
            job,
            splits=replace(splits, rows=labelled, split_ids=split_ids),
            extra_rows=PseudoLabelledRows(unlabelled + perturbed),
            validation_is_independent=self._is_independent_of(splits),
        )

    def compare_with_student(
        self, student: SavedPredictor, splits: DatasetSplits
    ) -> dict[str, Any]:
        """Return the teacher's test metrics, and both models' size and speed, for metrics.json."""
        texts = (splits.test or splits.train).texts or splits.unlabelled
        costs = {
            "teacher": measure_size_and_speed(self.model, texts),
            "student": measure_size_and_speed(student, texts),
        }
        teacher_metrics = None
        if test := splits.test:  # which need not be the rows that its own run was scored on
            teacher_metrics = self.model.task.score(
                test, self.model.predict_decoded(test.inputs, cache=True)
            )
        return {
            "teacher": teacher_metrics,
            "costs": costs,
            "pretrained": student.run.config.pretrained or self.model.run.pretrained,
        }

    @property
    def _enough_words(self) -> int:
        vectors = self.model.featurizer.get_feature(EncoderVectors)
        is_slow = vectors and vectors.width >= BASE_SIZE_WIDTH
        return ENOUGH_WORDS // 5 if is_slow else ENOUGH_WORDS

    def _check_labels(self, task: Task) -> None:
        """Refuse a teacher whose task or labels differ from the student's."""
        teacher_task = self.model.task
        if (teacher_task.name, teacher_task.names) != (task.name, task.names):
            others = sorted({*teacher_task.names} ^ {*task.names}) or [teacher_task.name, task.name]
            raise RnnError(
                f"training.teacher: {self.model.run.path} has other labels than this data "
                f"({format_list(others, 4)}). Train the teacher on this data first, and distil "
                "that."
            )

    def _is_independent_of(self, splits: DatasetSplits) -> bool:
        """Return whether the teacher was trained on none of the validation rows."""
        only_in_validation = np.setdiff1d(splits.validation.hashes, splits.train.hashes)
        if not np.isin(only_in_validation, self.labelled_hashes).any():
            return True
        log.info(
            "The teacher was trained on the validation rows, which flatters the student's "
            "validation scores. It saw none of the student's test rows."
        )
        return False


def measure_size_and_speed(model: SavedPredictor, texts: Sequence[str]) -> dict[str, float]:
    """Measure a model's export size, and its texts per second as the best of three."""
    enough = np.searchsorted(np.cumsum([len(text) for text in texts]), TIMED_CHARACTERS) + 1
    sample = Inputs.from_texts(texts[: min(int(enough), TIMED_TEXTS)])
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        model.predict_decoded(sample)
        seconds.append(time.perf_counter() - started)
    size = sum(map(len, exported_files(model).values()))
    return {"bytes": size, "texts_per_second": len(sample) / min(seconds)}
