"""Gives every row an answer from a model that never saw it."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.splits import folds
from rnn_cli.tasks.base import HeldOut
from rnn_cli.training.job import Job
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.progress import Progress
from rnn_cli.training.stage import learn_labels

if TYPE_CHECKING:
    from rnn_cli.training.trainer import Trainer


# For `auto`. Past so many families, the validation rows alone tell enough.
MOST_FAMILIES = 1_000
MOST_ROWS = 5_000
FURTHER_FOLDS = 3  # beside the validation rows
ROWS_THAT_NEED_EVERY_EPOCH = 160


def is_cross_validated(job: Job) -> bool:
    training = job.config.training
    if training.cross_validate != "auto":
        return training.cross_validate
    record = job.corpus.record
    share = job.config.data.validation_split
    is_users_choice = record.has_own_validation or share != DataConfig().validation_split
    rows = job.corpus.labelled
    is_small = 0 < len(rows) <= MOST_ROWS and rows.families.max() < MOST_FAMILIES
    if job.config.data.time:  # a fold would be judged by a model that knows its future
        return False
    return is_small and not (is_users_choice or job.has_unsupervised_rows)


def further_fold_epochs(prepared: Prepared) -> int:
    """Those folds only calibrate, and a few hundred rows are fitted in half the epochs."""
    if prepared.config.training.epochs != "auto":
        return prepared.epochs
    share = np.clip(ROWS_THAT_NEED_EVERY_EPOCH / max(len(prepared.train), 1), 0.5, 1)
    return math.ceil(share * prepared.epochs)


def cross_validate(
    prepared: Prepared, trainer: "Trainer", count: int, epochs: int, progress: Progress
) -> list[HeldOut]:
    """Of the training rows, fold after fold. Every fold learns the validation rows.

    There are none if the rows are too few to part. The network keeps the last fold's weights.
    """
    train = prepared.train
    fold_of = folds(train.rows, prepared.config.data.seed, count)
    used = np.unique(fold_of)
    if len(used) < 2 and not prepared.extra_rows:
        return []
    results = []
    for number, fold in enumerate(used, 1):
        progress.fold_begins(number, len(used))
        trainer.start_afresh()
        others = train.where(fold_of != fold) + prepared.validation
        stage = learn_labels(prepared, others, train.where(fold_of == fold))
        # A fold that chose its own epoch would flatter itself, so it does so only to stop early.
        if prepared.config.training.patience is None:
            raw = trainer.fit_in_one_go(stage, epochs, progress)
        else:
            raw = trainer.fit(stage, epochs, progress).raw
        results.append(stage.held_out(raw))
    return results
