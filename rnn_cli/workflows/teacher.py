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
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.ledger import TEST, TRAIN
from rnn_cli.data.splits import folds
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.export.folder import exported_files
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.inference.learnt_guesses import is_withheld
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.files import ONNX, TOKENIZER
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import Run
from rnn_cli.system.storage import digest, file_digest
from rnn_cli.tasks import setup_for
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.training.job import FixedRows, Job
from rnn_cli.training.train import Trained
from rnn_cli.workflows.augmentation import ENOUGH_WORDS, NO_FOLD, perturbed_copies
from rnn_cli.workflows.class_names import shares_of_the_pool
from rnn_cli.workflows.provenance import InheritedRows, save_learnt_guesses, save_row_provenance
from rnn_cli.workflows.request import Request

log = logging.getLogger(__name__)

BASE_SIZE_WIDTH = 768  # such an encoder reads a fifth as quickly as a small one
TIMED_TEXTS = 2_000
TIMED_CHARACTERS = 100_000


class PseudoLabelledRows(FixedRows):
    is_supervised = False


@dataclass(frozen=True)
class DistillRequest(Request):
    """A training whose labels are softened, and added to, by a teacher."""

    inherited_keys = ("data.",)

    @cached_property
    def teacher(self) -> "Teacher":
        return Teacher.named_in(self.config)

    @classmethod
    def settled(
        cls, name: str, config: Config, corpus: Corpus, encoder: PretrainedEncoder | None = None
    ) -> Self:
        setup_for(config).check(config)
        if len(corpus.labelled.inputs.columns) > 1:
            raise RnnError("Distilling is for single texts, and these rows have pairs or columns.")
        corpus = Teacher.named_in(with_absolute_paths(config)).with_a_fair_test(corpus)
        return super().settled(name, config, corpus, encoder)

    @classmethod
    def of_unfinished(cls, run: Run) -> Self:
        request = super().of_unfinished(run)
        request.teacher.check_unchanged(run.manifest["sources"].get("teacher"))
        return request

    def sources(self) -> dict[str, Any]:
        return super().sources() | {"teacher": self.teacher.fingerprint}

    def job(self) -> Job:
        return self.teacher.teach(super().job())

    def save_provenance(self, folder: Path, job: Job, trained: Trained) -> None:
        teacher = self.teacher
        inherited = InheritedRows(
            teacher.labelled_hashes, teacher.unlabelled_hashes, teacher.model.run.mistakes()
        )
        save_row_provenance(folder, trained, self.corpus, inherited)
        texts = list(job.corpus.unlabelled)
        save_learnt_guesses(folder, trained.predictor, texts, self.corpus.unlabelled)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        metrics = self.teacher.beside(predictor, self.corpus)
        if self.corpus.descriptions and self.corpus.unlabelled:
            metrics["classes"] = shares_of_the_pool(predictor, list(self.corpus.unlabelled))
        return metrics


