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
from rnn_cli.inference.predictor import Predictor, SavedPredictor
from rnn_cli.inference.pseudo_labels import is_withheld
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.tasks.classification.single_label import MultiClass
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.text.pieces import PieceTokenizer
from rnn_cli.training.job import ExtraRows, FixedRows, Job, WeightedRows
from rnn_cli.training.train import TrainOutput
from rnn_cli.workflows.nearest_centroid import (
    LabelledVectors,
    UnlabelledPool,
    l2_normalize,
    softmax,
)
from rnn_cli.workflows.provenance import save_pseudo_label_calibrator
from rnn_cli.workflows.request import TrainRequest

log = logging.getLogger(__name__)

MAX_POOL_TEXTS = 10_000  # more add time, and little else
POOL_WEIGHT = 20  # all its pseudo-labels together, in true rows of each class
ENOUGH_ROWS_PER_CLASS = 100  # from which the pool is left out
ROWS_TO_TRUST_A_FIT = 150
TYPICAL_TEXTS = 3


class ClassNamesRequest(TrainRequest):
    """A training that also uses the names of its classes."""

    def build_job(self) -> Job:
        return with_class_names(super().build_job())

    def save_provenance(self, folder: Path, job: Job, trained: TrainOutput) -> None:
        super().save_provenance(folder, job, trained)
        if job.extra_rows:
            texts = job.extra_rows.texts
            save_pseudo_label_calibrator(folder, trained.predictor, texts, self.splits.unlabelled)

    def extra_metrics(self, predictor: SavedPredictor) -> dict[str, Any]:
        if not (self.splits.descriptions and self.splits.unlabelled):
            return {}
        return {"classes": predicted_class_distribution(predictor, list(self.splits.unlabelled))}


@dataclass(frozen=True)
class PseudoLabelledPool(ExtraRows):
    """Class descriptions, and a pool that is pseudo-labelled from those and the training rows.

    Together the pool weighs as a fixed number of rows, so the true ones take over as they come.
    """

    classes: tuple[str, ...]
    descriptions: Examples
    pool_texts: list[str]  # those that are trained on
    pool: UnlabelledPool
    is_trained_on: np.ndarray  # for each text of the pool
    vectors: dict[str, np.ndarray]  # the mean vector of each description and labelled text

    @property
    def texts(self) -> list[str]:
        return [*self.descriptions.texts, *self.pool_texts]

    def label(self, train_rows: Examples) -> WeightedRows:
        """Pseudo-label the pool, and weigh each text by its confidence."""
        logits = self.pool.logits(
            self._labelled_vectors(self.descriptions), self._labelled_vectors(train_rows)
        )
        if len(train_rows):
            # Centres are steadier on a handful of rows, and a fitted model is sharper on many.
            fitted_weight = min(len(train_rows) / ROWS_TO_TRUST_A_FIT, 1)
            logits = logits / (1 + 2 * fitted_weight) + 3 * fitted_weight * self._fitted_logits(
                self.descriptions + train_rows
            )
        logits = logits[self.is_trained_on]
        probabilities = softmax(logits)
        labels = Classes([(self.classes[n],) for n in logits.argmax(axis=1)])
        pseudo_labelled = Examples.from_inputs(self.pool_texts, labels)
        row_weight = min(POOL_WEIGHT * len(self.classes) / len(pseudo_labelled), 1)
        weights = np.append(
            np.ones(len(self.descriptions)), row_weight * probabilities.max(axis=1) ** 3
        )
        return WeightedRows(self.descriptions + pseudo_labelled, np.maximum(weights, 1e-4))

    def _fitted_logits(self, rows: Examples) -> np.ndarray:
        """Fit a logistic regression on the rows' vectors, and return its logits on the pool."""

        def with_ones(vectors: np.ndarray) -> np.ndarray:
            return np.column_stack([vectors, np.ones(len(vectors), np.float32)])

        features = with_ones(self._labelled_vectors(rows).vectors)
        weights = MultiClass(self.classes).fit_dense(features, rows, np.ones(len(rows), np.float32))
        return with_ones(l2_normalize(self.pool.vectors + self.pool.smoothed)) @ weights

    def _labelled_vectors(self, rows: Examples) -> LabelledVectors:
        shape = (len(rows), self.pool.vectors.shape[1])
        vectors = np.array([self.vectors[text] for text in rows.texts], np.float32).reshape(shape)
        return LabelledVectors(
            vectors, MultiClass(self.classes).multi_hot(rows.target.labels).astype(np.float32)
        )


