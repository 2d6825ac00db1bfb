"""Regression: a text has a number, such as stars or a price, predicted with a 90% interval.

The network and the linear members all predict the number in standard units, as (texts, 1) logits.
`decode` is also traced into an export's graph.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.tasks.base import BaselineData, EvalResult, HeldOutOutputs, Prediction
from rnn_cli.tasks.baselines import BaselineEstimator, BaselineEstimators, linear_baselines
from rnn_cli.tasks.capabilities import (
    Explains,
    HasLinearMembers,
    HasTargetEncoding,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.logits import RawOutput, all_logits
from rnn_cli.tasks.regression.formatter import RatingFormatter
from rnn_cli.tasks.regression.intervals import DecodedRatings, IntervalModel, TargetScaler
from rnn_cli.tasks.regression.target import Numbers
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.tokens import TokenizedTexts

SPARSE_PENALTY = 2.0  # of ridge regression, on rows of about unit length
DENSE_PENALTY = 1.0
WEIGHT_PRIOR_STD = 0.2  # of an ensemble member's weight


@dataclass(frozen=True)
class Regression(
    HasTargetEncoding[DecodedRatings],
    HasLinearMembers[DecodedRatings],
    SuggestsLabels[DecodedRatings],
    Explains[DecodedRatings],
):
    scale: TargetScaler
    ranges: IntervalModel

    name = "regression"

    @classmethod
    def from_rows(cls, rows: Examples[Numbers]) -> Self:
        return cls(TargetScaler.fit(_values(rows)), IntervalModel())

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(TargetScaler(**document["scale"]), IntervalModel(**document["ranges"]))

    @property
    def formatter(self) -> RatingFormatter:
        return RatingFormatter(self.scale)

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(1, "linear", "MeanSquaredError")

    def hard_targets(self, rows: Examples[Numbers]) -> np.ndarray:
        return self.scale.transform(_values(rows))[:, None]

    def grad_hess(self, targets: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return logits - targets, np.ones_like(logits)

    def targets(self, rows: Examples[Numbers], inputs: ModelInputs) -> np.ndarray:
        pairs = zip(rows.info, rows.target.values, strict=True)
        values = [value if info.soft_label is None else info.soft_label for info, value in pairs]
        return self.scale.transform(np.array(values))[:, None].astype(np.float32)

    @property
    def num_labels(self) -> int:
        return 2

    def encode_labels(self, rows: Examples[Numbers], tokens: TokenizedTexts) -> np.ndarray:
        """Encode whether each row's value is clearly low, and whether it is clearly high."""
        return (self.hard_targets(rows) * [-1, 1] > 0.5).astype(np.float32)

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_pearson"))
        pairs = np.hstack([self.hard_targets(rows), self.forward(network, inputs).logits])
        return {"val_loss": float(np.mean(np.diff(pairs) ** 2)), "val_pearson": _pearson(pairs)}

    def fit_sparse(self, features: Any, rows: Examples[Numbers], weights: np.ndarray) -> np.ndarray:
        from scipy.sparse.linalg import lsqr

        damping = SPARSE_PENALTY**0.5
        solution = lsqr(features, self.hard_targets(rows)[:, 0], damping, atol=1e-4, btol=1e-4)[0]
        return solution[:, None].astype(np.float32)

    def fit_dense(
        self, features: np.ndarray, rows: Examples[Numbers], weights: np.ndarray
    ) -> np.ndarray:
        """Solve ridge regression in closed form, with no penalty on the intercept."""
        penalty = np.diag([DENSE_PENALTY] * (features.shape[1] - 1) + [0])
        solution = np.linalg.solve(
            features.T @ features + penalty, features.T @ self.hard_targets(rows)
        )
        return solution.astype(np.float32)

    def calibrate(
        self, held_out: HeldOutOutputs, default: EnsembleWeights, allow_sharpening: bool
    ) -> tuple[Self, EnsembleWeights]:
        """Fit the ensemble weights by least squares, and then the intervals on the residuals."""
        from scipy.optimize import lsq_linear

        y_true = self.hard_targets(held_out.rows)[:, 0]
        member_logits = np.hstack([*all_logits(held_out), np.ones((len(y_true), 1))])
        prior = np.eye(member_logits.shape[1]) * 0.7 / WEIGHT_PRIOR_STD  # 0.7 is a usual miss
        targets = np.append(y_true, prior @ [*default.weights, 0])
        lowest = [0.01] * len(default.weights) + [-np.inf]
        *weights, bias = lsq_linear(
            np.vstack([member_logits, prior]), targets, (lowest, np.inf)
        ).x.tolist()
        ensemble_weights = EnsembleWeights(weights, bias)
        raw = self.ensemble_output(held_out, ensemble_weights)
        ranges = IntervalModel.fit(self._clipped_prediction(raw), y_true, raw.ood_signals)
        return replace(self, ranges=ranges), ensemble_weights

    def _clipped_prediction(self, raw: RawOutput) -> Any:
        """Return the prediction in standard units, clipped to the training rows' range."""
        ends = self.scale.transform(np.array([self.scale.lowest, self.scale.highest]))
        return np.clip(raw.logits[:, 0].astype(np.float64), *ends)

    def decode(self, raw: RawOutput) -> DecodedRatings:
        predicted = self._clipped_prediction(raw)
        low, high = self.ranges.predict(predicted, raw.ood_signals)
        value, low, high = map(self.scale.inverse_transform, (predicted, low, high))
        return DecodedRatings(value, low, high, raw.ood_signals.known_share)

    def to_examples(self, inputs: Inputs, decoded: DecodedRatings) -> Examples[Numbers]:
        return Examples.from_inputs(inputs, Numbers(decoded.value.tolist()))

    def soften_labels(self, rows: Examples[Numbers], decoded: DecodedRatings) -> Examples:
        return rows.with_info("soft_label", (_values(rows) + decoded.value) / 2)

    def label_to_explain(self, prediction: Prediction) -> str:
        return "value"

    def explained_score(self, logits: np.ndarray, label: str) -> np.ndarray:
        return self.scale.inverse_transform(logits[:, 0].astype(np.float64), may_exceed=True)

    def shown_score(self, decoded: DecodedRatings, label: str) -> np.ndarray:
        return decoded.value

    def score(self, rows: Examples[Numbers], decoded: DecodedRatings) -> Metrics:
        """Compute the errors, the correlations, R² and the intervals' coverage."""
        y_true = _values(rows)
        slack = 1e-9 * (self.scale.highest - self.scale.lowest)
        is_covered = (decoded.low - slack <= y_true) & (y_true <= decoded.high + slack)
        return {
            **super().score(rows, decoded),
            **_errors(y_true - decoded.value),
            "spearman": _pearson(np.column_stack([_ranks(y_true), _ranks(decoded.value)])),
            "r2": float(1 - np.square(y_true - decoded.value).mean() / y_true.var())
            if y_true.var()
            else 0.0,
            "interval_coverage": float(is_covered.mean()),
            "interval_width": float((decoded.high - decoded.low).mean()),
            "guessing_the_mean": _errors(y_true - self.scale.average),
        }

    def row_results(self, rows: Examples[Numbers], decoded: DecodedRatings) -> np.ndarray:
        """Return (rows, [true, predicted])."""
        return np.column_stack([_values(rows), decoded.value])

    def statistic(self, row_results: np.ndarray) -> float:
        return _pearson(row_results)

    def compare(
        self, first: EvalResult, second: EvalResult, split_groups: np.ndarray
    ) -> dict[str, Any]:
        mae_difference = second.metrics["mae"] - first.metrics["mae"]
        return super().compare(first, second, split_groups) | {"mae_difference": mae_difference}

    def label_error_scores(self, rows: Examples[Numbers], decoded: DecodedRatings) -> np.ndarray:
        """Return the fraction of each label's residual that lies outside its interval."""
        y_true = _values(rows)
        outside = np.maximum(decoded.low - y_true, y_true - decoded.high).clip(0)
        slack = 1e-9 * (self.scale.highest - self.scale.lowest)
        return (outside > slack) * outside / np.maximum(np.abs(y_true - decoded.value), slack)

    def priorities(self, decoded: DecodedRatings) -> Priorities:
        """Prioritize the widest intervals, grouped by bands of the scale."""
        low, value, high = map(self.scale.transform, (decoded.low, decoded.value, decoded.high))
        bands = np.clip(np.rint(value * 2), -2, 2)
        return Priorities((high - low) / (high - low + 2), bands.tolist())

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        """Fit and score ridge regression on TF-IDF, and on an encoder's mean vector."""
        from sklearn.linear_model import Ridge

        def logits(x_train: Any, rows: Examples[Numbers], x_test: Any) -> np.ndarray:
            return Ridge().fit(x_train, self.hard_targets(rows)[:, 0]).predict(x_test)[:, None]

        ridge = BaselineEstimator("ridge regression", logits)
        return linear_baselines(self, data, BaselineEstimators(ridge, ridge))


def _values(rows: Examples[Numbers]) -> np.ndarray:
    return np.array(rows.target.values, float)


def _errors(residuals: np.ndarray) -> dict[str, float]:
    return {"mae": float(np.abs(residuals).mean()), "rmse": float(np.sqrt((residuals**2).mean()))}


def _pearson(pairs: np.ndarray) -> float:
    """Return the correlation of two columns, or 0 if either is constant."""
    if not np.ptp(pairs, axis=0).all():
        return 0.0
    return float(np.corrcoef(pairs.T)[0, 1])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank. Equal values get the mean of their ranks."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[groups]
