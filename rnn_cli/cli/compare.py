from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import json_line, print_json, print_table
from rnn_cli.errors import RnnError

NEWEST = 6
SPLITS = {"validation": "Validation", "test": "Test", "on_data": "On --data:"}

COSTS: dict[str, Callable[[dict[str, Any]], str]] = {
    "Best epoch": lambda run: str(run["best_epoch"]),
    "Fastest epoch": lambda run: f"{run['epoch_seconds']:.1f} s",
    "Time": lambda run: f"{run['seconds']:.0f} s",
    "Parameters": lambda run: f"{run['parameters']:,}",
    "  in the embedding": lambda run: f"{run['embedding_parameters']:,}",
    "  in recurrent layers": lambda run: f"{run['recurrent_parameters']:,}",
    "Size": lambda run: f"{run['bytes'] / 1e6:.1f} MB",
}


@click.command()
@click.argument("folders", type=options.PATH, nargs=-1, metavar="[DIR]...")
@options.data("Labelled texts to score every run on, with a test of each difference.")
@options.overrides("How to read the data, as in data.text=review.")
@options.as_json
def compare(
    folders: tuple[Path, ...], data: str | None, overrides: dict[str, Any], as_json: bool
) -> None:
    """Put runs side by side: what differs, scores, time and size.

    With no DIR, the six newest runs under ./runs are compared.

    \b
    Examples:
      rnn compare
      rnn compare runs/first runs/second --data held-back.csv
    """
    from rnn_cli.reporting.comparison import compare_runs
    from rnn_cli.runs.folder import finished_runs, open_run

    runs = [open_run(folder) for folder in folders] or finished_runs()[-NEWEST:]
    if not runs:
        raise RnnError("No finished run in ./runs. Train one, or name the folders to compare.")
    comparison = compare_runs(runs, data, overrides)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison)


def print_comparison(comparison: dict[str, Any]) -> None:
    from rnn_cli.cli.scores import display_of, print_paired
    from rnn_cli.tasks.display import Score

    columns = comparison["runs"]
    settings = [
        (key, *(json_line(run["settings"][key]).strip('"') for run in columns))
        for key in columns[0]["settings"]
    ]
    displays = [display_of(run["run"]) for run in columns]
    figures = [("Data", *(run["data"] for run in columns))]
    every_score = [
        *(score for display in displays for score in display.scores),
        Score("loss", "loss"),
    ]
    splits = {"validation": [display.headline for display in displays], "test": every_score}
    if "on_data" in columns[0]:  # their own scores are on other rows
        splits = {"on_data": every_score}
    for split, scores in splits.items():
        for score in {score.key: score for score in scores}.values():
            cells = (score.of(run[split] or {}) for run in columns)
            figures.append((f"{SPLITS[split]} {score.title}", *cells))
    figures += [(name, *map(figure, columns)) for name, figure in COSTS.items()]
    print_table(("Run", *(run["run"] for run in columns)), settings + figures)
    for pair in comparison.get("paired", ()):
        print_paired(displays[0], columns[0]["run"], pair)