def with_class_names(job: Job) -> Job:
    """Add the class names, and any pseudo-labelled pool, to a job as extra rows."""
    splits = job.splits
    rows = splits.labelled
    if not splits.descriptions:
        are_texts = len(rows.inputs.columns) == 1
        uses_names = job.config.training.learn_names and rows.target.is_few_shot and are_texts
        names = _names_as_rows(job.task.names, rows.target.multi_label) if uses_names else None
        return replace(job, extra_rows=FixedRows(names)) if names else job
    descriptions = splits.descriptions
    has_enough_rows = len(rows) >= ENOUGH_ROWS_PER_CLASS * len(job.task.names)
    without_pool = replace(job, splits=replace(splits, unlabelled=()))
    if rows.target.multi_label or has_enough_rows or not (splits.unlabelled and job.encoder):
        if not (len(rows) or splits.unlabelled):
            log.warning("Training on the class names alone. Add --unlabelled for a better model.")
        return replace(without_pool, extra_rows=FixedRows(descriptions))
    if not job.encoder.gives_sentence_vectors:
        log.warning(
            "%s was not trained to compare texts, so it will match names to texts poorly. Use a "
            "sentence model's last layer, as pretrained.yaml does.",
            job.encoder.name,
        )
    pool_texts = _sample(list(dict.fromkeys(splits.unlabelled)))
    pool = UnlabelledPool.from_vectors(
        _mean_vectors(job, job.encoder, pool_texts), len(job.task.names)
    )
    texts = [*descriptions.texts, *rows.texts]
    vectors = dict(zip(texts, _mean_vectors(job, job.encoder, texts), strict=True))
    withheld = set(compress(splits.unlabelled, is_withheld(splits.unlabelled)))
    is_trained_on = np.array([text not in withheld for text in pool_texts])
    trained_texts = list(compress(pool_texts, is_trained_on))
    extra_rows = PseudoLabelledPool(
        job.task.names, descriptions, trained_texts, pool, is_trained_on, vectors
    )
    return replace(without_pool, extra_rows=extra_rows)


def predicted_class_distribution(predictor: Predictor, texts: list[str]) -> list[dict[str, Any]]:
    """Return, for each class, the fraction of the texts that it gets and some typical ones."""
    texts = _sample(list(dict.fromkeys(texts)))
    inputs = Inputs.from_texts(texts)
    decoded = predictor.predict_decoded(inputs, cache=True)
    task: SuggestsLabels = require(predictor.task, SuggestsLabels, "--classes")
    labels = task.to_examples(inputs, decoded).target.labels
    members: dict[str, list[str]] = {name: [] for name in predictor.task.names}
    for row in np.argsort(-decoded.confidence, kind="stable"):
        for label in labels[row]:
            members[label].append(texts[row])
    return [
        {
            "label": name,
            "share": len(class_texts) / len(texts),
            "typical": class_texts[:TYPICAL_TEXTS],
        }
        for name, class_texts in sorted(members.items(), key=lambda item: -len(item[1]))
    ]


def _names_as_rows(names: tuple[str, ...], multi_label: bool) -> Examples | None:
    """Return a row for each class name, or None if any name is only a code."""
    texts = list(map(name_as_text, names))
    labels = Classes([(name,) for name in names], multi_label)
    return Examples.from_inputs(texts, labels) if all(texts) else None


def _sample(texts: list[str]) -> list[str]:
    count = min(len(texts), MAX_POOL_TEXTS)
    return [texts[number * len(texts) // count] for number in range(count)]


def _mean_vectors(job: Job, encoder: PretrainedEncoder, texts: list[str]) -> np.ndarray:
    """Encode texts, truncated as in training so that the cache serves both, to mean vectors."""
    settings = job.config.tokenizer
    tokens = PieceTokenizer.from_hf_tokenizer(settings, encoder.pieces).tokenize_batch(texts)
    token_indices = tokens.token_indices.truncated(
        settings.max_length or MAX_TOKENS, settings.truncating
    )
    return (
        EncoderVectors(encoder, False)
        .transform(replace(tokens, token_indices=token_indices), True)
        .means
    )
