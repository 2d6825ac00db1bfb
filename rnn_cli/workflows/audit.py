"""`rnn audit` finds label errors: each row is judged by a model that was not trained on it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from rnn_cli.config.loading import ConfigSource, load_config
from rnn_cli.data.examples import Origin
from rnn_cli.data.provenance import TEST
from rnn_cli.data.schema import PAIR, TEXT
from rnn_cli.data.splitting import split_dataset
from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.table import column_called, is_missing
from rnn_cli.runs.folder import find_run
from rnn_cli.runs.stored_rows import STORED_ROWS
from rnn_cli.tasks.base import HeldOutOutputs, Task
from rnn_cli.tasks.capabilities import SuggestsLabels, require
from rnn_cli.training.cross_validation import cross_validate
from rnn_cli.training.fit_data import calibrate
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import start_trainer, training_lock
from rnn_cli.workflows.configuring import Sources, request_from_sources
from rnn_cli.workflows.request import TrainRequest, reusable_encoder
from rnn_cli.workflows.request_types import build_request
from rnn_cli.workflows.update import read_in_run_schema

log = logging.getLogger(__name__)

FOLDS = 5
WEAK_SCORE = 0.7  # with one label in ten wrong, most disagreements are then the model's fault


@dataclass(frozen=True)
class Audit:
    task: Task
    findings: dict[str, Any]  # what `--json` prints


def audit_request(
    config: ConfigSource | None, data: Sources, run: Any, overrides: Mapping[str, Any] | None
) -> TrainRequest:
    """Build the request for an audit, from `data` or else from a run's own training rows."""
    overrides = {**(overrides or {}), "data.test_split": 0}
    if run is None:
        if data.source is None:
            raise RnnError("Name the rows to check with --data FILE, or with --run DIR.")
        return request_from_sources(config, data, overrides)
    if config:
        raise RnnError("--run brings its own settings. Change any of them with --set.")
    predictor = SavedPredictor(find_run(Path(run)))
    require(predictor.task, SuggestsLabels, "rnn audit")
    unused: dict[str, Any] = {"training.teacher": None, "data.unlabelled": [], "data.classes": []}
    settings = load_config(predictor.run.config, unused)
    if data.source is None:
        splits = predictor.run.load_splits()
        splits = splits.where(splits.split_ids != TEST)
        if predictor.run.data.kept:  # the rows' first source is gone, and its numbering with it
            file = str(predictor.run.path / STORED_ROWS)
            origins = [Origin(file, number) for number in range(1, len(splits.labelled) + 1)]
            splits = replace(splits, rows=splits.rows.with_info("origin", origins))
        del overrides["data.test_split"]
    else:
        overrides |= data.as_settings()
        reading = {key: value for key, value in overrides.items() if key.startswith("data.")}
        reading.setdefault("data.label_separator", settings.data.label_separator)
        new = load_config(None, reading).data
        splits = split_dataset(read_in_run_schema(predictor.run, new, data.in_memory()), new)
        overrides = {key: value for key, value in overrides.items() if key not in reading}
    settings = load_config(settings, overrides)
    return build_request("audit", settings, splits, reusable_encoder(predictor, settings))


@training_lock()
def audit_labels(request: TrainRequest, progress: Progress) -> Audit:
    """Cross-validate, and return the rows whose labels the predictions contradict."""
    if request.config.training.teacher:
        raise RnnError(
            "A teacher may have been trained on these very labels. Audit without training.teacher."
        )
    splits = request.splits.where(request.splits.split_ids != TEST).without_validation()
    rows = splits.labelled
    origins = [
        info.origin or Origin(splits.dataset_info.name, n) for n, info in enumerate(rows.info, 1)
    ]
    rows = rows.with_info("origin", origins)
    preprocessed = preprocess(replace(request, splits=replace(splits, rows=rows)).build_job())
    require(preprocessed.task, SuggestsLabels, "rnn audit")
    progress.on_model_specified(request.config, [])
    trainer = start_trainer(preprocessed)
    held_out = cross_validate(preprocessed, trainer, FOLDS, preprocessed.epochs, progress)
    if len(held_out) < 2:
        raise RnnError("Too few rows to cross-validate: two classes need at least two each.")
    calibration = calibrate(preprocessed, trainer.task, HeldOutOutputs.concatenate(held_out))

    task: SuggestsLabels = require(calibration.task, SuggestsLabels, "rnn audit")
    held_out_origins = [cast(Origin, info.origin) for info in calibration.rows.info]
    error_scores = task.label_error_scores(calibration.rows, calibration.decoded)
    suggested = task.to_examples(calibration.rows.inputs, calibration.decoded)
    inputs = list(calibration.rows.inputs.as_written().rows())
    suspects = []
    for row in np.argsort(-error_scores, kind="stable")[: np.count_nonzero(error_scores)]:
        suspect = {
            **{key: cell for key, cell in inputs[row].items() if key in (TEXT, PAIR)},
            "row": held_out_origins[row].row,
            "label": calibration.rows.get_label(row),
            "suggested": suggested.get_label(row),
            "score": float(error_scores[row]),
            "file": held_out_origins[row].file,
        }
        cells = {key: cell for key, cell in inputs[row].items() if key not in (TEXT, PAIR)}
        cells |= calibration.rows.info[row].other_cells or {}
        suspects.append(_with_cells(suspect, cells))
    conflicts = [
        {
            "text": rows.texts[copies[0]],
            "rows": [origins[row].row for row in copies],
            "labels": [rows.get_label(row) for row in copies],
            "files": [origins[row].file for row in copies],
        }
        for copies in rows.find_conflicts()
    ]
    metrics = calibration.metrics or {}
    _, beats_guessing = task.formatter.chance_level(metrics) or ("", True)
    is_too_weak = (
        not beats_guessing or task.formatter.primary_metric.signed_score(metrics) < WEAK_SCORE
    )
    if is_too_weak:
        log.warning(
            "The model is too weak to judge these labels (%s %s), so most flagged rows are its own "
            "mistakes. Try --config pretrained.yaml, or come back with more rows.",
            task.formatter.primary_metric.title,
            task.formatter.primary_metric.format(metrics),
        )
    findings = {
        "suspects": suspects,
        "cross_validation": metrics,
        "too_weak": is_too_weak,
        "conflicts": conflicts,
        "confused": task.confused_pairs(calibration.rows, calibration.decoded),
        "files": list(dict.fromkeys(origin.file for origin in origins)),
    }
    return Audit(task, findings)


def _with_cells(suspect: dict[str, Any], cells: Mapping[str, Any]) -> dict[str, Any]:
    """Add a row's other cells, with a prefix on any name that is taken."""
    suspect = dict(suspect)
    for name, cell in cells.items():
        while column_called(list(suspect), name) or name == PAIR:
            name = f"input_{name}"
        suspect[name] = None if is_missing(cell) else cell
    return suspect
