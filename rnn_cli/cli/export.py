import os
from pathlib import Path

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, print_json


@click.command()
@options.runs
@click.option(
    "--out", type=options.PATH, metavar="DIR", required=True, help="A new or empty folder."
)
@options.precision
@options.min_confidence
@options.as_json
def export(
    runs: tuple[Path, ...],
    out: Path,
    precision: float | None,
    min_confidence: float | None,
    as_json: bool,
) -> None:
    """Write a model as ONNX, for another program to run.

    \b
    Example:
      rnn export --run runs/first --out shipped
    """
    from rnn_cli import api
    from rnn_cli.export.folder import export_model

    predictor = api.load(runs)
    files = export_model(predictor, out, min_confidence, precision)
    if as_json:
        paths = [each.path for each in predictor.runs]
        run = (
            os.path.commonpath([path.absolute() for path in paths]) if paths[1:] else str(paths[0])
        )
        print_json({"run": run, "out": str(out), "files": files})
    else:
        echo(f"Wrote {out}: {', '.join(files)}")
