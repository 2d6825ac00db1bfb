"""The arithmetic of the metrics, where tasks share it.

Written on NumPy, because importing scikit-learn takes longer than scoring 25,000 reviews. The
tests hold every figure to scikit-learn's.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rnn_cli.text.ragged import Ragged

Metrics = dict[str, Any]
MIN_RELIABLE_ROWS = 30  # a score on fewer rows means little
CALIBRATION_BINS = 15
CHANGES_SHOWN = 5
BOOTSTRAP_DRAWS = 400
MIN_PROBABILITY = 1e-7


def classification_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Compute the accuracy, macro-F1 and micro-F1 of (rows, classes) boolean matrices."""
    hits = (truth & predicted).sum(axis=0)
    either = truth.sum(axis=0) + predicted.sum(axis=0)
    return {
        "accuracy": float((truth == predicted).all(axis=1).mean()),
        "macro_f1": float(_ratio(_ratio(2 * hits, either).sum(), np.count_nonzero(either))),
        "micro_f1": float(_ratio(2 * hits.sum(), either.sum())),
    }


def per_class(
    hits: np.ndarray, support: np.ndarray, predicted: np.ndarray
) -> list[dict[str, float]]:
    """Compute each class's precision, recall and F1 from its counts."""
    columns = {
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, support),
        "f1": _ratio(2 * hits, support + predicted),
        "support": support,
        "missed": support - hits,
        "wrongly_added": predicted - hits,
    }
    return [{key: column[n].item() for key, column in columns.items()} for n in range(len(hits))]


def sigmoid(logits: Any) -> Any:
    """Compute the sigmoid in a form that overflows at neither end."""
    logits = logits.astype(np.float64)
    return np.exp(np.minimum(logits, 0)) / (1 + np.exp(-np.abs(logits)))


def cross_entropy(targets: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the mean cross-entropy of (distributions, outcomes) arrays."""
    nll = -np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return float((targets * nll).sum(axis=1).mean())


def calibration(confidence: np.ndarray, is_correct: np.ndarray) -> Metrics:
    """Compute the reliability diagram's bins, and the expected calibration error."""
    bin_ids = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    bins = [
        {
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(is_correct[inside].mean()),
            "count": int(inside.sum()),
        }
        for inside in (bin_ids == bin_id for bin_id in np.unique(bin_ids))
    ]
    gaps = sum(row["count"] * abs(row["confidence"] - row["accuracy"]) for row in bins)
    return {"calibration_error": gaps / max(len(confidence), 1), "calibration": bins}


def effective_sample_size(is_correct: np.ndarray, split_groups: np.ndarray) -> float:
    """Return the effective number of rows, since those of one split group are correlated."""
    sizes = np.bincount(split_groups)
    accuracy = is_correct.mean()
    if accuracy in (0, 1):
        return float(len(split_groups) ** 2 / np.square(sizes).sum())
    by_group = np.square(np.bincount(split_groups, is_correct) - accuracy * sizes).sum()
    by_row = len(split_groups) * accuracy * (1 - accuracy)
    return float(len(split_groups) * by_row / max(by_group, by_row))


def wilson_interval(proportion: float, count: float, z: float = 1.959964) -> list[float]:
    """Return Wilson's 95% interval for a proportion, which is sound near 0 and 1."""
    centre = proportion + z**2 / (2 * count)
    margin = z * (proportion * (1 - proportion) / count + z**2 / (4 * count**2)) ** 0.5
    scale = 1 + z**2 / count
    return [max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)]


def paired_test(
    first: np.ndarray, second: np.ndarray, split_groups: np.ndarray, z: float = 1.959964
) -> dict[str, Any]:
    """Test the difference in accuracy of two models, from whether each is right on each row.

    The p-value is McNemar's exact one, and the 95% interval is Bonett and Price's (2012). Rows
    count for less as far as those of one split group change together (Durkalski et al. 2003).
    """
    from scipy.special import betainc

    changes = second.astype(int) - first
    by_group = np.square(np.bincount(split_groups, changes)).sum()
    effective_fraction = (
        min(np.square(changes).sum() / by_group, 1)
        if by_group
        else (split_groups.max() + 1) / len(first)
    )
    gained = effective_fraction * np.count_nonzero(changes > 0)
    lost = effective_fraction * np.count_nonzero(changes < 0)
    rows = effective_fraction * len(first)
    up = (gained + 1) / (rows + 2)
    down = (lost + 1) / (rows + 2)
    margin = z * ((up + down - (up - down) ** 2) / (rows + 2)) ** 0.5
    # The binomial distribution's tail, in a form that takes counts which are not whole.
    tail = betainc(max(gained, lost), min(gained, lost) + 1, 0.5) if gained + lost else 1
    return {
        "difference": float(changes.mean()),
        "interval": [max(float(up - down - margin), -1.0), min(float(up - down + margin), 1.0)],
        "p_value": min(2 * float(tail), 1.0),
    }


def bootstrap_interval(
    score: Callable[[np.ndarray], float], rows: np.ndarray, split_groups: np.ndarray
) -> list[float]:
    """Return the 95% bootstrap interval of a score, resampling whole split groups."""
    return np.quantile(
        [score(rows[draw]) for draw in _bootstrap_samples(split_groups)], [0.025, 0.975]
    ).tolist()


def paired_bootstrap(
    score: Callable[[np.ndarray], float],
    first: np.ndarray,
    second: np.ndarray,
    split_groups: np.ndarray,
) -> dict[str, Any]:
    """Test the difference in any score between two models, by a paired bootstrap."""
    gaps = np.array(
        [score(second[draw]) - score(first[draw]) for draw in _bootstrap_samples(split_groups)]
    )
    on_the_rarer_side = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return {
        "difference": score(second) - score(first),
        "interval": np.quantile(gaps, [0.025, 0.975]).tolist(),
        "p_value": min(2 * (int(on_the_rarer_side) + 1) / (len(gaps) + 1), 1.0),
    }


def _bootstrap_samples(split_groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield row indices, for split groups drawn with replacement."""
    members = Ragged(np.argsort(split_groups, kind="stable"), np.bincount(split_groups))
    count = len(members.lengths)
    rng = np.random.default_rng(0)
    return (members.take(rng.integers(0, count, count)).values for _ in range(BOOTSTRAP_DRAWS))


def platt_scaling(log_odds: np.ndarray, is_correct: np.ndarray) -> tuple[float, float]:
    """Fit the slope and offset that calibrate log-odds, with a prior near 1 and 0."""
    from scipy.optimize import minimize

    def nll(line: np.ndarray) -> float:
        moved = line[0] * log_odds + line[1]
        prior = (line[0] - 1) ** 2 / (2 * 0.3**2) + line[1] ** 2 / 2
        return np.logaddexp(0, np.where(is_correct, -moved, moved)).sum() + prior

    slope, offset = minimize(nll, [1.0, 0.0], bounds=[(0.05, 5), (-10, 10)]).x
    return float(slope), float(offset)


def f1_changes(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the classes whose F1 rose most and fell most, from two models' `per_class`."""
    changes = {
        name: row["f1"] - before.get(name, {"f1": 0})["f1"]
        for name, row in after.items()
        if row["support"]
    }
    ranked = sorted(filter(changes.get, changes), key=lambda name: -changes[name])
    shown = dict.fromkeys(ranked[:CHANGES_SHOWN] + ranked[-CHANGES_SHOWN:])
    return [{"label": name, "f1_change": changes[name]} for name in shown]


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)
