"""A training as it goes, on standard error: a bar on a terminal, and plain lines anywhere."""

import sys
from typing import Any

import click

from rnn_cli.cli.process import begin_import, start_tensorflow
from rnn_cli.cli.terminal import print_table, say
from rnn_cli.config.schema import Config
from rnn_cli.errors import counted
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.summary import DataSummary

BAR_WIDTH = 24


class _Bar(Progress):
    def model_planned(self, config: Config, layers: list[dict[str, Any]]) -> None:
        start_tensorflow(config)

    def step_done(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None:
        done = BAR_WIDTH * step // steps
        bar = click.style("━" * done, fg="blue") + click.style("━" * (BAR_WIDTH - done), dim=True)
        _overwrite(f"Epoch {epoch}/{epochs}  {bar}  loss {loss:.4f}")

    def epoch_done(self, epoch: Epoch, epochs: int) -> None:
        _overwrite("")


class BarOnly(_Bar):
    """For many trainings in a row."""

    def data_ready(self, summary: DataSummary) -> None: ...

    def refit_begins(self, how: str) -> None: ...


class LiveProgress(_Bar):
    def __init__(self) -> None:
        self.resume_command: str | None = None

    def run_started(self, resume_command: str) -> None:
        self.resume_command = resume_command
        begin_import()

    def data_ready(self, summary: DataSummary) -> None:
        rows = ", ".join(f"{count:,} {split}" for split, count in summary.rows.items())
        for line in (
            f"Data     {summary.name}: {rows}",
            *(f"{title:<8} {line}" for title, line in summary.labels),
            f"Lengths  median {counted(summary.median_length, 'token')}, "
            f"longest {summary.longest:,}, {summary.cut_share:.1%} cut",
            f"Tokens   {summary.vocabulary:,} ids, {summary.unknown_share:.1%} unknown",
        ):
            say(line, err=True)
        super().data_ready(summary)

    def model_planned(self, config: Config, layers: list[dict[str, Any]]) -> None:
        rows = [(layer["layer"], layer["output"], f"{layer['parameters']:,}") for layer in layers]
        total = sum(layer["parameters"] for layer in layers)
        say(err=True)
        print_table(
            ("Layer", "Output", "Parameters"), [*rows, ("Total", "", f"{total:,}")], err=True
        )
        say(err=True)
        super().model_planned(config, layers)

    def epoch_done(self, epoch: Epoch, epochs: int) -> None:
        super().epoch_done(epoch, epochs)
        scores = {key: value for key, value in epoch.scores.items() if value is not None}
        if scores.get("val_micro_f1") == scores.get("val_accuracy"):
            scores.pop("val_micro_f1", None)
        figures = "  ".join(f"{key} {value:.4f}" for key, value in scores.items())
        number = f"{epoch.number:>{len(str(epochs))}}/{epochs}"
        say(f"Epoch {number}  {figures}  {epoch.seconds:.1f} s", err=True)


def _overwrite(line: str) -> None:
    """The cursor stays at the line's start, so that a notice or an error simply covers the bar."""
    if sys.stderr.isatty():
        click.echo(f"\x1b[2K{line}\r", err=True, nl=False)
