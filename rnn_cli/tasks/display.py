"""How a task's results read.

A task declares its scores and the fields of its answer. The terminal's table, the columns of a
file, the OpenAPI schema and the model card are all made from those.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import counted, shorten
from rnn_cli.tasks.scores import CHANGES_SHOWN, Metrics

PLAIN_TEMPLATES = Path(__file__).parent / "plain"
NAMES_SHOWN = 6
LEAST_CUT_SHOWN = 0.001

# For a row's number and a label: the row in pieces, each with its weight for that label.
Explain = Callable[[int, str], list[tuple[str, float]]]
CellOf = Callable[[dict[str, Any]], str]  # from a prediction


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


class Score(NamedTuple):
    key: str  # in the metrics
    title: str
    is_error: bool = False  # so that lower is better
    is_share: bool = True  # so that it runs up to 1, and a difference is in points
    digits: int = 4

    @property
    def heading(self) -> str:
        return self.title[:1].upper() + self.title[1:]

    def of(self, metrics: Metrics) -> str:
        value = metrics.get(self.key)
        return "-" if value is None else f"{value:.{self.digits}f}"

    def interval(self, metrics: Metrics) -> str:
        """Rows that are all right give an interval of no width, which proves nothing."""
        low, high = metrics.get(f"{self.key}_interval", (0, 0))
        return f"95% interval {low:.{self.digits}f} to {high:.{self.digits}f}" if low < high else ""

    def merit(self, metrics: Metrics) -> float:
        """The score, turned so that higher is better."""
        if (value := metrics.get(self.key)) is None:
            return -math.inf if self.is_error else 0
        return -value if self.is_error else value


def error_score(key: str, title: str, digits: int = 4) -> Score:
    return Score(key, title, is_error=True, is_share=False, digits=digits)


class Column(NamedTuple):
    """Of predictions in a terminal or a file."""

    title: str
    cell: CellOf = str  # as it stands, its field's value
    width: int = 10  # in a terminal. Negative: set left
    is_number: bool = False


class Field(NamedTuple):
    """Of an answer."""

    key: str  # in its JSON. Empty for a column that JSON lacks
    type: Any
    description: str
    terminal: Column | None = None
    file: Column | None = None
    is_label: bool = False  # so that a row of data holds its label under the same key
    needs_threshold: bool = False  # for its columns to be there

    def text(self, prediction: dict[str, Any]) -> str:
        value = prediction.get(self.key)
        if isinstance(value, bool):
            return "true" if value else "false"
        return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)


def _unsure_note(prediction: dict[str, Any]) -> str:
    return ": ".join(filter(None, ("unsure", prediction.get("reason")))) * prediction["unsure"]


CONFIDENCE = Field(
    "confidence",
    float,
    "The probability that the answer is right.",
    Column("Confidence"),
    Column("confidence"),
    needs_threshold=True,
)
UNSURE = Field(
    "unsure",
    bool | None,
    "Whether the confidence is under the threshold, if there is one.",
    Column("", _unsure_note, -35),
    Column("unsure"),
    needs_threshold=True,
)


class Display(ABC):
    model_noun: ClassVar[str]  # such as "classifier"
    # It has report.html for the report, page.js for the served page and card.md for an export.
    templates: ClassVar[Path] = PLAIN_TEMPLATES
    example_command: ClassVar[tuple[str, ...]] = ("predict", "--text", "a new text")
    example_noun: ClassVar[str] = "text"  # what a score's `examples` are
    row_noun: ClassVar[str] = "row"  # what `Target.size` counts
    strong_weight: float = 1.0  # in an explanation, no smaller weight gets the full colour
    claims_noun: str = "texts"  # the answers that each have a confidence

    @property
    @abstractmethod
    def scores(self) -> list[Score]: ...

    @property
    @abstractmethod
    def fields(self) -> list[Field]: ...

    # Made from those

    @property
    def headline(self) -> Score:
        """It chooses the epoch, too."""
        return self.scores[0]

    @property
    def shown_scores(self) -> list[Score]:
        """The scores that tables show. JSON has them all."""
        return self.scores

    @property
    def compared(self) -> Score:
        """The one that `Task.difference` is in."""
        return self.headline

    @property
    def answer_keys(self) -> list[str]:
        return [field.key for field in self.fields if field.is_label]

    def columns(self, in_terminal: bool, for_threshold: bool = False) -> list[Column]:
        """Those that are always there, or those that a threshold adds."""
        found = ((field, field.terminal if in_terminal else field.file) for field in self.fields)
        return [
            column._replace(
                cell=field.text if column.cell is str else column.cell,
                is_number=float in (field.type, *get_args(field.type)),
            )
            for field, column in found
            if column and field.needs_threshold == for_threshold
        ]

    def result(self, metrics: Metrics) -> str:
        """The score in a line, to follow "Test" or "Validation"."""
        rows = counted(metrics["examples"], self.example_noun)
        line = f"{self.headline.title} {self.headline.of(metrics)} on {rows}"
        interval = self.headline.interval(metrics)
        return f"{line} ({interval})" if interval else line

    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        """For `rnn evaluate`."""
        others = [score for score in self.scores if score != self.headline and score.key in metrics]
        if line := ", ".join(f"{score.title} {score.of(metrics)}" for score in others):
            yield line[:1].upper() + line[1:]

    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        """`Task.difference` in words: its size and interval, and any lines of detail."""
        score = self.compared
        scale, style, unit = (100, "+.1f", " points") if score.is_share else (1, "+.4f", "")
        size, low, high = (
            format(scale * x, style) for x in (pair["difference"], *pair["interval"])
        )
        lines = []
        for title, sign in (("Gained", 1), ("Lost", -1)):
            changes = [e for e in pair.get("classes", [])[::sign] if e["f1_change"] * sign > 0]
            listed = [f"{shorten(e['label'], 40)} {100 * e['f1_change']:+.0f}" for e in changes]
            if listed:
                lines.append(f"{title} most, in points of F1: {', '.join(listed[:CHANGES_SHOWN])}")
        rows = counted(pair["examples"], self.row_noun)
        test = f"95% interval {low} to {high}, p = {pair['p_value']:.2g}"
        return f"{score.title} {size}{unit} on the same {rows} ({test})", lines

    # What a task may say in its own words

    @property
    def subject(self) -> str:
        """The model in a few words, such as "classifier of 3 classes"."""
        return self.model_noun

    def describe_lengths(self, lengths: np.ndarray, cut_share: float) -> str:
        """Of the training texts, in tokens."""
        median = counted(int(np.median(lengths)), "token")
        line = f"median {median}, longest {lengths.max():,}"
        if cut_share >= LEAST_CUT_SHOWN:
            line += f"; {cut_share:.1%} are cut (tokenizer.max_length)"
        return line

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        """Lines, each with a word for its title, for the summary before training."""
        return []

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        return iter(())

    def guessing(self, metrics: Metrics) -> tuple[str, bool] | None:
        """What a blind guess scores on these rows, and whether the model does better."""
        return None

    def comparison(self, metrics: Metrics) -> str:
        """The line after the score, which says what to hold it against."""
        guess = self.guessing(metrics)
        return f"Compare that with {guess[0]}." if guess else ""

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        """Such as what the model chose on held-out rows. A string may have several lines."""
        return iter(())

    def rivals(self, metrics: Metrics) -> dict[str, Metrics]:
        """The scores of simpler models on the same rows, by name."""
        return {found["model"]: found for key, found in metrics.items() if key.endswith("baseline")}

    def columns_to_label(self, label_columns: list[str]) -> list[str]:
        """Those that a person fills in, in a file from `--pick`."""
        return label_columns or ["label"]

    def pieces(self, prediction: dict[str, Any]) -> list[tuple[str, str | None]] | None:
        """The text with a note on some stretches of it, if the answer lies in the text."""
        return None

    def explained(self, prediction: dict[str, Any]) -> str:
        """What the signs of its words' weights mean."""
        return f"for (+) and against (-) {prediction['explained_label']}"

    def explained_score_title(self, label: str) -> str:
        return f"the log-odds of {label!r}"

    def answer_cell(self, text: str, answer: Any) -> str:
        """`Examples.answer`, as a cell that `rnn train --data` reads back."""
        return "|".join(answer) if isinstance(answer, list) else str(answer)

    def page_settings(self) -> dict[str, Any]:
        """What `GET /model` adds."""
        return {}

    def report(self, rows: Examples, answers: Any, explain: Explain) -> dict[str, Any]:
        """What its part of the report needs beside the metrics, such as the worst mistakes."""
        return {}


def largest_first(sizes: Counter[str]) -> str:
    """Names with their counts. Of many, those at either end."""
    named = [f"{shorten(name, 30)!r} ({count:,})" for name, count in sizes.most_common()]
    return ", ".join(named if len(named) <= NAMES_SHOWN else [*named[:2], "…", *named[-2:]])


def per_class_table(by_class: dict[str, dict[str, float]]) -> list[list[str]]:
    return [
        [name, *(f"{row[key]:.4f}" for key in ("precision", "recall", "f1")), f"{row['support']:,}"]
        for name, row in by_class.items()
    ]


def text_width(text: str) -> int:
    """In a terminal, where a Chinese character takes two cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
