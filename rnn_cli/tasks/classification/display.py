"""A classifier's results in words."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import counted, listing, shorten
from rnn_cli.tasks.display import (
    Column,
    Display,
    Explain,
    Field,
    Score,
    Table,
    largest_first,
    text_width,
)
from rnn_cli.tasks.scores import Metrics, described_difference, per_class_table

if TYPE_CHECKING:
    from rnn_cli.tasks.classification.base import ClassAnswers, Classification

ACCURACY = Score("accuracy", "accuracy")
MICRO_F1 = Score("micro_f1", "micro-F1")
MATRIX_CLASSES = 12
PAIRS_SHOWN = 10
MISTAKES_SHOWN = 8
IMBALANCE = 10
FEW_ROWS = 5
RAREST_CHECKED = 20


@dataclass(frozen=True)
class Mistake:
    true: tuple[str, ...]
    missed: list[str]
    added: list[str]
    label: str  # the one that the colours speak of
    probability: float
    pieces: list[tuple[str, float]]


@dataclass(frozen=True)
class ClassDisplay(Display):
    task: "Classification"

    template = "classification"
    model_noun = "classifier"

    @property
    def scores(self) -> list[Score]:
        return [ACCURACY, Score("macro_f1", "macro-F1"), MICRO_F1]

    @property
    def headline(self) -> Score:
        """Where a row may have several labels, exact matches say little."""
        return MICRO_F1 if self.task.multi_label else ACCURACY

    @property
    def answer_keys(self) -> list[str]:
        return ["labels" if self.task.multi_label else "label"]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        sizes = _class_sizes(rows)
        how_many = "any number for a text" if self.task.multi_label else "one for each text"
        return [("Classes", f"{len(sizes)}, {how_many}. Rows of each: {largest_first(sizes)}")]

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        """Misreadings come first, since they may be the cause of the others."""
        sizes = _class_sizes(rows)
        yield from _slips(sizes)
        commonest, most = sizes.most_common()[0]
        rarest, fewest = sizes.most_common()[-1]
        if not self.task.multi_label:
            yield from _joined_labels(sizes)
            if most >= IMBALANCE * fewest:
                yield (
                    f"Imbalanced classes: {listing([commonest])} has {most:,} rows and "
                    f"{listing([rarest])} {fewest:,}. Watch macro-F1, and consider "
                    "training.class_weights."
                )
        if small := [name for name, count in sizes.items() if count < FEW_ROWS]:
            yield (
                f"Too few rows to split and score well (under {FEW_ROWS}): {listing(small, 5)}. "
                "Each class keeps at least one for training."
            )

    def result(self, metrics: Metrics) -> str:
        low, high = metrics["accuracy_interval"]
        interval = f"95% interval {low:.4f} to {high:.4f}"
        if self.task.multi_label:
            interval = f"accuracy, with every label right, {metrics['accuracy']:.4f}; {interval}"
        texts = counted(metrics["examples"], "text")
        return f"{self.headline.title} {self.headline.of(metrics)} on {texts} ({interval})"

    def guessing(self, metrics: Metrics) -> tuple[str, bool]:
        supports = [row["support"] for row in metrics["per_class"].values()]
        # The micro-F1 of always giving one label. With one label a row, that is its accuracy.
        score = 2 * max(supports) / (metrics["examples"] + sum(supports))
        is_better = metrics["micro_f1"] > score + 1e-9
        return f"always guessing the commonest class ({score:.1%})", is_better

    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        yield (
            f"Loss {metrics['loss']:.4f}, macro-F1 {metrics['macro_f1']:.4f}, "
            f"calibration error {metrics['calibration_error']:.4f}"
        )
        if caveat := self.macro_f1_caveat(metrics):
            yield caveat
        yield Table(
            ("Class", "Precision", "Recall", "F1", "Rows"), per_class_table(metrics["per_class"])
        )
        matrix = metrics["confusion_matrix"]
        if matrix and len(matrix) <= MATRIX_CLASSES:
            names = [shorten(name, 14) for name in metrics["per_class"]]
            rows = [
                [name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)
            ]
            yield Table(("True \\ predicted", *names), rows, "Confusion matrix")
        elif matrix:
            rows = [[true, given, f"{n:,}"] for true, given, n in self.confusions(metrics)]
            title = "The commonest confusions (--json has the whole matrix)"
            yield Table(("True", "Predicted", "Rows"), rows[:PAIRS_SHOWN], title)

    def macro_f1_caveat(self, metrics: Metrics) -> str | None:
        if not (names := metrics.get("averaged_without_rows")):
            return None
        return (
            f"Macro-F1 averages in a 0 for {counted(len(names), 'class')} with predictions but no "
            f"rows here: {listing(names, 5)}."
        )

    def confusions(self, metrics: Metrics) -> list[tuple[str, str, int]]:
        """The true class, the predicted one and how often; the commonest first."""
        names = list(metrics["per_class"])
        pairs = [
            (names[true], names[predicted], count)
            for true, row in enumerate(metrics["confusion_matrix"] or [])
            for predicted, count in enumerate(row)
            if count and true != predicted
        ]
        return sorted(pairs, key=lambda pair: -pair[2])

    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        return described_difference("accuracy", pair)

    def terminal_columns(self) -> list[Column]:
        longest = max(map(text_width, self.task.names))
        width = 40 if self.task.multi_label else min(max(5, longest), 50)
        return [
            Column("Label", lambda prediction: ", ".join(_labels(prediction)), -width),
            Column("Probability", lambda prediction: ", ".join(_probabilities(prediction)), 11),
        ]

    def file_columns(self) -> list[Column]:
        return [
            Column(f"predicted_{self.answer_keys[0]}", lambda found: "|".join(_labels(found))),
            Column("probability", lambda found: "|".join(_probabilities(found))),
        ]

    def fields(self) -> dict[str, Field]:
        answer = Field(list[str], "Each label that applies.")
        return {
            self.answer_keys[0]: answer if self.task.multi_label else Field(str, "The likeliest."),
            "probabilities": Field(dict[str, float], "Of every label."),
            "confidence": Field(float, "Low for a close call, and for an unfamiliar text."),
            "unsure": Field(bool | None, "If the request or the server has a threshold."),
        }

    def page_settings(self) -> dict[str, Any]:
        return {"threshold": self.task.threshold if self.task.multi_label else None}

    def report(self, rows: Examples, answers: "ClassAnswers", explain: Explain) -> dict[str, Any]:
        """The surest wrong decisions: a label given wrongly or, in multi-label data, missed."""
        task = self.task
        probabilities = answers.probabilities
        truth = task.against(rows, probabilities).truth[:, : len(task.names)]
        decided = task.decide(probabilities)
        is_wrong = decided != truth if task.multi_label else decided & ~truth
        sureness = np.abs(truth - probabilities) * is_wrong
        mistakes = []
        for row in np.argsort(-sureness.max(axis=1), kind="stable")[:MISTAKES_SHOWN]:
            if not is_wrong[row].any():
                break
            column = int(sureness[row].argmax())
            mistake = Mistake(
                true=rows.labels[row],
                missed=[name for name in rows.labels[row] if name not in task.chosen(decided[row])],
                added=task.chosen(decided[row] & ~truth[row]),
                label=task.names[column],
                probability=probabilities[row, column],
                pieces=explain(rows.texts[row], task.names[column]),
            )
            mistakes.append(mistake)
        return {"mistakes": mistakes}

    def label_errors(self, metrics: Metrics) -> list[tuple[str, int, int, int]]:
        """Each label with its rows, and how often it was missed and wrongly added; worst first."""
        rows = [
            (name, row["support"], row["missed"], row["wrongly_added"])
            for name, row in metrics["per_class"].items()
            if row["missed"] or row["wrongly_added"]
        ]
        return sorted(rows, key=lambda row: -row[2] - row[3])


def _labels(prediction: dict[str, Any]) -> list[str]:
    return prediction["labels"] if "labels" in prediction else [prediction["label"]]


def _probabilities(prediction: dict[str, Any]) -> list[str]:
    return [f"{prediction['probabilities'][label]:.4f}" for label in _labels(prediction)]


def _class_sizes(rows: Examples) -> Counter[str]:
    return Counter(label for labels in rows.labels for label in labels)


def _slips(sizes: Counter[str]) -> Iterator[str]:
    letters = {name: re.sub(r"[\W_]", "", name.casefold()) or name for name in sizes}
    for rare, count in sizes.most_common()[: -RAREST_CHECKED - 1 : -1]:
        common = {letters[name]: name for name, n in sizes.items() if n >= FEW_ROWS * count}
        closeness = 0.8 if count < FEW_ROWS and not re.search(r"\d", rare) else 1
        for near in difflib.get_close_matches(letters[rare], common, 1, closeness):
            yield (
                f"The label {listing([rare])} ({counted(count, 'row')}) looks like "
                f"{listing([common[near]])}. If it is a slip, correct it in the file."
            )


def _joined_labels(sizes: Counter[str]) -> Iterator[str]:
    for name in sizes:
        mark = re.search(r"[|;,，、；#/+&]", name)
        if mark and name[: mark.start()].strip() in sizes and name[mark.end() :].strip("+#"):
            yield f"If {listing([name])} is several labels, set data.label_separator={mark[0]!r}."
            return
