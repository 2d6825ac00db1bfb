"""The confidence from which a model answers, and below which it calls a text unsure."""

import logging
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.tasks.capabilities import Claims
from rnn_cli.tasks.scores import wilson_interval

log = logging.getLogger(__name__)

ALWAYS_UNSURE = 1.000001
LEAST_THRESHOLD = 1e-6  # so that a text with no known word is never sure
SAFE_Z = 1.645  # for 95%, of which some is lost by taking the best of many thresholds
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
    """From a run's held-out rows, with a notice of how far it can be trusted."""
    if not 0 < precision <= 1:
        raise RnnError(f"The precision is {precision}; expected a share such as 0.95.")
    confidence, right = claims
    threshold = lowest_threshold(claims, precision)
    answered = right[confidence >= threshold]
    if not len(answered):
        log.warning("No confidence gave that precision on held-out rows, so every text is unsure.")
        return threshold
    low, high = wilson_interval(answered.mean(), len(answered))
    log.info(
        "Texts with a confidence under %.2f are marked unsure. Of %s held-out rows, that leaves %s "
        "answered, and %.1f%% of those answers are right. On new texts like them, expect %.0f%% to "
        "%.0f%%.",
        threshold,
        f"{len(right):,}",
        f"{len(answered):,}",
        100 * answered.mean(),
        np.floor(100 * low),
        np.ceil(100 * high),
    )
    if (safer := safe_threshold(claims, precision)) <= 1:
        log.info(
            "So %g is an aim, missed about half the time. To reach it nine times in ten, use "
            "--min-confidence %.4f.",
            precision,
            np.ceil(safer * 1e4) / 1e4,
        )
    if low < precision - SHORTFALL:
        log.warning("The held-out rows are too few to be sure of %g. Label more rows.", precision)
    return threshold


def safe_threshold(claims: Claims, precision: float) -> float:
    """The lowest at which these rows make a lower precision unlikely."""
    thresholds, precisions, answered = precision_curve(claims)
    lows = [wilson_interval(*row, z=SAFE_Z)[0] for row in zip(precisions, answered, strict=True)]
    return float(thresholds[np.array(lows) >= precision].min(initial=ALWAYS_UNSURE))


def selective_scores(claims: Claims, threshold: float) -> dict[str, Any]:
    sure = claims.confidence >= threshold
    return {
        "threshold": threshold,
        "precision": float(claims.right[sure].mean()) if sure.any() else None,
        "coverage": float(sure.mean()),
    }
