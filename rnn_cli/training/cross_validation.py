"""Gives every row a prediction from a model that was not trained on it."""

import math
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.sampling import folds
from rnn_cli.tasks.base import HeldOutOutputs
from rnn_cli.training.fit_data import build_fit_data
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import PreprocessedJob
from rnn_cli.training.progress import Progress

if TYPE_CHECKING:
    from rnn_cli.training.trainer import Trainer


# For `auto`. Past so many split groups, the validation rows alone tell enough.
MAX_SPLIT_GROUPS = 1_000
MAX_ROWS = 5_000
EXTRA_FOLDS = 3  # beside the validation rows
ROWS_THAT_NEED_EVERY_EPOCH = 160


def is_cross_validated(job: Job) -> bool:
    """Return whether to cross-validate. `auto` does so on small data with a default split."""
    training = job.config.training
    if training.cross_validate != "auto":
        return training.cross_validate
    info = job.splits.dataset_info
    fraction = job.config.data.validation_split
    is_users_choice = info.has_own_validation or fraction != DataConfig().validation_split
    rows = job.splits.labelled
    is_small = 0 < len(rows) <= MAX_ROWS and rows.split_groups.max() < MAX_SPLIT_GROUPS
    if job.config.data.time:  # a fold would be judged by a model that knows its future
        return False
    return is_small and not (is_users_choice or job.has_unsupervised_rows)


def extra_fold_epochs(preprocessed: PreprocessedJob) -> int:
    """Return the epochs for the extra folds, which only calibrate and so may need fewer."""
    if preprocessed.config.training.epochs != "auto":
        return preprocessed.epochs
    fraction = np.clip(ROWS_THAT_NEED_EVERY_EPOCH / max(len(preprocessed.train), 1), 0.5, 1)
    return math.ceil(fraction * preprocessed.epochs)


def cross_validate(
    preprocessed: PreprocessedJob,
    trainer: "Trainer",
    num_folds: int,
    epochs: int,
    progress: Progress,
) -> list[HeldOutOutputs]:
    """Train on each fold's complement, and return the outputs on the held-out folds.

    Every fold also trains on the validation rows. The list is empty if the rows are too few to
    split. The network keeps the last fold's weights.
    """
    train = preprocessed.train
    fold_of = folds(train.rows, preprocessed.config.data.seed, num_folds)
    used = np.unique(fold_of)
    if len(used) < 2 and not preprocessed.extra_rows:
        return []
    results = []
    for number, fold in enumerate(used, 1):
        progress.on_fold_begin(number, len(used))
        trainer.reset_weights()
        others = train.where(fold_of != fold) + preprocessed.validation
        fit_data = build_fit_data(preprocessed, others, train.where(fold_of == fold))
        # A fold that chose its own epoch would flatter itself, so it does so only to stop early.
        if preprocessed.config.training.patience is None:
            raw = trainer.fit_without_validation(fit_data, epochs, progress)
        else:
            raw = trainer.fit(fit_data, epochs, progress).raw
        results.append(fit_data.held_out_outputs(raw))
    return results
