"""A regression's results in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.display import Column, Display, Explain, Field, Score, Table, error_score
from rnn_cli.tasks.regression.ranges import Ratings, Scale
from rnn_cli.tasks.scores import Metrics

PEARSON = Score("pearson", "Pearson's r", is_share=False)
MISSES_SHOWN = 8
POINTS_DRAWN = 1_000


class Miss(NamedTuple):
    true: str
    value: str
    low: str
    high: str
    pieces: list[tuple[str, float]]


@dataclass(frozen=True)
class RatingDisplay(Display):
    scale: Scale

    templates = Path(__file__).parent
    model_noun = "rating model"

    @property
    def strong_weight(self) -> float:  # type: ignore[override]
        """Half a standard deviation, up from the middle of the labels."""
        middle, above = self.scale.original(np.array([0, 0.5]), may_exceed=True)
        return float(above - middle)

    @property
    def scores(self) -> list[Score]:
        errors = [error_score("mae", "MAE"), error_score("rmse", "RMSE")]
        ranking = [PEARSON, Score("spearman", "Spearman's ρ"), Score("r2", "R²")]
        return [*errors, *ranking, Score("interval_coverage", "range coverage")]

    @property
    def headline(self) -> Score:
        return PEARSON

    @property
    def fields(self) -> list[Field]:
        width = max(len(self.number(self.scale.lowest)), len(self.number(self.scale.highest)), 5)

        def as_range(found: dict[str, Any]) -> str:
            if not found["known_share"]:
                return "no known word"
            return f"{self.number(found['low'])} to {self.number(found['high'])}"

        def written(title: str, key: str) -> Column:
            return Column(title, lambda found: f"{found[key]:z.{self.decimals + 2}f}")

        value = Column("Value", lambda found: self.number(found["value"]), width)
        reach = Column("90% range", as_range, 2 * width + 4)
        return [
            Field(
                "value", float, "The best guess.", value, written("predicted_value", "value"), True
            ),
            Field(
                "low",
                float,
                "Nine in ten true values lie from here to `high`.",
                reach,
                written("low", "low"),
            ),
            Field("high", float, "The other end of that range.", None, written("high", "high")),
            Field("known_share", float, "Of its words. At 0 it is a blind guess, with no promise."),
        ]

    @property
    def decimals(self) -> int:
        """Enough to part the scale into some hundreds of steps, or thousands if it is skewed."""
        scale = self.scale
        step = (scale.highest - scale.lowest) / (10_000 if scale.tail else 100)
        return max(math.ceil(-math.log10(step)), 0)

    def number(self, value: float, thousands: str = ",") -> str:
        return f"{value:z{thousands}.{self.decimals}f}"

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        low, median, high = map(self.number, np.quantile(rows.target.values, [0, 0.5, 1]))
        line = f"from {low} to {high}, median {median}"
        if self.scale.tail:
            line += ". A few lie far out, so they are learnt on a logarithmic scale"
        return [("Labels", line)]

    def result(self, metrics: Metrics) -> str:
        return f"{super().result(metrics)}; on average {self.number(metrics['mae'])} off"

    def guessing(self, metrics: Metrics) -> tuple[str, bool]:
        guess = metrics["guessing_the_mean"]["mae"]
        is_better = metrics["mae"] < guess
        return f"always guessing the mean (on average {self.number(guess)} off)", is_better

    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        yield (
            f"The 90% ranges hold {metrics['interval_coverage']:.1%} of the true values, and are "
            f"{self.number(metrics['interval_width'])} wide on average."
        )

    def rivals(self, metrics: Metrics) -> dict[str, Metrics]:
        return super().rivals(metrics) | {"Always the mean": metrics["guessing_the_mean"]}

    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        size, _ = super().difference(pair)
        return size, [f"The mean absolute error changes by {pair['mae_difference']:+.4g}."]

    def explained(self, prediction: dict[str, Any]) -> str:
        return "raised (+) and lowered (-) the number"

    def explained_score_title(self, label: str) -> str:
        return "the predicted number"

    def answer_cell(self, text: str, answer: Any) -> str:
        return np.format_float_positional(round(answer, self.decimals + 2), trim="-")

    def page_settings(self) -> dict[str, Any]:
        scale = self.scale
        return {"lowest": scale.lowest, "highest": scale.highest, "decimals": self.decimals}

    def report(self, rows: Examples, answers: Ratings, explain: Explain) -> dict[str, Any]:
        truth = np.array(rows.target.values)
        misses = []
        for row in np.argsort(-np.abs(truth - answers.value), kind="stable")[:MISSES_SHOWN]:
            shown = (truth, answers.value, answers.low, answers.high)
            true, value, low, high = (self.number(numbers[row]) for numbers in shown)
            misses.append(Miss(true, value, low, high, explain(row, "value")))
        points = np.column_stack([truth, answers.value])[:: len(truth) // POINTS_DRAWN + 1]
        return {"misses": misses, "points": points.tolist()}
