"""rnn as scikit-learn estimators. They train in memory, and write no run folder."""

import logging
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from rnn_cli.config.schema import SECTIONS
from rnn_cli.data.labels import label_key
from rnn_cli.errors import RnnError, format_list
from rnn_cli.readers.memory import FeaturesAndLabels, to_inputs
from rnn_cli.readers.table import cell_text, is_missing
from rnn_cli.training.progress import Progress
from rnn_cli.training.train import train_model
from rnn_cli.workflows.configuring import Sources, request_from_sources

log = logging.getLogger(__name__)


class _Estimator(BaseEstimator):
    def __init__(self, config: str | None = None, overrides: Mapping[str, Any] | None = None):
        self.config = config
        self.overrides = overrides

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        overrides = (self.overrides or {}) if deep else {}
        settings = {key.replace(".", "__"): value for key, value in overrides.items() if "." in key}
        return super().get_params(deep) | settings

    def set_params(self, **params: Any) -> Self:
        settings = {
            name.replace("__", "."): params.pop(name)
            for name in list(params)
            if name.partition("__")[0] in SECTIONS
        }
        super().set_params(**params)
        if settings:
            self.overrides = {**(self.overrides or {}), **settings}
        return self

    def _reset(self) -> None:
        """Delete the fitted attributes, so that a `fit` that fails leaves it unfitted."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _train(self, X: Any, labels: list[Any], settings: dict[str, Any]) -> None:
        """Train on texts and labels in memory, read as `rnn_cli.train` reads a table."""
        overrides = {**(self.overrides or {}), **settings, "data.test_split": 0, "data.test": None}
        request = request_from_sources(
            self.config, Sources(FeaturesAndLabels(X, labels)), overrides
        )
        if unused := request.splits.dataset_info.schema.names("unused"):
            log.warning(
                'X has unused columns: %s. To read them, give overrides={"data.columns": "all"}.',
                format_list(unused, 20),
            )
        self.predictor_ = train_model(request.build_job(), Progress()).predictor

    def _predict_decoded(self, X: Any) -> Any:
        check_is_fitted(self)
        predictor = self.predictor_
        inputs = to_inputs(X, predictor.schema, predictor.dialect, may_guess=False)
        predictor.warn_about_unusable_cells(inputs)
        return predictor.predict_decoded(inputs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class RnnClassifier(ClassifierMixin, _Estimator):
    """A text classifier with scikit-learn's interface.

    Args:
        config: A YAML file or a bundled config's name. By default, it is chosen from the data.
        overrides: Settings by dotted key. In a grid search, `model__cell` sets `model.cell`.

    Example:
        >>> classifier = RnnClassifier().fit(texts, labels)
        >>> classifier.predict(["A wonderful film"])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train the model in memory.

        Args:
            X: Texts, or a table with a text column.
            y: A label for each text or, for multi-label data, a row of 0s and 1s.

        Returns:
            The fitted estimator.
        """
        self._reset()
        y = np.asarray(y.toarray() if hasattr(y, "toarray") else y, object)
        multi_label = y.ndim == 2 and y.shape[1] > 1
        if multi_label:
            _check_target(y.tolist(), "multilabel-indicator")
            classes = np.arange(y.shape[1])
            names = _class_names(classes)
            labels = y.astype(int).tolist()
        else:
            present = [label for label in y.ravel() if not is_missing(label)]
            _check_target(present, "binary", "multiclass")
            classes = np.unique(present)
            names = _class_names(classes)
            name_of = dict(zip(classes.tolist(), names, strict=True))
            # In a list, a name is taken as it is, whatever marks it holds.
            labels = [None if is_missing(label) else [name_of[label]] for label in y.ravel()]
        self._train(X, labels, {"data.multi_label": multi_label})
        self.classes_ = classes
        self.class_names_ = names
        self.multi_label_ = multi_label
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict each class's probability.

        Args:
            X: Texts, or a table with the columns that `fit` had.

        Returns:
            An array of shape (texts, classes), in the order of `classes_`.
        """
        return self._in_class_order(self._predict_decoded(X).probabilities)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each text's class.

        Args:
            X: Texts, or a table with the columns that `fit` had.

        Returns:
            An array of labels or, for multi-label data, of 0s and 1s with shape (texts, classes).
        """
        probabilities = self._predict_decoded(X).probabilities
        task: Any = self.predictor_.task
        decided = self._in_class_order(task.decide(probabilities))
        return decided.astype(int) if self.multi_label_ else self.classes_[decided.argmax(axis=1)]

    def _in_class_order(self, by_name: np.ndarray) -> np.ndarray:
        """Reorder columns from the model's order to that of `classes_`. An unseen class gets 0."""
        result = np.zeros((len(by_name), len(self.classes_)))
        result[:, list(map(self.class_names_.index, self.predictor_.task.names))] = by_name
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RnnRegressor(RegressorMixin, _Estimator):
    """A regressor on texts with scikit-learn's interface.

    Args:
        config: A YAML file or a bundled config's name. By default, it is chosen from the data.
        overrides: Settings by dotted key. In a grid search, `model__cell` sets `model.cell`.

    Example:
        >>> regressor = RnnRegressor().fit(texts, ratings)
        >>> regressor.predict(["A wonderful film"])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train the model in memory.

        Args:
            X: Texts, or a table with a text column.
            y: A number for each text.

        Returns:
            The fitted estimator.
        """
        self._reset()
        y = np.asarray(y, object)
        if y.shape[1:] not in ((), (1,)):
            raise RnnError(f"Expected one number for each text; y has the shape {y.shape}.")
        self._train(X, y.ravel().tolist(), {"data.task": "regression"})
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict each text's value.

        Args:
            X: Texts, or a table with the columns that `fit` had.

        Returns:
            An array of shape (texts,).
        """
        return self._predict_decoded(X).value

    def predict_interval(self, X: Any) -> np.ndarray:
        """Predict intervals that hold nine in ten true values.

        Args:
            X: Texts, or a table with the columns that `fit` had.

        Returns:
            An array of shape (texts, [low, high]).
        """
        decoded = self._predict_decoded(X)
        return np.column_stack([decoded.low, decoded.high])


def _class_names(classes: np.ndarray) -> list[str]:
    """Return the classes as strings, or as indices if two would be read as the same label."""
    names = [cell_text(label).strip() for label in classes.tolist()]
    are_distinct = all(names) and len(set(map(label_key, names))) == len(names)
    return names if are_distinct else list(map(str, range(len(names))))


def _check_target(y: list[Any], *kinds: str) -> None:
    """Refuse a `y` that scikit-learn does not take for one of these kinds of target."""
    try:
        kind = type_of_target(y)
    except (TypeError, ValueError) as error:
        raise RnnError(f"Cannot take y as labels: {error}") from error
    if kind not in kinds:
        raise RnnError(f"Expected a class for each text, or rows of 0s and 1s; y is {kind}.")
