"""The linear models that a network has to beat to earn its keep."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.familiarity import Familiarity
from rnn_cli.tasks.base import HeldOut
from rnn_cli.tasks.capabilities import BaselineData, HasLinearPaths
from rnn_cli.tasks.scores import Metrics
from rnn_cli.text.splitter import Splitter

MAX_CHARACTERS = 5_000_000  # past this, character n-grams take minutes and rarely win
PATH = "baseline"

# For training texts and other texts, a feature matrix each.
Vectorize = Callable[[list[str], list[str]], tuple[Any, Any]]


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
        f"TF-IDF ({' and '.join(kinds)})": partial(tfidf_matrices, kinds) for kinds in choices
    }
    results = {"baseline": _best_of(task, data, on_tfidf, learners.sparse)}
    if vectors := data.featurizer.find(EncoderVectors):
        featurizer = replace(data.featurizer, features=(vectors,))

        def means(*parts: list[str]) -> Any:
            encoded: list[Any] = [
                featurizer.encode(Inputs.of_texts(texts), cache=True) for texts in parts
            ]
            return [inputs.channels[vectors.key].means for inputs in encoded]

        on_means = {"The encoder's mean vector": means}
        results["encoder_baseline"] = _best_of(task, data, on_means, learners.dense)
    return results


def _best_of(
    run_task: HasLinearPaths, data: BaselineData, choices: Mapping[str, Vectorize], learner: Learner
) -> Metrics:
    """Treated as the network was: chosen and calibrated on validation, fitted on the same rows."""

    def held_out(choice: str, train: Examples, rows: Examples) -> HeldOut:
        known, new = choices[choice](train.texts, rows.texts)
        familiar = Familiarity(*np.ones((3, len(rows))))
        return HeldOut(rows, {PATH: learner.logits(known, train, new)}, familiar)

    corpus = data.corpus
    plain_task = run_task.from_rows(corpus.with_descriptions)
    plain_blend = plain_task.expected_blend([PATH], len(corpus.train))
    best = (next(iter(choices)), plain_task, plain_blend)
    best_score = -np.inf
    for choice in choices if len(corpus.validation) else ():
        validated = held_out(choice, corpus.train, corpus.validation)
        task = plain_task
        blend = plain_blend
        if data.settings.calibrate:
            task, blend = task.calibrated(validated, blend, may_sharpen=True)
        metrics = task.score(validated.rows, task.decode(validated.blended(blend)))
        if (score := task.display.headline.merit(metrics)) > best_score:
            best = (choice, task, blend)
            best_score = score
    choice, task, blend = best
    tested = held_out(choice, data.learnt_rows, data.test)
    metrics = task.score(data.test, task.decode(tested.blended(blend)))
    return {
        "model": f"{choice} + {learner.name}",
        "train": len(data.learnt_rows),
        "threshold": task.save().get("threshold"),
        **{score.key: metrics.get(score.key) for score in task.display.scores},
    }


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
    sample = "".join(texts[:: len(texts) // 200 + 1])
    chinese = sum("\u3400" <= character <= "\u9fff" for character in sample) > len(sample) / 4
    sizes = (1, 3) if chinese else (2, 5)
    return TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, sublinear_tf=True)
