import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, print_json, print_table
from rnn_cli.errors import RnnError


@click.command()
@click.argument("name", required=False)
@click.option("--schema", is_flag=True, help="Print the JSON Schema of a config, for editors.")
@options.as_json
def configs(name: str | None, schema: bool, as_json: bool) -> None:
    """List the bundled configs, or print one in full.

    NAME is a bundled config or a YAML file.

    \b
    Examples:
      rnn configs
      rnn configs lstm > mine.yaml
    """
    from rnn_cli.config.loading import (
        BY_TASK,
        bundled_configs,
        config_to_yaml,
        file_schema,
        load_config,
        settings_by_task,
    )
    from rnn_cli.config.yaml_text import dump_yaml

    if schema and name:
        raise RnnError("--schema is the same for every config. Give it or a NAME, not both.")
    if schema:
        print_json(file_schema())
    elif name and as_json:
        print_json(load_config(name).model_dump(mode="json"))
    elif name:
        by_task = settings_by_task(name)
        text = config_to_yaml(load_config(name)) + (
            dump_yaml({BY_TASK: by_task}) if by_task else ""
        )
        for line in text.splitlines():
            echo(line)
    else:
        summaries = {
            name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in bundled_configs().items()
        }
        if as_json:
            print_json([{"name": name, "description": text} for name, text in summaries.items()])
        else:
            print_table(("Config", "Description"), summaries.items())
