from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo


@click.command()
@options.config("A YAML file or a bundled config.  [default: lstm.yaml, or the task's own]")
@options.training_data
@options.validation
@options.test
@options.overrides()
@click.option(
    "--out", type=options.PATH, metavar="DIR", required=True, help="A new or empty folder."
)
def script(
    config: str | None,
    data: tuple[str, ...],
    validation: str | None,
    test: str | None,
    overrides: dict[str, Any],
    out: Path,
) -> None:
    """Write a config as a short program in plain Keras.

    \b
    Examples:
      rnn script --config lstm.yaml --out homework
      rnn script --config gru.yaml --data reviews.csv --out homework
    """
    from rnn_cli.workflows.configuring import Sources
    from rnn_cli.workflows.script import write_script

    sources = Sources(data[0] if data else None, validation, test, data[1:])
    write_script(config, sources, overrides, out)
    echo(f"Wrote {out / 'train.py'} and rows.jsonl. In that folder, run: python train.py")
