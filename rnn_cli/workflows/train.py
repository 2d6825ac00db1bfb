"""The one way into a run folder: train, save, test and report."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting.report import ScoredRows, permutation_importance, write_report
from rnn_cli.runs import files
from rnn_cli.runs.folder import new_run, open_run, write_config_copy
from rnn_cli.runs.metrics import compress_metrics
from rnn_cli.runs.run import Run
from rnn_cli.system.startup import training_clock
from rnn_cli.system.storage import (
    atomic,
    locked,
    write_bytes,
    write_json,
)
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS, Metrics
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import TrainOutput, train_model
from rnn_cli.workflows.request import TrainRequest
from rnn_cli.workflows.request_types import request_type

log = logging.getLogger(__name__)

NOT_IN_A_RESULT = ("refit_history", "layers", "seconds")

Result = dict[str, Any]
# The last step before a run is finished. It gets the test rows, or else the held-out ones.
Report = Callable[[SavedPredictor, TrainOutput, ScoredRows], None]


def _write_report(predictor: SavedPredictor, output: TrainOutput, scored: ScoredRows) -> None:
    write_report(predictor, output.summary, scored)


def start(
    request: TrainRequest,
    out: str | os.PathLike[str] | None,
    progress: Progress,
    callbacks: Sequence[Any] = (),
) -> Result:
    """Train into a new run folder."""
    if request.config.search:
        log.info("The search section has no effect here; `rnn tune` uses it.")
    with new_run(None if out is None else Path(out), request.name) as folder:
        return train_and_save(request.begin(folder), request, progress, callbacks)


def resume(
    path: Path, progress: Progress, callbacks: Sequence[Any], report: Report = _write_report
) -> Result:
    """Finish an interrupted run, or return the result of a finished one."""
    if not open_run(path, unfinished_too=True).finished:
        with locked(path):
            run = open_run(path, unfinished_too=True)  # again: it may have finished meanwhile
            if not run.finished:
                request = request_type(run.config, run.data).from_unfinished_run(run)
                run = run.prepare_resume(request.splits)  # which may upgrade an older config
                request = replace(request, config=run.config)
                return train_and_save(run, request, progress, callbacks, report)
    log.info("%s has finished already.", path)
    return load_result(open_run(path))


def train_and_save(
    run: Run,
    request: TrainRequest,
    progress: Progress,
    callbacks: Sequence[Any],
    report: Report = _write_report,
) -> Result:
    """Train a request's model, save it, score it on the test rows, and write the report."""
    started = training_clock()
    splits = request.splits
    progress.on_run_begin(run.resume_command)
    write_config_copy(run)
    job = request.build_job()
    output = train_model(job, progress, callbacks, run.path)
    _save_model(run.path, output)
    request.save_provenance(run.path, job, output)
    # The test goes through the saved files, so it scores what `evaluate` and `predict` will use.
    predictor = SavedPredictor(run)
    predictor.note_kernels_loaded()
    test = None
    if splits.test:
        test = ScoredRows(splits.test, predictor.predict_decoded(splits.test.inputs, cache=True))
    metrics: dict[str, Any] = {
        "test": test and predictor.task.score(*test),
        "validation": output.calibration.metrics,
        "cross_validated": output.is_cross_validated,
        "best_epoch": output.best_epoch,
        "refit_history": [epoch.as_json() for epoch in output.refit_history],
        "layers": output.layers,
        "pretrained": request.config.pretrained,
    }
    _warn_if_at_chance_level(predictor.task, metrics["test"] or metrics["validation"])
    if splits.test and splits.dataset_info.schema.with_role("input"):
        metrics["columns"] = permutation_importance(predictor, splits.test)
    validation = ScoredRows(output.calibration.rows, output.calibration.decoded)
    scored = test or validation
    train_rows = output.train_rows if test else splits.train
    metrics |= predictor.task.extra_metrics(
        predictor.network, predictor.featurizer, train_rows, scored.rows
    )
    metrics |= request.extra_metrics(predictor)
    metrics["seconds"] = training_clock() - started
    write_json(run.path / "history.json", [epoch.as_json() for epoch in output.history])
    write_json(run.path / "metrics.json", compress_metrics(metrics))
    report(predictor, output, scored)
    run.finish()
    return load_result(run)


def _save_model(folder: Path, trained: TrainOutput) -> None:
    with atomic(folder / files.KERAS) as partial:
        trained.model.to_keras().save(partial)
    write_bytes(folder / files.ONNX, trained.predictor.model.graph)
    files.save_featurizer(folder, trained.predictor.featurizer)
    files.save_task(folder, trained.predictor.task)


def load_result(run: Run) -> Result:
    """Return what `rnn train --json` prints for a finished run."""
    counts = ["name", "train", "validation", "test"]
    if run.data.unlabelled:
        counts.append("unlabelled")
    return {
        "run": str(run.path),
        "data": {key: getattr(run.data, key) for key in counts},
        "split": run.data.split,
        "note": run.data.note,
        "history": run.history,
        **{key: run.metrics[key] for key in run.metrics if key not in NOT_IN_A_RESULT},
    }


def _warn_if_at_chance_level(task: Task, metrics: Metrics | None) -> None:
    """Warn if the model scores no better than a trivial baseline."""
    if not (metrics and (guessing := task.formatter.chance_level(metrics))):
        return
    guess, is_better = guessing
    if not is_better and metrics["examples"] >= MIN_RELIABLE_ROWS:
        log.warning(
            "This model is no better than %s. Try more training.epochs, a smaller "
            "training.batch_size, more data or, given labels, `rnn train` without --config; and "
            "check that the right columns were read.",
            guess,
        )
