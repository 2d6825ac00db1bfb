"""Each path's share of the logits, chosen so that the probabilities come true."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rnn_cli.tasks.scores import cross_entropy

if TYPE_CHECKING:
    from rnn_cli.tasks.classification.base import Classification

# By the number of paths: the shares of the network, TF-IDF and any mean vector, with very few rows
# of a class and with very many. Held-out rows move them from there.
EXPECTED_SHARES = {
    1: [(1.0,), (1.0,)],
    2: [(0.1, 4.0), (0.7, 1.5)],
    3: [(0.1, 1.0, 1.3), (0.7, 1.2, 0.3)],
}
HALF_WAY_ROWS = 40  # of a class
SHARE_DOUBT = 0.5  # the standard deviation of a share's logarithm, before any row is seen
TEMPERATURES = (0.2, 5.0)


def expected_shares(paths: int, rows_of_a_class: float) -> list[float]:
    with_few, with_many = np.array(EXPECTED_SHARES[paths])
    towards_many = rows_of_a_class / (rows_of_a_class + HALF_WAY_ROWS)
    return (with_few + towards_many * (with_many - with_few)).tolist()


def fit_shares(
    task: "Classification", paths: Sequence[np.ndarray], truth: np.ndarray, expected: list[float]
) -> list[float]:
    """With few rows they stay near the `expected` ones. A lone path's is 1 over a temperature."""
    from scipy.optimize import minimize, minimize_scalar

    loss = _total_loss(task, truth)
    if len(paths) == 1:
        fit = minimize_scalar(lambda t: loss(paths[0] / t), bounds=TEMPERATURES, method="bounded")
        return [1 / float(fit.x)]

    def surprise(logs: np.ndarray) -> float:
        blended = np.tensordot(np.exp(logs) * expected, paths, 1)
        return loss(blended) + (logs**2).sum() / (2 * SHARE_DOUBT**2)

    fit = minimize(surprise, np.zeros(len(paths)), bounds=[(-5, 3)] * len(paths), tol=1e-5)
    return (np.exp(fit.x) * expected).tolist()


def _total_loss(task: "Classification", truth: np.ndarray) -> Callable[[np.ndarray], float]:
    # Platt's soft targets: a few rows that are all right do not prove that a model is certain.
    right = task.outcomes(truth)
    questions, answers = right.shape
    targets = (right * questions + 2 / answers) / (questions + 2)

    def loss(logits: np.ndarray) -> float:
        return questions * cross_entropy(targets, task.outcomes(task.probabilities(logits)))

    return loss
