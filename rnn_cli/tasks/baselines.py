"""Baselines: linear models on TF-IDF, and on an encoder's mean vector."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Cell, Inputs
from rnn_cli.errors import RnnError
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.model_inputs import OODSignals
from rnn_cli.tasks.base import BaselineData, HeldOutOutputs
from rnn_cli.tasks.capabilities import HasLinearMembers
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.languages import is_chinese
from rnn_cli.text.tokenizer import RegexTokenizer

MAX_CHARACTERS = 5_000_000  # past this, character n-grams take minutes and rarely win

NUMBER_BINS = 24

# For training rows and other rows, a feature matrix each.
Vectorize = Callable[[Inputs, Inputs], tuple[Any, Any]]


class BaselineEstimator(NamedTuple):
    name: str
    logits: Callable[[Any, Examples, Any], np.ndarray]  # from features, their rows, new features


class BaselineEstimators(NamedTuple):
    sparse: BaselineEstimator
    dense: BaselineEstimator


def linear_baselines(
    task: HasLinearMembers, data: BaselineData, estimators: BaselineEstimators
) -> dict[str, Metrics]:
    """Fit and score a linear model on TF-IDF and, with an encoder, one on its mean vector."""
    if data.splits.descriptions and len(set(data.splits.train.target.labels)) < 2:
        raise RnnError("This run has too few labelled rows for a baseline to learn from.")
    choices = [["words"]]
    if len(data.splits.validation) and sum(map(len, data.splits.train.texts)) <= MAX_CHARACTERS:
        choices += [["characters"], ["words", "characters"]]
    on_tfidf = {
        f"TF-IDF ({' and '.join(kinds)})": partial(_tfidf_features, kinds) for kinds in choices
    }
    results = {"baseline": _fit_best_baseline(task, data, on_tfidf, estimators.sparse)}
    if vectors := data.featurizer.get_feature(EncoderVectors):
        featurizer = replace(data.featurizer, features=(replace(vectors, of_pairs=False),))

        def means(texts: list[str]) -> np.ndarray:
            inputs: Any = featurizer.encode(Inputs.from_texts(texts), cache=True)
            return inputs.channels[vectors.key].means

        def vectorize(inputs: Inputs) -> np.ndarray:
            """Return each text's mean vector, or for a pair both vectors and their interactions."""
            first = means(inputs.texts)
            if inputs.pairs is None:
                return first
            second = means(inputs.pairs)
            cosines = (first * second).sum(axis=1, keepdims=True)
            return np.hstack([first, second, np.abs(first - second), first * second, cosines])

        on_means = {
            "The encoder's mean vector": lambda x_train, x_test: (
                vectorize(x_train),
                vectorize(x_test),
            )
        }
        results["encoder_baseline"] = _fit_best_baseline(task, data, on_means, estimators.dense)
    return results


def _fit_best_baseline(
    run_task: HasLinearMembers,
    data: BaselineData,
    choices: Mapping[str, Vectorize],
    estimator: BaselineEstimator,
) -> Metrics:
    """Choose a vectorizer and calibrate it on validation, then refit it and score the test rows."""

    def held_out(choice: str, train: Examples, rows: Examples) -> HeldOutOutputs:
        """Fit one choice of vectorizer on `train`, and return its logits on `rows`."""
        x_train, x_test = choices[choice](train.inputs, rows.inputs)
        if train.inputs.tabular_columns:
            x_train, x_test = _append_columns(x_train, x_test, train.inputs, rows.inputs)
        logits = estimator.logits(x_train, train, x_test)
        ood_signals = OODSignals.in_distribution(len(rows))
        return HeldOutOutputs(rows, RawOutput(logits, ood_signals), ood_signals)

    splits = data.splits
    plain_task = run_task.from_rows(splits.with_descriptions)
    plain_blend = plain_task.prior_ensemble_weights([], len(splits.train))
    best = (next(iter(choices)), plain_task, plain_blend)
    best_score = -np.inf
    for choice in choices if len(splits.validation) else ():
        validated = held_out(choice, splits.train, splits.validation)
        task = plain_task
        ensemble_weights = plain_blend
        if data.settings.calibrate:
            task, ensemble_weights = task.calibrate(
                validated, ensemble_weights, allow_sharpening=True
            )
        metrics = task.score(
            validated.rows, task.decode(task.ensemble_output(validated, ensemble_weights))
        )
        if (score := task.formatter.primary_metric.signed_score(metrics)) > best_score:
            best = (choice, task, ensemble_weights)
            best_score = score
    choice, task, ensemble_weights = best
    tested = held_out(choice, data.train_rows, data.test)
    metrics = task.score(data.test, task.decode(task.ensemble_output(tested, ensemble_weights)))
    columns = " + columns" if data.test.inputs.tabular_columns else ""
    return {
        "model": f"{choice}{columns} + {estimator.name}",
        "train": len(data.train_rows),
        "threshold": task.save().get("threshold"),
        **{score.key: metrics.get(score.key) for score in task.formatter.metric_specs},
    }


