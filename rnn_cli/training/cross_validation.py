"""Gives every row an answer from a model that never saw it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.data.splits import folds
from rnn_cli.errors import RnnError
from rnn_cli.tasks.base import HeldOut
from rnn_cli.training.preparation import Prepared
from rnn_cli.training.progress import Progress
from rnn_cli.training.stage import learn_labels

if TYPE_CHECKING:
    from rnn_cli.training.trainer import Trainer


def cross_validate(
    prepared: Prepared, trainer: "Trainer", count: int, progress: Progress
) -> HeldOut:
    """Of the training rows, fold after fold."""
    train = prepared.train
    fold_of = folds(train.rows, prepared.config.data.seed, count)
    used = np.unique(fold_of)
    if len(used) < 2:
        raise RnnError("Too few rows to cross-validate: two classes need at least two each.")
    results = []
    for number, fold in enumerate(used, 1):
        progress.fold_begins(number, len(used))
        stage = learn_labels(prepared, train.where(fold_of != fold), train.where(fold_of == fold))
        # A fold that chose its own epoch would flatter itself, so it does so only to stop early.
        stops_early = prepared.config.training.patience is not None
        stage = replace(stage, validation=replace(stage.validation, chooses_epoch=stops_early))
        trainer.start_afresh()
        fitted = trainer.fit(stage, prepared.epochs, progress)
        results.append(stage.held_out(fitted.validation_logits))
    return HeldOut.joined(results)
