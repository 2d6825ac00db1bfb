import logging
import sys
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, print_json, print_table, printable
from rnn_cli.errors import shorten

if TYPE_CHECKING:
    from rnn_cli.tasks.formatter import ResultFormatter

log = logging.getLogger(__name__)

STEPS_SHOWN = 24
BAR_CELLS = 20  # for the largest gradient


@click.command()
@click.argument("file", type=options.PATH, required=False)
@click.option("--text", help="The text to follow through the network.")
@options.pair
@options.column
@options.runs
@click.option("--out", type=options.PATH, metavar="FILE", help="Write a page, as an .html file.")
@options.force
@options.as_json
def inspect(
    file: Path | None,
    text: str | None,
    pairs: tuple[str, ...],
    cells: dict[str, str],
    runs: tuple[Path, ...],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show a network's gates, states and gradient on one text.

    The text is --text, or all of FILE.

    \b
    Examples:
      rnn inspect --text "Not a good film"
      rnn inspect review.txt --run runs/simple --run runs/lstm --out page.html
    """
    from rnn_cli import api
    from rnn_cli.cli.chunk_predictor import rows_from_options
    from rnn_cli.cli.output import check_page, open_output
    from rnn_cli.config.schema import DataConfig
    from rnn_cli.readers.unlabelled import read_document
    from rnn_cli.reporting.inspection_page import inspection_page
    from rnn_cli.runs.folder import find_runs, open_runs

    if (file is None) == (text is None):
        raise click.UsageError("Give either --text or a FILE.")
    if out:
        check_page(out, force)
    text = read_document(file, DataConfig()).strip() if file else text or ""
    models = list(map(api.Model, open_runs(runs) or find_runs([]).runs.values()))
    rows = [rows_from_options([text], pairs, cells, m.schema, m.dialect).inputs() for m in models]
    inspections = [model.inspect(row) for model, row in zip(models, rows, strict=True)]
    formatters = [model.task.formatter for model in models]
    if as_json:
        print_json({"runs": inspections})
    for run, formatter in () if as_json else zip(inspections, formatters, strict=True):
        _print_run(run, formatter)
    if out:
        with open_output(out) as file:
            file.write(inspection_page(" ‖ ".join((text, *pairs)), inspections, formatters))
        log.info("Wrote %s. Open it in a browser.", out)
    elif not as_json:
        echo("For every unit's numbers, as heat maps, add: --out page.html")


def _print_run(run: dict[str, Any], formatter: "ResultFormatter") -> None:
    """Print one run's prediction, any attention, and each layer's gates and gradient by token."""
    from rnn_cli.cli.formats import format_segment
    from rnn_cli.reporting.inspection_page import (
        describe_gradient,
        format_prediction,
        layer_title,
        reading_notes,
        step_labels,
        token_labels,
        visible,
    )

    echo(f"{run['run']}  {format_prediction(formatter, run['prediction'])}".rstrip(), bold=True)
    if pieces := formatter.annotate(run["prediction"]):
        coloured = sys.stdout.isatty()
        click.echo(
            "".join(format_segment(printable(piece), note, coloured) for piece, note in pieces)
        )
    if run["network_share"] < 1:
        echo(f"{run['network_share']:.0%} of this prediction is the network's; the rest is linear.")
    for note in reading_notes(run):
        echo(note)
    gates = "Gates are means over the units. " * any(layer["gates"] for layer in run["layers"])
    echo(f"{gates}The gradient is that of {run['gradient_of']}.")
    if "attention" in run:
        sources = token_labels(run)
        looks = zip(run["output_tokens"], run["attention"], strict=True)
        echo()
        looked = [
            (visible(out), sources[weights.index(max(weights))], f"{max(weights):.0%}")
            for out, weights in looks
        ]
        print_table(("Output", "Looked most at", "Attention"), looked)

    labels = step_labels(run)
    for layer in run["layers"]:
        columns = {"Token": [shorten(label, 30) for label in labels]}
        for name, steps in layer["gates"].items():
            columns[name.title()] = [f"{fmean(units):.2f}" for units in steps]
        columns["|State|"] = [f"{fmean(map(abs, units)):.2f}" for units in layer["state"]]
        if run["answer_so_far"] and layer is run["layers"][-1]:
            columns["Prediction"] = [
                f"{run['answer_so_far'][stop - 1]:.2f}" for _, stop in run["step_tokens"]
            ]
        largest = max(layer["gradient"])
        columns["Gradient"] = [_with_bar(each, largest) for each in layer["gradient"]]
        rows = list(zip(*columns.values(), strict=True))
        if len(rows) > STEPS_SHOWN:
            gap = (f"… {len(rows) - STEPS_SHOWN:,} more", *[""] * (len(columns) - 1))
            rows[STEPS_SHOWN // 2 : -STEPS_SHOWN // 2] = [gap]
        echo()
        echo(layer_title(layer))
        print_table(list(columns), rows)
        echo(describe_gradient(run, layer), bold=True)
    echo()


def _with_bar(gradient: float, largest: float) -> str:
    return f"{gradient:.0e} {'▇' * round(BAR_CELLS * gradient / largest)}" if gradient else "0"
