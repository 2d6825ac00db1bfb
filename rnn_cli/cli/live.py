"""A training as it goes, on standard error.

A terminal shows one bar. Anything else, and `--verbose`, gets the details as plain lines.
"""

import sys
from collections.abc import Callable
from typing import Any

import click

from rnn_cli.cli.process import keep_freed_memory, start_tensorflow
from rnn_cli.cli.terminal import echo, echo_once, print_table
from rnn_cli.config.schema import Config
from rnn_cli.reporting.summary import DataSummary
from rnn_cli.system.startup import pause_training_clock
from rnn_cli.training.progress import Epoch, Progress

BAR_WIDTH = 24
MANY_CUT = 0.01  # of the texts


class ProgressBar(Progress):
    """A progress bar alone, for many trainings in a row."""

    def __init__(self, verbose: bool = False) -> None:
        self.shows_details = verbose or not sys.stderr.isatty()
        self.activity = "Training"

    def on_data_ready(self, summary: DataSummary) -> None: ...

    def on_model_specified(self, config: Config, layers: list[dict[str, Any]]) -> None:
        _overwrite("Starting TensorFlow")
        with pause_training_clock():
            start_tensorflow(config)
        _overwrite("")

    def on_fold_begin(self, number: int, folds: int) -> None:
        self.activity = f"Cross-validating, {number} of {folds}"
        if self.shows_details:
            super().on_fold_begin(number, folds)

    def on_fit_begin(self) -> None:
        self.activity = "Training"

    def on_refit_begin(self, how: str) -> None:
        self.activity = "Learning the validation rows too"

    def on_step_end(self, epoch: int, epochs: int, step: int, steps: int, loss: float) -> None:
        fraction = (epoch - 1 + step / steps) / epochs
        done = int(BAR_WIDTH * fraction)
        bar = click.style("━" * done, fg="blue") + click.style("━" * (BAR_WIDTH - done), dim=True)
        _overwrite(f"{bar} {fraction:4.0%}  {self.activity}" if fraction < 1 else "")


class LiveProgress(ProgressBar):
    def __init__(self, verbose: bool = False, has_named_config: bool = False) -> None:
        """Show the layers too if the output is detailed, or if the user named a config."""
        super().__init__(verbose)
        self.shows_layers = self.shows_details or has_named_config
        self.resume_command: str | None = None
        self.summary: DataSummary | None = None
        self.epoch_title = "Epoch"
        self.shows_examples = True

    def on_run_begin(self, resume_command: str) -> None:
        self.resume_command = resume_command
        keep_freed_memory()

    def on_data_ready(self, summary: DataSummary) -> None:
        """Print the summary of the data, and its warnings."""
        self.summary = summary
        self.epoch_title = "Epoch"
        lines = list(summary.lines)
        if self.shows_details or summary.truncated_fraction >= MANY_CUT:
            lines.append(("Lengths", summary.lengths_description))
        if self.shows_details:
            split = "validation" if summary.dataset_info.validation else "training"
            unknown = f"{summary.oov_fraction:.1%} of the {split} texts' tokens are unknown"
            tokens = f"{summary.vocabulary:,} ids; {unknown}"
            lines.append(("Tokens", tokens))
        for title, line in lines:
            echo_once(f"{title:<8} {line}")
        Progress.on_data_ready(self, summary)

    def on_model_specified(self, config: Config, layers: list[dict[str, Any]]) -> None:
        """Print the table of layers if it is wanted, and start TensorFlow."""
        if self.shows_layers:
            rows = [(each["layer"], each["output"], f"{each['parameters']:,}") for each in layers]
            total = sum(layer["parameters"] for layer in layers)
            rows.append(("Total", "", f"{total:,}"))
            echo(err=True)
            print_table(("Layer", "Output", "Parameters"), rows, err=True)
        echo(err=True)
        super().on_model_specified(config, layers)

    def on_refit_begin(self, how: str) -> None:
        super().on_refit_begin(how)
        self.epoch_title = "Refit"
        if self.shows_details:
            Progress.on_refit_begin(self, how)

    def on_epoch_end(self, epoch: Epoch, epochs: int) -> None:
        """Print an epoch's scores on one line, unless only the bar is shown."""
        self.shows_examples = sys.stderr.isatty() or epoch.number in (1, epochs // 2, epochs)
        if not self.shows_details:
            return
        _overwrite("")
        scores = {key: value for key, value in epoch.scores.items() if value is not None}
        if scores.get("val_micro_f1") == scores.get("val_accuracy"):
            scores.pop("val_micro_f1", None)
        figures = "  ".join(f"{key} {value:.4f}" for key, value in scores.items())
        number = f"{epoch.number:>{len(str(epochs))}}/{epochs}"
        echo(f"{self.epoch_title} {number}  {figures}  {epoch.seconds:.1f} s", err=True)

    def on_examples_ready(self, write: Callable[[], list[str]]) -> None:
        for line in write() if self.shows_examples else ():
            _overwrite("")
            echo(f"  {line}", err=True)


def _overwrite(line: str) -> None:
    """Replace the terminal's status line, leaving the cursor at its start for a notice to cover."""
    if sys.stderr.isatty():
        click.echo(f"\x1b[2K{line}\r", err=True, nl=False)
