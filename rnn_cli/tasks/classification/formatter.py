"""Presents a classifier's results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import as_numeric_scale
from rnn_cli.errors import format_list, pluralize, shorten
from rnn_cli.tasks.classification.decisions import Decisions, DecodedClasses
from rnn_cli.tasks.classification.evaluation import ClassEvaluation
from rnn_cli.tasks.classification.warnings import label_warnings
from rnn_cli.tasks.formatter import (
    CONFIDENCE,
    UNSURE,
    Explain,
    ExplainedText,
    MetricSpec,
    OutputColumn,
    OutputTable,
    PredictionField,
    ResultFormatter,
    error_metric,
    format_counts,
    per_class_table,
    text_width,
)
from rnn_cli.tasks.scores import Metrics

ACCURACY = MetricSpec("accuracy", "accuracy")
MICRO_F1 = MetricSpec("micro_f1", "micro-F1")
MAE = error_metric("mae", "MAE")
REASON = PredictionField(
    "reason", str | None, "Why it is unsure.", file=OutputColumn("reason"), needs_threshold=True
)
MATRIX_CLASSES = 12
PAIRS_SHOWN = 10
MISTAKES_SHOWN = 8


@dataclass(frozen=True)
class Mistake:
    true: tuple[str, ...]
    missed: list[str]
    added: list[str]
    label: str  # the one that the colours speak of
    probability: float
    pieces: ExplainedText


@dataclass(frozen=True)
class ClassFormatter(ResultFormatter):
    task: Decisions

    templates = Path(__file__).parent
    model_noun = "classifier"

    @property
    def subject(self) -> str:
        if self.task.multi_label:
            return f"classifier of {pluralize(len(self.task.names), 'label')}, several to a text"
        return f"classifier of {pluralize(len(self.task.names), 'class')}"

    @property
    def metric_specs(self) -> list[MetricSpec]:
        scores = [ACCURACY, MetricSpec("macro_f1", "macro-F1"), MICRO_F1]
        return [*scores, MAE] if self.is_scale else scores

    @property
    def shown_metrics(self) -> list[MetricSpec]:
        """The metrics without micro-F1 where it equals accuracy."""
        return [score for score in self.metric_specs if self.task.multi_label or score != MICRO_F1]

    @property
    def is_scale(self) -> bool:
        return not self.task.multi_label and as_numeric_scale(self.task.names) is not None

    @property
    def primary_metric(self) -> MetricSpec:
        """Micro-F1 where a row may have several labels, and otherwise accuracy."""
        return MICRO_F1 if self.task.multi_label else ACCURACY

    @property
    def comparison_metric(self) -> MetricSpec:
        return ACCURACY

    @property
    def fields(self) -> list[PredictionField]:
        """The keys of a prediction: its label or labels, probabilities and confidence."""
        width = min(max([5, *map(text_width, self.task.names)]), 50)
        label_field = PredictionField(
            "label",
            str,
            "The likeliest.",
            OutputColumn("Label", width=-width),
            OutputColumn("predicted_label"),
        )
        terminal_column: OutputColumn | None = OutputColumn("Probability", _probabilities, 11)
        if self.task.multi_label:  # any number of them, so each has its probability beside it
            in_terminal = OutputColumn("Labels and probabilities", _labels_with_probabilities, -50)
            in_file = OutputColumn(
                "predicted_labels", lambda prediction: "|".join(prediction["labels"])
            )
            label_field = PredictionField(
                "labels", list[str], "Each label that applies.", in_terminal, in_file
            )
            terminal_column = None
        file_column = OutputColumn("probability", _probabilities)
        probabilities = PredictionField(
            "probabilities", dict[str, float], "Of every label.", terminal_column, file_column
        )
        return [label_field._replace(is_label=True), probabilities, CONFIDENCE, UNSURE, REASON]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        """Describe the number of classes and the rows of each."""
        sizes = rows.target.counts()
        line = str(len(self.task.names))
        if self.task.multi_label:
            line += ", of which a text may have several"
        if listed := format_counts(sizes):
            line += f". Rows of each: {listed}"
        lines = [("Classes", line)]
        if self.is_scale:
            lines.append(("Tip", "If these numbers are a scale, add --set data.task=regression."))
        return lines

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        """Yield a line with a multi-label model's thresholds."""
        if not self.task.multi_label:
            return
        thresholds = sorted(self.task.own_thresholds.items(), key=lambda item: item[1])
        named = [f"{shorten(name, 30)!r} from {threshold:g}" for name, threshold in thresholds[:5]]
        if len(thresholds) > 5:
            named.append(f"{len(thresholds) - 5} more that `rnn evaluate` lists")
        exceptions = f", but {', '.join(named)}" if thresholds else ""
        yield f"A label is given from a probability of {self.task.threshold:g}{exceptions}."

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        return label_warnings(rows)

    def format_result(self, metrics: Metrics) -> str:
        line = super().format_result(metrics)
        if self.task.multi_label:
            line += f"; {metrics['accuracy']:.1%} of the texts have every label right"
        if "mae" in metrics:
            line += f"; on average {metrics['mae']:.2f} off"
        return line

    def chance_level(self, metrics: Metrics) -> tuple[str, bool]:
        supports = [row["support"] for row in metrics["per_class"].values()]
        # The micro-F1 of always giving one label. With one label a row, that is its accuracy.
        score = 2 * max(supports) / (metrics["examples"] + sum(supports))
        is_better = metrics["micro_f1"] > score + 1e-9
        return f"always guessing the commonest class ({score:.1%})", is_better

    def details(self, metrics: Metrics) -> Iterator[str | OutputTable]:
        """Yield the loss, the per-class table, and the confusion matrix or its largest cells."""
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
        yield OutputTable(header, rows)
        matrix = metrics["confusion_matrix"]
        if matrix and len(matrix) <= MATRIX_CLASSES:
            names = [shorten(name, 14) for name in metrics["per_class"]]
            rows = [
                [name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)
            ]
            yield OutputTable(("True \\ predicted", *names), rows, "Confusion matrix")
        elif matrix:
            rows = [[true, predicted, f"{n:,}"] for true, predicted, n in self.confusions(metrics)]
            title = "The commonest confusions (--json has the whole matrix)"
            yield OutputTable(("True", "Predicted", "Rows"), rows[:PAIRS_SHOWN], title)

    def macro_f1_caveat(self, metrics: Metrics) -> str | None:
        if not (names := metrics["averaged_without_rows"]):
            return None
        return (
            f"Macro-F1 averages in a 0 for {pluralize(len(names), 'class')} with predictions but "
            f"no rows here: {format_list(names, 5)}."
        )

    def confusions(self, metrics: Metrics) -> list[tuple[str, str, int]]:
        """Return each mistake's true class, predicted class and count, the commonest first."""
        names = list(metrics["per_class"])
        return [cell for cell in self.nonzero_cells(metrics, names) if cell[0] != cell[1]]

    def nonzero_cells(self, metrics: Metrics, names: Sequence[Any]) -> list[tuple[Any, Any, int]]:
        """Return the confusion matrix's nonzero cells, the largest first."""
        matrix = np.array(metrics["confusion_matrix"] or [[]])
        cells = [(names[a], names[b], int(matrix[a, b])) for a, b in np.argwhere(matrix)]
        return sorted(cells, key=lambda cell: -cell[2])

    def page_settings(self) -> dict[str, Any]:
        if not self.task.multi_label:
            return {}
        return {"threshold": self.task.threshold, "thresholds": self.task.own_thresholds}

    def report_data(
        self, rows: Examples, decoded: DecodedClasses, explain: Explain
    ) -> dict[str, Any]:
        """Return the most confident mistakes, each with an explanation."""
        task = self.task
        probabilities = decoded.probabilities
        y_true = ClassEvaluation.from_decoded(task, rows.target, decoded).y_true
        y_true = y_true[:, : len(task.names)]
        decided = task.y_pred(decoded)
        is_wrong = decided != y_true if task.multi_label else decided & ~y_true
        error = np.abs(y_true - probabilities) * is_wrong
        mistakes = []
        for row in np.argsort(-error.max(axis=1), kind="stable")[:MISTAKES_SHOWN]:
            if not is_wrong[row].any():
                break
            column = int(error[row].argmax())
            mistake = Mistake(
                true=rows.target.labels[row],
                missed=[
                    name
                    for name in rows.target.labels[row]
                    if name not in task.selected_names(decided[row])
                ],
                added=task.selected_names(decided[row] & ~y_true[row]),
                label=task.names[column],
                probability=probabilities[row, column],
                pieces=explain(row, task.names[column]),
            )
            mistakes.append(mistake)
        return {"mistakes": mistakes}

    def label_errors(self, metrics: Metrics) -> list[tuple[str, int, int, int]]:
        """Return each label's support, false negatives and false positives, the worst first."""
        rows = [
            (name, row["support"], row["missed"], row["wrongly_added"])
            for name, row in metrics["per_class"].items()
            if row["missed"] or row["wrongly_added"]
        ]
        return sorted(rows, key=lambda row: -row[2] - row[3])


def _probabilities(prediction: dict[str, Any]) -> str:
    labels = prediction["labels"] if "labels" in prediction else [prediction["label"]]
    return "|".join(f"{prediction['probabilities'][label]:.4f}" for label in labels if label)


def _labels_with_probabilities(prediction: dict[str, Any]) -> str:
    probabilities = prediction["probabilities"]
    labels = sorted(prediction["labels"], key=lambda label: -probabilities[label])
    return ", ".join(f"{label} {probabilities[label]:.2f}" for label in labels)
