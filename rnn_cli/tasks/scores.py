"""The arithmetic of the metrics, where tasks share it.

Written on NumPy, because importing scikit-learn takes longer than scoring 25,000 reviews. The
tests hold every figure to scikit-learn's.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rnn_cli.text.ragged import Ragged

Metrics = dict[str, Any]
HANDFUL = 30  # a score on fewer rows means little
CALIBRATION_BINS = 15
CHANGES_SHOWN = 5
BOOTSTRAP_DRAWS = 400
SMALLEST_PROBABILITY = 1e-7


def of_decisions(truth: np.ndarray, decided: np.ndarray) -> dict[str, float]:
    hits = (truth & decided).sum(axis=0)
    either = truth.sum(axis=0) + decided.sum(axis=0)
    return {
        "accuracy": float((truth == decided).all(axis=1).mean()),
        "macro_f1": float(_ratio(_ratio(2 * hits, either).sum(), np.count_nonzero(either))),
        "micro_f1": float(_ratio(2 * hits.sum(), either.sum())),
    }


def per_class(hits: np.ndarray, support: np.ndarray, given: np.ndarray) -> list[dict[str, float]]:
    """For each class, from how often it was rightly given, was true, and was given."""
    columns = {
        "precision": _ratio(hits, given),
        "recall": _ratio(hits, support),
        "f1": _ratio(2 * hits, support + given),
        "support": support,
        "missed": support - hits,
        "wrongly_added": given - hits,
    }
    return [{key: column[n].item() for key, column in columns.items()} for n in range(len(hits))]


def sigmoid(logits: Any) -> Any:
    """In a form that overflows at neither end."""
    logits = logits.astype(np.float64)
    return np.exp(np.minimum(logits, 0)) / (1 + np.exp(-np.abs(logits)))


def cross_entropy(targets: np.ndarray, probabilities: np.ndarray) -> float:
    """The mean over (questions, answers)."""
    surprise = -np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))
    return float((targets * surprise).sum(axis=1).mean())


def calibration(stated: np.ndarray, came_true: np.ndarray) -> Metrics:
    """How often a claim holds at each stated probability, and the mean gap between the two."""
    numbers = np.minimum((stated * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    bins = [
        {
            "confidence": float(stated[inside].mean()),
            "accuracy": float(came_true[inside].mean()),
            "count": int(inside.sum()),
        }
        for inside in (numbers == number for number in np.unique(numbers))
    ]
    gaps = sum(row["count"] * abs(row["confidence"] - row["accuracy"]) for row in bins)
    return {"calibration_error": gaps / max(len(stated), 1), "calibration": bins}


def independent_rows(is_right: np.ndarray, families: np.ndarray) -> float:
    """What the rows are worth as evidence. Ten copies of a text are right or wrong together."""
    sizes = np.bincount(families)
    share = is_right.mean()
    if share in (0, 1):
        return float(len(families) ** 2 / np.square(sizes).sum())
    by_family = np.square(np.bincount(families, is_right) - share * sizes).sum()
    by_row = len(families) * share * (1 - share)
    return float(len(families) * by_row / max(by_family, by_row))


def wilson_interval(share: float, count: float, z: float = 1.959964) -> list[float]:
    """95%, and sound near 0 and 1 and for small counts."""
    centre = share + z**2 / (2 * count)
    reach = z * (share * (1 - share) / count + z**2 / (4 * count**2)) ** 0.5
    scale = 1 + z**2 / count
    return [max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)]


def paired_test(
    first: np.ndarray, second: np.ndarray, families: np.ndarray, z: float = 1.959964
) -> dict[str, Any]:
    """From whether each of two models is right on each row. Only rows where they differ tell.

    The p-value is McNemar's exact one, and the 95% interval is Bonett and Price's (2012). Rows
    count for less as far as those of one family change together (Durkalski et al. 2003).
    """
    from scipy.special import betainc

    changes = second.astype(int) - first
    by_family = np.square(np.bincount(families, changes)).sum()
    worth = (
        min(np.square(changes).sum() / by_family, 1)
        if by_family
        else (families.max() + 1) / len(first)
    )
    gained = worth * np.count_nonzero(changes > 0)
    lost = worth * np.count_nonzero(changes < 0)
    rows = worth * len(first)
    up = (gained + 1) / (rows + 2)
    down = (lost + 1) / (rows + 2)
    reach = z * ((up + down - (up - down) ** 2) / (rows + 2)) ** 0.5
    # The binomial distribution's tail, in a form that takes counts which are not whole.
    tail = betainc(max(gained, lost), min(gained, lost) + 1, 0.5) if gained + lost else 1
    return {
        "difference": float(changes.mean()),
        "interval": [max(float(up - down - reach), -1.0), min(float(up - down + reach), 1.0)],
        "p_value": min(2 * float(tail), 1.0),
    }


def bootstrap_interval(
    score: Callable[[np.ndarray], float], rows: np.ndarray, families: np.ndarray
) -> list[float]:
    """95%, of a score that is no plain share."""
    return np.quantile([score(rows[draw]) for draw in _draws(families)], [0.025, 0.975]).tolist()


def paired_bootstrap(
    score: Callable[[np.ndarray], float],
    first: np.ndarray,
    second: np.ndarray,
    families: np.ndarray,
) -> dict[str, Any]:
    """As `paired_test`, for any score of two models' results on the same rows."""
    gaps = np.array([score(second[draw]) - score(first[draw]) for draw in _draws(families)])
    on_the_rarer_side = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return {
        "difference": score(second) - score(first),
        "interval": np.quantile(gaps, [0.025, 0.975]).tolist(),
        "p_value": min(2 * (int(on_the_rarer_side) + 1) / (len(gaps) + 1), 1.0),
    }


def _draws(families: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of as many families, drawn again and again."""
    members = Ragged(np.argsort(families, kind="stable"), np.bincount(families))
    count = len(members.lengths)
    rng = np.random.default_rng(0)
    return (members.take(rng.integers(0, count, count)).values for _ in range(BOOTSTRAP_DRAWS))


def platt_line(log_odds: np.ndarray, came_true: np.ndarray) -> tuple[float, float]:
    """The slope and offset that make log-odds come true. With few claims, near 1 and 0."""
    from scipy.optimize import minimize

    def surprise(line: np.ndarray) -> float:
        moved = line[0] * log_odds + line[1]
        prior = (line[0] - 1) ** 2 / (2 * 0.3**2) + line[1] ** 2 / 2
        return np.logaddexp(0, np.where(came_true, -moved, moved)).sum() + prior

    slope, offset = minimize(surprise, [1.0, 0.0], bounds=[(0.05, 5), (-10, 10)]).x
    return float(slope), float(offset)


def f1_changes(before: dict[str, Any], after: dict[str, Any]) -> list[dict[str, Any]]:
    """From two models' `per_class`: those whose F1 rose most, then those whose F1 fell most."""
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
