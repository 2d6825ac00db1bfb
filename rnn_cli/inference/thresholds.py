"""The confidence from which a model answers, and below which it calls a text unsure."""

import logging
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.tasks.base import Claims
from rnn_cli.tasks.scores import wilson_interval

log = logging.getLogger(__name__)

ALWAYS_UNSURE = 1.000001
LEAST_THRESHOLD = 1e-6  # so that a text with no known word is never sure
SHORTFALL = 0.03  # below the precision asked for, that the validation rows must rule out


def precision_curve(claims: Claims) -> tuple[np.ndarray, ...]:
    """Each distinct threshold, falling, with the precision and the number of rows it answers."""
    confidence, right = claims
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    answered = np.arange(1, len(order) + 1)
    ends = np.append(falling[1:] < falling[:-1], True) & (falling >= LEAST_THRESHOLD)
    return falling[ends], (np.cumsum(right[order]) / answered)[ends], answered[ends]


def lowest_threshold(claims: Claims, precision: float) -> float:
    """The one that answers the most of these rows at that precision."""
    thresholds, precisions, _ = precision_curve(claims)
    return float(thresholds[precisions >= precision].min(initial=ALWAYS_UNSURE))


def threshold_for_precision(claims: Claims, precision: float) -> float:
    """From a run's validation scores, with a notice of what the promise is worth."""
    if not 0 < precision <= 1:
        raise RnnError(f"The precision is {precision}; expected a share such as 0.95.")
    confidence, right = claims
    threshold = lowest_threshold(claims, precision)
    answered = right[confidence >= threshold]
    if not len(answered):
        log.warning("No confidence reaches that precision on validation, so every text is unsure.")
        return threshold
    log.info(
        "Confidence from %.4f gave a precision of %.3f on %.0f%% of %s validation rows. That holds "
        "only for texts like them.",
        threshold,
        answered.mean(),
        100 * len(answered) / len(right),
        f"{len(right):,}",
    )
    if (low := wilson_interval(answered.mean(), len(answered))[0]) < precision - SHORTFALL:
        log.warning(
            "The validation rows are too few to promise %g: it may be as low as %.2f.",
            precision,
            low,
        )
    return threshold


def selective_scores(claims: Claims, threshold: float) -> dict[str, Any]:
    sure = claims.confidence >= threshold
    return {
        "threshold": threshold,
        "precision": float(claims.right[sure].mean()) if sure.any() else None,
        "coverage": float(sure.mean()),
    }
