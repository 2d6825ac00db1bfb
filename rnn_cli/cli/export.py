from pathlib import Path

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import print_json, say


@click.command()
@options.run()
@click.option(
    "--out", type=options.PATH, metavar="DIR", required=True, help="A new or empty folder."
)
@options.precision
@options.min_confidence
@options.as_json
def export(
    run: Path | None,
    out: Path,
    precision: float | None,
    min_confidence: float | None,
    as_json: bool,
) -> None:
    """Write a model as ONNX, with all that another program needs to run it.

    \b
    Example:
      rnn export --run runs/first --out shipped
    """
    from rnn_cli import api
    from rnn_cli.export.folder import export_model

    predictor = api.load(run)
    files = export_model(predictor, out, predictor.threshold(precision, min_confidence))
    if as_json:
        print_json({"run": str(predictor.run.path), "out": str(out), "files": files})
    else:
        say(f"Wrote {out}: {', '.join(files)}")
