from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.interruption import exit_on_interrupt
from rnn_cli.cli.terminal import print_json


@click.command()
@options.run("The teacher.  [default: the newest under ./runs]")
@options.unlabelled
@options.overrides("Change one of the student's settings, as in model.units=32.")
@options.run_folder
@options.verbose
@options.as_json
def distill(verbose: bool, as_json: bool, **arguments: Any) -> None:
    """Teach a small, quick model what a trained one knows.

    \b
    Example:
      rnn distill --run runs/teacher --unlabelled inbox.csv --out runs/student
    """
    from rnn_cli import api
    from rnn_cli.cli.live import LiveProgress
    from rnn_cli.cli.scores import print_result

    progress = LiveProgress(verbose)
    with exit_on_interrupt(lambda: progress.resume_command):
        result = api.distill(**arguments, _progress=progress)
    if as_json:
        print_json(result)
    else:
        print_result(result, progress.summary)
