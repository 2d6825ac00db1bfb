import logging
import re
import textwrap
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, print_json, print_table, printable
from rnn_cli.errors import RnnError

log = logging.getLogger(__name__)

NEWEST = 6
WIDTH = 100
NARROWEST = 11  # of a run's column


@click.command()
@click.argument("folders", type=options.PATH, nargs=-1, metavar="[DIR]...")
@options.data("Labelled texts to score every run on, with a test of each difference.")
@options.overrides("How to read the data, as in data.text=review.")
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    help="Write a page with the curves, as an .html file.",
)
@options.force
@options.as_json
def compare(
    folders: tuple[Path, ...],
    data: str | None,
    overrides: dict[str, Any],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Put runs side by side: what differs, scores, time and size.

    A DIR is a run, or a folder of them. With none, the six newest runs under ./runs are compared.

    \b
    Examples:
      rnn compare
      rnn compare runs/five --out page.html
      rnn compare runs/first runs/second --data held-back.csv
    """
    from rnn_cli.cli.output import check_page
    from rnn_cli.reporting.comparison import compare_runs
    from rnn_cli.runs.folder import finished_runs, model_folder, open_models

    if out:
        check_page(out, force)
    newest = () if folders else (model_folder(run.path) for run in finished_runs()[-NEWEST:])
    models = open_models(folders or list(dict.fromkeys(newest)))
    if not models:
        raise RnnError("No finished run in ./runs. Train one, or name the folders to compare.")
    comparison = compare_runs(models, data, overrides)
    if as_json:
        print_json(comparison)
    else:
        print_comparison(comparison)
    if out:
        write_page(comparison, out)


def write_page(comparison: dict[str, Any], out: Path) -> None:
    from rnn_cli.cli.output import open_output
    from rnn_cli.reporting.comparison_page import comparison_page

    with open_output(out) as file:
        file.write(comparison_page(comparison))
    log.info("Wrote %s, with the curves. Open it in a browser.", out)


def print_comparison(comparison: dict[str, Any]) -> None:
    """Print the runs side by side, in blocks that fit the terminal, and any paired tests."""
    from rnn_cli.cli.scores import print_paired
    from rnn_cli.reporting.comparison_page import comparison_table
    from rnn_cli.reporting.verdicts import describe_best, formatter_of
    from rnn_cli.tasks.formatter import text_width

    titles, *columns = (
        [printable(c) for c in column] for column in zip(*comparison_table(comparison), strict=True)
    )
    room = WIDTH - max(map(text_width, titles))
    side_by_side = room // (NARROWEST + 2)
    blocks = [
        columns[index : index + side_by_side] for index in range(0, len(columns), side_by_side)
    ]
    for block in blocks:
        width = room // len(block) - 2
        header, *rows = (
            line
            for title, *cells in zip(titles, *block, strict=True)
            for line in zip_longest(
                [title], *(_wrap_or_truncate(cell, width) for cell in cells), fillvalue=""
            )
        )
        print_table(header, rows)
        if len(blocks) > 1:
            echo()
    for sentence in describe_best(comparison):
        for line in textwrap.wrap(sentence, WIDTH, break_long_words=False, break_on_hyphens=False):
            echo(line, bold=True)
    for pair in comparison.get("paired", ()):
        print_paired(formatter_of(pair["against"]), pair)


def _wrap_or_truncate(cell: str, width: int) -> list[str]:
    """Return a cell's lines. A list of settings or an interval wraps, and a name is shortened."""
    if cell.startswith(("[", "{")) or re.fullmatch(r"\S+ to \S+", cell):
        return textwrap.wrap(cell, width)
    return [_truncate_start(cell, width)]


def _truncate_start(cell: str, width: int) -> str:
    """Shorten a cell from its start, since the end of a path or a name tells most."""
    from rnn_cli.tasks.formatter import text_width

    while text_width(cell) > width:
        cell = f"…{cell.removeprefix('…')[1:]}"
    return cell
