"""The linear models that a network has to beat to earn its keep."""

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
from rnn_cli.features.model_inputs import Familiarity
from rnn_cli.tasks.base import BaselineData, HeldOut
from rnn_cli.tasks.capabilities import HasLinearPaths
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.languages import is_chinese
from rnn_cli.text.splitter import Splitter

MAX_CHARACTERS = 5_000_000  # past this, character n-grams take minutes and rarely win

NUMBER_BINS = 24

# For training rows and other rows, a feature matrix each.
Vectorize = Callable[[Inputs, Inputs], tuple[Any, Any]]


class Learner(NamedTuple):
    name: str
    logits: Callable[[Any, Examples, Any], np.ndarray]  # from features, their rows, new features


class Learners(NamedTuple):
    sparse: Learner
    dense: Learner


def linear_baselines(
    task: HasLinearPaths, data: BaselineData, learners: Learners
) -> dict[str, Metrics]:
    if data.corpus.descriptions and len(set(data.corpus.train.target.labels)) < 2:
        raise RnnError("This run has too few labelled rows for a baseline to learn from.")
    choices = [["words"]]
    if len(data.corpus.validation) and sum(map(len, data.corpus.train.texts)) <= MAX_CHARACTERS:
        choices += [["characters"], ["words", "characters"]]
    on_tfidf = {
        f"TF-IDF ({' and '.join(kinds)})": partial(_tfidf_of_rows, kinds) for kinds in choices
    }
    results = {"baseline": _best_of(task, data, on_tfidf, learners.sparse)}
    if vectors := data.featurizer.find(EncoderVectors):
        featurizer = replace(data.featurizer, features=(replace(vectors, of_pairs=False),))

        def means(texts: list[str]) -> np.ndarray:
            inputs: Any = featurizer.encode(Inputs.of_texts(texts), cache=True)
            return inputs.channels[vectors.key].means

        def of_rows(inputs: Inputs) -> np.ndarray:
            first = means(inputs.texts)
            if inputs.pairs is None:
                return first
            second = means(inputs.pairs)
            cosines = (first * second).sum(axis=1, keepdims=True)
            return np.hstack([first, second, np.abs(first - second), first * second, cosines])

        on_means = {"The encoder's mean vector": lambda known, new: (of_rows(known), of_rows(new))}
        results["encoder_baseline"] = _best_of(task, data, on_means, learners.dense)
    return results


def _best_of(
    run_task: HasLinearPaths, data: BaselineData, choices: Mapping[str, Vectorize], learner: Learner
) -> Metrics:
    """Treated as the network was: chosen and calibrated on validation, fitted on the same rows."""

    def held_out(choice: str, train: Examples, rows: Examples) -> HeldOut:
        known, new = choices[choice](train.inputs, rows.inputs)
        if train.inputs.side_columns:
            known, new = _with_columns(known, new, train.inputs, rows.inputs)
        logits = learner.logits(known, train, new)
        familiarity = Familiarity.full(len(rows))
        return HeldOut(rows, RawOutput(logits, familiarity), familiarity)

    corpus = data.corpus
    plain_task = run_task.from_rows(corpus.with_descriptions)
    plain_blend = plain_task.expected_blend([], len(corpus.train))
    best = (next(iter(choices)), plain_task, plain_blend)
    best_score = -np.inf
    for choice in choices if len(corpus.validation) else ():
        validated = held_out(choice, corpus.train, corpus.validation)
        task = plain_task
        blend = plain_blend
        if data.settings.calibrate:
            task, blend = task.calibrated(validated, blend, may_sharpen=True)
        metrics = task.score(validated.rows, task.decode(task.blended(validated, blend)))
        if (score := task.display.headline.merit(metrics)) > best_score:
            best = (choice, task, blend)
            best_score = score
    choice, task, blend = best
    tested = held_out(choice, data.learnt_rows, data.test)
    metrics = task.score(data.test, task.decode(task.blended(tested, blend)))
    columns = " + columns" if data.test.inputs.side_columns else ""
    return {
        "model": f"{choice}{columns} + {learner.name}",
        "train": len(data.learnt_rows),
        "threshold": task.save().get("threshold"),
        **{score.key: metrics.get(score.key) for score in task.display.scores},
    }


def _tfidf_of_rows(kinds: list[str], train: Inputs, test: Inputs) -> tuple[Any, Any]:
    """A pair has each text's, their difference and their product, and then their cosine."""
    from scipy import sparse

    if train.pairs is None or test.pairs is None:
        return tfidf_matrices(kinds, train.texts, test.texts)

    def of_pairs(both: Any) -> Any:
        first = both[: both.shape[0] // 2]
        second = both[both.shape[0] // 2 :]
        shared = first.multiply(second)
        cosines = sparse.csr_matrix(shared.sum(axis=1))
        return sparse.hstack([first / 2, second / 2, abs(first - second), shared, cosines], "csr")

    known, new = tfidf_matrices(kinds, train.texts + train.pairs, test.texts + test.pairs)
    return of_pairs(known), of_pairs(new)


def _with_columns(known: Any, new: Any, train: Inputs, test: Inputs) -> tuple[Any, Any]:
    """Each category is one-hot, and so is each of a number's quantile bins."""
    from scipy import sparse
    from sklearn.preprocessing import OneHotEncoder

    def codes(cells: list[Cell]) -> list[Any]:
        if isinstance(cells[0].value, str):
            return [cell.value for cell in cells]
        values = np.nan_to_num([cell.number for cell in cells], nan=-1e300)
        edges = np.quantile(
            values[: len(train)], np.arange(NUMBER_BINS) / NUMBER_BINS, method="lower"
        )
        return np.searchsorted(edges, values).tolist()

    table = np.array(list(map(codes, (train + test).side_columns.values())), object).T
    one_hot = OneHotEncoder(handle_unknown="ignore").fit(table[: len(train)]).transform(table) / 2
    return (
        sparse.hstack([sparse.csr_matrix(known), one_hot[: len(train)]], "csr"),
        sparse.hstack([sparse.csr_matrix(new), one_hot[len(train) :]], "csr"),
    )


def tfidf_matrices(kinds: list[str], train: list[str], test: list[str]) -> tuple[Any, Any]:
    from scipy import sparse

    vectorizers = [_vectorizer(kind, train) for kind in kinds]
    try:
        known = sparse.hstack([each.fit_transform(train) for each in vectorizers]).tocsr()
    except ValueError as error:
        raise RnnError(f"Cannot fit the baseline: {error}.") from error
    return known, sparse.hstack([each.transform(test) for each in vectorizers]).tocsr()


def _vectorizer(kind: str, texts: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    if kind == "words":
        split = Splitter(TokenizerConfig(ngram_range=(1, 2), strip_html=True))
        return TfidfVectorizer(analyzer=split, sublinear_tf=True)
    sizes = (1, 3) if is_chinese(texts) else (2, 5)
    return TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, sublinear_tf=True)
