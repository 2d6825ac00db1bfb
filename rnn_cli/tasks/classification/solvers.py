"""Linear classifiers: ours for the linear paths, and scikit-learn's for the baselines."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.baselines import Learner, Learners
from rnn_cli.tasks.classification.decisions import Decisions
from rnn_cli.tasks.scores import cross_entropy

SVM_COST = 0.7
LOGISTIC_COST = 30.0
LOGISTIC_STEPS = 50


def svm(features: Any, targets: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    from rnn_cli.kernels.svm import fit_svm

    return fit_svm(features, targets > 0.5, SVM_COST * row_weights)


def logistic_regression(
    task: Decisions, features: np.ndarray, truth: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    """Under the task's own loss. On dense vectors it beats an SVM."""
    from scipy.optimize import minimize

    # Whitened by the loss's rough curvature, it converges in a fraction of the steps.
    spreads, axes = np.linalg.eigh(features.T @ features)
    whiten = axes / np.sqrt(0.02 * spreads.clip(0) + 1 / LOGISTIC_COST)
    features = features @ whiten
    penalty = (whiten[:-1].T @ whiten[:-1]) / LOGISTIC_COST
    targets = task.by_output(truth)
    right = task.outcomes(truth)
    right = right * np.repeat(row_weights, len(right) // len(truth))[:, None]

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(whiten), -1).astype(np.float32)
        probabilities = task.probabilities(features @ weights)
        pull = penalty @ weights
        loss = len(right) * cross_entropy(right, task.outcomes(probabilities))
        errors = (task.by_output(probabilities) - targets) * row_weights[:, None]
        return loss + (weights * pull).sum() / 2, (features.T @ errors + pull).ravel().astype(float)

    start = np.zeros(len(whiten) * task.outputs)
    options = {"maxfun": LOGISTIC_STEPS, "ftol": 1e-4}
    fit = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return whiten @ fit.x.reshape(len(whiten), -1).astype(np.float32)


def sklearn_learners(task: Decisions) -> Learners:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    on_sparse = partial(_margins, task, LinearSVC(random_state=0))
    on_dense = partial(_margins, task, LogisticRegression(C=LOGISTIC_COST, max_iter=1_000))
    return Learners(Learner("linear SVM", on_sparse), Learner("logistic regression", on_dense))


def _margins(task: Decisions, model: Any, known: Any, rows: Examples, new: Any) -> Any:
    from sklearn.base import clone
    from sklearn.multiclass import OneVsRestClassifier

    truth = task.truth(rows.target.labels)
    with warnings.catch_warnings(action="ignore"):  # of labels that every row has, or none
        if not task.multi_label and truth.any(axis=0).all():
            margins = clone(model).fit(known, truth.argmax(axis=1)).decision_function(new)
            return margins.reshape(new.shape[0], -1)
        fitted = OneVsRestClassifier(model).fit(known, task.by_output(truth).astype(int))
    # A label that is constant in training has no margin, only a verdict of 0 or 1.
    return np.column_stack(
        [
            each.decision_function(new) - (0 if isinstance(each, type(model)) else 0.5)
            for each in fitted.estimators_
        ]
    )
