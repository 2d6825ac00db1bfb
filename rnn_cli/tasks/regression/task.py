"""A text has a number: stars, urgency, a price. Each answer comes with a 90% range.

The network and the linear paths all predict the number in standard units, as (texts, 1) logits.
`decode` is also traced into an export's graph.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.plan import Head
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import Network
from rnn_cli.linear.base import Blend
from rnn_cli.tasks.base import BaselineData, HeldOut, Judged, Prediction
from rnn_cli.tasks.baselines import Learner, Learners, linear_baselines
from rnn_cli.tasks.capabilities import (
    Explains,
    HasEvidence,
    HasLinearPaths,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.logits import RawOutput, paths_of
from rnn_cli.tasks.regression.display import RatingDisplay
from rnn_cli.tasks.regression.ranges import Ranges, Ratings, Scale
from rnn_cli.tasks.regression.target import Numbers
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.tokens import Tokens

SPARSE_PENALTY = 2.0  # of ridge regression, on rows of about unit length
DENSE_PENALTY = 1.0
SHARE_DOUBT = 0.2  # the standard deviation of a path's share, before any row is seen


@dataclass(frozen=True)
class Regression(
    HasEvidence[Ratings],
    HasLinearPaths[Ratings],
    SuggestsLabels[Ratings],
    Explains[Ratings],
):
    scale: Scale
    ranges: Ranges

    name = "regression"

    @classmethod
    def from_rows(cls, rows: Examples[Numbers]) -> Self:
        return cls(Scale.of(_values(rows)), Ranges())

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(Scale(**document["scale"]), Ranges(**document["ranges"]))

    @property
    def display(self) -> RatingDisplay:
        return RatingDisplay(self.scale)

    @property
    def head(self) -> Head:
        return Head(1, "linear", "MeanSquaredError")

    def plain_targets(self, rows: Examples[Numbers]) -> np.ndarray:
        return self.scale.standard(_values(rows))[:, None]

    def slopes(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return logits - targets, np.ones_like(logits)

    def targets(self, rows: Examples[Numbers], inputs: ModelInputs) -> np.ndarray:
        pairs = zip(rows.info, rows.target.values, strict=True)
        values = [value if info.soft_label is None else info.soft_label for info, value in pairs]
        return self.scale.standard(np.array(values))[:, None].astype(np.float32)

    @property
    def tally_width(self) -> int:
        return 2

    def tallies(self, rows: Examples[Numbers], tokens: Tokens) -> np.ndarray:
        """Whether each row is clearly low, and whether it is clearly high."""
        return (self.plain_targets(rows) * [-1, 1] > 0.5).astype(np.float32)

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_pearson"))
        pairs = np.hstack([self.plain_targets(rows), self.run(network, inputs).logits])
        return {"val_loss": float(np.mean(np.diff(pairs) ** 2)), "val_pearson": _pearson(pairs)}

    def fit_sparse(self, features: Any, rows: Examples[Numbers], weights: np.ndarray) -> np.ndarray:
        from scipy.sparse.linalg import lsqr

        damping = SPARSE_PENALTY**0.5
        solution = lsqr(features, self.plain_targets(rows)[:, 0], damping, atol=1e-4, btol=1e-4)[0]
        return solution[:, None].astype(np.float32)

    def fit_dense(
        self, features: np.ndarray, rows: Examples[Numbers], weights: np.ndarray
    ) -> np.ndarray:
        penalty = np.diag([DENSE_PENALTY] * (features.shape[1] - 1) + [0])
        solution = np.linalg.solve(
            features.T @ features + penalty, features.T @ self.plain_targets(rows)
        )
        return solution.astype(np.float32)

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        """Least squares, held near the expected shares. Then the ranges, from what is missed."""
        from scipy.optimize import lsq_linear

        truth = self.plain_targets(held_out.rows)[:, 0]
        paths = np.hstack([*paths_of(held_out), np.ones((len(truth), 1))])
        prior = np.eye(paths.shape[1]) * 0.7 / SHARE_DOUBT  # 0.7 is a usual miss
        wanted = np.append(truth, prior @ [*expected.shares, 0])
        lowest = [0.01] * len(expected.shares) + [-np.inf]
        *shares, bias = lsq_linear(np.vstack([paths, prior]), wanted, (lowest, np.inf)).x.tolist()
        blend = Blend(shares, bias)
        raw = self.blended(held_out, blend)
        ranges = Ranges.fit(self._guess(raw), truth, raw.familiarity)
        return replace(self, ranges=ranges), blend

    def _guess(self, raw: RawOutput) -> Any:
        """In standard units, and within the training rows' own extremes."""
        ends = self.scale.standard(np.array([self.scale.lowest, self.scale.highest]))
        return np.clip(raw.logits[:, 0].astype(np.float64), *ends)

    def decode(self, raw: RawOutput) -> Ratings:
        guess = self._guess(raw)
        low, high = self.ranges.around(guess, raw.familiarity)
        value, low, high = map(self.scale.original, (guess, low, high))
        return Ratings(value, low, high, raw.familiarity.known_share)

    def as_examples(self, inputs: Inputs, answers: Ratings) -> Examples[Numbers]:
        return Examples.of(inputs, Numbers(answers.value.tolist()))

    def softened(self, rows: Examples[Numbers], answers: Ratings) -> Examples:
        return rows.with_info("soft_label", (_values(rows) + answers.value) / 2)

    def label_to_explain(self, prediction: Prediction) -> str:
        return "value"

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        return self.scale.original(logits[:, 0].astype(np.float64), may_exceed=True)

    def shown_score(self, answers: Ratings, label: str) -> np.ndarray:
        return answers.value

    def score(self, rows: Examples[Numbers], answers: Ratings) -> Metrics:
        truth = _values(rows)
        slack = 1e-9 * (self.scale.highest - self.scale.lowest)
        is_covered = (answers.low - slack <= truth) & (truth <= answers.high + slack)
        return {
            **super().score(rows, answers),
            **_errors(truth - answers.value),
            "spearman": _pearson(np.column_stack([_ranks(truth), _ranks(answers.value)])),
            "r2": float(1 - np.square(truth - answers.value).mean() / truth.var())
            if truth.var()
            else 0.0,
            "interval_coverage": float(is_covered.mean()),
            "interval_width": float((answers.high - answers.low).mean()),
            "guessing_the_mean": _errors(truth - self.scale.average),
        }

    def row_results(self, rows: Examples[Numbers], answers: Ratings) -> np.ndarray:
        """(rows, [true, predicted])"""
        return np.column_stack([_values(rows), answers.value])

    def statistic(self, row_results: np.ndarray) -> float:
        return _pearson(row_results)

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        mae_difference = second.metrics["mae"] - first.metrics["mae"]
        return super().difference(first, second, families) | {"mae_difference": mae_difference}

    def doubt(self, rows: Examples[Numbers], answers: Ratings) -> np.ndarray:
        """For a label outside the range: the share of its miss that lies outside."""
        truth = _values(rows)
        outside = np.maximum(answers.low - truth, truth - answers.high).clip(0)
        slack = 1e-9 * (self.scale.highest - self.scale.lowest)
        return (outside > slack) * outside / np.maximum(np.abs(truth - answers.value), slack)

    def priorities(self, answers: Ratings) -> Priorities:
        """The widest ranges, from all along the scale."""
        low, value, high = map(self.scale.standard, (answers.low, answers.value, answers.high))
        bands = np.clip(np.rint(value * 2), -2, 2)
        return Priorities((high - low) / (high - low + 2), bands.tolist())

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        from sklearn.linear_model import Ridge

        def logits(known: Any, rows: Examples[Numbers], new: Any) -> np.ndarray:
            return Ridge().fit(known, self.plain_targets(rows)[:, 0]).predict(new)[:, None]

        ridge = Learner("ridge regression", logits)
        return linear_baselines(self, data, Learners(ridge, ridge))


def _values(rows: Examples[Numbers]) -> np.ndarray:
    return np.array(rows.target.values, float)


def _errors(misses: np.ndarray) -> dict[str, float]:
    return {"mae": float(np.abs(misses).mean()), "rmse": float(np.sqrt((misses**2).mean()))}


def _pearson(pairs: np.ndarray) -> float:
    """0 if either column is constant."""
    if not np.ptp(pairs, axis=0).all():
        return 0.0
    return float(np.corrcoef(pairs.T)[0, 1])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their places."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[groups]
