"""Fits the ensemble weights so that the probabilities are calibrated."""

from collections.abc import Sequence

import numpy as np

from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.tasks.classification.decisions import Decisions
from rnn_cli.tasks.scores import cross_entropy

# By ensemble size: the weights of the network, TF-IDF and any mean vector, with very few rows
# of a class and with very many. Held-out rows move them from there.
PRIOR_WEIGHTS = {
    1: [(1.0,), (1.0,)],
    2: [(0.1, 4.0), (0.7, 1.5)],
    3: [(0.1, 1.0, 1.3), (0.7, 1.2, 0.3)],
}
HALF_WAY_ROWS = 40  # of a class
WEIGHT_PRIOR_STD = 0.5  # of the logarithm of a member's weight
LONE_NETWORK_WEIGHT_BOUNDS = (0.2, 5.0)  # of a network with no path beside it: 1 over a temperature
BIAS_PRIOR_STDS = (2.0, 0.3)  # of the bias that all labels share, and of each one's own


def prior_weights(num_members: int, rows_per_class: float) -> list[float]:
    with_few, with_many = np.array(PRIOR_WEIGHTS[num_members])
    towards_many = rows_per_class / (rows_per_class + HALF_WAY_ROWS)
    return (with_few + towards_many * (with_many - with_few)).tolist()


def fit_ensemble_weights(
    task: Decisions, member_logits: Sequence[np.ndarray], y_true: np.ndarray, prior: list[float]
) -> EnsembleWeights:
    """Fit the members' weights by maximum likelihood, with a prior near the `prior` ones.

    Where each label is decided alone it needs a bias too, or most would come out too unlikely.
    """
    from scipy.optimize import minimize

    # Platt's soft targets: a few rows that are all right do not prove that a model is certain.
    num_distributions, num_outcomes = task.as_distributions(y_true).shape
    targets = (y_true * num_distributions + 2 / num_outcomes) / (num_distributions + 2)
    count = len(member_logits)
    prior_stds = [WEIGHT_PRIOR_STD if count > 1 else np.inf] * count
    bounds = [(-5, 3) if count > 1 else tuple(np.log(LONE_NETWORK_WEIGHT_BOUNDS))] * count
    if task.multi_label:
        prior_stds += [BIAS_PRIOR_STDS[0], *[BIAS_PRIOR_STDS[1]] * task.outputs]
        bounds += [(-10, 10)] * (1 + task.outputs)

    def as_weights(parameters: np.ndarray) -> EnsembleWeights:
        """Convert the logarithms of each weight over its prior, and then any biases."""
        bias = parameters[count] + parameters[count + 1 :] if task.multi_label else 0.0
        return EnsembleWeights((np.exp(parameters[:count]) * prior).tolist(), bias)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalized negative log-likelihood and its gradient."""
        ensemble_weights = as_weights(parameters)
        scaled = [
            weight * logits
            for weight, logits in zip(ensemble_weights.weights, member_logits, strict=True)
        ]
        probabilities = task.probabilities(np.sum(scaled, axis=0) + ensemble_weights.bias)
        loss = num_distributions * cross_entropy(
            task.as_distributions(targets), task.as_distributions(probabilities)
        )
        errors = task.to_output_columns(probabilities - targets)
        gradient = [(errors * logits).sum(dtype=float) for logits in scaled]
        if task.multi_label:
            gradient += [errors.sum(dtype=float), *errors.sum(axis=0, dtype=float)]
        penalty_gradient = parameters / np.square(prior_stds)
        return loss + penalty_gradient @ parameters / 2, gradient + penalty_gradient

    start = np.zeros(len(prior_stds))
    return as_weights(minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-6).x)
