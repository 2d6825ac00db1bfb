"""What `training.teacher` does to a job: another run labels more texts, and softens the labels."""

import logging
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import regex

from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.ledger import TEST, TRAIN
from rnn_cli.data.splits import FOLDS, folds
from rnn_cli.errors import RnnError, counted, listing
from rnn_cli.export.folder import exported_files
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.inference.learnt_guesses import is_withheld
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.files import ONNX, TOKENIZER
from rnn_cli.runs.folder import open_run
from rnn_cli.system.storage import digest, file_digest
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.training.job import Job

log = logging.getLogger(__name__)

# Copies are made up to so many texts and words in all. The teacher's reading sets the time.
ENOUGH_TEXTS = 60_000
ENOUGH_WORDS = 500_000
BASE_SIZE_WIDTH = 768  # such an encoder reads a fifth as quickly as a small one
MOST_COPIES = 40  # of one text
DROPPED = 0.12  # of a copy's words
REPLACED = 0.12  # of its other words
SPLICED = 0.35  # of the copies
NO_FOLD = FOLDS  # of a text that no labelled row went into
TIMED_TEXTS = 2_000
TIMED_CHARACTERS = 100_000
_words = regex.compile(r"\s*(?:\p{Han}{1,2}|[^\s\p{Han}]+)").findall


@dataclass(frozen=True)
class Teacher:
    model: SavedPredictor

    @classmethod
    def named_in(cls, config: Config) -> "Teacher | None":
        if not (folder := config.training.teacher):
            return None
        try:
            return cls(SavedPredictor(open_run(Path(folder))))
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
        labelled = task.softened(labelled, self.model.answer(labelled.inputs, cache=True))
        return replace(
            job,
            corpus=replace(corpus, rows=labelled, parts=parts),
            pseudo_labelled=guesses(list(corpus.unlabelled), [NO_FOLD] * len(corpus.unlabelled)),
            perturbed=perturbed.where(~np.isin(text_hashes(copies), scored.hashes)),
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


def perturbed_copies(
    texts: list[str], fold_of: list[int], seed: int, enough_words: int = ENOUGH_WORDS
) -> tuple[list[str], list[int]]:
    """Near the real texts, and between them, where a student has most to ask its teacher.

    Also returns each copy's fold. Two texts are spliced only if that leaves it one.
    """
    rng = random.Random(seed)
    split = zip(map(_words, (f" {text}" for text in texts[:ENOUGH_TEXTS])), fold_of, strict=False)
    sample = [(words, fold) for words, fold in split if words]
    pool = [word for words, _ in sample for word in words]
    by_fold = defaultdict(list)
    for words, fold in sample:
        by_fold[fold].append(words)
    enough = min(ENOUGH_TEXTS, enough_words * len(sample) // max(len(pool), 1))
    copies = []
    copy_folds = []
    for number in range(min(enough - len(texts), MOST_COPIES * len(sample))):
        words, fold = sample[number % len(sample)]
        if rng.random() < SPLICED:
            other, other_fold = rng.choice(sample)
            if fold == NO_FOLD:
                fold = other_fold
            elif other_fold not in (fold, NO_FOLD):
                other = rng.choice(by_fold[fold])
            words = words[: rng.randint(1, len(words))] + other[rng.randrange(len(other)) :]
        kept = [word for word in words if rng.random() > DROPPED] or words
        copy = "".join(rng.choice(pool) if rng.random() < REPLACED else word for word in kept)
        copies.append(copy.strip())
        copy_folds.append(fold)
    return copies, copy_folds
