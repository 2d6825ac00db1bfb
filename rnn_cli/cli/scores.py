"""Results, for people. What they say comes from the task's `Display`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rnn_cli.cli.terminal import print_table, say
from rnn_cli.runs.files import task_of
from rnn_cli.runs.folder import open_run
from rnn_cli.tasks.display import Display, Table
from rnn_cli.tasks.scores import Metrics

SIGNIFICANT = 0.05


def display_of(run: str) -> Display:
    return task_of(open_run(Path(run))).display


def print_result(result: dict[str, Any]) -> None:
    """Of a finished training."""
    display = display_of(result["run"])
    split = "test" if result["test"] else "validation"
    if result[split]:
        print_headline(display, split.title(), result[split], result["note"], result["pretrained"])
    if "costs" in result:
        _print_beside_teacher(display, result)
    for pair in result.get("paired", ()):
        print_paired(display, result["from"], pair)
    say(f"Saved {result['run']} (epoch {result['best_epoch']}). Open report.html there for more.")


def print_headline(
    display: Display, split: str, metrics: Metrics, note: str | None, pretrained: str | None = None
) -> None:
    say(f"{split} {display.result(metrics)}", bold=True)
    if note:
        say(note)
    if pretrained:
        say(f"With pretrained weights: {pretrained}")


def print_blocks(blocks: Iterable[str | Table]) -> None:
    for block in blocks:
        if isinstance(block, str):
            say(block)
            continue
        say()
        if block.title:
            say(block.title)
        print_table(block.header, block.rows)


def print_paired(display: Display, first: str, pair: dict[str, Any]) -> None:
    is_better = (pair["difference"] > 0) != display.headline.is_error
    verdict = "better than" if is_better else "worse than"
    if pair["p_value"] >= SIGNIFICANT:
        verdict = "not clearly different from"
    size, details = display.difference(pair)
    say(f"{pair['run']} is {verdict} {first}: {size}.", bold=True)
    print_blocks(details)


def _print_beside_teacher(display: Display, result: dict[str, Any]) -> None:
    metrics = {"teacher": result["teacher"], "student": result["test"]}
    rows = [
        (
            name.title(),
            display.headline.of(metrics[name] or {}),
            f"{costs['bytes'] / 1e6:.1f} MB",
            f"{costs['texts_per_second']:,.0f}",
        )
        for name, costs in result["costs"].items()
    ]
    print_table(("Model", f"Test {display.headline.title}", "Export", "Texts a second"), rows)
    if "unlabelled" not in result["data"]:
        say(
            "With no unlabelled text, the student had only the training texts and altered copies "
            "of them. Real texts (--unlabelled) bring it closer to its teacher."
        )
