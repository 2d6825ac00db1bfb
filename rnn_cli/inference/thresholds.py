"""The confidence threshold below which a prediction is marked unsure."""

import logging
import math
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.scores import wilson_interval

log = logging.getLogger(__name__)

ALWAYS_UNSURE = 1.000001
MIN_THRESHOLD = 1e-6  # so that a text with no known word is never sure
SAFE_Z = 1.645  # for 95%, of which some is lost by taking the best of many thresholds


def precision_curve(outcomes: ConfidenceOutcomes) -> tuple[np.ndarray, ...]:
    """Return each distinct threshold, falling, with its precision and how many rows it accepts."""
    confidence, is_correct, _ = outcomes
    order = np.argsort(-confidence, kind="stable")
    falling = confidence[order]
    accepted = np.arange(1, len(order) + 1)
    ends = np.append(falling[1:] < falling[:-1], True)[: len(order)] & (falling >= MIN_THRESHOLD)
    return falling[ends], (np.cumsum(is_correct[order]) / accepted)[ends], accepted[ends]


def lowest_threshold(outcomes: ConfidenceOutcomes, precision: float) -> float:
    """Return the lowest threshold that reaches this precision on these rows."""
    thresholds, precisions, _ = precision_curve(outcomes)
    return float(thresholds[precisions >= precision].min(initial=ALWAYS_UNSURE))


def threshold_for_precision(outcomes: ConfidenceOutcomes, precision: float) -> float:
    """Return the lowest threshold whose precision on held-out rows is safely above the target."""
    if not 0 < precision <= 1:
        raise RnnError(f"The precision is {precision}; expected a fraction such as 0.95.")
    thresholds, precisions, accepted = precision_curve(outcomes)
    rows = zip(precisions, accepted * outcomes.effective_fraction, strict=True)
    lows = np.array([wilson_interval(*row, z=SAFE_Z)[0] for row in rows])
    threshold = float(thresholds[lows >= precision].min(initial=ALWAYS_UNSURE))
    if threshold > 1:
        log.warning(
            "Every prediction is marked unsure. %s", _explain_unreachable(outcomes, precision)
        )
        return threshold
    is_correct = outcomes.is_correct[outcomes.confidence >= threshold]
    log.info(
        "Predictions with a confidence under %.2f are marked unsure. Of %s held-out predictions, "
        "that keeps %s, and %.1f%% of those are right. It aims above %g, so that new texts reach "
        "that too.",
        threshold,
        f"{len(outcomes.is_correct):,}",
        f"{len(is_correct):,}",
        100 * is_correct.mean(),
        precision,
    )
    return threshold


def _explain_unreachable(outcomes: ConfidenceOutcomes, precision: float) -> str:
    """Say why no threshold reaches the precision, and how many rows would be needed."""
    _, precisions, accepted = precision_curve(outcomes)
    is_above = precisions > precision
    if precision == 1:
        return "No held-out set can prove that no prediction will be wrong. Lower --precision."
    # Where the Wilson interval's lower end would meet the precision, if these fractions held.
    margins = precisions[is_above] - precision
    needed = SAFE_Z**2 * precision * (1 - precision) / margins**2
    if_all_right = SAFE_Z**2 * precision / (1 - precision) / outcomes.effective_fraction
    rows = (
        len(outcomes.is_correct) * needed / (accepted[is_above] * outcomes.effective_fraction)
    ).min(initial=np.inf)
    if len(outcomes.is_correct) < if_all_right:  # too few to say anything of the model
        rows = if_all_right if rows == np.inf else rows
    elif not is_above.any():
        return f"No confidence gave over {precision:g} on held-out predictions. Lower --precision."
    return (
        f"{len(outcomes.is_correct):,} held-out predictions are too few to be sure of "
        f"{precision:g}; about {math.ceil(rows):,} are needed. Train again with a larger "
        "data.validation_split or with training.cross_validate=true, label more rows, or lower "
        "--precision."
    )


def selective_scores(outcomes: ConfidenceOutcomes, threshold: float) -> dict[str, Any]:
    """Return the precision and coverage of the predictions at or above a threshold."""
    sure = outcomes.confidence >= threshold
    return {
        "threshold": threshold,
        "precision": float(outcomes.is_correct[sure].mean()) if sure.any() else None,
        "coverage": float(sure.mean()),
    }
