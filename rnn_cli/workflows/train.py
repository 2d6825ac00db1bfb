"""The one way into a run folder: train, save, test and report."""

import logging
import os
import time
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.ledger import OTHER, TEST, TRAIN, UNLABELLED, Ledger
from rnn_cli.inference.learnt_guesses import LearntGuesses, is_withheld
from rnn_cli.inference.notices import FamiliarityFloor
from rnn_cli.inference.predictor import Predictor, SavedPredictor
from rnn_cli.reporting.report import Scored, column_worth, write_report
from rnn_cli.runs import files
from rnn_cli.runs.folder import new_run, open_run, write_config_copy
from rnn_cli.runs.metrics import for_storing
from rnn_cli.runs.run import FAMILIARITY, GUESSED_TEXTS, LEDGER, VALIDATION_SCORES, Run
from rnn_cli.system.storage import (
    atomic,
    locked,
    write_array,
    write_arrays,
    write_bytes,
    write_json,
)
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.capabilities import HasConfidence, SuggestsLabels
from rnn_cli.tasks.scores import HANDFUL, Metrics
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import Trained, train_model
from rnn_cli.workflows.class_names import shares_of_the_pool
from rnn_cli.workflows.request import Request

log = logging.getLogger(__name__)

LEARNT_SAMPLE = 1_000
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
                return complete(*Request.of_unfinished(run), progress, callbacks)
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
    _save_what_it_learnt(run.path, trained, request)
    _save_learnt_guesses(run.path, trained.predictor, job.guessed_texts, corpus.unlabelled)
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
    if corpus.descriptions and corpus.unlabelled:
        metrics["classes"] = shares_of_the_pool(predictor, list(corpus.unlabelled))
    if corpus.test and corpus.record.schema.with_role("input"):
        metrics["columns"] = column_worth(predictor, corpus.test)
    validation = Scored(trained.calibration.rows, trained.calibration.answers)
    scored = test or validation
    learnt = trained.learnt_rows if test else corpus.train
    metrics |= predictor.task.findings(predictor.network, predictor.featurizer, learnt, scored.rows)
    if request.teacher:
        metrics |= request.teacher.beside(predictor, corpus)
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


def _save_what_it_learnt(folder: Path, trained: Trained, request: Request) -> None:
    """Which texts it has seen, and how it did on those that were held out."""
    corpus = request.corpus
    teacher = request.teacher
    held_out = trained.calibration
    mistakes = held_out.rows.hashes[:0]
    if len(held_out.rows) and isinstance(held_out.task, SuggestsLabels):
        write_array(folder / FAMILIARITY, np.array(FamiliarityFloor.of(held_out.familiarity)))
    if len(held_out.rows) and isinstance(held_out.task, HasConfidence):
        confidence, right, worth = held_out.task.claims(held_out.rows, held_out.answers)
        has_a_claim_a_row = len(right) == len(held_out.rows)
        if teacher and has_a_claim_a_row:
            # Where the teacher learnt a row, the student is trusted on it no further than the
            # teacher was before it did.
            was_mistaken = np.intersect1d(teacher.model.run.mistakes(), teacher.labelled_hashes)
            right = right & ~np.isin(held_out.rows.hashes, was_mistaken)
        if has_a_claim_a_row:
            mistakes = held_out.rows.hashes[~right]
        claims = np.stack([confidence, right, np.full(len(right), worth)])
        write_array(folder / VALIDATION_SCORES, claims)

    learnt = corpus.parts != TEST if trained.refit_history else corpus.parts == TRAIN
    ledger = Ledger.of_rows(corpus.rows, corpus.parts)
    ledger = ledger._replace(learnt=learnt, mistaken=np.isin(ledger.rows, mistakes))
    ledger = ledger.plus(np.setdiff1d(trained.learnt_rows.part_hashes, ledger.texts), OTHER)
    ledger = ledger.plus(text_hashes(corpus.unlabelled), UNLABELLED)
    if teacher:
        ledger = ledger.plus(teacher.labelled_hashes, OTHER)
        ledger = ledger.plus(teacher.unlabelled_hashes, UNLABELLED)
    write_arrays(folder / LEDGER, ledger._asdict())


def _save_learnt_guesses(
    folder: Path, predictor: Predictor, guessed: list[str], unlabelled: Sequence[str]
) -> None:
    withheld = list(compress(unlabelled, is_withheld(unlabelled)))
    learnt = sorted({*guessed} & {*unlabelled})
    if not (withheld and learnt and isinstance(predictor.task, HasConfidence)):
        return
    sample = learnt[:: len(learnt) // LEARNT_SAMPLE + 1]
    answers = (predictor.answer(Inputs.of_texts(texts), cache=True) for texts in (sample, withheld))
    guesses = LearntGuesses.measured(predictor.task, learnt, *answers)
    write_arrays(folder / GUESSED_TEXTS, guesses._asdict())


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
