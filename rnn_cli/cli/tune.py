import sys
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.interruption import exit_on_interrupt
from rnn_cli.cli.terminal import echo, json_line, print_json, print_table
from rnn_cli.errors import RnnError, command_line, needs_extra


@click.command()
@options.config("The config to start from; its `search` section says what varies.")
@options.training_data
@options.validation
@options.test
@options.overrides("Fix one setting, as in model.cell=gru.")
@click.option(
    "--trials",
    type=click.IntRange(1, 100_000),
    default=20,
    show_default=True,
    help="Trials in all, counting those of earlier calls.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Time for the search.",
)
@click.option("--workers", type=click.IntRange(1, 256), help="Run trials in this many processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run trials on this trusted Dask cluster.")
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="The search's folder.  [default: one in ./runs named after the config and the data]",
)
@options.as_json
def tune(
    trials: int,
    timeout: float | None,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
    as_json: bool,
    **sources: Any,
) -> None:
    """Search for better settings on the validation rows. The same command continues a search.

    \b
    Examples:
      rnn tune --config lstm.yaml --data reviews.csv --trials 20
      rnn tune --config lstm.yaml --data reviews.csv --workers 2 --timeout 600
    """
    from rnn_cli.cli.live import LiveProgress
    from rnn_cli.cli.process import set_tensorflow_variables, start_tensorflow
    from rnn_cli.cli.scores import print_result
    from rnn_cli.workflows.configuring import Sources, request_from_sources

    if workers and scheduler:
        raise RnnError("Give either --workers or --scheduler.")
    with needs_extra("tune"):
        from rnn_cli.workflows.tuning.executors import open_executor
        from rnn_cli.workflows.tuning.search import Search

    with exit_on_interrupt(lambda: command_line("rnn", *sys.argv[1:])):
        first, *extra = sources["data"] or [None]
        data = Sources(first, sources["validation"], sources["test"], extra)
        request = request_from_sources(sources["config"], data, sources["overrides"])
        with Search.open(out, request, fixed=sources["overrides"]) as search:
            set_tensorflow_variables()
            if not (workers or scheduler):
                start_tensorflow(request.config)
            with open_executor(workers, scheduler) as executor:
                search.run(executor, trials, timeout)
            result = search.finish(LiveProgress())
    if as_json:
        print_json(result)
        return
    best = result["best"]
    echo(
        f"Best: trial {best['trial']}, validation {best['validation']:.4f}. See {result['config']}."
    )
    if best["settings"]:
        print_table(("Setting", "Value"), [(k, json_line(v)) for k, v in best["settings"].items()])
    print_result(result)
