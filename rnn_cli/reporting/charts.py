"""The geometry of the report's charts. `templates/charts.html` draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnn_cli.inference.thresholds import precision_curve
from rnn_cli.tasks.capabilities import ConfidenceOutcomes

# The plot's edges in a 340 × 215 view
LEFT = 60
RIGHT = 328
TOP = 10
BOTTOM = 178
HISTOGRAM_BARS = 36
CURVE_POINTS = 80


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    style: str  # a format spec for the ticks
    is_logarithmic: bool = False  # then its values are the exponents of 10

    @classmethod
    def covering(cls, title: str, values: Sequence[float], style: str, min_step: float) -> "Axis":
        """Build an axis that covers the values with about five round ticks."""
        low = min(values)
        high = max(values)
        rough = max((high - low) / 5, min_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step + 1e-9)
        last = math.ceil(high / step - 1e-9)
        return cls(title, [step * n for n in range(first, max(last, first + 1) + 1)], style)

    def label(self, tick: float) -> str:
        return format(10.0**tick if self.is_logarithmic else tick, self.style)

    def fraction_of(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    bars: list[tuple[float, float, float]] = field(default_factory=list)  # from, to, height
    dots: Sequence[Sequence[float]] = ()
    marker: tuple[str, float] | None = None  # a labelled upright line
    diagonal: bool = False
    note: str | None = None

    def pixel_x(self, value: float) -> float:
        return round(LEFT + self.x.fraction_of(value) * (RIGHT - LEFT), 1)

    def pixel_y(self, value: float) -> float:
        return round(BOTTOM - self.y.fraction_of(value) * (BOTTOM - TOP), 1)


def learning_curve(
    history: Sequence[dict[str, Any]], key: str, title: str, best_epoch: int
) -> Chart:
    """Build the chart of one metric over the epochs, for training and validation."""
    lines = {
        name: [(row["epoch"], row[column]) for row in history]
        for name, column in (("validation", f"val_{key}"), ("training", key))
        if history[0].get(column) is not None
    }
    values = [value for points in lines.values() for _, value in points]
    x = Axis.covering("epoch", [1, len(history)], ".0f", 1)
    y = Axis.covering(title, values, ".2f", 0.01)
    return Chart(title, x, y, lines, marker=("kept", best_epoch))


def coverage_plot(outcomes: ConfidenceOutcomes, noun: str) -> Chart | None:
    """Build the chart of precision against coverage, as the threshold falls."""
    is_correct = outcomes.is_correct
    _, precisions, accepted = precision_curve(outcomes)
    if not len(accepted):
        return None
    # The first few rows kept are noise, as a small bin is below.
    first = min(int(np.searchsorted(accepted, max(10, len(is_correct) / 50))), len(accepted) - 1)
    indices = np.unique(np.linspace(first, len(accepted) - 1, CURVE_POINTS).astype(int))
    points = list(zip(accepted[indices] / len(is_correct), precisions[indices], strict=True))
    x = Axis.covering(f"coverage: fraction of {noun}", [0, 1], ".0%", 0.05)
    y = Axis.covering("precision", [1, min(precisions[indices].min(), 0.99)], ".0%", 0.01)
    return Chart("Precision against coverage", x, y, {"": points})


def calibration_plot(bins: Sequence[dict[str, float]]) -> Chart:
    """Build the reliability diagram of accuracy against confidence."""
    # A bin of a few rows is noise, and would be the first thing that the eye sees.
    solid = [row for row in bins if row["count"] >= 10] or bins
    points = [(row["confidence"], row["accuracy"]) for row in solid]
    span = [1, *(value for point in points for value in point)]
    x, y = (
        Axis.covering(title, span, ".0%", 0.05)
        for title in ("stated probability", "fraction right")
    )
    return Chart("Calibration", x, y, {"": points}, diagonal=True)


def scatter_plot(title: str, x_title: str, points: Sequence[Sequence[float]]) -> Chart:
    """Build a scatter plot of predictions against true values, on equal axes."""
    values = [value for point in points for value in point]
    finest = (max(values) - min(values)) / 100 or 1
    x, y = (Axis.covering(name, values, ".4g", finest) for name in (x_title, "predicted value"))
    return Chart(title, x, y, dots=points, diagonal=True)


def length_histogram(lengths: np.ndarray, cut: int | None) -> Chart:
    """Build the histogram of text lengths. The last bar also holds the longest hundredth."""
    upper = np.quantile(lengths, 0.99)
    marked = cut is not None and cut <= lengths.max() and cut <= 3 * upper
    upper = max(upper, 1.1 * cut) if cut and marked else upper
    edges = np.arange(0, upper + 2, math.ceil((upper + 1) / HISTOGRAM_BARS))
    counts, _ = np.histogram(np.minimum(lengths, edges[-1]), edges)
    return Chart(
        "Length of the training texts",
        Axis.covering("tokens", [0, edges[-1]], ",.0f", 1),
        Axis.covering("texts", [0, counts.max()], ",.0f", 1),
        bars=list(zip(edges[:-1], edges[1:], counts, strict=True)),
        marker=(f"cut at {cut:,}", cut) if cut and marked else None,
        note=f"The last bar holds all the rest: {edges[-2]:,.0f} tokens and more."
        if lengths.max() > edges[-1]
        else None,
    )
