"""A classifier's results in words."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import gives_labels_away, numbers_in
from rnn_cli.errors import counted, listing, set_option, shorten
from rnn_cli.tasks.classification.decisions import ClassAnswers, Decisions
from rnn_cli.tasks.classification.marking import Marked
from rnn_cli.tasks.display import (
    Column,
    Display,
    Explain,
    Field,
    Score,
    Table,
    interval_note,
    largest_first,
    text_width,
)
from rnn_cli.tasks.scores import Metrics, described_difference, per_class_table

ACCURACY = Score("accuracy", "accuracy")
MICRO_F1 = Score("micro_f1", "micro-F1")
MAE = Score("mae", "MAE", is_error=True)
MATRIX_CLASSES = 12
PAIRS_SHOWN = 10
MISTAKES_SHOWN = 8
IMBALANCE = 10
SMALLEST_USEFUL_CLASS = 5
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
    task: Decisions

    template = "classification"
    model_noun = "classifier"

    @property
    def subject(self) -> str:
        if self.task.multi_label:
            return f"classifier of {counted(len(self.task.names), 'label')}, several to a text"
        return f"classifier of {counted(len(self.task.names), 'class')}"

    @property
    def scores(self) -> list[Score]:
        scores = [ACCURACY, Score("macro_f1", "macro-F1"), MICRO_F1]
        return [*scores, MAE] if self.is_scale else scores

    @property
    def is_scale(self) -> bool:
        return not self.task.multi_label and numbers_in(self.task.names) is not None

    @property
    def headline(self) -> Score:
        """Where a row may have several labels, exact matches say little."""
        return MICRO_F1 if self.task.multi_label else ACCURACY

    @property
    def answer_keys(self) -> list[str]:
        return ["labels" if self.task.multi_label else "label"]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        sizes = rows.target.counts()
        line = str(len(self.task.names))
        if self.task.multi_label:
            line += ", of which a text may have several"
        if listed := largest_first(sizes):
            line += f". Rows of each: {listed}"
        lines = [("Classes", line)]
        if self.is_scale:
            lines.append(("Tip", "If these numbers are a scale, add --set data.task=regression."))
        return lines

    def decision_rules(self) -> Iterator[str]:
        if not self.task.multi_label:
            return
        own = sorted(self.task.own_thresholds.items(), key=lambda item: item[1])
        named = [f"{shorten(name, 30)!r} from {threshold:g}" for name, threshold in own[:5]]
        if len(own) > 5:
            named.append(f"{len(own) - 5} more that `rnn evaluate` lists")
        exceptions = f", but {', '.join(named)}" if own else ""
        yield f"A label is given from a probability of {self.task.threshold:g}{exceptions}."

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        """Misreadings come first, since they may be the cause of the others."""
        sizes = rows.target.counts()
        if not sizes:
            return
        yield from _slips(sizes)
        if gives_labels_away(rows.texts, rows.target.labels):
            yield (
                "Nearly every text holds its own label's name, which alone would give the score. "
                "If new texts will lack it, take it out, or read other columns (data.text)."
            )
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
        if small := [name for name, count in sizes.items() if count < SMALLEST_USEFUL_CLASS]:
            yield (
                f"Too few rows to split and score well (under {SMALLEST_USEFUL_CLASS}): "
                f"{listing(small, 5)}. Each class keeps at least one for training."
            )

    def result(self, metrics: Metrics) -> str:
        texts = counted(metrics["examples"], "text")
        line = f"{self.headline.title} {self.headline.of(metrics)} on {texts}"
        line += interval_note(*metrics[f"{self.headline.key}_interval"])
        if self.task.multi_label:
            line += f"; {metrics['accuracy']:.1%} of the texts have every label right"
        if "mae" in metrics:
            line += f"; on average {metrics['mae']:.2f} off"
        return line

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
        header = ["Class", "Precision", "Recall", "F1", "Rows"]
        rows = per_class_table(metrics["per_class"])
        if self.task.multi_label:
            header.append("Threshold")
            for row in rows:
                row.append(f"{self.task.own_thresholds.get(row[0], self.task.threshold):.3f}")
        yield Table(header, rows)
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
        if not (names := metrics["averaged_without_rows"]):
            return None
        return (
            f"Macro-F1 averages in a 0 for {counted(len(names), 'class')} with predictions but no "
            f"rows here: {listing(names, 5)}."
        )

    def confusions(self, metrics: Metrics) -> list[tuple[str, str, int]]:
        """The true class, the predicted one and how often; the commonest first."""
        names = list(metrics["per_class"])
        return [cell for cell in self.filled_cells(metrics, names) if cell[0] != cell[1]]

    def filled_cells(self, metrics: Metrics, names: Sequence[Any]) -> list[tuple[Any, Any, int]]:
        """Of the confusion matrix, the fullest first. With many classes, nearly all are empty."""
        matrix = np.array(metrics["confusion_matrix"] or [[]])
        cells = [(names[a], names[b], int(matrix[a, b])) for a, b in np.argwhere(matrix)]
        return sorted(cells, key=lambda cell: -cell[2])

    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        return described_difference("accuracy", pair)

    def terminal_columns(self) -> list[Column]:
        longest = max(map(text_width, self.task.names))
        if self.task.multi_label:  # any number of them, so each has its probability beside it
            return [Column("Labels and probabilities", _labels_with_probabilities, -50)]
        return [
            Column("Label", lambda prediction: prediction["label"], -min(max(5, longest), 50)),
            Column("Probability", lambda prediction: _probabilities(prediction)[0], 11),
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
            "confidence": Field(float, "The probability that the answer is right."),
            "reason": Field(str | None, "Why it is unsure."),
            "unsure": Field(bool | None, "If the request or the server has a threshold."),
        }

    def page_settings(self) -> dict[str, Any]:
        if not self.task.multi_label:
            return {}
        return {"threshold": self.task.threshold, "thresholds": self.task.own_thresholds}

    def report(self, rows: Examples, answers: ClassAnswers, explain: Explain) -> dict[str, Any]:
        """The surest wrong decisions: a label given wrongly or, in multi-label data, missed."""
        task = self.task
        probabilities = answers.probabilities
        truth = Marked.of(task, rows.target, probabilities).truth[:, : len(task.names)]
        decided = task.decide(probabilities)
        is_wrong = decided != truth if task.multi_label else decided & ~truth
        sureness = np.abs(truth - probabilities) * is_wrong
        mistakes = []
        for row in np.argsort(-sureness.max(axis=1), kind="stable")[:MISTAKES_SHOWN]:
            if not is_wrong[row].any():
                break
            column = int(sureness[row].argmax())
            mistake = Mistake(
                true=rows.target.labels[row],
                missed=[
                    name
                    for name in rows.target.labels[row]
                    if name not in task.chosen(decided[row])
                ],
                added=task.chosen(decided[row] & ~truth[row]),
                label=task.names[column],
                probability=probabilities[row, column],
                pieces=explain(row, task.names[column]),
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


def _labels_with_probabilities(prediction: dict[str, Any]) -> str:
    probabilities = prediction["probabilities"]
    labels = sorted(prediction["labels"], key=lambda label: -probabilities[label])
    return ", ".join(f"{label} {probabilities[label]:.2f}" for label in labels)


def _slips(sizes: Counter[str]) -> Iterator[str]:
    letters = {name: re.sub(r"[\W_]", "", name.casefold()) or name for name in sizes}
    for rare, count in sizes.most_common()[: -RAREST_CHECKED - 1 : -1]:
        common = {
            letters[name]: name for name, n in sizes.items() if n >= SMALLEST_USEFUL_CLASS * count
        }
        closeness = 0.8 if count < SMALLEST_USEFUL_CLASS and not re.search(r"\d", rare) else 1
        for near in difflib.get_close_matches(letters[rare], common, 1, closeness):
            yield (
                f"The label {listing([rare])} ({counted(count, 'row')}) looks like "
                f"{listing([common[near]])}. If it is a slip, correct it in the file."
            )


def _joined_labels(sizes: Counter[str]) -> Iterator[str]:
    for name in sizes:
        mark = re.search(r"[|;,，、；#/+&\n]", name) or re.search(" ", name)
        if mark and name[: mark.start()].strip() in sizes and name[mark.end() :].strip("+#"):
            option = set_option("data.label_separator", mark[0])
            yield f"If {listing([name])} is several labels, add: {option}"
            return
