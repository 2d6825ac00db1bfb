"""The `rnn` command. Each module is one thin command: options in, a library call, printing out.

Commands import the library inside their function, so that `--help` answers at once.
"""

import errno
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import (
    audit,
    compare,
    configs,
    distill,
    evaluate,
    export,
    generate,
    inspect,
    neighbours,
    predict,
    preview,
    process,
    script,
    serve,
    tokenize,
    train,
    tune,
)
from rnn_cli.cli.terminal import log_to_stderr, printable
from rnn_cli.errors import DataSettingsError, RnnError


def _with_suggestion(error: click.UsageError, arguments: list[str]) -> click.UsageError:
    from rnn_cli.cli.suggestions import suggest_command

    if error.ctx and error.ctx.parent and (meant := suggest_command(error.ctx.command, arguments)):
        problem = error.message.rstrip(".")
        return click.UsageError(f"{problem}. Did you mean:\n  {printable(meant)}", error.ctx)
    return error


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn each expected error into a message and an exit code."""
        arguments = list(ctx.args)
        try:
            with log_to_stderr():
                return super().invoke(ctx)
        except click.UsageError as error:
            raise _with_suggestion(error, arguments) from None
        except DataSettingsError as question:
            lines = (
                [question.problem, *question.suggestions] if question.suggestions else [question]
            )
            message = "\n  ".join(printable(str(line)) for line in lines)
            raise click.ClickException(message) from question
        except RnnError as error:
            raise click.ClickException(printable(str(error))) from error
        except BrokenPipeError:
            raise  # click ends quietly on it
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename:
                raise BrokenPipeError(errno.EPIPE, "Windows reports a closed pipe so") from None
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{where}{error.strerror or error}.")) from error
        except MemoryError as error:
            advice = "Lower tokenizer.max_length or training.batch_size, or use fewer rows."
            raise click.ClickException(f"Out of memory. {advice}") from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet


@click.group(
    cls=_Commands,
    commands=[
        train.train,
        evaluate.evaluate,
        predict.predict,
        generate.generate,
        tokenize.tokenize,
        preview.preview,
        inspect.inspect,
        script.script,
        configs.configs,
        neighbours.neighbours,
        audit.audit,
        compare.compare,
        tune.tune,
        distill.distill,
        export.export,
        serve.serve,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="rnn-cli")
def rnn() -> None:
    """Train recurrent models that classify, tag, rate or write texts, fast, on a laptop CPU.

    \b
    Examples:
      rnn train --config lstm.yaml
      rnn train --data reviews.csv
      rnn predict --text "A wonderful film"
    """


def main() -> None:
    """Set up the process and its UTF-8 streams, and run the `rnn` command."""
    if sys.getfilesystemencoding() == "ascii":
        # Under an ASCII locale Python garbles non-Latin arguments; its UTF-8 mode does not.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-m", "rnn_cli", *sys.argv[1:]])
    process.shorten_start_up()
    process.hide_harmless_warnings()
    _fill_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        rnn(prog_name="rnn", windows_expand_args=False)  # or "$5" and "%x%" in a text change
    except SystemExit as end:
        process.fast_exit(end)


def _fill_closed_streams() -> None:
    """Open the null device for each closed stream, whose descriptor a file would otherwise get."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("r+"))  # noqa: SIM115
