"""Runs side by side."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.errors import RnnError
from rnn_cli.inference.evaluation import count_seen, rows_to_score
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.files import task_of
from rnn_cli.runs.run import Run
from rnn_cli.tasks.base import Judged
from rnn_cli.tasks.scores import HANDFUL

log = logging.getLogger(__name__)


def compare_runs(runs: Sequence[Run], data: Any, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """For each run its scores, time and size, and those settings that are not the same in all."""
    settings = [run.config.flat() for run in runs]
    for run, own in zip(runs, settings, strict=True):
        if not run.data.train + run.data.validation:  # it has only class names, and read no source
            own["data.source"] = None
    differing = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    rows = [(run.data.fingerprint, run.data.test_fingerprint, run.data.held_out) for run in runs]
    same_data = all(other == rows[0] for other in rows)
    paired = {}
    if data is not None:
        if len(runs) < 2:
            raise RnnError("--data compares runs on the same rows, so name at least two.")
        models = list(map(SavedPredictor, runs))
        scored = [rows_to_score(each.run, each.task, data, overrides).rows for each in models]
        paired["paired"] = paired_differences(models, scored)
    elif not same_data:
        log.warning("These runs have different data or test rows, so their scores do not compare.")
    return {
        "runs": [
            _describe(run) | {"settings": {key: values[key] for key in differing}}
            for run, values in zip(runs, settings, strict=True)
        ],
        "same_data": same_data,
        **paired,
    }


def paired_differences(
    models: Sequence[SavedPredictor], rows: Sequence[Examples]
) -> list[dict[str, Any]]:
    """Each later model against the first. `rows` are in each one's own spelling."""
    if any(other.texts != rows[0].texts for other in rows):
        raise RnnError("These runs read different rows from that data, so they do not compare.")
    if len({model.task.display.template for model in models}) > 1:
        raise RnnError("These runs are for different kinds of task, so they do not compare.")
    results = []
    for model, examples in zip(models, rows, strict=True):
        count_seen(model.run, examples)
        answers = model.answer(examples.inputs, cache=True)
        results.append(
            Judged(model.task.score(examples, answers), model.task.row_results(examples, answers))
        )
    return [
        {"run": str(model.run.path), "examples": len(rows[0]), "too_few": len(rows[0]) < HANDFUL}
        | model.task.difference(results[0], result)
        for model, result in zip(models[1:], results[1:], strict=True)
    ]


def _describe(run: Run) -> dict[str, Any]:
    keys = [*(score.key for score in task_of(run).display.scores), "loss"]

    def scores(split: str) -> dict[str, float] | None:
        metrics = run.metrics[split]
        return metrics and {key: metrics[key] for key in keys if key in metrics}

    return {
        "run": str(run.path),
        "data": run.data.name,
        "validation": scores("validation"),
        "test": scores("test"),
        "best_epoch": run.metrics["best_epoch"],
        "epoch_seconds": min(epoch["seconds"] for epoch in run.history),
        "seconds": run.metrics["seconds"],
        "parameters": sum(layer["parameters"] for layer in run.metrics["layers"]),
        "bytes": sum(run.manifest["files"].values()),
    }
