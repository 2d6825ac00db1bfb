"""Scores several targets on the very predictions that `MultiTargetPredictor` gives."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Examples
from rnn_cli.data.target_table import TargetTable
from rnn_cli.errors import RnnError
from rnn_cli.inference.evaluation import (
    EvaluationSet,
    evaluate_run,
    load_evaluation_set,
)
from rnn_cli.inference.joint import NOT_APPLICABLE
from rnn_cli.inference.joint_target import joint_examples, predict_jointly
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.advice import muted_logging
from rnn_cli.runs.folder import NamedRuns
from rnn_cli.runs.run import Run
from rnn_cli.tasks.scores import Metrics


class ScoredTarget(NamedTuple):
    rows: Examples
    decoded: Any
    row_ids: np.ndarray  # among the rows of all targets
    extra_metrics: Metrics


def evaluate_targets(
    model: MultiTargetPredictor,
    data: Any,
    overrides: Mapping[str, Any],
    baseline: bool,
    precision: float | None,
) -> Metrics:
    """Return each target's metrics, and the fraction of rows with every class right."""
    precisions = {
        name: precision if predictor.supports_option("precision", precision) else None
        for name, predictor in model.predictors.items()
    }
    sets = load_evaluation_sets(model, data, overrides, precision is not None)
    scored = predict_targets(model, {name: each.rows for name, each in sets.items()})
    metrics = {}
    for name, target in scored.items():
        splits = sets[name].splits
        if baseline and name in model.joint.classes:
            splits = _joint_splits(model, name)
        rows = EvaluationSet(target.rows, sets[name].note, splits)
        predictor = model.predictors[name]
        metrics[name] = evaluate_run(predictor, rows, target.decoded, baseline, precisions[name])
        metrics[name] |= target.extra_metrics
    return {"targets": metrics, "all_right": all_right(model, scored)}


def runs_with_joint_metrics(named: NamedRuns) -> tuple[dict[str, Run], float | None]:
    """Return the runs with the scores of the joint predictions, and `all_right` on the test."""
    runs, folder = named
    if not folder:
        return runs, None
    folder.check_finished()
    metrics = folder.metrics or _test_metrics(MultiTargetPredictor.from_runs(named, SavedPredictor))
    changes = metrics["targets"]
    runs = {name: run.with_metrics(changes.get(name, {})) for name, run in runs.items()}
    return runs, metrics["all_right"]


def _test_metrics(model: MultiTargetPredictor) -> Metrics:
    """Score a folder whose format stored no joint scores. Without its test rows, it has none."""
    tests: Metrics = {"targets": {}, "all_right": None}
    with suppress(RnnError), muted_logging():
        tests = evaluate_targets(model, None, {}, False, None)
    changes = {
        name: {"validation": None, "test": tests["targets"].get(name)}
        for name in model.joint.classes | model.joint.blank
    }
    return tests | {"targets": changes}


def load_evaluation_sets(
    model: MultiTargetPredictor,
    data: Any,
    overrides: Mapping[str, Any],
    allow_unknown_labels: bool = False,
) -> dict[str, EvaluationSet]:
    """Read each target's labelled rows from `data`, or else its own test set."""
    sets = {}
    for name, predictor in model.targets.items():
        # Named, so that a file without this column is not scored on another target's.
        named = {"data.label": name} if model.folder and data is not None else {}
        sets[name] = load_evaluation_set(
            predictor.run, data, {**overrides, **named}, allow_unknown_labels
        )
    return sets


def predict_targets(
    model: MultiTargetPredictor, examples: Mapping[str, Examples]
) -> dict[str, ScoredTarget]:
    """Predict each target on the rows that have its label, or where it does not apply."""
    joint = model.joint
    if not model.folder:  # runs that were trained apart may each have other rows and columns
        table = TargetTable.align({name: _texts_alone(rows) for name, rows in examples.items()})
    else:
        table = TargetTable.align(examples)
    outputs = predict_jointly(joint, model.targets, table.inputs, True) if joint.classes else {}
    scored = {}
    for name, rows in examples.items():
        row_ids = table.row_ids[name]
        if name in joint.classes:
            rows, row_ids = joint_examples(table, joint, name)
            scored[name] = ScoredTarget(rows, outputs[name].take(row_ids), row_ids, {})
            continue
        extra_metrics = {}
        if name in joint.blank:  # a rating, say, which is scored where the model gives one
            applies = outputs[name].predicted == 0
            truth, known = joint_examples(table, joint, name)
            y_true = [labels != (NOT_APPLICABLE,) for labels in truth.target.labels]
            extra_metrics["applies_accuracy"] = float(np.mean(applies[known] == y_true))
            rows = rows.where(applies[row_ids])
            row_ids = row_ids[applies[row_ids]]
        if not len(rows):
            raise RnnError(f"{name!r} is predicted for none of its rows, so it has no score.")
        decoded = model.targets[name].predict_decoded(rows.inputs, cache=True)
        scored[name] = ScoredTarget(rows, decoded, row_ids, extra_metrics)
    return scored


def _texts_alone(rows: Examples) -> Examples:
    return replace(rows, inputs=rows.inputs.without(rows.inputs.tabular_columns))


def all_right(model: MultiTargetPredictor, scored: Mapping[str, ScoredTarget]) -> float | None:
    """Return the fraction of rows with every class right, among those that lack no label."""
    classes = {name: each for name, each in scored.items() if each.rows.target.kind == "class"}
    if not classes:
        return None
    size = max(target.row_ids.max() for target in classes.values()) + 1
    labelled = np.zeros(size, int)
    right = np.zeros(size, int)
    for name, target in classes.items():
        labelled[target.row_ids] += 1
        task = model.predictors[name].task
        right[target.row_ids] += task.row_results(target.rows, target.decoded)
    is_whole = labelled == len(classes)
    return float(np.mean(right[is_whole] == len(classes))) if is_whole.any() else None


def _joint_splits(model: MultiTargetPredictor, target: str) -> DatasetSplits:
    """Return a target's splits with the rows where it does not apply, for a baseline."""
    with muted_logging():
        splits = {name: model.targets[name].run.load_splits() for name in model.joint.classes}
    table = TargetTable.align({name: each.rows for name, each in splits.items()})
    split_ids = np.zeros(len(table), int)
    for name, each in splits.items():
        split_ids[table.row_ids[name]] = each.split_ids
    rows, row_ids = joint_examples(table, model.joint, target)
    return DatasetSplits(rows, split_ids[row_ids], splits[target].dataset_info)
