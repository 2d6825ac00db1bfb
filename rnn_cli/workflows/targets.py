"""Several targets in one folder: train a plain run for each, and then fit their joint model."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Examples
from rnn_cli.data.identity import row_hashes
from rnn_cli.data.target_table import TargetTable
from rnn_cli.inference.joint import JointModel
from rnn_cli.inference.joint_target import JointClasses, joint_examples, own_inputs
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.multi_target_evaluation import (
    ScoredTarget,
    all_right,
    predict_targets,
    runs_with_joint_metrics,
)
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.advice import muted_logging
from rnn_cli.reporting.report import ScoredRows, permutation_importance, write_targets_report
from rnn_cli.runs.folder import find_runs, folder_names, new_run, open_run
from rnn_cli.runs.targets import TargetsFolder
from rnn_cli.system.storage import locked, read_arrays, write_arrays
from rnn_cli.tasks.classification.single_label import MultiClass
from rnn_cli.training import joint_model
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import TrainOutput
from rnn_cli.workflows import train
from rnn_cli.workflows.request import TrainRequest

log = logging.getLogger(__name__)


def start(
    requests: Mapping[str, TrainRequest],
    out: str | os.PathLike[str] | None,
    progress: Progress,
    callbacks: Sequence[Any],
) -> train.Result:
    """Train each target's request into a new folder, and join the runs."""
    first = next(iter(requests.values()))
    with new_run(None if out is None else Path(out), first.name) as path, ExitStack() as locks:
        folder = TargetsFolder.begin(path, folder_names(list(requests)))
        runs = {}
        for name, request in requests.items():  # all of them first, so that `--resume` finds them
            folder.run_paths[name].mkdir()
            locks.enter_context(locked(folder.run_paths[name]))
            runs[name] = request.begin(folder.run_paths[name], {"target": name})
        for name, run in runs.items():
            log.info("Target %r", name)
            save = partial(_save_held_out, folder.held_out_path(name))
            train.train_and_save(run, requests[name], progress, callbacks, save)
        _join(folder)
    return load_result(path)


def resume(path: Path, progress: Progress, callbacks: Sequence[Any]) -> train.Result:
    """Finish a folder's runs and its joint model, or return the result of a finished folder."""
    folder = TargetsFolder.open(path)
    runs = [open_run(run_path, unfinished_too=True) for run_path in folder.run_paths.values()]
    if folder.finished and all(run.finished for run in runs):
        log.info("%s has finished already.", path)
        return load_result(path)
    with locked(path):
        for name, run_path in folder.run_paths.items():
            save = partial(_save_held_out, folder.held_out_path(name))
            train.resume(run_path, progress, callbacks, save)
        _join(folder)
    return load_result(path)


def load_result(path: Path) -> train.Result:
    """Return what `rnn train --json` prints for a finished folder."""
    runs, fraction = runs_with_joint_metrics(find_runs([path]))
    return {
        "run": str(path),
        "targets": {name: train.load_result(run) for name, run in runs.items()},
        "all_right": fraction,
        "findings": TargetsFolder.open(path).document["findings"],
    }


def _save_held_out(path: Path, predictor: SavedPredictor, output: TrainOutput, _: Any) -> None:
    """Keep a classifier's held-out outputs, which its refitted model cannot give again."""
    held_out = output.calibration
    if isinstance(predictor.task, MultiClass) and len(held_out.rows):
        decoded = held_out.decoded
        arrays = {"probabilities": decoded.probabilities, "confidence": decoded.confidence}
        write_arrays(path, arrays | {"hashes": held_out.rows.hashes})


def _join(folder: TargetsFolder) -> None:
    """Fit the joint model on the finished runs, score it, and write the folder's report."""
    models = {name: SavedPredictor(open_run(path)) for name, path in folder.run_paths.items()}
    with muted_logging():
        splits = {name: model.run.load_splits() for name, model in models.items()}
    table = TargetTable.align({name: each.labelled for name, each in splits.items()})
    joint, validation = _fit(folder, models, table)
    outcomes = {
        name: JointClasses(tuple(joint.names(name))).confidence_outcomes(*scored)
        for name, scored in validation.items()
    }
    model = MultiTargetPredictor(models, joint, outcomes, folder)
    metrics, test = _score(model, splits, validation)
    labels = {name: table.labels(name) for name in models}
    ruled_out = {name: table.is_ruled_out(joint.blank.get(name, {})) for name in models}
    missing = {
        name: int((np.array([label is None for label in labels[name]]) & ~ruled_out[name]).sum())
        for name in models
    }
    findings = list(joint_model.describe_joint_model(joint, missing))
    scored = validation | {name: ScoredRows(each.rows, each.decoded) for name, each in test.items()}
    write_targets_report(folder.path, model.predictors, metrics, findings, scored)
    folder.finish(asdict(joint), findings, outcomes, metrics)


