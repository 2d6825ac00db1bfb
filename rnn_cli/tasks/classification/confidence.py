"""The probability that a classifier's whole prediction is right, and why it is not higher.

A model names a likeliest class even for a text that is like nothing it has seen. So its own
probability is only one of three signals. The others are the fraction of the words that it knows,
and the similarity to its training texts. Each is judged against the run's own held-out texts, since
one encoder's cosines are all high and another's all low. `predict` is also traced into an export.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.features.model_inputs import OODSignals
from rnn_cli.tasks.scores import sigmoid

REASONS = ("another label is possible", "too many unknown words", "unlike the training texts")
# The fractions of held-out texts that count as strange, by their words and by their topic.
RARE_WORDS = 0.02
RARE_TOPIC = 0.05
FALL_BY_TOPIC = 0.75  # of the confidence's logarithm, for each standard deviation stranger still
# What the weights usually are, and how far from that they may be, before any row is seen: the
# slope, the offset, that of the known share, and that of one standard deviation of similarity.
PRIOR_MEANS = np.array([1.0, 0.0, 2.0, 0.5])
WEIGHT_PRIOR_STDS = np.array([0.3, 0.7, 0.7, 0.15])


@dataclass(frozen=True)
class Confidence:
    # A logistic regression on the three signs.
    slope: float = 1.0
    offset: float = 0.0
    known_weight: float = 0.0
    usual_known: float = 1.0
    similarity_weight: float = 0.0
    usual_similarity: float = 1.0
    margin: float = 1e-4  # keeps the log-odds of a probability of 1 finite
    # Held-out rows say nothing of texts that are stranger than they are, so there it falls to 0.
    least_known: float = 0.5
    least_similarity: float = 1e-6
    steepness: float = 1.0

    @classmethod
    def fit(cls, probability: np.ndarray, ood_signals: OODSignals, is_correct: np.ndarray) -> Self:
        """Fit a logistic regression of correctness on the probability and the OOD signals."""
        from scipy.optimize import minimize

        known_fraction = ood_signals.known_share
        similarity = ood_signals.similarity
        spread = float(similarity.std()) + 0.005
        deviations = (similarity - similarity.mean()) / spread
        log_odds = cls()._log_odds(probability)
        signals = np.column_stack(
            [log_odds, np.ones(len(is_correct)), known_fraction - known_fraction.mean(), deviations]
        )
        signals *= np.where(is_correct, -1, 1)[:, None]

        def nll(weights: np.ndarray) -> float:
            prior = (((weights - PRIOR_MEANS) / WEIGHT_PRIOR_STDS) ** 2).sum() / 2
            return np.logaddexp(0, signals @ weights).sum() + prior

        # No held-out text is off topic, so those understate the last weight. It may only rise.
        bounds = [(0.2, 3), (-10, 10), (0, 10), (PRIOR_MEANS[3], 3)]
        weights = minimize(nll, PRIOR_MEANS, bounds=bounds).x.tolist()
        least_similarity = min(
            np.quantile(similarity, RARE_TOPIC), similarity.mean() - 1.5 * spread
        )
        least_similarity = max(float(least_similarity), 0.01)
        return cls(
            slope=weights[0],
            offset=weights[1],
            known_weight=weights[2],
            usual_known=float(known_fraction.mean()),
            similarity_weight=weights[3] / spread,
            usual_similarity=float(similarity.mean()),
            least_known=float(np.clip(np.quantile(known_fraction, RARE_WORDS), 0.05, 0.75)),
            least_similarity=least_similarity,
            steepness=max(FALL_BY_TOPIC * least_similarity / spread, 1.0),
        )

    def predict(self, probability: Any, ood_signals: OODSignals) -> tuple[Any, Any]:
        """Return each text's confidence, and the index in `REASONS` of what lowers it most."""
        known_fraction = ood_signals.known_share
        similarity = np.maximum(ood_signals.similarity, 1e-12)
        log_odds = self.slope * self._log_odds(probability) + self.offset
        by_words = self.known_weight * (known_fraction - self.usual_known)
        by_topic = self.similarity_weight * (similarity - self.usual_similarity)
        word_factor = np.sqrt(np.minimum(known_fraction / self.least_known, 1))
        shortfall = np.minimum(np.log(similarity / self.least_similarity), 0)
        topic_factor = np.exp(self.steepness * shortfall)
        confidence = sigmoid(log_odds + by_words + by_topic) * word_factor * topic_factor

        if_familiar = sigmoid(log_odds)
        kept_by_words = sigmoid(log_odds + by_words) * word_factor / if_familiar
        kept_by_topic = sigmoid(log_odds + by_topic) * topic_factor / if_familiar
        strangest = np.where(kept_by_words > kept_by_topic, 2, 1)
        is_strange = if_familiar > np.minimum(kept_by_words, kept_by_topic)
        return confidence, np.where(is_strange, strangest, 0)

    def _log_odds(self, probability: Any) -> Any:
        return np.log(probability + self.margin) - np.log(1 - probability + self.margin)
