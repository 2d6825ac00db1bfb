"""The scale that a regression is trained on, and the prediction interval of each text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.features.model_inputs import OODSignals

MAX_SKEW = 2.0  # past this, a few huge values would decide the whole fit
OUTSIDE = 0.05  # of the rows, on each side of a range
MIN_WIDENING = 0.1  # in the logarithm of a range's width, for a text that is wholly unfamiliar


class DecodedRatings(NamedTuple):
    """Each is (texts,)."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    known_share: np.ndarray  # of the text's words


@dataclass(frozen=True)
class TargetScaler:
    """Converts between the labels' own unit and standard units, with mean 0 and deviation 1.

    Skewed labels, such as prices, are transformed to the logarithm of their distance from `origin`.
    """

    lowest: float  # of the training rows. No prediction lies outside
    highest: float
    average: float
    tail: int = 0  # 1 if a long one runs upwards, and -1 if downwards
    origin: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Fit the mean and deviation, after a logarithm if the values are very skewed."""
        summary = (float(values.min()), float(values.max()), float(values.mean()))
        skew = np.mean(((values - values.mean()) / values.std()) ** 3)
        tail = int(np.sign(skew)) if abs(skew) > MAX_SKEW else 0
        origin = 0.0
        if tail:
            near_end = (tail * values).min()
            distances = tail * values - near_end
            origin = float(tail * (near_end - np.quantile(distances[distances > 0], 0.1)))
        evened = cls(*summary, tail, origin).transform(values)
        return cls(*summary, tail, origin, float(evened.mean()), float(evened.std()))

    def transform(self, values: np.ndarray) -> np.ndarray:
        if self.tail:
            values = np.clip(values, self.lowest, self.highest)
            values = self.tail * np.log(self.tail * (values - self.origin))
        return (values - self.centre) / self.spread

    def inverse_transform(self, standard: Any, may_exceed: bool = False) -> Any:
        values = standard * self.spread + self.centre
        if self.tail:
            values = self.origin + self.tail * np.exp(np.minimum(self.tail * values, 80))
        return values if may_exceed else np.clip(values, self.lowest, self.highest)


@dataclass(frozen=True)
class IntervalModel:
    """Prediction intervals in standard units. Unfitted, they are as wide as the labels' spread."""

    weights: Sequence[float] = (0.0, 0.0, MIN_WIDENING, MIN_WIDENING)  # of `_signals`
    below: float = 1.645
    above: float = 1.645

    @classmethod
    def fit(cls, predicted: np.ndarray, y_true: np.ndarray, ood_signals: OODSignals) -> Self:
        """Fit how the residuals' size depends on the signals, then their conformal quantiles."""
        from scipy.optimize import minimize

        signals = np.column_stack([*_signals(predicted, ood_signals), np.ones(len(predicted))])
        residuals = y_true - predicted

        def nll(weights: np.ndarray) -> float:  # under a Laplace distribution
            widths = signals @ weights
            prior = ((weights[:-1] / [0.2, 0.2, 0.5, 0.5]) ** 2).sum() / 2
            return (widths + np.abs(residuals) * np.exp(-widths)).sum() + prior

        bounds = [(-1, 1), (-1, 1), (MIN_WIDENING, 3), (MIN_WIDENING, 3), (-10, 10)]
        weights = minimize(nll, [*cls().weights, 0], bounds=bounds).x[:-1]
        relative = residuals * np.exp(-signals[:, :-1] @ weights)
        return cls(weights.tolist(), _conformal_quantile(-relative), _conformal_quantile(relative))

    def predict(self, predicted: Any, ood_signals: OODSignals) -> tuple[Any, Any]:
        pairs = zip(self.weights, _signals(predicted, ood_signals), strict=True)
        width = np.exp(sum(weight * signal for weight, signal in pairs))
        return predicted - self.below * width, predicted + self.above * width


def _signals(predicted: Any, ood_signals: OODSignals) -> list[Any]:
    """Return what a residual's size may depend on: the predicted value and the OOD signals."""
    clipped = np.clip(predicted, -2, 2)
    return [clipped, clipped * clipped, 1 - ood_signals.known_share, 1 - ood_signals.similarity]


def _conformal_quantile(residuals: np.ndarray) -> float:
    """Return the residual that a new row exceeds with a probability of `OUTSIDE`."""
    rank = math.ceil((1 - OUTSIDE) * (len(residuals) + 1))
    if rank > len(residuals):  # too few rows to tell, so err on the wide side
        return float(max(residuals.max(), 2.5 * np.sqrt(np.mean(residuals**2))))
    return max(float(np.sort(residuals)[rank - 1]), 0.0)
