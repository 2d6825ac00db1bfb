"""From a corpus to the model's files: choose the epoch, calibrate, fit again if asked, save."""

import logging
from dataclasses import dataclass
from typing import Any

from rnn_cli.data.corpus import Corpus
from rnn_cli.data.summary import DataSummary, summarise
from rnn_cli.inference.metrics import Metrics, score
from rnn_cli.runs.files import KERAS, ONNX, save_encoder, save_labels
from rnn_cli.runs.folder import CHECKPOINT, REFIT_CHECKPOINT, Run
from rnn_cli.storage import atomic
from rnn_cli.training.calibration import fit_temperature, fit_threshold
from rnn_cli.training.preparation import planned_epochs, prepare
from rnn_cli.training.progress import Epoch, Progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    summary: DataSummary
    layers: list[dict[str, Any]]
    history: list[Epoch]
    best_epoch: int
    refit_history: list[Epoch]
    validation: Metrics | None  # of the best epoch, calibrated, before any refit


def train_and_save(run: Run, corpus: Corpus, progress: Progress) -> Trained:
    config, labels, training = run.config, corpus.labels, run.config.training
    data = prepare(config, labels, corpus.train, corpus.validation)
    summary = summarise(corpus, data.encoder, data.full_lengths)
    progress.data_ready(summary)
    for warning in summary.warnings:
        log.warning("%s", warning)

    # Only now, with every mistake in the config and the data found, does TensorFlow load.
    from rnn_cli.model.onnx_graph import to_onnx
    from rnn_cli.model.summary import describe_layers
    from rnn_cli.training.fitting import fit

    epochs = planned_epochs(training, labels, len(corpus.train))
    final = chosen = fit(config, data, epochs, progress, run.path / CHECKPOINT)

    temperature, validation = 1.0, None
    if len(corpus.validation):
        logits, truth = chosen.validation_logits, data.validation_truth
        if training.calibrate:
            temperature = fit_temperature(labels, logits, truth)
            labels = fit_threshold(labels, logits / temperature, truth)
        validation = score(labels, corpus.validation, labels.probabilities(logits / temperature))
        if training.refit:
            log.info(
                "Epoch %d was best. Training afresh up to it, with the validation rows too.",
                chosen.best.epoch,
            )
            del data  # so that the two never fill the memory together
            data = prepare(config, labels, corpus.labelled, corpus.labelled.take([]))
            final = fit(config, data, chosen.best.epoch, progress, run.path / REFIT_CHECKPOINT)

    # With the temperature in its weights, every runtime gives the calibrated probabilities.
    head = final.network.layers[-1]
    head.set_weights([weight / temperature for weight in head.get_weights()])
    with atomic(run.path / KERAS) as partial:
        final.network.save(partial)
    with atomic(run.path / ONNX) as partial:
        partial.write_bytes(to_onnx(final.network))
    save_encoder(run.path, data.encoder)
    save_labels(run.path, labels, temperature)
    return Trained(
        summary=summary,
        layers=describe_layers(final.network),
        history=chosen.history,
        best_epoch=chosen.best.epoch,
        refit_history=[] if final is chosen else final.history,
        validation=validation,
    )
