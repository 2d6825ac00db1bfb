"""Runs side by side."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import CELLS
from rnn_cli.data.examples import Examples
from rnn_cli.data.provenance import TEST
from rnn_cli.errors import RnnError
from rnn_cli.inference.evaluation import count_seen, load_evaluation_set
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.files import load_run_task
from rnn_cli.runs.run import Run
from rnn_cli.tasks.base import EvalResult
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS, Metrics

log = logging.getLogger(__name__)


def compare_runs(runs: Sequence[Run], data: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return each run's scores, time, size and differing settings, and with `data` paired tests."""
    settings = [run.config.flat() for run in runs]
    for run, run_settings in zip(runs, settings, strict=True):
        if not run.data.train + run.data.validation:  # it has only class names, and read no source
            run_settings["data.source"] = None
    differing = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    splits = {(run.data.fingerprint, (run.split_ids == TEST).tobytes()) for run in runs}
    described = [
        _describe(run) | {"settings": {key: values[key] for key in differing}}
        for run, values in zip(runs, settings, strict=True)
    ]
    comparison = {"runs": described, "same_data": len(splits) == 1}
    if data is None:
        if len(splits) > 1:
            log.warning(
                "These runs have different data or test rows, so their scores do not compare."
            )
        return comparison
    if len(runs) < 2:
        raise RnnError("--data compares runs on the same rows, so name at least two.")
    models = list(map(SavedPredictor, runs))
    rows = [load_evaluation_set(run, data, overrides).rows for run in runs]
    results = _evaluate_all(models, rows)
    for run, run_settings, result in zip(runs, described, results, strict=True):
        run_settings["on_data"] = _main_scores(run, result.metrics)
    return comparison | {"paired": _paired_tests(models, rows[0], results)}


def paired_differences(
    models: Sequence[SavedPredictor], rows: Sequence[Examples]
) -> list[dict[str, Any]]:
    """Test each later model against the first. `rows` are in each one's own spelling."""
    return _paired_tests(models, rows[0], _evaluate_all(models, rows))


def _evaluate_all(models: Sequence[SavedPredictor], rows: Sequence[Examples]) -> list[EvalResult]:
    """Score each model on its copy of the same rows."""
    if len({model.schema.task for model in models}) > 1:
        raise RnnError("These runs are for different kinds of task, so they do not compare.")
    if any(other.texts != rows[0].texts for other in rows):
        raise RnnError("These runs read different rows from that data, so they do not compare.")
    results = []
    for model, examples in zip(models, rows, strict=True):
        count_seen(model.run, examples)
        decoded = model.predict_decoded(examples.inputs, cache=True)
        results.append(
            EvalResult(
                model.task.score(examples, decoded), model.task.row_results(examples, decoded)
            )
        )
    return results


def _paired_tests(
    models: Sequence[SavedPredictor], rows: Examples, results: list[EvalResult]
) -> list[dict[str, Any]]:
    """Return the paired test of each later model against the first."""
    size = rows.target.size(rows.texts)
    too_few = len(np.unique(rows.split_groups)) < MIN_RELIABLE_ROWS
    return [
        {"run": str(model.run.path), "examples": size, "too_few": too_few}
        | model.task.compare(results[0], result, rows.split_groups)
        for model, result in zip(models[1:], results[1:], strict=True)
    ]


def _main_scores(run: Run, metrics: Metrics | None) -> Metrics | None:
    keys = [*(score.key for score in load_run_task(run).formatter.metric_specs), "loss"]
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
