"""The confidence from which a model answers, and below which it calls a text unsure."""

import logging
import math
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.tasks.capabilities import Claims
from rnn_cli.tasks.scores import wilson_interval

log = logging.getLogger(__name__)

ALWAYS_UNSURE = 1.000001
LEAST_THRESHOLD = 1e-6  # so that a text with no known word is never sure
SAFE_Z = 1.645  # for 95%, of which some is lost by taking the best of many thresholds


def precision_curve(claims: Claims) -> tuple[np.ndarray, ...]:
    """Each distinct threshold, falling, with the precision and the number of rows it answers."""
    confidence, right, _ = claims
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    answered = np.arange(1, len(order) + 1)
    ends = np.append(falling[1:] < falling[:-1], True)[: len(order)] & (falling >= LEAST_THRESHOLD)
    return falling[ends], (np.cumsum(right[order]) / answered)[ends], answered[ends]


def lowest_threshold(claims: Claims, precision: float) -> float:
    """The one that answers the most of these rows at that precision."""
    thresholds, precisions, _ = precision_curve(claims)
    return float(thresholds[precisions >= precision].min(initial=ALWAYS_UNSURE))


def threshold_for_precision(claims: Claims, precision: float) -> float:
    """The lowest with which nine runs in ten reach it on new texts, from a run's held-out rows."""
    if not 0 < precision <= 1:
        raise RnnError(f"The precision is {precision}; expected a share such as 0.95.")
    thresholds, precisions, answered = precision_curve(claims)
    rows = zip(precisions, answered * claims.worth, strict=True)
    lows = np.array([wilson_interval(*row, z=SAFE_Z)[0] for row in rows])
    threshold = float(thresholds[lows >= precision].min(initial=ALWAYS_UNSURE))
    if threshold > 1:
        log.warning("Every answer is marked unsure. %s", _why_none(claims, precision))
        return threshold
    is_right = claims.right[claims.confidence >= threshold]
    log.info(
        "Answers with a confidence under %.2f are marked unsure. Of %s held-out answers, that "
        "keeps %s, and %.1f%% of those are right. It aims above %g, so that new texts reach that "
        "too.",
        threshold,
        f"{len(claims.right):,}",
        f"{len(is_right):,}",
        100 * is_right.mean(),
        precision,
    )
    return threshold


def _why_none(claims: Claims, precision: float) -> str:
    _, precisions, answered = precision_curve(claims)
    is_above = precisions > precision
    if precision == 1:
        return (
            "No number of held-out answers could prove that none will be wrong. Lower --precision."
        )
    # Where the Wilson interval's lower end would meet the precision, if these shares held.
    margins = precisions[is_above] - precision
    needed = SAFE_Z**2 * precision * (1 - precision) / margins**2
    if_all_right = SAFE_Z**2 * precision / (1 - precision) / claims.worth
    rows = (len(claims.right) * needed / (answered[is_above] * claims.worth)).min(initial=np.inf)
    if len(claims.right) < if_all_right:  # too few to say anything of the model
        rows = if_all_right if rows == np.inf else rows
    elif not is_above.any():
        return f"No confidence gave over {precision:g} on held-out answers. Lower --precision."
    return (
        f"{len(claims.right):,} held-out answers are too few to be sure of {precision:g}; about "
        f"{math.ceil(rows):,} are needed. Label more rows, or lower --precision."
    )


def selective_scores(claims: Claims, threshold: float) -> dict[str, Any]:
    sure = claims.confidence >= threshold
    return {
        "threshold": threshold,
        "precision": float(claims.right[sure].mean()) if sure.any() else None,
        "coverage": float(sure.mean()),
    }
