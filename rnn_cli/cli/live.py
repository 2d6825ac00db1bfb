"""A training as it goes, on standard error.

A terminal shows one bar. Anything else, and `--verbose`, gets the details as plain lines.
"""

import sys
from collections.abc import Callable
from typing import Any

import click

from rnn_cli.cli.process import keep_freed_memory, start_tensorflow
from rnn_cli.cli.terminal import print_table, say, say_once
from rnn_cli.config.schema import Config
from rnn_cli.reporting.summary import DataSummary
from rnn_cli.training.progress import Epoch, Progress

BAR_WIDTH = 24
MANY_CUT = 0.01  # of the texts


class Bar(Progress):
    """Alone, it is for many trainings in a row."""

    def __init__(self, verbose: bool = False) -> None:
        self.shows_details = verbose or not sys.stderr.isatty()
        self.doing = "Training"

    def data_ready(self, summary: DataSummary) -> None: ...

    def model_planned(self, config: Config, layers: list[dict[str, Any]]) -> None:
        _overwrite("Starting TensorFlow")
        start_tensorflow(config)
        _overwrite("")

    def fold_begins(self, number: int, folds: int) -> None:
        self.doing = f"Cross-validating, {number} of {folds}"
        if self.shows_details:
            super().fold_begins(number, folds)

    def fit_begins(self) -> None:
        self.doing = "Training"

    def refit_begins(self, how: str) -> None:
        self.doing = "Learning the validation rows too"

    def step_done(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None:
        share = (epoch - 1 + step / steps) / epochs
        done = int(BAR_WIDTH * share)
        bar = click.style("━" * done, fg="blue") + click.style("━" * (BAR_WIDTH - done), dim=True)
        _overwrite(f"{bar} {share:4.0%}  {self.doing}" if share < 1 else "")


class LiveProgress(Bar):
    def __init__(self, verbose: bool = False, has_own_config: bool = False) -> None:
        """Someone who names a config wants to see the layers that it gives."""
        super().__init__(verbose)
        self.shows_layers = self.shows_details or has_own_config
        self.resume_command: str | None = None
        self.summary: DataSummary | None = None
        self.epoch_title = "Epoch"
        self.shows_examples = True

    def run_started(self, resume_command: str) -> None:
        self.resume_command = resume_command
        keep_freed_memory()

    def data_ready(self, summary: DataSummary) -> None:
        self.summary = summary
        self.epoch_title = "Epoch"
        lines = list(summary.lines)
        if self.shows_details or summary.cut_share >= MANY_CUT:
            lines.append(("Lengths", summary.lengths_in_words))
        if self.shows_details:
            part = "validation" if summary.record.validation else "training"
            unknown = f"{summary.unknown_share:.1%} of the {part} texts' tokens are unknown"
            tokens = f"{summary.vocabulary:,} ids; {unknown}"
            lines.append(("Tokens", tokens))
        for title, line in lines:
            say_once(f"{title:<8} {line}")
        Progress.data_ready(self, summary)

    def model_planned(self, config: Config, layers: list[dict[str, Any]]) -> None:
        if self.shows_layers:
            rows = [(each["layer"], each["output"], f"{each['parameters']:,}") for each in layers]
            total = sum(layer["parameters"] for layer in layers)
            rows.append(("Total", "", f"{total:,}"))
            say(err=True)
            print_table(("Layer", "Output", "Parameters"), rows, err=True)
        say(err=True)
        super().model_planned(config, layers)

    def refit_begins(self, how: str) -> None:
        super().refit_begins(how)
        self.epoch_title = "Refit"
        if self.shows_details:
            Progress.refit_begins(self, how)

    def epoch_done(self, epoch: Epoch, epochs: int) -> None:
        self.shows_examples = sys.stderr.isatty() or epoch.number in (1, epochs // 2, epochs)
        if not self.shows_details:
            return
        _overwrite("")
        scores = {key: value for key, value in epoch.scores.items() if value is not None}
        if scores.get("val_micro_f1") == scores.get("val_accuracy"):
            scores.pop("val_micro_f1", None)
        figures = "  ".join(f"{key} {value:.4f}" for key, value in scores.items())
        number = f"{epoch.number:>{len(str(epochs))}}/{epochs}"
        say(f"{self.epoch_title} {number}  {figures}  {epoch.seconds:.1f} s", err=True)

    def examples_ready(self, write: Callable[[], list[str]]) -> None:
        for line in write() if self.shows_examples else ():
            _overwrite("")
            say(f"  {line}", err=True)


def _overwrite(line: str) -> None:
    """The cursor stays at the line's start, so that a notice or an error simply covers the bar."""
    if sys.stderr.isatty():
        click.echo(f"\x1b[2K{line}\r", err=True, nl=False)
