from pathlib import Path

import click

from rnn_cli.cli import options
from rnn_cli.errors import needs_extra


@click.command()
@options.runs
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on; 0 takes a free one.",
)
@options.precision
@options.min_confidence
def serve(
    runs: tuple[Path, ...],
    host: str,
    port: int,
    precision: float | None,
    min_confidence: float | None,
) -> None:
    """Serve a model over HTTP, with a page to try it. There is no authentication.

    \b
    Example:
      rnn serve --run runs/first --port 8080
    """
    from rnn_cli import api

    with needs_extra("serve"):
        from rnn_cli.serving.server import serve_forever

    serve_forever(api.load(runs), host, port, precision=precision, min_confidence=min_confidence)