def _fit(
    folder: TargetsFolder, models: Mapping[str, SavedPredictor], table: TargetTable
) -> tuple[JointModel, dict[str, ScoredRows]]:
    """Fit the joint model, and return it with its predictions on the held-out rows."""
    labels = {name: table.labels(name) for name in models}
    classifiers = {n: model for n, model in models.items() if isinstance(model.task, MultiClass)}
    classes = {name: list(model.task.names) for name, model in classifiers.items()}
    blank = joint_model.find_blank_rules(labels, table.inputs.texts, list(classes))
    held_out = _held_out_rows(folder, classifiers, table)
    joint = joint_model.fit_joint_model(labels, classes, blank, held_out)
    if not (joint.classes and len(held_out.row_ids)):
        return joint, {}

    def predict_held_out(joint: JointModel) -> dict[str, ScoredRows]:
        outputs = joint_model.predict_out_of_fold(joint, labels, held_out)
        scored = {}
        for name in joint.classes:
            rows, row_ids = joint_examples(table, joint, name)
            is_labelled = np.isin(held_out.row_ids, row_ids)
            if is_labelled.any():
                decoded = outputs[name].take(is_labelled)
                scored[name] = ScoredRows(rows.where(np.isin(row_ids, held_out.row_ids)), decoded)
        return scored

    outcomes = [
        JointClasses(tuple(joint.names(name))).confidence_outcomes(*scored)
        for name, scored in predict_held_out(joint).items()
    ]
    joint = joint_model.fit_confidence(joint, outcomes)
    return joint, predict_held_out(joint)


def _held_out_rows(
    folder: TargetsFolder, models: Mapping[str, SavedPredictor], table: TargetTable
) -> joint_model.HeldOutRows:
    """Gather the runs' outputs on the rows that one held out, and that no other was trained on."""
    stored = {}
    indices = {}  # of each row among a run's held-out outputs, or -1
    is_usable = np.ones(len(table), bool)
    is_held_out = np.zeros(len(table), bool)
    for name, model in models.items():
        path = folder.held_out_path(name)
        stored[name] = read_arrays(path) if path.exists() else {"hashes": np.zeros(0)}
        index_of = {key: index for index, key in enumerate(stored[name]["hashes"].tolist())}
        inputs = own_inputs(model, table.inputs)
        indices[name] = np.array([index_of.get(key, -1) for key in row_hashes(inputs).tolist()])
        is_usable &= (indices[name] >= 0) | ~model.run.was_trained_on(inputs)
        is_held_out |= indices[name] >= 0
    row_ids = np.flatnonzero(is_usable & is_held_out)

    outputs: dict[str, dict[str, np.ndarray]] = {"probabilities": {}, "confidence": {}}
    for name, model in models.items() if len(row_ids) else ():
        # A row without this target's label was not trained on, so the saved model may predict it.
        inputs = own_inputs(model, table.inputs.take(row_ids.tolist()))
        decoded = model.predict_decoded(inputs, cache=True)
        sources = indices[name][row_ids]
        for key, arrays in outputs.items():
            arrays[name] = getattr(decoded, key)
            if (sources >= 0).any():
                arrays[name][sources >= 0] = stored[name][key][sources[sources >= 0]]
    groups = np.array([table.info[row].split_group for row in row_ids], int)
    return joint_model.HeldOutRows(row_ids, groups, **outputs)


def _score(
    model: MultiTargetPredictor,
    splits: Mapping[str, DatasetSplits],
    validation: Mapping[str, ScoredRows],
) -> tuple[dict[str, Any], dict[str, ScoredTarget]]:
    """Return the metrics that differ from the runs' own, and the predictions on the test rows."""
    tests: dict[str, Examples] = {name: each.test for name, each in splits.items() if each.test}
    test = predict_targets(model, tests) if len(tests) == len(splits) else {}
    metrics: dict[str, dict[str, Any]] = {}
    for name in model.joint.classes | model.joint.blank:
        predictor = model.predictors[name]
        metrics[name] = {"validation": None, "test": None}
        if name in validation:
            metrics[name]["validation"] = predictor.task.score(*validation[name])
        if name in test:
            rows, decoded, _, extra_metrics = test[name]
            metrics[name]["test"] = predictor.task.score(rows, decoded) | extra_metrics
            if "columns" in predictor.run.metrics:
                metrics[name]["columns"] = permutation_importance(predictor, rows)
    return {"targets": metrics, "all_right": all_right(model, test)}, test
