"""What the names of the classes teach: as rows themselves, and by labelling unlabelled texts."""

import logging
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.labels import name_as_text
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.featurizer import MAX_TOKENS
from rnn_cli.inference.learnt_guesses import is_withheld
from rnn_cli.inference.predictor import Predictor, SavedPredictor
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.tasks.classification.single_label import MultiClass
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.text.pieces import PieceSplitter
from rnn_cli.training.job import ExtraRows, FixedRows, Job, Weighted
from rnn_cli.training.train import Trained
from rnn_cli.workflows.centres import Known, Pool, softmax, unit
from rnn_cli.workflows.provenance import save_learnt_guesses
from rnn_cli.workflows.request import Request

log = logging.getLogger(__name__)

MOST_POOL_TEXTS = 10_000  # more add time, and little else
POOL_WORTH = 20  # all its guessed labels together, in true rows of each class
ENOUGH_ROWS_A_CLASS = 100  # from which the pool is left out
ROWS_TO_TRUST_A_FIT = 150
TYPICAL_TEXTS = 3


class ClassNamesRequest(Request):
    """A training that also uses the names of its classes."""

    def job(self) -> Job:
        return with_class_names(super().job())

    def save_provenance(self, folder: Path, job: Job, trained: Trained) -> None:
        super().save_provenance(folder, job, trained)
        if job.extra_rows:
            texts = job.extra_rows.texts
            save_learnt_guesses(folder, trained.predictor, texts, self.corpus.unlabelled)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        if not (self.corpus.descriptions and self.corpus.unlabelled):
            return {}
        return {"classes": shares_of_the_pool(predictor, list(self.corpus.unlabelled))}


@dataclass(frozen=True)
class NamesAndPool(ExtraRows):
    """The pool's labels are guessed from the names and the true rows, so they improve with those.

    Together they weigh as a fixed number of rows, so the true ones take over as they come.
    """

    classes: tuple[str, ...]
    descriptions: Examples
    pool_texts: list[str]  # those that are learnt
    pool: Pool
    is_learnt: np.ndarray  # for each text of the pool
    vectors: dict[str, np.ndarray]  # the mean vector of each description and labelled text

    @property
    def texts(self) -> list[str]:
        return [*self.descriptions.texts, *self.pool_texts]

    def label(self, train_rows: Examples) -> Weighted:
        logits = self.pool.logits(self._known(self.descriptions), self._known(train_rows))
        if len(train_rows):
            # Centres are steadier on a handful of rows, and a fitted model is sharper on many.
            say = min(len(train_rows) / ROWS_TO_TRUST_A_FIT, 1)
            logits = logits / (1 + 2 * say) + 3 * say * self._fitted_logits(
                self.descriptions + train_rows
            )
        logits = logits[self.is_learnt]
        probabilities = softmax(logits)
        labels = Classes([(self.classes[n],) for n in logits.argmax(axis=1)])
        guessed = Examples.of(self.pool_texts, labels)
        each = min(POOL_WORTH * len(self.classes) / len(guessed), 1)
        weights = np.append(np.ones(len(self.descriptions)), each * probabilities.max(axis=1) ** 3)
        return Weighted(self.descriptions + guessed, np.maximum(weights, 1e-4))

    def _fitted_logits(self, rows: Examples) -> np.ndarray:
        def with_ones(vectors: np.ndarray) -> np.ndarray:
            return np.column_stack([vectors, np.ones(len(vectors), np.float32)])

        features = with_ones(self._known(rows).vectors)
        weights = MultiClass(self.classes).fit_dense(features, rows, np.ones(len(rows), np.float32))
        return with_ones(unit(self.pool.vectors + self.pool.smoothed)) @ weights

    def _known(self, rows: Examples) -> Known:
        shape = (len(rows), self.pool.vectors.shape[1])
        vectors = np.array([self.vectors[text] for text in rows.texts], np.float32).reshape(shape)
        return Known(vectors, MultiClass(self.classes).truth(rows.target.labels).astype(np.float32))


