"""The TF-IDF linear model that a network has to beat to earn its keep."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import Labels
from rnn_cli.errors import RnnError
from rnn_cli.inference.metrics import decision_scores, with_unseen_labels
from rnn_cli.text.splitter import Splitter

MAX_CHARACTERS = 5_000_000  # past this, character n-grams take minutes and rarely win


def baseline_scores(corpus: Corpus, test: Examples, refit: bool) -> dict[str, Any]:
    """Words, characters or both, chosen on validation; fitted on the rows that the network saw."""
    choices = [["words"]]
    if len(corpus.validation) and sum(map(len, corpus.train.texts)) <= MAX_CHARACTERS:
        choices += [["characters"], ["words", "characters"]]
    kinds = choices[0]
    if len(choices) > 1:
        kinds = max(
            choices,
            key=lambda own: _score(own, corpus.labels, corpus.train, corpus.validation)["micro_f1"],
        )
    train = corpus.labelled if refit else corpus.train
    model = f"TF-IDF ({' and '.join(kinds)}) + linear SVM"
    return {"model": model, "train": len(train), **_score(kinds, corpus.labels, train, test)}


def _score(kinds: list[str], labels: Labels, train: Examples, test: Examples) -> dict[str, float]:
    vectorizers = [_vectorizer(kind, train.texts) for kind in kinds]
    try:
        features = sparse.hstack([own.fit_transform(train.texts) for own in vectorizers]).tocsr()
    except ValueError as error:
        raise RnnError(f"Cannot fit the baseline: {error}.") from error
    with warnings.catch_warnings(action="ignore"):  # of labels that every row has, or none
        model = OneVsRestClassifier(LinearSVC(random_state=0)).fit(features, labels.targets(train))
    test_features = sparse.hstack([own.transform(test.texts) for own in vectorizers]).tocsr()
    # A label that is constant in training has no margin, only a verdict of 0 or 1.
    margins = np.column_stack(
        [
            own.decision_function(test_features) - (0 if isinstance(own, LinearSVC) else 0.5)
            for own in model.estimators_
        ]
    )
    labels, truth, probabilities = with_unseen_labels(labels, test, labels.probabilities(margins))
    return decision_scores(truth, labels.decide(probabilities))


def _vectorizer(kind: str, texts: list[str]) -> TfidfVectorizer:
    if kind == "words":
        split = Splitter(TokenizerConfig(ngram_range=(1, 2), strip_html=True))
        return TfidfVectorizer(analyzer=split, sublinear_tf=True)
    sample = "".join(texts[:: len(texts) // 200 + 1])
    chinese = sum("\u3400" <= character <= "\u9fff" for character in sample) > len(sample) / 4
    sizes = (1, 3) if chinese else (2, 5)
    return TfidfVectorizer(analyzer="char_wb", ngram_range=sizes, sublinear_tf=True)
