"""Presents a task's results.

A task declares its metrics and the fields of its predictions. The terminal's table, the columns of
a file, the OpenAPI schema and the model card are all made from those.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import pluralize, shorten
from rnn_cli.tasks.scores import CHANGES_SHOWN, Metrics

PLAIN_TEMPLATES = Path(__file__).parent / "plain"
NAMES_SHOWN = 6
MIN_CUT_SHOWN = 0.001

# For a row's number and a label: the row in pieces, each with its weight for that label.


class ExplainedText(NamedTuple):
    segments: list[tuple[str, float]]  # each with its weight
    whole: str | None  # the text, if the segments leave some of it out


Explain = Callable[[int, str], ExplainedText]
CellOf = Callable[[dict[str, Any]], str]  # from a prediction


class OutputTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


class MetricSpec(NamedTuple):
    key: str  # in the metrics
    title: str
    is_error: bool = False  # so that lower is better
    is_fraction: bool = True  # so that it runs up to 1, and a difference is in points
    digits: int = 4

    @property
    def heading(self) -> str:
        return self.title[:1].upper() + self.title[1:]

    def format(self, metrics: Metrics) -> str:
        value = metrics.get(self.key)
        return "-" if value is None else f"{value:.{self.digits}f}"

    def interval(self, metrics: Metrics) -> str:
        """Format the metric's 95% interval, or return "" if it has no width."""
        low, high = metrics.get(f"{self.key}_interval", (0, 0))
        return f"95% interval {low:.{self.digits}f} to {high:.{self.digits}f}" if low < high else ""

    def signed_score(self, metrics: Metrics) -> float:
        """Return the metric's value, negated for an error so that higher is better."""
        if (value := metrics.get(self.key)) is None:
            return -math.inf if self.is_error else 0
        return -value if self.is_error else value


def error_metric(key: str, title: str, digits: int = 4) -> MetricSpec:
    return MetricSpec(key, title, is_error=True, is_fraction=False, digits=digits)


class OutputColumn(NamedTuple):
    """A column of predictions, in a terminal or a file."""

    title: str
    cell: CellOf = str  # as it stands, its field's value
    width: int = 10  # in a terminal. Negative: set left
    is_number: bool = False


class PredictionField(NamedTuple):
    """One key of a prediction, and the columns that show it."""

    key: str  # in its JSON. Empty for a column that JSON lacks
    type: Any
    description: str
    terminal: OutputColumn | None = None
    file: OutputColumn | None = None
    is_label: bool = False  # so that a row of data holds its label under the same key
    needs_threshold: bool = False  # for its columns to be there

    def text(self, prediction: dict[str, Any]) -> str:
        value = prediction.get(self.key)
        if isinstance(value, bool):
            return "true" if value else "false"
        return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)


def _unsure_note(prediction: dict[str, Any]) -> str:
    return ": ".join(filter(None, ("unsure", prediction.get("reason")))) * prediction["unsure"]


CONFIDENCE = PredictionField(
    "confidence",
    float,
    "The probability that the prediction is right.",
    OutputColumn("Confidence"),
    OutputColumn("confidence"),
    needs_threshold=True,
)
UNSURE = PredictionField(
    "unsure",
    bool | None,
    "Whether the confidence is under the threshold, if there is one.",
    OutputColumn("", _unsure_note, -35),
    OutputColumn("unsure"),
    needs_threshold=True,
)


