"""The options that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)  # the library's messages say more than click's


class Probability(click.FloatRange):
    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("expected a number from 0 to 1.", param, ctx)
        return number


def _parse_overrides(ctx: click.Context, param: click.Parameter, values: Any) -> dict[str, Any]:
    if not values:
        return {}
    from rnn_cli.config.loading import parse_overrides

    return parse_overrides(values)


def config(help: str) -> Any:
    path = click.Path(readable=False)
    return click.option(
        "--config", type=path, metavar="FILE|NAME", multiple=True, callback=_at_most_one, help=help
    )


def _at_most_one(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(values) > 1:
        raise click.BadParameter(f"this command takes only one of {', '.join(map(str, values))}.")
    return values[0] if values else None


def data(help: str, required: bool = False) -> Any:
    path = click.Path(readable=False)
    return click.option(
        "--data", type=path, multiple=True, callback=_at_most_one, required=required, help=help
    )


training_data = click.option(
    "--data",
    type=click.Path(readable=False),
    multiple=True,
    help="A file or folder of labelled texts, in place of the config's. May be repeated.",
)


def run(help: str = "A run folder.  [default: the newest under ./runs]") -> Any:
    return click.option(
        "--run", type=PATH, metavar="DIR", multiple=True, callback=_at_most_one, help=help
    )


runs = click.option(
    "--run",
    "runs",
    type=PATH,
    metavar="DIR",
    multiple=True,
    help="A run, or a folder of runs. May be repeated.  [default: the newest under ./runs]",
)


def overrides(help: str = "Change one setting, as in model.cell=gru.") -> Any:
    return click.option(
        "--set",
        "overrides",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_parse_overrides,
        help=f"{help} May be repeated.",
    )


validation = click.option(
    "--validation",
    type=click.Path(readable=False),
    help="Labelled texts that choose the epoch.  [default: held out from the data]",
)
test = click.option(
    "--test",
    type=click.Path(readable=False),
    help="Labelled texts to score on.  [default: held out from the data]",
)
unlabelled = click.option(
    "--unlabelled",
    type=click.Path(readable=False),
    multiple=True,
    help="A file of texts without labels, to learn from. May be repeated.",
)
run_folder = click.option(
    "--out", type=PATH, metavar="DIR", help="The run folder.  [default: a new one in ./runs]"
)
precision = click.option(
    "--precision",
    type=Probability(0, 1, min_open=True),
    metavar="P",
    help="Reach this precision, as 0.95, by marking low-confidence predictions unsure.",
)
min_confidence = click.option(
    "--min-confidence", type=Probability(0, 1), metavar="C", help="Below this, mark a text unsure."
)
force = click.option(
    "--force", is_flag=True, help="Replace an --out file that is not as rnn wrote it."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
verbose = click.option(
    "--verbose", is_flag=True, help="On a terminal too, show the layers and every epoch."
)


def _parse_columns(ctx: click.Context, param: click.Parameter, values: Any) -> dict[str, str]:
    if any("=" not in value for value in values):
        raise click.BadParameter("expected NAME=VALUE, as price=12.5.")
    cells = dict(value.split("=", 1) for value in values)
    if len(cells) < len(values):
        raise click.BadParameter("a column is named twice. For rows that differ, use a file.")
    return cells


pair = click.option(
    "--pair", "pairs", metavar="TEXT", multiple=True, help="The second text of each --text."
)
column = click.option(
    "--column",
    "cells",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_columns,
    help="A column that goes with every --text. May be repeated.",
)
