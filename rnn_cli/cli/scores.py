"""Prints results for people. What they say comes from the task's `ResultFormatter`."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli.terminal import echo, print_table, printable_lines
from rnn_cli.errors import command_line, format_list, pluralize, shorten
from rnn_cli.reporting.verdicts import describe_paired, formatter_of
from rnn_cli.runs.files import load_run_task
from rnn_cli.runs.folder import open_run
from rnn_cli.runs.run import Run
from rnn_cli.tasks.formatter import OutputTable, ResultFormatter
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS, Metrics

if TYPE_CHECKING:
    from rnn_cli.reporting.summary import DataSummary

CLASSES_SHOWN = 20
SMALL_CLASS = 0.2  # of the fraction that a class would have if all were equally large


def print_result(result: dict[str, Any], summary: "DataSummary | None" = None) -> None:
    """Print a finished training's score, its context, what was left out, and what to do next."""
    if "targets" in result:
        _print_targets(result)
        return
    run = open_run(Path(result["run"]))
    formatter = load_run_task(run).formatter
    if result["test"] or result["validation"]:
        _print_scores(formatter, result)
    elif "classes" in result:
        print_classes(result["classes"])
    else:
        echo("No labelled row was held out, so there is no score.")
    for block in formatter.after_training(result):
        click.echo(printable_lines(block))
    if "costs" in result:
        _print_teacher_comparison(formatter, result)
    for pair in result.get("paired", ()):
        print_paired(formatter, pair)
    if summary and summary.dataset_info.left_out:
        echo(f"Left out: {pluralize(summary.dataset_info.left_out, 'row')}, for the reasons above.")
    echo(f"Saved {result['run']}. Open report.html there for more.")
    _print_next_step(run, formatter)


def _print_targets(result: dict[str, Any]) -> None:
    print_blocks(result["findings"])
    for target, target_result in result["targets"].items():
        echo(f"Target {target!r}", bold=True)
        formatter = formatter_of(target_result["run"])
        if target_result["test"] or target_result["validation"]:
            _print_scores(formatter, target_result)
        for pair in target_result.get("paired", ()):
            print_paired(formatter, pair)
    print_all_right(result["all_right"])
    echo(f"Saved {result['run']}. Open report.html there for more.")
    echo(f"Next: {command_line('rnn', 'predict', '--run', result['run'], 'FILE')}")


def print_all_right(fraction: float | None) -> None:
    if fraction is not None:
        echo(f"Every class is right in {fraction:.1%} of the test rows.", bold=True)


def _print_scores(formatter: ResultFormatter, result: dict[str, Any]) -> None:
    """Print the test score, or else the validation score, beside the chance level."""
    held_out = "Cross-validated" if result.get("cross_validated") else "Validation"
    if not result["test"]:
        print_primary_metric(formatter, held_out, result["validation"], None, result["pretrained"])
        print_blocks(filter(None, [formatter.format_chance_level(result["validation"])]))
        return
    print_primary_metric(formatter, "Test", result["test"], result["note"], result["pretrained"])
    print_blocks(filter(None, [formatter.format_chance_level(result["test"])]))
    if result.get("cross_validated"):  # on four times the rows, so it is the steadier figure
        print_primary_metric(formatter, held_out, result["validation"], None, bold=False)


def print_primary_metric(
    formatter: ResultFormatter,
    split: str,
    metrics: Metrics,
    note: str | None,
    pretrained: str | None = None,
    bold: bool = True,
) -> None:
    """Print the main score of a split, with any caveats."""
    caveat = ". That is too few rows to rely on." if metrics["examples"] < MIN_RELIABLE_ROWS else ""
    echo(f"{split} {formatter.format_result(metrics)}{caveat}", bold=bold)
    if "applies_accuracy" in metrics:
        echo(f"Whether it applies is right in {metrics['applies_accuracy']:.1%} of the rows.")
    if note:
        echo(note)
    if pretrained:
        echo(f"With pretrained weights: {pretrained}")


def print_classes(classes: list[dict[str, Any]]) -> None:
    """Print how a zero-shot model distributes the texts over its classes."""
    echo("With no labelled rows there is no score. The model sorts the texts like this:", bold=True)
    texts_shown = 3 if len(classes) <= 10 else 1
    rows = []
    for each in classes[:CLASSES_SHOWN]:
        first, *others = [shorten(text, 80) for text in each["typical"][:texts_shown]] or [""]
        rows.append((shorten(each["label"], 40), f"{each['share']:.0%}", first))
        rows += [("", "", text) for text in others]
    print_table(("Class", "Fraction", "Typical texts"), rows)
    if hidden := len(classes[CLASSES_SHOWN:]):
        echo(f"The report has the other {hidden:,}.")
    min_fraction = SMALL_CLASS / len(classes)
    if small := [each["label"] for each in classes if each["share"] < min_fraction]:
        echo(
            f"Very few texts went to {format_list(small, 3)}. If you expect more, describe each "
            "class in a --classes file, add unlabelled texts, or label some as below."
        )


def _print_next_step(run: Run, formatter: ResultFormatter) -> None:
    """Print the command to run next: a prediction, or picking texts to label."""
    folder = str(run.path)
    pool = run.config.data.unlabelled
    if not (run.data.descriptions and pool):
        command, *arguments = formatter.example_command
        if run.data.schema.input_keys[1:]:
            arguments = ["FILE"]  # a text alone would not do
        echo(f"Next: {command_line('rnn', command, '--run', folder, *arguments)}")
        return
    first_free = next(n for n in count(1) if not Path(f"to-label-{n}.csv").exists())
    file = f"to-label-{first_free}.csv"
    pick = ("rnn", "predict", "--run", folder, pool[0], "--pick", "20", "--out", file)
    echo(f"Next: {command_line(*pick)}")
    update = command_line("rnn", "train", "--from", folder, "--data", file)
    echo(f"Fill in its labels, and then: {update}")


def print_blocks(blocks: Iterable[str | OutputTable]) -> None:
    """Print lines of text and tables."""
    for block in blocks:
        if isinstance(block, str):
            echo(block)
            continue
        echo()
        if block.title:
            echo(block.title)
        print_table(block.header, block.rows)


def print_paired(formatter: ResultFormatter, pair: dict[str, Any]) -> None:
    """Print whether one run is significantly better or worse than another."""
    verdict, details = describe_paired(formatter, pair)
    echo(verdict, bold=not pair["too_few"])
    print_blocks(details)


def _print_teacher_comparison(formatter: ResultFormatter, result: dict[str, Any]) -> None:
    """Print the teacher's and the student's score, size and speed."""
    metrics = {"teacher": result["teacher"], "student": result["test"]}
    rows = [
        (
            name.title(),
            formatter.primary_metric.format(metrics[name] or {}),
            f"{costs['bytes'] / 1e6:.1f} MB",
            f"{costs['texts_per_second']:,.0f}",
        )
        for name, costs in result["costs"].items()
    ]
    print_table(
        ("Model", f"Test {formatter.primary_metric.title}", "Export", "Texts a second"), rows
    )
    if "unlabelled" not in result["data"]:
        echo(
            "With no unlabelled text, the student had only the training texts and altered copies "
            "of them. Real texts (--unlabelled) bring it closer to its teacher."
        )