def _tfidf_features(kinds: list[str], train: Inputs, test: Inputs) -> tuple[Any, Any]:
    """Return the TF-IDF matrices of both sets. A pair adds a difference, a product and a cosine."""
    from scipy import sparse

    if train.pairs is None or test.pairs is None:
        return tfidf_matrices(kinds, train.texts, test.texts)

    def of_pairs(both: Any) -> Any:
        first = both[: both.shape[0] // 2]
        second = both[both.shape[0] // 2 :]
        shared = first.multiply(second)
        cosines = sparse.csr_matrix(shared.sum(axis=1))
        return sparse.hstack([first / 2, second / 2, abs(first - second), shared, cosines], "csr")

    x_train, x_test = tfidf_matrices(kinds, train.texts + train.pairs, test.texts + test.pairs)
    return of_pairs(x_train), of_pairs(x_test)


def _append_columns(x_train: Any, x_test: Any, train: Inputs, test: Inputs) -> tuple[Any, Any]:
    """Append the tabular columns to both matrices, as one-hot categories and quantile bins."""
    from scipy import sparse
    from sklearn.preprocessing import OneHotEncoder

    def codes(cells: list[Cell]) -> list[Any]:
        """Return each cell's category, or the quantile bin of its number."""
        if isinstance(cells[0].value, str):
            return [cell.value for cell in cells]
        values = np.nan_to_num([cell.number for cell in cells], nan=-1e300)
        edges = np.quantile(
            values[: len(train)], np.arange(NUMBER_BINS) / NUMBER_BINS, method="lower"
        )
        return np.searchsorted(edges, values).tolist()

    table = np.array(list(map(codes, (train + test).tabular_columns.values())), object).T
    one_hot = OneHotEncoder(handle_unknown="ignore").fit(table[: len(train)]).transform(table) / 2
    return (
        sparse.hstack([sparse.csr_matrix(x_train), one_hot[: len(train)]], "csr"),
        sparse.hstack([sparse.csr_matrix(x_test), one_hot[len(train) :]], "csr"),
    )


def tfidf_matrices(kinds: list[str], train: list[str], test: list[str]) -> tuple[Any, Any]:
    """Fit TF-IDF on the training texts, and return the matrices of both sets of texts."""
    from scipy import sparse

    vectorizers = [_vectorizer(kind, train) for kind in kinds]
    try:
        x_train = sparse.hstack([each.fit_transform(train) for each in vectorizers]).tocsr()
    except ValueError as error:
        raise RnnError(f"Cannot fit the baseline: {error}.") from error
    return x_train, sparse.hstack([each.transform(test) for each in vectorizers]).tocsr()


def _vectorizer(kind: str, texts: list[str]) -> Any:
    """Return a TF-IDF vectorizer of word 1- and 2-grams, or of character n-grams."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    if kind == "words":
        tokenizer = RegexTokenizer(TokenizerConfig(ngram_range=(1, 2), strip_html=True))
        return TfidfVectorizer(analyzer=tokenizer, sublinear_tf=True)
    sizes = (1, 3) if is_chinese(texts) else (2, 5)
    return TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, sublinear_tf=True)
