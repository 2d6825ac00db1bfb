"""Presents a regression's results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.formatter import (
    Explain,
    ExplainedText,
    MetricSpec,
    OutputColumn,
    OutputTable,
    PredictionField,
    ResultFormatter,
    error_metric,
)
from rnn_cli.tasks.regression.intervals import DecodedRatings, TargetScaler
from rnn_cli.tasks.scores import Metrics

PEARSON = MetricSpec("pearson", "Pearson's r", is_fraction=False)
ERRORS_SHOWN = 8
POINTS_DRAWN = 1_000


class ShownError(NamedTuple):
    true: str
    value: str
    low: str
    high: str
    pieces: ExplainedText


@dataclass(frozen=True)
class RatingFormatter(ResultFormatter):
    scale: TargetScaler

    templates = Path(__file__).parent
    model_noun = "rating model"

    @property
    def strong_weight(self) -> float:  # type: ignore[override]
        """Half a standard deviation, up from the middle of the labels."""
        middle, above = self.scale.inverse_transform(np.array([0, 0.5]), may_exceed=True)
        return float(above - middle)

    @property
    def metric_specs(self) -> list[MetricSpec]:
        errors = [error_metric("mae", "MAE"), error_metric("rmse", "RMSE")]
        ranking = [PEARSON, MetricSpec("spearman", "Spearman's ρ"), MetricSpec("r2", "R²")]
        return [*errors, *ranking, MetricSpec("interval_coverage", "range coverage")]

    @property
    def primary_metric(self) -> MetricSpec:
        return PEARSON

    @property
    def fields(self) -> list[PredictionField]:
        """The keys of a prediction: its value, its 90% interval and its fraction of known words."""
        width = max(
            len(self.format_number(self.scale.lowest)),
            len(self.format_number(self.scale.highest)),
            5,
        )

        def as_range(prediction: dict[str, Any]) -> str:
            if not prediction["known_share"]:
                return "no known word"
            return " to ".join(self.format_number(prediction[end]) for end in ("low", "high"))

        def file_column(title: str, key: str) -> OutputColumn:
            return OutputColumn(
                title, lambda prediction: f"{prediction[key]:z.{self.decimals + 2}f}"
            )

        value = OutputColumn(
            "Value", lambda prediction: self.format_number(prediction["value"]), width
        )
        interval = OutputColumn("90% range", as_range, 2 * width + 4)
        return [
            PredictionField(
                "value",
                float,
                "The best guess.",
                value,
                file_column("predicted_value", "value"),
                True,
            ),
            PredictionField(
                "low",
                float,
                "Nine in ten true values lie from here to `high`.",
                interval,
                file_column("low", "low"),
            ),
            PredictionField(
                "high", float, "The other end of that range.", None, file_column("high", "high")
            ),
            PredictionField(
                "known_share", float, "Of its words. At 0 it is a blind guess, with no promise."
            ),
        ]

    @property
    def decimals(self) -> int:
        """The decimals that show hundreds of steps on the scale, or thousands if it is skewed."""
        scale = self.scale
        step = (scale.highest - scale.lowest) / (10_000 if scale.tail else 100)
        return max(math.ceil(-math.log10(step)), 0)

    def format_number(self, value: float, thousands: str = ",") -> str:
        return f"{value:z{thousands}.{self.decimals}f}"

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        low, median, high = map(self.format_number, np.quantile(rows.target.values, [0, 0.5, 1]))
        line = f"from {low} to {high}, median {median}"
        if self.scale.tail:
            line += ". A few lie far out, so training uses a logarithmic scale"
        return [("Labels", line)]

    def format_result(self, metrics: Metrics) -> str:
        return (
            f"{super().format_result(metrics)}; on average {self.format_number(metrics['mae'])} off"
        )

    def chance_level(self, metrics: Metrics) -> tuple[str, bool]:
        guess = metrics["guessing_the_mean"]["mae"]
        is_better = metrics["mae"] < guess
        return f"always guessing the mean (on average {self.format_number(guess)} off)", is_better

    def details(self, metrics: Metrics) -> Iterator[str | OutputTable]:
        yield (
            f"The 90% ranges hold {metrics['interval_coverage']:.1%} of the true values, and are "
            f"{self.format_number(metrics['interval_width'])} wide on average."
        )

    def baseline_metrics(self, metrics: Metrics) -> dict[str, Metrics]:
        return super().baseline_metrics(metrics) | {"Always the mean": metrics["guessing_the_mean"]}

    def format_comparison(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        size, _ = super().format_comparison(pair)
        return size, [f"The mean absolute error changes by {pair['mae_difference']:+.4g}."]

    def explanation_legend(self, prediction: dict[str, Any]) -> str:
        return "raised (+) and lowered (-) the number"

    def explained_score_title(self, label: str) -> str:
        return "the predicted number"

    def label_cell(self, text: str, label: Any) -> str:
        return np.format_float_positional(round(label, self.decimals + 2), trim="-")

    def page_settings(self) -> dict[str, Any]:
        scale = self.scale
        return {"lowest": scale.lowest, "highest": scale.highest, "decimals": self.decimals}

    def report_data(
        self, rows: Examples, decoded: DecodedRatings, explain: Explain
    ) -> dict[str, Any]:
        """Return the largest errors with their explanations, and points for a scatter plot."""
        y_true = np.array(rows.target.values)
        misses = []
        for row in np.argsort(-np.abs(y_true - decoded.value), kind="stable")[:ERRORS_SHOWN]:
            shown = (y_true, decoded.value, decoded.low, decoded.high)
            true, value, low, high = (self.format_number(numbers[row]) for numbers in shown)
            misses.append(ShownError(true, value, low, high, explain(row, "value")))
        points = np.column_stack([y_true, decoded.value])[:: len(y_true) // POINTS_DRAWN + 1]
        return {"misses": misses, "points": points.tolist()}