def with_class_names(job: Job) -> Job:
    corpus = job.corpus
    rows = corpus.labelled
    if not corpus.descriptions:
        are_texts = len(rows.inputs.columns) == 1
        wanted = job.config.training.learn_names and rows.target.has_few_of_each and are_texts
        names = _names_as_rows(job.task.names, rows.target.multi_label) if wanted else None
        return replace(job, extra_rows=FixedRows(names)) if names else job
    descriptions = corpus.descriptions
    has_enough_rows = len(rows) >= ENOUGH_ROWS_A_CLASS * len(job.task.names)
    without_pool = replace(job, corpus=replace(corpus, unlabelled=()))
    if rows.target.multi_label or has_enough_rows or not (corpus.unlabelled and job.encoder):
        if not (len(rows) or corpus.unlabelled):
            log.warning("Training on the class names alone. Add --unlabelled for a better model.")
        return replace(without_pool, extra_rows=FixedRows(descriptions))
    if not job.encoder.gives_sentence_vectors:
        log.warning(
            "%s was not trained to compare texts, so it will match names to texts poorly. Use a "
            "sentence model's last layer, as pretrained.yaml does.",
            job.encoder.name,
        )
    pool_texts = _sample(list(dict.fromkeys(corpus.unlabelled)))
    pool = Pool.of(_mean_vectors(job, job.encoder, pool_texts), len(job.task.names))
    texts = [*descriptions.texts, *rows.texts]
    vectors = dict(zip(texts, _mean_vectors(job, job.encoder, texts), strict=True))
    withheld = set(compress(corpus.unlabelled, is_withheld(corpus.unlabelled)))
    is_learnt = np.array([text not in withheld for text in pool_texts])
    learnt = list(compress(pool_texts, is_learnt))
    extra_rows = NamesAndPool(job.task.names, descriptions, learnt, pool, is_learnt, vectors)
    return replace(without_pool, extra_rows=extra_rows)


def shares_of_the_pool(predictor: Predictor, texts: list[str]) -> list[dict[str, Any]]:
    """For each class, the share of the texts that it gets and some that are typical of it."""
    texts = _sample(list(dict.fromkeys(texts)))
    inputs = Inputs.of_texts(texts)
    answers = predictor.answer(inputs, cache=True)
    task: SuggestsLabels = require(predictor.task, SuggestsLabels, "--classes")
    labels = task.as_examples(inputs, answers).target.labels
    members: dict[str, list[str]] = {name: [] for name in predictor.task.names}
    for row in np.argsort(-answers.confidence, kind="stable"):
        for label in labels[row]:
            members[label].append(texts[row])
    return [
        {"label": name, "share": len(own) / len(texts), "typical": own[:TYPICAL_TEXTS]}
        for name, own in sorted(members.items(), key=lambda item: -len(item[1]))
    ]


def _names_as_rows(names: tuple[str, ...], multi_label: bool) -> Examples | None:
    """All or none, since a row for only some classes would favour those."""
    texts = list(map(name_as_text, names))
    labels = Classes([(name,) for name in names], multi_label)
    return Examples.of(texts, labels) if all(texts) else None


def _sample(texts: list[str]) -> list[str]:
    count = min(len(texts), MOST_POOL_TEXTS)
    return [texts[number * len(texts) // count] for number in range(count)]


def _mean_vectors(job: Job, encoder: PretrainedEncoder, texts: list[str]) -> np.ndarray:
    """Of the texts as training will cut them, so that each is read only once."""
    settings = job.config.tokenizer
    tokens = PieceSplitter.adapted(settings, encoder.pieces).all(texts)
    entries = tokens.entries.truncated(settings.max_length or MAX_TOKENS, settings.truncating)
    return EncoderVectors(encoder, False).transform(replace(tokens, entries=entries), True).means
