"""Suggests the command that was meant, for `--epochs 10` or `rnn train lstm.yaml`."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import click

from rnn_cli.config.loading import bundled_configs
from rnn_cli.config.messages import keys_known_as
from rnn_cli.errors import command_line, set_option


def suggest_command(command: click.Command, arguments: Sequence[str]) -> str | None:
    """Return a corrected command line, or None if these arguments suggest none."""
    options = {
        name: parameter
        for parameter in command.params
        if isinstance(parameter, click.Option)
        for name in parameter.opts
    }
    takes_positionals = any(isinstance(each, click.Argument) for each in command.params)
    remaining = deque(arguments)
    words = [f"rnn {command.name}"]
    is_corrected = False
    while remaining:
        argument = remaining.popleft()
        name, equals, value = argument.partition("=")
        if name in options:
            needs_value = not (equals or options[name].is_flag) and remaining
            words.append(command_line(argument, *([remaining.popleft()] if needs_value else [])))
        elif name.startswith("--") or (equals and not takes_positionals):
            keys = keys_known_as(name.lstrip("-"))
            if not keys or "--config" not in options:
                return None
            if not equals:
                has_value = remaining and not remaining[0].startswith("--")
                value = remaining.popleft() if has_value else "true"
            words.append(set_option(keys[-1], value))  # training.seed, rather than data.seed
            is_corrected = True
        elif takes_positionals:
            words.append(command_line(argument))
        elif option := next((o for o in _options_for(argument) if o in options), None):
            words.append(command_line(option, argument))
            is_corrected = True
        else:
            return None
    return " ".join(words) if is_corrected else None


def _options_for(argument: str) -> list[str]:
    """Return the options that a stray argument could belong to, the likeliest first."""
    path = Path(argument)
    if path.suffix.lower() in (".yaml", ".yml") or f"{argument}.yaml" in bundled_configs():
        return ["--config"]
    if path.parts[:1] == ("runs",) or any(path.glob("run.json")) or any(path.glob("*/run.json")):
        return ["--run"]
    return ["--data"] if path.suffix or path.exists() else ["--text"]
