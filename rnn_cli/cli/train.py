from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.interruption import exit_on_interrupt
from rnn_cli.cli.terminal import echo, print_json


@click.command()
@click.option(
    "--config",
    "configs",
    type=click.Path(readable=False),
    metavar="FILE|NAME",
    multiple=True,
    help="A YAML file or a bundled config. Several are trained in turn, and compared.  "
    "[default: chosen from the data]",
)
@options.training_data
@options.validation
@options.test
@options.unlabelled
@click.option(
    "--classes",
    metavar="NAME,NAME,...|FILE",
    help="Start without labels, from the classes' names. A file may add descriptions to each.",
)
@options.overrides()
@options.run_folder
@click.option(
    "--from",
    "from_run",
    type=options.PATH,
    metavar="RUN",
    help="Train with this run's settings, on its rows and those of --data.",
)
@click.option("--resume", type=options.PATH, metavar="DIR", help="Go on with an interrupted run.")
@options.verbose
@options.as_json
def train(
    configs: tuple[str, ...], data: tuple[str, ...], verbose: bool, as_json: bool, **arguments: Any
) -> None:
    """Train a model, score it and save it in a run folder.

    \b
    Examples:
      rnn train --config lstm.yaml
      rnn train --config lstm.yaml --set model.cell=gru --set training.epochs=5
      rnn train --config simple_rnn.yaml --config lstm.yaml --config gru.yaml
      rnn train --data reviews.csv
      rnn train --data reviews.csv --config pretrained.yaml
      rnn train --classes sport,politics,business --unlabelled news.csv
      rnn train --from runs/first --data more.csv
      rnn train --resume runs/first
    """
    from rnn_cli import api
    from rnn_cli.cli.compare import print_comparison, write_page
    from rnn_cli.workflows import several_configs
    from rnn_cli.workflows.configuring import Sources

    arguments |= {"data": data[0] if data else None, "extra": data[1:]}
    out = arguments["resume"] or arguments["out"]
    trainings = []
    if configs[1:] and not arguments["resume"]:
        trainings = several_configs.plan_trainings(
            configs, arguments["overrides"], arguments["out"]
        )
        if out and not arguments["from_run"]:
            keys = ("data", "validation", "test", "extra", "unlabelled", "classes")
            several_configs.save_plan(out, trainings, Sources(*(arguments[key] for key in keys)))
    elif arguments["resume"] and not configs and sum(map(bool, arguments.values())) == 1:
        trainings = several_configs.remaining_trainings(out)
    if not trainings:
        result = _train_one(verbose, as_json, config=configs[0] if configs else None, **arguments)
        if as_json:
            print_json(result)
        return

    results = []
    for number, training in enumerate(trainings, 1):
        name = training.get("resume") or training["out"] or training["config"]
        echo(f"Training {name}, {number} of {len(trainings)}", err=True, bold=True)
        results.append(_train_one(verbose, as_json, **arguments | {"resume": None} | training))
        echo(err=True)
    comparison = api.compare(*(result["run"] for result in results))
    if as_json:
        print_json(comparison | {"results": results})
    else:
        print_comparison(comparison)
    # Without --out, the runs lie side by side in ./runs.
    beside = Path(f"{results[0]['run']}-comparison.html")
    write_page(comparison, out / "comparison.html" if out else beside)


def _train_one(verbose: bool, as_json: bool, **arguments: Any) -> dict[str, Any]:
    """Train one config with live progress, and print its result unless JSON is wanted."""
    from rnn_cli import api
    from rnn_cli.cli.live import LiveProgress
    from rnn_cli.cli.scores import print_result

    progress = LiveProgress(verbose, has_named_config=bool(arguments.get("config")))
    with exit_on_interrupt(lambda: progress.resume_command):
        result = api.train(**arguments, _progress=progress)
    if not as_json:
        print_result(result, progress.summary)
    return result
