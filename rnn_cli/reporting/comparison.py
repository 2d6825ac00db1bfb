"""Runs side by side."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.config.model_spec import CELLS
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import label_key
from rnn_cli.data.provenance import TEST
from rnn_cli.errors import RnnError, format_list
from rnn_cli.inference.evaluation import count_seen, load_evaluation_set
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.multi_target_evaluation import (
    all_right,
    load_evaluation_sets,
    predict_targets,
    runs_with_joint_metrics,
)
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.table import IN_MEMORY
from rnn_cli.runs.files import load_run_task
from rnn_cli.runs.folder import NamedRuns
from rnn_cli.runs.run import Run
from rnn_cli.tasks.base import EvalResult
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS, Metrics

log = logging.getLogger(__name__)


class Compared(NamedTuple):
    """One target's predictions, on rows in its own spelling of the labels."""

    predictor: SavedPredictor
    rows: Examples
    decoded: Any


def compare_runs(
    models: Sequence[NamedRuns], data: Any, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Return each run's scores, time, size and differing settings, and with `data` paired tests.

    Where there is a folder of targets, only the runs of one target are compared with each other.
    """
    has_targets = any(model.folder for model in models)
    runs: list[Run] = []
    described = []
    by_target = defaultdict(list)  # indices into `runs`
    for model in models:
        joint_runs, fraction = runs_with_joint_metrics(model)
        for name, run in joint_runs.items():
            by_target[name if has_targets else None].append(len(runs))
            runs.append(run)
            described.append(_describe(run))
            if model.folder:
                described[-1] |= {"target": name, "all_right": fraction}
    for description, settings in zip(described, _differing_settings(runs), strict=True):
        description["settings"] = settings
    splits = [(run.data.fingerprint, (run.split_ids == TEST).tobytes()) for run in runs]
    same_data = all(len({splits[n] for n in indices}) == 1 for indices in by_target.values())
    comparison = {"runs": described, "same_data": same_data}
    if data is None:
        if not same_data:
            log.warning(
                "These runs have different data or test rows, so their scores do not compare."
            )
        return comparison
    if all(len(indices) < 2 for indices in by_target.values()):
        raise RnnError("--data compares runs of one target on the same rows, so name at least two.")

    compared: list[Compared] = []
    for model in models:
        targets, fraction = _predict(model, data, overrides)
        for each in targets:
            described[len(compared)]["seen_in_training"] = count_seen(each.predictor, each.rows)
            scores = each.predictor.task.score(each.rows, each.decoded)
            described[len(compared)]["on_data"] = _main_scores(each.predictor.run, scores)
            if model.folder:
                described[len(compared)]["all_right"] = fraction
            compared.append(each)
    paired = [
        pair
        for indices in by_target.values()
        for pair in paired_tests([compared[n] for n in indices])
    ]
    source = str(data) if isinstance(data, str | os.PathLike) else IN_MEMORY
    return comparison | {"scored_on": source, "paired": paired}


def _differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    settings = [run.config.flat() for run in runs]
    for run, run_settings in zip(runs, settings, strict=True):
        if not run.data.train + run.data.validation:  # it has only class names, and read no source
            run_settings["data.source"] = None
    differing = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    return [{key: values[key] for key in differing} for values in settings]


def _predict(
    named: NamedRuns, data: Any, overrides: Mapping[str, Any]
) -> tuple[list[Compared], float | None]:
    """Predict `data` with a run or a folder of targets. Also return a folder's `all_right`."""
    if not named.folder:
        (run,) = named.runs.values()
        rows = load_evaluation_set(run, data, overrides).rows
        return [predict_rows(SavedPredictor(run), rows)], None
    model = MultiTargetPredictor.from_runs(named, SavedPredictor)
    sets = load_evaluation_sets(model, data, overrides)
    scored = predict_targets(model, {name: each.rows for name, each in sets.items()})
    targets = [Compared(model.predictors[name], *each[:2]) for name, each in scored.items()]
    return targets, all_right(model, scored)


def predict_rows(predictor: SavedPredictor, rows: Examples) -> Compared:
    return Compared(predictor, rows, predictor.predict_decoded(rows.inputs, cache=True))


def paired_tests(compared: Sequence[Compared]) -> list[dict[str, Any]]:
    """Test each later model against the first, on the rows that both are scored on."""
    first, *others = compared
    tests = []
    for other in others:
        if first.predictor.schema.task != other.predictor.schema.task:
            raise RnnError("These runs are for different kinds of task, so they do not compare.")
        pair = [_on_shared_rows(first, other), _on_shared_rows(other, first)]
        _check_same_rows(*pair)
        before, after = [
            EvalResult(model.task.score(rows, decoded), model.task.row_results(rows, decoded))
            for model, rows, decoded in pair
        ]
        rows = pair[0].rows
        test = {
            "run": str(other.predictor.run.path),
            "against": str(first.predictor.run.path),
            "examples": rows.target.size(rows.texts),
            "too_few": len(np.unique(rows.split_groups)) < MIN_RELIABLE_ROWS,
        }
        tests.append(test | other.predictor.task.compare(before, after, rows.split_groups))
    return tests


def _on_shared_rows(compared: Compared, other: Compared) -> Compared:
    """Keep the rows that the other has too. They differ where a target does not always apply."""
    is_shared = np.isin(compared.rows.text_hashes, other.rows.text_hashes)
    is_target = any(
        "target" in each.predictor.run.manifest["sources"] for each in (compared, other)
    )
    if is_shared.all() or not (is_target and is_shared.any()):
        return compared
    return predict_rows(compared.predictor, compared.rows.where(is_shared))


def _check_same_rows(first: Compared, second: Compared) -> None:
    if first.rows.texts != second.rows.texts:
        raise RnnError("These runs read different rows from that data, so they do not compare.")
    columns = [each.predictor.schema.names("label") for each in (first, second)]
    labels = [[*map(label_key, each.rows.target.fingerprint_parts())] for each in (first, second)]
    if columns[0] != columns[1] and labels[0] != labels[1]:
        raise RnnError(
            f"One run predicts {format_list(columns[0])} and another {format_list(columns[1])}, so "
            "they do not compare."
        )


def _main_scores(run: Run, metrics: Metrics | None) -> Metrics | None:
    keys = [*(score.key for score in load_run_task(run).formatter.metric_specs), "loss"]
    keys += [f"{key}_interval" for key in keys]
    return metrics and {key: metrics[key] for key in keys if key in metrics}


def _describe(run: Run) -> dict[str, Any]:
    """Return one run's scores, times, parameter counts and size."""
    layers = run.metrics["layers"]
    cells = tuple(name for name, _, _ in CELLS.values())
    recurrent = [each for each in layers if each["layer"].rstrip(")").endswith(cells)]
    return {
        "run": str(run.path),
        "data": run.data.name,
        "validation": _main_scores(run, run.metrics["validation"]),
        "test": _main_scores(run, run.metrics["test"]),
        "best_epoch": run.metrics["best_epoch"],
        "epoch_seconds": min(epoch["seconds"] for epoch in run.history),
        "seconds": run.metrics["seconds"],
        "parameters": sum(layer["parameters"] for layer in layers),
        "embedding_parameters": sum(e["parameters"] for e in layers if "Embedding" in e["layer"]),
        "recurrent_parameters": sum(layer["parameters"] for layer in recurrent),
        "bytes": sum(run.manifest["files"].values()),
    }