@dataclass(frozen=True)
class Teacher:
    model: SavedPredictor

    @classmethod
    def named_in(cls, config: Config) -> Self:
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

    def with_a_fair_test(self, corpus: Corpus) -> Corpus:
        """Without the test rows that the teacher learnt, since it would pass their labels on."""
        if corpus.test is None:
            return corpus
        learnt = np.union1d(self.labelled_hashes, self.unlabelled_hashes)
        # A test text that is among the student's own rows too has a warning of its own.
        is_leaked = np.isin(corpus.test.hashes, np.setdiff1d(learnt, corpus.labelled.hashes))
        if is_leaked.all():
            raise RnnError(
                f"The teacher learnt all {len(corpus.test):,} test texts, so no score on them "
                "would be fair. Use `rnn distill`, which keeps the teacher's test rows, or name "
                "others with --test."
            )
        if not is_leaked.any():
            return corpus
        log.warning(
            "The teacher learnt %s of the %s test texts, so those are left out of the score.",
            f"{is_leaked.sum():,}",
            f"{len(corpus.test):,}",
        )
        is_kept = corpus.parts != TEST
        is_kept[corpus.parts == TEST] = ~is_leaked
        return corpus.where(is_kept).as_kept()

    def teach(self, job: Job) -> Job:
        task: SuggestsLabels = require(self.model.task, SuggestsLabels, "Distilling")
        self._check_labels(job.task)
        texts = job.corpus.unlabelled
        corpus = replace(job.corpus, unlabelled=list(compress(texts, ~is_withheld(texts))))
        if not (len(corpus.train) or corpus.unlabelled):
            raise RnnError("The teacher has no texts to teach from. Name some with --unlabelled.")
        # A copy shares the fold of its sources, so that its evidence cannot see their labels.
        fold_of = folds(corpus.labelled, job.config.data.seed)
        labelled = corpus.labelled.with_info("fold", fold_of.tolist())
        parts = corpus.parts[corpus.parts != TEST]
        sources = [*corpus.train.texts, *corpus.unlabelled]
        source_folds = [
            *fold_of[parts == TRAIN].tolist(),
            *[NO_FOLD] * len(corpus.unlabelled),
        ]
        copies, copy_folds = perturbed_copies(
            sources, source_folds, job.config.training.seed, self._enough_words
        )
        log.info(
            "The teacher labels your %s. To teach more, it also labels %s made-up variants of "
            "them, with some words dropped or changed.",
            counted(len(sources), "text"),
            f"{len(copies):,}",
        )

        def guesses(texts: list[str], in_folds: list[int]) -> Any:
            inputs = Inputs.of_texts(texts)
            rows = task.as_examples(inputs, self.model.answer(inputs, cache=True))
            return rows.with_info("fold", in_folds)

        scored = corpus.validation + corpus.test if corpus.test else corpus.validation
        perturbed = guesses(copies, copy_folds)
        perturbed = perturbed.where(~np.isin(text_hashes(copies), scored.hashes))
        unlabelled = guesses(list(corpus.unlabelled), [NO_FOLD] * len(corpus.unlabelled))
        labelled = task.softened(labelled, self.model.answer(labelled.inputs, cache=True))
        return replace(
            job,
            corpus=replace(corpus, rows=labelled, parts=parts),
            extra_rows=PseudoLabelledRows(unlabelled + perturbed),
            validation_is_independent=self._is_independent_of(corpus),
        )

    def beside(self, student: SavedPredictor, corpus: Corpus) -> dict[str, Any]:
        """What a student's metrics.json says of the two."""
        texts = (corpus.test or corpus.train).texts or corpus.unlabelled
        costs = {
            "teacher": running_costs(self.model, texts),
            "student": running_costs(student, texts),
        }
        own_score = None
        if test := corpus.test:  # which need not be the rows that its own run was scored on
            own_score = self.model.task.score(test, self.model.answer(test.inputs, cache=True))
        return {
            "teacher": own_score,
            "costs": costs,
            "pretrained": student.run.config.pretrained or self.model.run.pretrained,
        }

    @property
    def _enough_words(self) -> int:
        vectors = self.model.featurizer.find(EncoderVectors)
        is_slow = vectors and vectors.width >= BASE_SIZE_WIDTH
        return ENOUGH_WORDS // 5 if is_slow else ENOUGH_WORDS

    def _check_labels(self, task: Task) -> None:
        own = self.model.task
        if (own.name, own.names) != (task.name, task.names):
            others = sorted({*own.names} ^ {*task.names}) or [own.name, task.name]
            raise RnnError(
                f"training.teacher: {self.model.run.path} has other labels than this data "
                f"({listing(others, 4)}). Train the teacher on this data first, and distil that."
            )

    def _is_independent_of(self, corpus: Corpus) -> bool:
        only_in_validation = np.setdiff1d(corpus.validation.hashes, corpus.train.hashes)
        if not np.isin(only_in_validation, self.labelled_hashes).any():
            return True
        log.info(
            "The teacher learnt from the validation rows, which flatters the student's validation "
            "scores. It learnt none of the student's test rows."
        )
        return False


def running_costs(model: SavedPredictor, texts: Sequence[str]) -> dict[str, float]:
    """The size of its export, and its speed from texts to probabilities: the best of three."""
    enough = np.searchsorted(np.cumsum([len(text) for text in texts]), TIMED_CHARACTERS) + 1
    sample = Inputs.of_texts(texts[: min(int(enough), TIMED_TEXTS)])
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        model.answer(sample)
        seconds.append(time.perf_counter() - started)
    size = sum(map(len, exported_files(model).values()))
    return {"bytes": size, "texts_per_second": len(sample) / min(seconds)}
