"""From a job to a model: preprocess, fit, calibrate, and refit with the validation rows.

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
from rnn_cli.system.startup import pause_training_clock
from rnn_cli.tasks.base import HeldOutOutputs
from rnn_cli.training.cross_validation import (
    EXTRA_FOLDS,
    cross_validate,
    extra_fold_epochs,
    is_cross_validated,
)
from rnn_cli.training.fit_data import Calibration, FitData, build_fit_data, calibrate
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import PreprocessedJob, preprocess
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.summary import summarize_data

if TYPE_CHECKING:
    from rnn_cli.model.training_module import Exportable
    from rnn_cli.training.trainer import Trainer

log = logging.getLogger(__name__)

# Of `refit: briefly`, as fractions of the first fit's.
REFIT_RATE_FACTOR = 0.5
REFIT_EPOCH_FACTOR = 0.45
MAX_ROUNDING_LOSS = 0.003

_lock = threading.RLock()


@dataclass(frozen=True)
class TrainOutput:
    predictor: Predictor
    model: "Exportable"
    train_rows: Examples  # with true labels
    calibration: Calibration  # from before any refit
    is_cross_validated: bool  # whether every labelled row was held out for that, in turn
    summary: DataSummary
    layers: list[dict[str, Any]]
    history: list[Epoch]
    best_epoch: int
    refit_history: list[Epoch]


@contextmanager
def training_lock() -> Iterator[None]:
    """Allow one training at a time, and none in a forked process.

    Keras takes its seeds from one generator for all threads, and TensorFlow crashes in a fork.
    """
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
) -> TrainOutput:
    """Train and calibrate a job's model. It resumes from any checkpoints in that folder."""
    preprocessed = preprocess(job)
    fit_data = build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)
    summary = summarize_data(job, preprocessed, fit_data)
    progress.on_data_ready(summary)
    progress.on_model_specified(job.config, fit_data.layers(preprocessed.model_spec))

    trainer = start_trainer(preprocessed)
    checkpoint = checkpoint_path(checkpoints)
    other_folds = []
    if is_cross_validated(job):
        fold_epochs = extra_fold_epochs(preprocessed)
        other_folds = cross_validate(preprocessed, trainer, EXTRA_FOLDS, fold_epochs, progress)
        trainer.reset_weights()
        # So few rows would choose an epoch by luck, and then flatter it.
        fit_data = replace(fit_data, validation=replace(fit_data.validation, chooses_epoch=False))
    progress.on_fit_begin()
    fit_result = trainer.fit(fit_data, preprocessed.epochs, progress, callbacks, checkpoint)
    held_out = HeldOutOutputs.concatenate([fit_data.held_out_outputs(fit_result.raw), *other_folds])
    calibration = calibrate(preprocessed, trainer.task, held_out)
    quantizes = job.config.embedding.in_8_bits and _can_quantize_embedding(trainer, fit_data)

    train_rows = job.splits.train
    refit_history = []
    if job.config.training.refit and len(preprocessed.validation):
        del fit_data  # so that two never fill the memory together
        epochs = fit_result.best.number
        rate_factor = 1.0
        if job.config.training.refit == "briefly":
            progress.on_refit_begin(f"Training epoch {epochs}'s model a little further")
            fit_data = _build_refit_data(preprocessed)
            epochs = max(round(REFIT_EPOCH_FACTOR * epochs), 1)
            rate_factor = REFIT_RATE_FACTOR
        else:
            progress.on_refit_begin(f"Retraining from scratch up to epoch {epochs}")
            preprocessed = preprocess(replace(job, splits=job.splits.without_validation()))
            fit_data = build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)
            trainer = start_trainer(preprocessed)
        checkpoint = checkpoint_path(checkpoints, "refit")
        refit_history = trainer.fit(fit_data, epochs, progress, (), checkpoint, rate_factor).history
        train_rows = job.splits.labelled

    if quantizes:
        trainer.quantize_embedding()
    model = trainer.training_module.exportable(fit_data.members, calibration.ensemble_weights)
    return TrainOutput(
        predictor=Predictor(
            calibration.task.with_weights(trainer.training_module),
            fit_data.featurizer,
            OnnxModel(model.to_onnx()),
            job.config.model.state_size,
            job.splits.dataset_info.schema,
            job.splits.dataset_info.dialect,
        ),
        model=model,
        train_rows=train_rows,
        calibration=calibration,
        is_cross_validated=bool(other_folds),
        summary=summary,
        layers=fit_data.layers(preprocessed.model_spec),
        history=fit_result.history,
        best_epoch=fit_result.best.number,
        refit_history=refit_history,
    )


def start_trainer(preprocessed: PreprocessedJob) -> "Trainer":
    """Import TensorFlow and build the trainer, once the config and the data have been checked."""
    with pause_training_clock():
        from rnn_cli.training.trainer import Trainer

    return Trainer(preprocessed)


def _build_refit_data(preprocessed: PreprocessedJob) -> FitData:
    """Add the validation rows to the training data, keeping the vocabulary.

    Each epoch uses those rows and equally many earlier ones.
    """
    every_row = preprocessed.train + preprocessed.validation
    fit_data = build_fit_data(preprocessed, every_row, every_row.empty())
    sizes = [len(preprocessed.train), len(preprocessed.validation), len(preprocessed.extra_tokens)]
    is_new = np.repeat([False, True, False], sizes)
    batches: Any = fit_data.train  # only a task that trains on `Batches` allows this refit
    new_rows = np.flatnonzero(is_new[fit_data.encoded_train.inputs.row_ids])
    return replace(fit_data, train=replace(batches, new_rows=new_rows))


def _can_quantize_embedding(trainer: "Trainer", fit_data: FitData) -> bool:
    """Return whether storing the embedding in 8 bits costs little validation score."""
    table = trainer.training_module.table.embeddings
    exact = table.numpy()
    before = trainer.validation_score(fit_data.validation)
    trainer.quantize_embedding()
    loss = before - trainer.validation_score(fit_data.validation)
    table.assign(exact)
    if loss >= MAX_ROUNDING_LOSS:
        log.info(
            "Keeping the embedding in 32 bits, since 8 would cost %.1f points on validation.",
            100 * loss,
        )
    return loss < MAX_ROUNDING_LOSS
