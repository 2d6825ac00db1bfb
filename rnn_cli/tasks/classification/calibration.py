"""Each path's share of the logits, chosen so that the probabilities come true."""

from collections.abc import Sequence

import numpy as np

from rnn_cli.linear.base import Blend
from rnn_cli.tasks.classification.decisions import Decisions
from rnn_cli.tasks.scores import cross_entropy

# By the number of paths: the shares of the network, TF-IDF and any mean vector, with very few rows
# of a class and with very many. Held-out rows move them from there.
EXPECTED_SHARES = {
    1: [(1.0,), (1.0,)],
    2: [(0.1, 4.0), (0.7, 1.5)],
    3: [(0.1, 1.0, 1.3), (0.7, 1.2, 0.3)],
}
HALF_WAY_ROWS = 40  # of a class
SHARE_DOUBT = 0.5  # the standard deviation of a share's logarithm, before any row is seen
LONE_SHARES = (0.2, 5.0)  # of a network with no path beside it: 1 over a temperature
BIAS_DOUBTS = (2.0, 0.3)  # of the bias that all labels share, and of each one's own


def expected_shares(paths: int, rows_of_a_class: float) -> list[float]:
    with_few, with_many = np.array(EXPECTED_SHARES[paths])
    towards_many = rows_of_a_class / (rows_of_a_class + HALF_WAY_ROWS)
    return (with_few + towards_many * (with_many - with_few)).tolist()


def fit_blend(
    task: Decisions, paths: Sequence[np.ndarray], truth: np.ndarray, expected: list[float]
) -> Blend:
    """With few rows the shares stay near the `expected` ones.

    Where each label is decided alone it needs a bias too, or most would come out too unlikely.
    """
    from scipy.optimize import minimize

    # Platt's soft targets: a few rows that are all right do not prove that a model is certain.
    questions, answers = task.outcomes(truth).shape
    targets = (truth * questions + 2 / answers) / (questions + 2)
    count = len(paths)
    doubts = [SHARE_DOUBT if count > 1 else np.inf] * count
    bounds = [(-5, 3) if count > 1 else tuple(np.log(LONE_SHARES))] * count
    if task.multi_label:
        doubts += [BIAS_DOUBTS[0], *[BIAS_DOUBTS[1]] * task.outputs]
        bounds += [(-10, 10)] * (1 + task.outputs)

    def as_blend(numbers: np.ndarray) -> Blend:
        """`numbers` are the logarithm of each share over its expected one, and then any biases."""
        bias = numbers[count] + numbers[count + 1 :] if task.multi_label else 0.0
        return Blend((np.exp(numbers[:count]) * expected).tolist(), bias)

    def surprise_and_gradient(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        blend = as_blend(numbers)
        scaled = [share * path for share, path in zip(blend.shares, paths, strict=True)]
        probabilities = task.probabilities(np.sum(scaled, axis=0) + blend.bias)
        loss = questions * cross_entropy(task.outcomes(targets), task.outcomes(probabilities))
        errors = task.by_output(probabilities - targets)
        gradient = [(errors * path).sum(dtype=float) for path in scaled]
        if task.multi_label:
            gradient += [errors.sum(dtype=float), *errors.sum(axis=0, dtype=float)]
        pull = numbers / np.square(doubts)
        return loss + pull @ numbers / 2, gradient + pull

    start = np.zeros(len(doubts))
    return as_blend(minimize(surprise_and_gradient, start, jac=True, bounds=bounds, tol=1e-6).x)
