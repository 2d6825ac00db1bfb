"""Linear classifiers: ours for the ensemble, and scikit-learn's for the baselines."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.baselines import BaselineEstimator, BaselineEstimators
from rnn_cli.tasks.classification.decisions import Decisions
from rnn_cli.tasks.scores import cross_entropy

SVM_COST = 0.7
LOGISTIC_COST = 30.0
LOGISTIC_STEPS = 50


def svm(features: Any, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    from rnn_cli.kernels.svm import fit_svm

    return fit_svm(features, targets > 0.5, SVM_COST * row_weights)


def logistic_regression(
    task: Decisions, features: np.ndarray, y_true: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Fit a logistic regression under the task's own loss. On dense vectors it beats an SVM."""
    from scipy.optimize import minimize

    # Whitened by the loss's rough curvature, it converges in a fraction of the steps.
    spreads, axes = np.linalg.eigh(features.T @ features)
    whiten = axes / np.sqrt(0.02 * spreads.clip(0) + 1 / LOGISTIC_COST)
    features = features @ whiten
    penalty = (whiten[:-1].T @ whiten[:-1]) / LOGISTIC_COST
    targets = task.to_output_columns(y_true)
    weighted_targets = task.as_distributions(y_true)
    weighted_targets = (
        weighted_targets * np.repeat(row_weights, len(weighted_targets) // len(y_true))[:, None]
    )

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(whiten), -1).astype(np.float32)
        probabilities = task.probabilities(features @ weights)
        penalty_gradient = penalty @ weights
        loss = len(weighted_targets) * cross_entropy(
            weighted_targets, task.as_distributions(probabilities)
        )
        errors = (task.to_output_columns(probabilities) - targets) * row_weights[:, None]
        return loss + (weights * penalty_gradient).sum() / 2, (
            features.T @ errors + penalty_gradient
        ).ravel().astype(float)

    start = np.zeros(len(whiten) * task.outputs)
    options = {"maxfun": LOGISTIC_STEPS, "ftol": 1e-4}
    fit = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return whiten @ fit.x.reshape(len(whiten), -1).astype(np.float32)


def sklearn_estimators(task: Decisions) -> BaselineEstimators:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    on_sparse = partial(_fit_decision_function, task, LinearSVC(random_state=0))
    on_dense = partial(
        _fit_decision_function, task, LogisticRegression(C=LOGISTIC_COST, max_iter=1_000)
    )
    return BaselineEstimators(
        BaselineEstimator("linear SVM", on_sparse),
        BaselineEstimator("logistic regression", on_dense),
    )


def _fit_decision_function(
    task: Decisions, model: Any, x_train: Any, rows: Examples, x_test: Any
) -> Any:
    """Fit a scikit-learn classifier, and return its decision function on `x_test`."""
    from sklearn.base import clone
    from sklearn.multiclass import OneVsRestClassifier

    y_true = task.multi_hot(rows.target.labels)
    with warnings.catch_warnings(action="ignore"):  # of labels that every row has, or none
        if not task.multi_label and y_true.any(axis=0).all():
            margins = clone(model).fit(x_train, y_true.argmax(axis=1)).decision_function(x_test)
            return margins.reshape(x_test.shape[0], -1)
        fitted = OneVsRestClassifier(model).fit(x_train, task.to_output_columns(y_true).astype(int))
    # A label that is constant in training has no margin, only a verdict of 0 or 1.
    return np.column_stack(
        [
            each.decision_function(x_test) - (0 if isinstance(each, type(model)) else 0.5)
            for each in fitted.estimators_
        ]
    )
