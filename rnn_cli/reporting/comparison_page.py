"""What `rnn compare` shows: a table, and on a page also every run's curves in one chart."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rnn_cli.errors import shorten
from rnn_cli.reporting.charts import Axis, Chart
from rnn_cli.reporting.rendering import render
from rnn_cli.reporting.verdicts import (
    describe_best,
    describe_paired,
    describe_train_overlap,
    formatter_of,
)
from rnn_cli.runs.files import load_run_task
from rnn_cli.runs.folder import open_run
from rnn_cli.tasks.formatter import MetricSpec, text_width

SPLITS = {"validation": "Validation", "test": "Test", "on_data": "On --data:"}
LEGEND_WIDTH = 38
SHARED_CHARACTERS = 8  # kept of the start that all names share

COSTS: dict[str, Callable[[dict[str, Any]], str]] = {
    "Best epoch": lambda run: str(run["best_epoch"]),
    "Fastest epoch": lambda run: f"{run['epoch_seconds']:.1f} s",
    "Time": lambda run: f"{run['seconds']:.0f} s",
    "Parameters": lambda run: f"{run['parameters']:,}",
    "  in the embedding": lambda run: f"{run['embedding_parameters']:,}",
    "  in recurrent layers": lambda run: f"{run['recurrent_parameters']:,}",
    "Size": lambda run: f"{run['bytes'] / 1e6:.1f} MB",
}


def comparison_table(comparison: dict[str, Any]) -> list[list[str]]:
    """Return the comparison as rows of cells, with a header row and a column of titles."""
    runs = comparison["runs"]
    formatters = [formatter_of(run["run"]) for run in runs]
    table = [["Run", *_run_names(runs)]]
    table += [
        [key, *(_format_setting(run["settings"][key]) for run in runs)]
        for key in runs[0]["settings"]
    ]
    table.append(["Trained on", *(run["data"] for run in runs)])
    if "scored_on" in comparison:
        table.append(["Scored on", *[comparison["scored_on"]] * len(runs)])
    every_score = [
        *(score for formatter in formatters for score in formatter.shown_metrics),
        MetricSpec("loss", "loss"),
    ]
    splits = {
        "validation": [formatter.primary_metric for formatter in formatters],
        "test": every_score,
    }
    if "on_data" in runs[0]:  # their own scores are on other rows
        splits = {"on_data": every_score}
    for split, scores in splits.items():
        for score in {score.key: score for score in scores}.values():
            cells = [score.format(run[split] or {}) for run in runs]
            if {*cells} != {"-"}:
                table.append([f"{SPLITS[split]} {score.title}", *cells])
            intervals = [_format_interval(score, run[split] or {}) for run in runs]
            if split != "validation" and {*intervals} != {"-"}:
                table.append(["  95% interval", *intervals])
    if any(run.get("all_right") is not None for run in runs):
        all_right = MetricSpec("all_right", "Every class right")
        table.append([all_right.title, *map(all_right.format, runs)])
    return table + [[name, *map(figure, runs)] for name, figure in COSTS.items()]


def _format_interval(metric: MetricSpec, metrics: dict[str, Any]) -> str:
    return metric.interval(metrics).removeprefix("95% interval ") or "-"


def _legend_names(runs: list[dict[str, Any]]) -> list[str]:
    """Return names that fit a legend and still differ, by dropping what the paths share."""
    names = _run_names(runs)
    if max(map(text_width, names)) <= LEGEND_WIDTH:
        return names
    shared = os.path.commonprefix(names)  # noqa: RUF071  (it may end inside a folder's name)
    start = max(len(shared) - SHARED_CHARACTERS, 0)
    return [
        f"{number}: {'…' * bool(start)}{shorten(name[start:], LEGEND_WIDTH - 4)}"
        for number, name in enumerate(names, 1)
    ]


def _run_names(runs: list[dict[str, Any]]) -> list[str]:
    """Return a short name for each run, without their common folder if there are many."""
    paths = [Path(run["run"]).absolute() for run in runs]
    if len(set(paths)) <= 2:
        return [run["run"] for run in runs]
    return [
        str(path.relative_to(os.path.commonpath([path.parent for path in paths]))) for path in paths
    ]


def _format_setting(value: Any) -> str:
    """Format a setting's value as `--set` takes it."""
    if isinstance(value, list | tuple) and len(value) == 1 and not isinstance(value[0], dict):
        value = value[0]
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")
    )


def comparison_page(comparison: dict[str, Any]) -> str:
    """Render the comparison's table, and every run's learning curves, as HTML."""
    runs = [open_run(Path(run["run"])) for run in comparison["runs"]]
    primary_metrics = {
        score.key: score.title
        for score in (load_run_task(run).formatter.primary_metric for run in runs)
    }
    titles = {f"val_{key}": f"Validation {title}" for key, title in primary_metrics.items()}
    titles |= {"val_loss": "Validation loss", "loss": "Training loss"}
    titles |= {key: f"Training {title}" for key, title in primary_metrics.items()}
    charts = []
    for key, title in titles.items():
        lines = {
            name: [
                (epoch["epoch"], epoch[key]) for epoch in run.history if epoch.get(key) is not None
            ]
            for name, run in zip(_legend_names(comparison["runs"]), runs, strict=True)
        }
        if points := [point for line in lines.values() for point in line]:
            x = Axis.covering("epoch", [1, *(epoch for epoch, _ in points)], ".0f", 1)
            y = Axis.covering(title.lower(), [value for _, value in points], ".2f", 0.01)
            charts.append(Chart(title, x, y, lines))
    warnings = list(describe_train_overlap(comparison))
    if not (comparison["same_data"] or "paired" in comparison):
        warnings.append(
            "These runs have different data or test rows, so their own scores do not compare."
        )
    paired = [
        describe_paired(formatter_of(pair["against"]), pair)[0]
        for pair in comparison.get("paired", ())
    ]
    return render(
        "comparison.html",
        table=comparison_table(comparison),
        charts=charts,
        warnings=warnings,
        verdicts=[*describe_best(comparison), *paired],
    )
