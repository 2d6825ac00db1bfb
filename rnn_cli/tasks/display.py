"""How a task's results read. The terminal, the report and the page lay out what this gives."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rnn_cli.data.examples import Examples
from rnn_cli.errors import shorten
from rnn_cli.tasks.scores import Metrics

TEMPLATES = Path(__file__).parent / "templates"
NAMES_SHOWN = 6

# For a row's number and a label: the row in pieces, each with its weight for that label.
Explain = Callable[[int, str], list[tuple[str, float]]]


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""


class Score(NamedTuple):
    key: str  # in the metrics
    title: str
    is_error: bool = False  # so that lower is better, and it is in the labels' own unit

    @property
    def heading(self) -> str:
        return self.title[:1].upper() + self.title[1:]

    def of(self, metrics: Metrics) -> str:
        value = metrics.get(self.key)
        return "-" if value is None else f"{value:.4f}"

    def merit(self, metrics: Metrics) -> float:
        """The score, turned so that higher is better."""
        if (value := metrics.get(self.key)) is None:
            return -math.inf if self.is_error else 0
        return -value if self.is_error else value


class Column(NamedTuple):
    """Of predictions in a terminal or a CSV file."""

    title: str
    cell: Callable[[dict[str, Any]], str]
    width: int = 0  # in a terminal. Negative: set left
    is_last: bool = False  # in a file, where programs may count on the places of the others


class Field(NamedTuple):
    """Of a prediction, for the server's OpenAPI description."""

    type: Any
    description: str


class Display(ABC):
    # templates/ has NAME.html for the report, NAME.js for the page and NAME.md for the model card.
    template: ClassVar[str]
    model_noun: ClassVar[str]  # such as "classifier"
    example_command: ClassVar = ("predict", "--text", "a new text")  # to try after a training

    @property
    def strong_weight(self) -> float:
        """In an explanation, no smaller weight gets the full colour."""
        return 1.0

    @property
    def claims_noun(self) -> str:
        """The answers that each have a confidence."""
        return "texts"

    @property
    def subject(self) -> str:
        """The model in a few words, such as "classifier of 3 classes"."""
        return self.model_noun

    @property
    @abstractmethod
    def scores(self) -> list[Score]:
        """Those for tables and `--fail-under`."""

    @property
    @abstractmethod
    def headline(self) -> Score: ...

    @property
    @abstractmethod
    def answer_keys(self) -> list[str]:
        """Where a prediction holds its answer. A row of data holds its label under the same."""

    @abstractmethod
    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        """Lines, each with a word for its title, for the summary before training."""

    def decision_rules(self) -> Iterator[str]:
        """What a trained model chose on held-out rows, if a user should know of it."""
        return iter(())

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        return iter(())

    @abstractmethod
    def result(self, metrics: Metrics) -> str:
        """The score in a line, to follow "Test" or "Validation"."""

    @abstractmethod
    def guessing(self, metrics: Metrics) -> tuple[str, bool]:
        """What a blind guess scores on these rows, and whether the model does better."""

    def comparison(self, metrics: Metrics) -> str:
        """The line after the score, which says what to hold it against."""
        guess, _ = self.guessing(metrics)
        return f"Compare that with {guess}."

    @abstractmethod
    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        """For `rnn evaluate`."""

    def rivals(self, metrics: Metrics) -> dict[str, Metrics]:
        """The scores of simpler models on the same rows, by name."""
        return {found["model"]: found for key, found in metrics.items() if key.endswith("baseline")}

    @abstractmethod
    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        """`Task.difference` in words: its size and interval, and any lines of detail."""

    @abstractmethod
    def terminal_columns(self) -> list[Column]: ...

    @abstractmethod
    def file_columns(self) -> list[Column]: ...

    def unsure_columns(self, in_terminal: bool) -> list[Column]:
        """Where there is a threshold."""
        confidence = Column("confidence", lambda found: f"{found['confidence']:.4f}", 10)
        if in_terminal:
            note = Column("", lambda f: f"unsure: {f['reason']}" if f["unsure"] else "", -35)
            return [confidence._replace(title="Confidence"), note]
        unsure = Column("unsure", lambda found: "true" if found["unsure"] else "false")
        return [
            confidence,
            unsure,
            Column("reason", lambda found: found.get("reason", ""), is_last=True),
        ]

    def columns_to_label(self, trained_columns: Sequence[Any]) -> list[str]:
        """Those that a person fills in, in a file from `--pick`."""
        labels = (trained_columns or ["label"])[-1]
        return [labels] if isinstance(labels, str) else list(labels)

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

    @abstractmethod
    def fields(self) -> dict[str, Field]: ...

    def page_settings(self) -> dict[str, Any]:
        """What `GET /model` adds."""
        return {}

    @abstractmethod
    def report(self, rows: Examples, answers: Any, explain: Explain) -> dict[str, Any]:
        """What its part of the report needs beside the metrics, such as the worst mistakes."""


def interval_note(low: float, high: float) -> str:
    """Resampling rows that are all right gives an interval of no width, which proves nothing."""
    return f" (95% interval {low:.4f} to {high:.4f})" if low < high else ""


def largest_first(sizes: Counter[str]) -> str:
    """Names with their counts. Of many, those at either end."""
    named = [f"{shorten(name, 30)!r} ({count:,})" for name, count in sizes.most_common()]
    return ", ".join(named if len(named) <= NAMES_SHOWN else [*named[:2], "…", *named[-2:]])


def text_width(text: str) -> int:
    """In a terminal, where a Chinese character takes two cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
