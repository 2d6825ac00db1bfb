"""The scale that a regression learns on, and the range around each of its answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.features.model_inputs import Familiarity

MOST_SKEW = 2.0  # past this, a few huge values would decide the whole fit
OUTSIDE = 0.05  # of the rows, on each side of a range
LEAST_WIDENING = 0.1  # in the logarithm of a range's width, for a text that is wholly unfamiliar


class Ratings(NamedTuple):
    """Each is (texts,)."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    known_share: np.ndarray  # of the text's words


@dataclass(frozen=True)
class Scale:
    """Between the labels' own unit and standard units, which have a mean of 0 and a spread of 1.

    Skewed labels, such as prices, are learnt as the logarithm of their distance from `origin`.
    """

    lowest: float  # of the training rows. No answer lies outside
    highest: float
    average: float
    tail: int = 0  # 1 if a long one runs upwards, and -1 if downwards
    origin: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        summary = (float(values.min()), float(values.max()), float(values.mean()))
        skew = np.mean(((values - values.mean()) / values.std()) ** 3)
        tail = int(np.sign(skew)) if abs(skew) > MOST_SKEW else 0
        origin = 0.0
        if tail:
            near_end = (tail * values).min()
            distances = tail * values - near_end
            origin = float(tail * (near_end - np.quantile(distances[distances > 0], 0.1)))
        evened = cls(*summary, tail, origin).standard(values)
        return cls(*summary, tail, origin, float(evened.mean()), float(evened.std()))

    def standard(self, values: np.ndarray) -> np.ndarray:
        if self.tail:
            values = np.clip(values, self.lowest, self.highest)
            values = self.tail * np.log(self.tail * (values - self.origin))
        return (values - self.centre) / self.spread

    def original(self, standard: Any, may_exceed: bool = False) -> Any:
        values = standard * self.spread + self.centre
        if self.tail:
            values = self.origin + self.tail * np.exp(np.minimum(self.tail * values, 80))
        return values if may_exceed else np.clip(values, self.lowest, self.highest)


@dataclass(frozen=True)
class Ranges:
    """In standard units. Until it is fitted, a range is as wide as the labels' own spread."""

    weights: Sequence[float] = (0.0, 0.0, LEAST_WIDENING, LEAST_WIDENING)  # of `_signs`
    below: float = 1.645
    above: float = 1.645

    @classmethod
    def fit(cls, guess: np.ndarray, truth: np.ndarray, familiarity: Familiarity) -> Self:
        """From held-out rows: first what makes a miss larger, then how far the range must reach."""
        from scipy.optimize import minimize

        signs = np.column_stack([*_signs(guess, familiarity), np.ones(len(guess))])
        misses = truth - guess

        def surprise(weights: np.ndarray) -> float:  # under a Laplace distribution
            widths = signs @ weights
            prior = ((weights[:-1] / [0.2, 0.2, 0.5, 0.5]) ** 2).sum() / 2
            return (widths + np.abs(misses) * np.exp(-widths)).sum() + prior

        bounds = [(-1, 1), (-1, 1), (LEAST_WIDENING, 3), (LEAST_WIDENING, 3), (-10, 10)]
        weights = minimize(surprise, [*cls().weights, 0], bounds=bounds).x[:-1]
        relative = misses * np.exp(-signs[:, :-1] @ weights)
        return cls(weights.tolist(), _reach(-relative), _reach(relative))

    def around(self, guess: Any, familiarity: Familiarity) -> tuple[Any, Any]:
        pairs = zip(self.weights, _signs(guess, familiarity), strict=True)
        width = np.exp(sum(weight * sign for weight, sign in pairs))
        return guess - self.below * width, guess + self.above * width


def _signs(guess: Any, familiarity: Familiarity) -> list[Any]:
    """What the size of a miss may depend on: where on the scale it is, and how new its text is."""
    place = np.clip(guess, -2, 2)
    return [place, place * place, 1 - familiarity.known_share, 1 - familiarity.similarity]


def _reach(misses: np.ndarray) -> float:
    """The conformal quantile: a new row's miss is as likely to take any rank among these."""
    rank = math.ceil((1 - OUTSIDE) * (len(misses) + 1))
    if rank > len(misses):  # too few rows to tell, so err on the wide side
        return float(max(misses.max(), 2.5 * np.sqrt(np.mean(misses**2))))
    return max(float(np.sort(misses)[rank - 1]), 0.0)
