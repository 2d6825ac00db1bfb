"""The one way into a run folder: train, save, test and report."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting.report import Scored, column_worth, write_report
from rnn_cli.runs import files
from rnn_cli.runs.folder import new_run, open_run, write_config_copy
from rnn_cli.runs.metrics import for_storing
from rnn_cli.runs.run import Run
from rnn_cli.system.storage import (
    atomic,
    locked,
    write_bytes,
    write_json,
)
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.scores import HANDFUL, Metrics
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import Trained, train_model
from rnn_cli.workflows.request import Request
from rnn_cli.workflows.request_types import request_type

log = logging.getLogger(__name__)

NOT_IN_A_RESULT = ("refit_history", "layers", "seconds")

Result = dict[str, Any]


def start(
    request: Request,
    out: str | os.PathLike[str] | None,
    progress: Progress,
    callbacks: Sequence[Any] = (),
) -> Result:
    """Train into a new run folder."""
    if request.config.search:
        log.info("The search section has no effect here; `rnn tune` uses it.")
    with new_run(None if out is None else Path(out), request.name) as folder:
        return complete(request.begin(folder), request, progress, callbacks)


def resume(path: Path, progress: Progress, callbacks: Sequence[Any]) -> Result:
    if not open_run(path, unfinished_too=True).finished:
        with locked(path):
            run = open_run(path, unfinished_too=True)  # again: it may have finished meanwhile
            if not run.finished:
                request = request_type(run.config, run.data).of_unfinished(run)
                run = run.ready_to_resume(request.corpus)  # which may upgrade an older config
                return complete(run, replace(request, config=run.config), progress, callbacks)
    log.info("%s has finished already.", path)
    return result_of(open_run(path))


def complete(run: Run, request: Request, progress: Progress, callbacks: Sequence[Any]) -> Result:
    started = time.perf_counter()
    corpus = request.corpus
    progress.run_started(run.resume_command)
    write_config_copy(run)
    job = request.job()
    trained = train_model(job, progress, callbacks, run.path)
    _save_model(run.path, trained)
    request.save_provenance(run.path, job, trained)
    # The test goes through the saved files, so it scores what `evaluate` and `predict` will use.
    predictor = SavedPredictor(run)
    predictor.kernels_are_loaded()
    test = None
    if corpus.test:
        test = Scored(corpus.test, predictor.answer(corpus.test.inputs, cache=True))
    metrics: dict[str, Any] = {
        "test": test and predictor.task.score(*test),
        "validation": trained.calibration.metrics,
        "cross_validated": trained.is_cross_validated,
        "best_epoch": trained.best_epoch,
        "refit_history": [epoch.as_json() for epoch in trained.refit_history],
        "layers": trained.layers,
        "pretrained": request.config.pretrained,
    }
    _warn_if_no_better_than_guessing(predictor.task, metrics["test"] or metrics["validation"])
    if corpus.test and corpus.record.schema.with_role("input"):
        metrics["columns"] = column_worth(predictor, corpus.test)
    validation = Scored(trained.calibration.rows, trained.calibration.answers)
    scored = test or validation
    learnt = trained.learnt_rows if test else corpus.train
    metrics |= predictor.task.findings(predictor.network, predictor.featurizer, learnt, scored.rows)
    metrics |= request.extra_metrics(predictor)
    metrics["seconds"] = time.perf_counter() - started
    write_json(run.path / "history.json", [epoch.as_json() for epoch in trained.history])
    write_json(run.path / "metrics.json", for_storing(metrics))
    write_report(predictor, trained.summary, scored)
    run.finish()
    return result_of(run)


def _save_model(folder: Path, trained: Trained) -> None:
    with atomic(folder / files.KERAS) as partial:
        trained.model.to_keras().save(partial)
    write_bytes(folder / files.ONNX, trained.predictor.model.graph)
    files.save_featurizer(folder, trained.predictor.featurizer)
    files.save_task(folder, trained.predictor.task)


def result_of(run: Run) -> Result:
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


def _warn_if_no_better_than_guessing(task: Task, metrics: Metrics | None) -> None:
    if not (metrics and (guessing := task.display.guessing(metrics))):
        return
    guess, is_better = guessing
    if not is_better and metrics["examples"] >= HANDFUL:
        log.warning(
            "This model is no better than %s. Try more training.epochs, a smaller "
            "training.batch_size, more data or, given labels, `rnn train` without --config; and "
            "check that the right columns were read.",
            guess,
        )