class ResultFormatter(ABC):
    model_noun: ClassVar[str]  # such as "classifier"
    # It has report.html for the report, page.js for the served page and card.md for an export.
    templates: ClassVar[Path] = PLAIN_TEMPLATES
    example_command: ClassVar[tuple[str, ...]] = ("predict", "--text", "a new text")
    example_noun: ClassVar[str] = "text"  # what a score's `examples` are
    row_noun: ClassVar[str] = "row"  # what `Target.size` counts
    strong_weight: float = 1.0  # in an explanation, no smaller weight gets the full colour
    outcome_noun: str = "texts"  # the predictions that each have a confidence

    @property
    @abstractmethod
    def metric_specs(self) -> list[MetricSpec]: ...

    @property
    @abstractmethod
    def fields(self) -> list[PredictionField]: ...

    # Made from those

    @property
    def primary_metric(self) -> MetricSpec:
        """The main metric, which also chooses the epoch."""
        return self.metric_specs[0]

    @property
    def shown_metrics(self) -> list[MetricSpec]:
        """The scores that tables show. JSON has them all."""
        return self.metric_specs

    @property
    def comparison_metric(self) -> MetricSpec:
        """The metric that `Task.compare` gives a difference in."""
        return self.primary_metric

    @property
    def label_keys(self) -> list[str]:
        return [field.key for field in self.fields if field.is_label]

    def columns(self, in_terminal: bool, for_threshold: bool = False) -> list[OutputColumn]:
        """Return the output columns that are always there, or those that a threshold adds."""
        candidates = (
            (field, field.terminal if in_terminal else field.file) for field in self.fields
        )
        return [
            column._replace(
                cell=field.text if column.cell is str else column.cell,
                is_number=float in (field.type, *get_args(field.type)),
            )
            for field, column in candidates
            if column and field.needs_threshold == for_threshold
        ]

    def format_result(self, metrics: Metrics) -> str:
        """Format the main score as one line, to follow "Test" or "Validation"."""
        rows = pluralize(metrics["examples"], self.example_noun)
        line = f"{self.primary_metric.title} {self.primary_metric.format(metrics)} on {rows}"
        interval = self.primary_metric.interval(metrics)
        return f"{line} ({interval})" if interval else line

    def details(self, metrics: Metrics) -> Iterator[str | OutputTable]:
        """Yield the further lines and tables that `rnn evaluate` prints."""
        others = [
            score
            for score in self.metric_specs
            if score != self.primary_metric and score.key in metrics
        ]
        if line := ", ".join(f"{score.title} {score.format(metrics)}" for score in others):
            yield line[:1].upper() + line[1:]

    def format_comparison(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        """Format a paired comparison: its size and interval, and any lines of detail."""
        score = self.comparison_metric
        scale, style, unit = (100, "+.1f", " points") if score.is_fraction else (1, "+.4f", "")
        size, low, high = (
            format(scale * x, style) for x in (pair["difference"], *pair["interval"])
        )
        lines = []
        for title, sign in (("Gained", 1), ("Lost", -1)):
            changes = [e for e in pair.get("classes", [])[::sign] if e["f1_change"] * sign > 0]
            listed = [f"{shorten(e['label'], 40)} {100 * e['f1_change']:+.0f}" for e in changes]
            if listed:
                lines.append(f"{title} most, in points of F1: {', '.join(listed[:CHANGES_SHOWN])}")
        rows = pluralize(pair["examples"], self.row_noun)
        test = f"95% interval {low} to {high}, p = {pair['p_value']:.2g}"
        return f"{score.title} {size}{unit} on the same {rows} ({test})", lines

    # What a task may say in its own words

    @property
    def subject(self) -> str:
        """The model in a few words, such as "classifier of 3 classes"."""
        return self.model_noun

    def describe_lengths(self, lengths: np.ndarray, truncated_fraction: float) -> str:
        """Describe the lengths of the training texts, in tokens."""
        median = pluralize(int(np.median(lengths)), "token")
        line = f"median {median}, longest {lengths.max():,}"
        if truncated_fraction >= MIN_CUT_SHOWN:
            line += f"; {truncated_fraction:.1%} are cut (tokenizer.max_length)"
        return line

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        """Return titled lines about the labels, for the summary before training."""
        return []

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        return iter(())

    def chance_level(self, metrics: Metrics) -> tuple[str, bool] | None:
        """Describe a trivial baseline's score, and say whether the model beats it."""
        return None

    def format_chance_level(self, metrics: Metrics) -> str:
        """Return the line after the score, which says what to compare it with."""
        guess = self.chance_level(metrics)
        return f"Compare that with {guess[0]}." if guess else ""

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        """Yield further lines to print after training, such as the fitted thresholds."""
        return iter(())

    def baseline_metrics(self, metrics: Metrics) -> dict[str, Metrics]:
        """Return the metrics of each baseline on the same rows, by name."""
        return {
            scores["model"]: scores for key, scores in metrics.items() if key.endswith("baseline")
        }

    def columns_to_label(self, label_columns: list[str]) -> list[str]:
        """Return the columns that a person fills in, in a file from `--pick`."""
        return label_columns or ["label"]

    def annotate(self, prediction: dict[str, Any]) -> list[tuple[str, str | None]] | None:
        """Split the text into segments with optional notes, if the prediction marks parts of it."""
        return None

    def explanation_legend(self, prediction: dict[str, Any]) -> str:
        """Say what the signs of an explanation's weights mean."""
        return f"for (+) and against (-) {prediction['explained_label']}"

    def explained_score_title(self, label: str) -> str:
        return f"the log-odds of {label!r}"

    def label_cell(self, text: str, label: Any) -> str:
        """Format a label as a cell that `rnn train --data` reads back."""
        return "|".join(label) if isinstance(label, list) else str(label)

    def page_settings(self) -> dict[str, Any]:
        """Return the keys that `GET /model` adds."""
        return {}

    def report_data(self, rows: Examples, decoded: Any, explain: Explain) -> dict[str, Any]:
        """Return what the report needs beside the metrics, such as the worst mistakes."""
        return {}


def format_counts(sizes: Counter[str]) -> str:
    """List names with their counts, the largest first. Of many, only those at either end."""
    named = [f"{shorten(name, 30)!r} ({count:,})" for name, count in sizes.most_common()]
    return ", ".join(named if len(named) <= NAMES_SHOWN else [*named[:2], "…", *named[-2:]])


def per_class_table(by_class: dict[str, dict[str, float]]) -> list[list[str]]:
    return [
        [name, *(f"{row[key]:.4f}" for key in ("precision", "recall", "f1")), f"{row['support']:,}"]
        for name, row in by_class.items()
    ]


def text_width(text: str) -> int:
    """Return a text's width in a terminal, where a Chinese character takes two cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
