"""Makes the predictions for several targets agree. An export carries this file as it is.

It works on what `rnn predict --json` prints for each target, and needs only the standard library.
"""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import geometric_mean
from typing import Any

Labels = dict[str, str | None]  # by target; None where it does not apply
Probabilities = dict[str, dict[str, float]]  # by target, and then by label
ANSWER_KEYS = ("labels", "value", "low", "high", "output")  # null where a target does not apply
TINY = 1e-30


@dataclass(frozen=True)
class TargetConstraints:
    # Targets that limit each other: each has its "targets", and their "combinations" that occur.
    linked: list[dict[str, list[Any]]] = field(default_factory=list)
    # For a target, and then for another one: the other's labels under which it does not apply.
    blank: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    def ruled_out_by(self, target: str, labels: Labels) -> str | None:
        """Return the other target whose label says that this one does not apply."""
        rules = self.blank.get(target, {})
        return next((other for other in rules if labels.get(other) in rules[other]), None)

    def lacks(self, labels: Labels, target: str) -> bool:
        """Whether the target applies to a row with these labels, and yet is blank."""
        return labels.get(target) is None and not self.ruled_out_by(target, labels)

    def corrected(self, probabilities: Probabilities) -> Probabilities:
        """Return new probabilities for the targets whose top labels cannot occur together."""
        labels = self._with_blanks({t: _likeliest(own) for t, own in probabilities.items()})
        changed: Probabilities = {}
        for group, possible in zip(self.linked, self._possible, strict=True):
            targets = group["targets"]
            if not {*targets} <= labels.keys() or tuple(map(labels.get, targets)) in possible:
                continue
            # Each label is worth as much as the best combination that has it.
            worth = {target: dict.fromkeys(probabilities[target], TINY) for target in targets}
            for combination in possible:
                chosen = dict(zip(targets, combination, strict=True))
                mean = _mean_probability(probabilities, chosen)
                for target, label in chosen.items():
                    if label in worth[target]:
                        worth[target][label] = max(worth[target][label], mean)
            for target, own in worth.items():
                if _likeliest(own) != labels[target]:
                    total = sum(own.values())
                    changed[target] = {label: share / total for label, share in own.items()}
        return changed

    def settle(
        self, decoded: dict[str, dict[str, Any]], confidence_threshold: dict[str, Any]
    ) -> None:
        """Change one row's predictions in place, so that they agree."""
        classes = {target: answer for target, answer in decoded.items() if "label" in answer}
        before = {target: answer["probabilities"] for target, answer in classes.items()}
        for target, probabilities in self.corrected(before).items():
            answer = decoded[target]
            answer["confidence"] = lowered(answer["confidence"], before[target], probabilities)
            answer["label"] = _likeliest(probabilities)
            answer["probabilities"] = probabilities
            if (
                confidence_threshold.get(target) is not None
                and answer["confidence"] < confidence_threshold[target]
            ):
                answer["unsure"] = True
                answer["reason"] = "another target speaks against its first choice"
        labels = {target: answer["label"] for target, answer in classes.items()}
        for target in self.blank:
            if other := self.ruled_out_by(target, labels):
                answer = decoded[target]
                answer.pop("reason", None)
                answer |= dict.fromkeys(["label", *(key for key in ANSWER_KEYS if key in answer)])
                for key in {"confidence", "unsure"} & answer.keys() & decoded[other].keys():
                    answer[key] = decoded[other][key]

    def _with_blanks(self, labels: Labels) -> Labels:
        return {t: None if self.ruled_out_by(t, labels) else label for t, label in labels.items()}

    @cached_property
    def _possible(self) -> list[dict[tuple[str | None, ...], None]]:
        return [dict.fromkeys(map(tuple, group["combinations"])) for group in self.linked]


def lowered(confidence: float, before: dict[str, float], after: dict[str, float]) -> float:
    """Scale a confidence by how much less likely the model found its second choice."""
    return confidence * before[_likeliest(after)] / max(before.values())


def _likeliest(probabilities: dict[str, float]) -> str:
    return max(probabilities, key=probabilities.__getitem__)


def _mean_probability(probabilities: Probabilities, labels: Labels) -> float:
    """Return the labels' geometric mean probability. A blank counts as the top label."""
    return geometric_mean(
        probabilities[target].get(label or _likeliest(probabilities[target]), 0) + TINY
        for target, label in labels.items()
    )
