"""`rnn audit` finds doubtful labels: each row is judged by a model that never saw it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from rnn_cli.config.loading import ConfigSource, load_config
from rnn_cli.data.examples import Origin
from rnn_cli.data.ledger import TEST
from rnn_cli.data.splitting import split_dataset
from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.folder import find_run
from rnn_cli.runs.kept_rows import KEPT_ROWS
from rnn_cli.tasks.base import HeldOut, Task
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.training.cross_validation import cross_validate
from rnn_cli.training.preparation import prepare
from rnn_cli.training.progress import Progress
from rnn_cli.training.stage import calibrate
from rnn_cli.training.train import start_trainer, training_lock
from rnn_cli.workflows.configuring import Sources, configure
from rnn_cli.workflows.request import Request, own_encoder
from rnn_cli.workflows.request_types import build_request
from rnn_cli.workflows.update import read_like

log = logging.getLogger(__name__)

FOLDS = 5
WEAK_SCORE = 0.7  # with one label in ten wrong, most disagreements are then the model's fault


@dataclass(frozen=True)
class Audit:
    task: Task
    findings: dict[str, Any]  # what `--json` prints


def audit_request(
    config: ConfigSource | None, data: Sources, run: Any, overrides: Mapping[str, Any] | None
) -> Request:
    """A `run` brings its settings, and unless there is `data`, the rows that it learnt."""
    overrides = {**(overrides or {}), "data.test_split": 0}
    if run is None:
        if data.source is None:
            raise RnnError("Name the rows to check with --data FILE, or with --run DIR.")
        return configure(config, data, overrides)
    if config:
        raise RnnError("--run brings its own settings. Change any of them with --set.")
    predictor = SavedPredictor(find_run(Path(run)))
    require(predictor.task, SuggestsLabels, "rnn audit")
    unused: dict[str, Any] = {"training.teacher": None, "data.unlabelled": [], "data.classes": []}
    settings = load_config(predictor.run.config, unused)
    if data.source is None:
        corpus = predictor.run.corpus()
        corpus = corpus.where(corpus.parts != TEST)
        if predictor.run.data.kept:  # the rows' first source is gone, and its numbering with it
            file = str(predictor.run.path / KEPT_ROWS)
            origins = [Origin(file, number) for number in range(1, len(corpus.labelled) + 1)]
            corpus = replace(corpus, rows=corpus.rows.with_info("origin", origins))
        del overrides["data.test_split"]
    else:
        overrides |= data.as_settings()
        reading = {key: value for key, value in overrides.items() if key.startswith("data.")}
        reading.setdefault("data.label_separator", settings.data.label_separator)
        new = load_config(None, reading).data
        corpus = split_dataset(read_like(predictor.run, new, data.in_memory()), new)
        overrides = {key: value for key, value in overrides.items() if key not in reading}
    settings = load_config(settings, overrides)
    return build_request("audit", settings, corpus, own_encoder(predictor, settings))


@training_lock()
def audit_labels(request: Request, progress: Progress) -> Audit:
    if request.config.training.teacher:
        raise RnnError(
            "A teacher may have learnt these very labels. Audit without training.teacher."
        )
    corpus = request.corpus.where(request.corpus.parts != TEST).without_validation()
    rows = corpus.labelled
    origins = [info.origin or Origin(corpus.record.name, n) for n, info in enumerate(rows.info, 1)]
    rows = rows.with_info("origin", origins)
    prepared = prepare(replace(request, corpus=replace(corpus, rows=rows)).job())
    require(prepared.task, SuggestsLabels, "rnn audit")
    progress.model_planned(request.config, [])
    trainer = start_trainer(prepared)
    held_out = cross_validate(prepared, trainer, FOLDS, prepared.epochs, progress)
    if len(held_out) < 2:
        raise RnnError("Too few rows to cross-validate: two classes need at least two each.")
    judged = calibrate(prepared, trainer.task, HeldOut.joined(held_out))

    task: SuggestsLabels = require(judged.task, SuggestsLabels, "rnn audit")
    judged_origins = [cast(Origin, info.origin) for info in judged.rows.info]
    doubt = task.doubt(judged.rows, judged.answers)
    suggested = task.as_examples(judged.rows.inputs, judged.answers)
    inputs = list(judged.rows.inputs.as_written().rows())
    suspects = [
        {
            **inputs[row],
            "row": judged_origins[row].row,
            "label": judged.rows.answer(row),
            "suggested": suggested.answer(row),
            "score": float(doubt[row]),
            "file": judged_origins[row].file,
        }
        for row in np.argsort(-doubt, kind="stable")[: np.count_nonzero(doubt)]
    ]
    conflicts = [
        {
            "text": rows.texts[copies[0]],
            "rows": [origins[row].row for row in copies],
            "labels": [rows.answer(row) for row in copies],
            "files": [origins[row].file for row in copies],
        }
        for copies in rows.conflicts()
    ]
    metrics = judged.metrics or {}
    _, beats_guessing = task.display.guessing(metrics) or ("", True)
    is_too_weak = not beats_guessing or task.display.headline.merit(metrics) < WEAK_SCORE
    if is_too_weak:
        log.warning(
            "The model is too weak to judge these labels (%s %s), so most doubts are its own "
            "mistakes. Try --config pretrained.yaml, or come back with more rows.",
            task.display.headline.title,
            task.display.headline.of(metrics),
        )
    findings = {
        "suspects": suspects,
        "cross_validation": metrics,
        "too_weak": is_too_weak,
        "conflicts": conflicts,
        "confused": task.confused_pairs(judged.rows, judged.answers),
        "files": list(dict.fromkeys(origin.file for origin in origins)),
    }
    return Audit(task, findings)
