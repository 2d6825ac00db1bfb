"""From a job to a model: prepare, fit, calibrate, and fit again on the validation rows if asked.

It needs no run folder, so a search and the estimators come this way too.
"""

import logging
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import Predictor
from rnn_cli.reporting.summary import DataSummary
from rnn_cli.runs.folder import checkpoint_path
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks.base import HeldOut
from rnn_cli.training.cross_validation import (
    FURTHER_FOLDS,
    cross_validate,
    further_fold_epochs,
    is_cross_validated,
)
from rnn_cli.training.job import Job
from rnn_cli.training.preparation import Prepared, prepare
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.stage import Calibration, Stage, calibrate, learn_labels
from rnn_cli.training.summary import summarise

if TYPE_CHECKING:
    from rnn_cli.model.learner import Finished
    from rnn_cli.training.trainer import Trainer

log = logging.getLogger(__name__)

# Of `refit: briefly`, as shares of the first fit's.
BRIEF_RATE = 0.5
BRIEF_EPOCHS = 0.45
MOST_ROUNDING_LOSS = 0.003

_lock = threading.RLock()


@dataclass(frozen=True)
class Trained:
    predictor: Predictor
    model: "Finished"
    learnt_rows: Examples  # with true labels
    calibration: Calibration  # from before any refit
    is_cross_validated: bool  # whether every labelled row was held out for that, in turn
    summary: DataSummary
    layers: list[dict[str, Any]]
    history: list[Epoch]
    best_epoch: int
    refit_history: list[Epoch]


@contextmanager
def training_lock() -> Iterator[None]:
    """Keras takes its seeds from one generator for all threads. TensorFlow crashes in a fork."""
    if getattr(sys.modules.get("rnn_cli.model"), "PROCESS", os.getpid()) != os.getpid():
        raise RnnError(
            "Cannot train in a process that was forked after TensorFlow started. Use "
            'multiprocessing.get_context("spawn"), or fork before the first training.'
        )
    with _lock:
        yield


@training_lock()
def train_model(
    job: Job, progress: Progress, callbacks: Sequence[Any] = (), checkpoints: Path | None = None
) -> Trained:
    """With a folder for `checkpoints`, it goes on from those that are there."""
    prepared = prepare(job)
    stage = learn_labels(prepared, prepared.train, prepared.validation)
    summary = summarise(job, prepared, stage)
    progress.data_ready(summary)
    progress.model_planned(job.config, stage.layers(prepared.plan))

    trainer = start_trainer(prepared)
    checkpoint = checkpoint_path(checkpoints)
    other_folds = []
    if is_cross_validated(job):
        fold_epochs = further_fold_epochs(prepared)
        other_folds = cross_validate(prepared, trainer, FURTHER_FOLDS, fold_epochs, progress)
        trainer.start_afresh()
        # So few rows would choose an epoch by luck, and then flatter it.
        stage = replace(stage, validation=replace(stage.validation, chooses_epoch=False))
    progress.fit_begins()
    fitted = trainer.fit(stage, prepared.epochs, progress, callbacks, checkpoint)
    held_out = HeldOut.joined([stage.held_out(fitted.raw), *other_folds])
    calibration = calibrate(prepared, trainer.task, held_out)
    rounds_table = job.config.embedding.in_8_bits and _rounding_is_harmless(trainer, stage)

    learnt_rows = job.corpus.train
    refit_history = []
    if job.config.training.refit and len(prepared.validation):
        del stage  # so that two never fill the memory together
        epochs = fitted.best.number
        rate = 1.0
        if job.config.training.refit == "briefly":
            progress.refit_begins(f"Training epoch {epochs}'s model a little further")
            stage = _with_validation_rows(prepared)
            epochs = max(round(BRIEF_EPOCHS * epochs), 1)
            rate = BRIEF_RATE
        else:
            progress.refit_begins(f"Training afresh up to epoch {epochs}")
            prepared = prepare(replace(job, corpus=job.corpus.without_validation()))
            stage = learn_labels(prepared, prepared.train, prepared.validation)
            trainer = start_trainer(prepared)
        checkpoint = checkpoint_path(checkpoints, "refit")
        refit_history = trainer.fit(stage, epochs, progress, (), checkpoint, rate).history
        learnt_rows = job.corpus.labelled

    if rounds_table:
        trainer.round_table()
    model = trainer.learner.finished(stage.linear, calibration.blend)
    return Trained(
        predictor=Predictor(
            calibration.task.with_weights(trainer.learner),
            stage.featurizer,
            OnnxModel(model.to_onnx()),
            job.config.model.state_size,
            job.corpus.record.schema,
            job.corpus.record.dialect,
        ),
        model=model,
        learnt_rows=learnt_rows,
        calibration=calibration,
        is_cross_validated=bool(other_folds),
        summary=summary,
        layers=stage.layers(prepared.plan),
        history=fitted.history,
        best_epoch=fitted.best.number,
        refit_history=refit_history,
    )


def start_trainer(prepared: Prepared) -> "Trainer":
    """Only now, with every mistake in the config and the data found, is TensorFlow needed."""
    from rnn_cli.training.trainer import Trainer

    return Trainer(prepared)


def _with_validation_rows(prepared: Prepared) -> Stage:
    """For the same network to go on with."""
    every_row = prepared.train + prepared.validation
    stage = learn_labels(prepared, every_row, every_row.without_rows())
    sizes = [len(prepared.train), len(prepared.validation), len(prepared.extra_tokens)]
    is_new = np.repeat([False, True, False], sizes)
    batches: Any = stage.train  # only a task that trains on `Batches` allows this refit
    new_rows = np.flatnonzero(is_new[stage.learnt.inputs.owners])
    return replace(stage, train=replace(batches, new_rows=new_rows))


def _rounding_is_harmless(trainer: "Trainer", stage: Stage) -> bool:
    """Whether the embedding may be stored in 8 bits."""
    table = trainer.learner.table.embeddings
    exact = table.numpy()
    before = trainer.validation_score(stage.validation)
    trainer.round_table()
    loss = before - trainer.validation_score(stage.validation)
    table.assign(exact)
    if loss >= MOST_ROUNDING_LOSS:
        log.info(
            "Keeping the embedding in 32 bits, since 8 would cost %.1f points on validation.",
            100 * loss,
        )
    return loss < MOST_ROUNDING_LOSS
