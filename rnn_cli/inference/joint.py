"""The joint prediction of several targets, from the probabilities of their runs.

Links between pairs of targets form a forest, so belief propagation gives exact marginals without
the whole joint table. An export carries this file as it is, so it imports only NumPy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

NOT_APPLICABLE = "(does not apply)"  # one more class, whose label in a prediction is None
NULL_KEYS = ("labels", "value", "low", "high", "output", "entities")  # of other kinds of target
REASONS = ("another label is possible", "unlike the training texts")
TINY = 1e-30

Arrays = Mapping[str, np.ndarray]  # by target


class JointOutput(NamedTuple):
    """One target's share of the joint prediction."""

    probabilities: np.ndarray  # (rows, classes): the marginals
    confidence: np.ndarray  # (rows,)
    reason: np.ndarray  # (rows,): an index into `REASONS`
    predicted: np.ndarray  # (rows,): a class index, which need not be the largest marginal's

    def take(self, rows: np.ndarray) -> "JointOutput":
        return JointOutput(*(array[rows] for array in self))


@dataclass(frozen=True)
class JointModel:
    # The classes of each single-label target that a link or a rule involves.
    classes: dict[str, list[str]] = field(default_factory=dict)
    # Each has two "targets", the "pairs" of their labels that occur, and the "unseen_weight".
    links: list[dict[str, Any]] = field(default_factory=list)
    # For a target, and then for another: the other's labels under which it does not apply.
    blank: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    # How much each linked run counts, as an exponent of its probabilities from 0 to 1.
    weights: dict[str, float] = field(default_factory=dict)
    # Linked runs read the same text, so their product alone would be overconfident.
    temperature: float = 1.3
    # Whether the target with the most classes is decided first, or that with the fewest.
    finest_first: bool = True
    # Platt scaling. One for all targets keeps a class at least as confident as its subclass.
    slope: float = 1.0
    offset: float = 0.0

    def names(self, target: str) -> list[str]:
        """Return the classes of a target's output. Another kind of target only applies or not."""
        names = self.classes.get(target, ["applies"])
        return [*names, NOT_APPLICABLE] if target in self.blank else names

    def predict(self, probabilities: Arrays, confidence: Arrays) -> dict[str, JointOutput]:
        """Return the joint prediction and the marginals of each target that depends on another.

        Both arguments hold the runs' own outputs, for every target in `classes`.
        """
        marginals = self.marginals(probabilities)
        predicted = self._decode(probabilities)
        # A run lowers its confidence on a strange text. One that is at home in any run is not.
        ratios = [confidence[name] / probabilities[name].max(axis=1) for name in self.classes]
        familiarity = np.minimum(np.max(ratios, axis=0), 1)
        rows = np.arange(len(familiarity))
        outputs = {}
        for target in self.classes | self.blank:
            marginal = marginals.get(target, np.ones((len(rows), 1)))
            label = predicted.get(target, np.zeros_like(rows))
            if target in self.blank:
                applies, is_ruled_out = self._applicability(target, marginals, predicted)
                label = np.where(is_ruled_out, marginal.shape[1], label)
                marginal = np.column_stack([marginal * applies[:, None], 1 - applies])
            probability = marginal[rows, label]
            reason = (familiarity < probability).astype(int)
            calibrated = self.calibrate(probability * familiarity)
            outputs[target] = JointOutput(marginal, calibrated, reason, label)
        return outputs

    def marginals(self, probabilities: Arrays) -> dict[str, np.ndarray]:
        """Return each target's (rows, classes) marginals, given that it applies."""
        return {target: self._belief(probabilities, target) for target in self.classes}

    def calibrate(self, probability: np.ndarray) -> np.ndarray:
        odds = np.exp(self.offset) * (probability / (1 - probability + 1e-4)) ** self.slope
        return odds / (1 + odds)

    def _belief(self, probabilities: Arrays, target: str, parent: str = "") -> np.ndarray:
        """Multiply a run's probabilities by the messages from its neighbours, but for `parent`."""
        belief = probabilities[target].astype(np.float64)
        if not self._tables[target]:
            return belief
        belief = (belief + TINY) ** (self.weights.get(target, 1) / self.temperature)
        for other, table in self._tables[target].items():
            if other != parent:
                belief = belief * (self._belief(probabilities, other, target) @ table.T)
        return belief / belief.sum(axis=1, keepdims=True)

    def _decode(self, probabilities: Arrays) -> dict[str, np.ndarray]:
        """Choose one target's likeliest class, and then each neighbour's given that."""
        predicted: dict[str, np.ndarray] = {}

        def choose(target: str, parent: str = "") -> None:
            belief = self._belief(probabilities, target, parent)
            if parent:
                belief = belief * self._tables[parent][target][predicted[parent]]
            predicted[target] = belief.argmax(axis=1)
            for other in self._tables[target]:
                if other != parent:
                    choose(other, target)

        for target in sorted(
            self.classes, key=lambda name: len(self.classes[name]), reverse=self.finest_first
        ):
            if target not in predicted:
                choose(target)
        return predicted

    def _applicability(
        self, target: str, marginals: Arrays, predicted: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probability that a target applies, and whether the prediction rules it out."""
        applies = []
        is_ruled_out = []
        for other, labels in self.blank[target].items():
            rules_out = np.isin(self.classes[other], labels)
            applies.append(marginals[other][:, ~rules_out].sum(axis=1))
            is_ruled_out.append(rules_out[predicted[other]])
        return np.minimum(np.prod(applies, axis=0), 1), np.any(is_ruled_out, axis=0)

    @cached_property
    def _tables(self) -> dict[str, dict[str, np.ndarray]]:
        """For a target and a neighbour: the weights of their pairs, as (own classes, other's)."""
        tables: dict[str, dict[str, np.ndarray]] = {target: {} for target in self.classes}
        for link in self.links:
            first, second = link["targets"]
            table = self._pair_weights(link)
            # Normalized, so that a run of weight 0 leaves its neighbour's probabilities alone.
            by_row = table.sum(axis=1, keepdims=True) ** (1 - self.weights.get(second, 1))
            by_column = table.sum(axis=0) ** (1 - self.weights.get(first, 1))
            tables[first][second] = table / by_row / by_column
            tables[second][first] = tables[first][second].T
        return tables

    def _pair_weights(self, link: dict[str, Any]) -> np.ndarray:
        """Weigh a pair as 1 if it occurs, or if one of its labels occurs in no pair at all."""
        rows, columns = (
            {label: index for index, label in enumerate(self.classes[target])}
            for target in link["targets"]
        )
        is_seen = np.zeros((len(rows), len(columns)), bool)
        for first, second in link["pairs"]:
            is_seen[rows[first], columns[second]] = True
        is_free = ~is_seen.any(axis=1, keepdims=True) | ~is_seen.any(axis=0)
        return np.where(is_seen | is_free, 1, link["unseen_weight"])

    def update_predictions(
        self,
        predictions: Mapping[str, Sequence[dict[str, Any]]],
        thresholds: Mapping[str, float | None],
    ) -> None:
        """Rewrite the runs' own predictions in place, as `predict` joins them."""
        if not self.classes:
            return
        probabilities = {
            target: np.array([list(row["probabilities"].values()) for row in predictions[target]])
            for target in self.classes
        }
        confidence = {
            target: np.array([row["confidence"] for row in predictions[target]])
            for target in self.classes
        }
        for target, output in self.predict(probabilities, confidence).items():
            names = self.names(target)
            rows = zip(*(array.tolist() for array in output), strict=True)
            for prediction, row in zip(predictions[target], rows, strict=True):
                _update(prediction, names, JointOutput(*row), thresholds.get(target))


def _update(
    prediction: dict[str, Any], names: list[str], row: Any, threshold: float | None
) -> None:
    """Write one row of a `JointOutput` into a run's prediction."""
    label = None if names[row.predicted] == NOT_APPLICABLE else names[row.predicted]
    if "probabilities" in prediction and "label" in prediction:
        prediction["label"] = label
        prediction["probabilities"] = dict(zip(names, row.probabilities, strict=True))
        prediction["confidence"] = row.confidence
    elif label is None:
        prediction |= dict.fromkeys(["label", *(key for key in NULL_KEYS if key in prediction)])
        prediction["confidence"] = row.confidence
    elif "confidence" in prediction:
        prediction["confidence"] *= row.confidence
    if threshold is not None:
        prediction["unsure"] = prediction["confidence"] < threshold
        prediction.pop("reason", None)
        if prediction["unsure"]:
            prediction["reason"] = REASONS[row.reason]
