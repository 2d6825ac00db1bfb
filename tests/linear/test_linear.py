"""The linear paths against scikit-learn, and the same in every runtime."""

import numpy as np
import onnxruntime
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from rnn_cli.data.inputs import Inputs
from rnn_cli.kernels import svm
from rnn_cli.linear.tfidf import Tfidf
from rnn_cli.model.builder import build_network
from rnn_cli.model.ensemble import EnsembleModel
from rnn_cli.tasks.base import EnsembleWeights
from rnn_cli.tasks.classification import solvers
from rnn_cli.tasks.classification.calibration import fit_ensemble_weights
from rnn_cli.tasks.classification.single_label import Binary, MultiClass
from tests.networks import TRAIN, prepared_for

TEXTS = ["visa visa visa card", "", "zebra", "the loans of the town in winter", "fee"]


def test_the_svm_is_liblinears(monkeypatch):
    monkeypatch.setattr(svm, "TOLERANCE", 1e-4)
    monkeypatch.setattr(svm, "MAX_PASSES", 500)
    features = sparse.random_array((200, 50), density=0.1, rng=0, format="csr")
    labels = np.arange(200) % 19
    ours = svm.fit_svm(features, np.eye(19, dtype=bool)[labels], np.full(200, 0.7))
    theirs = LinearSVC(C=0.7, fit_intercept=False, tol=1e-6).fit(features.toarray(), labels)
    assert ours == pytest.approx(theirs.coef_.T, abs=1e-3)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_logistic_regression_is_scikit_learns(classes):
    labels = np.arange(300) % classes
    task = (Binary if classes == 2 else MultiClass)(tuple("abcde"[:classes]))
    means = (np.random.default_rng(0).normal(0, 0.2, (300, 8)) + 0.2 * np.eye(8)[labels]).astype(
        "f"
    )
    features = np.column_stack([means, np.ones(300, "f")])
    weights = solvers.logistic_regression(
        task, features, np.eye(classes)[labels], np.ones(300, "f")
    )
    theirs = LogisticRegression(C=solvers.LOGISTIC_COST, tol=1e-6).fit(means, labels)
    ours = task.probabilities(features @ weights)
    assert ours == pytest.approx(theirs.predict_proba(means), abs=0.03)


def test_tf_idf_is_scikit_learns():
    data = prepared_for({}, "multi-class")[1]
    texts = [text for text, _ in TRAIN]
    tfidf, _ = Tfidf.fit(data.train.inputs, data.featurizer.sizes, False, 10**6)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")
    theirs = vectorizer.fit(texts).transform(TEXTS).toarray()
    ours = tfidf.matrix(data.featurizer.encode(Inputs.from_texts(TEXTS))).toarray()
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, abs=1e-5)
    assert np.sort(ours) == pytest.approx(np.sort(theirs), abs=1e-5)


@pytest.mark.parametrize(
    ("task", "features"),
    [
        ("binary", {}),
        ("multi-class", {"subwords": [2, 3], "evidence": 1}),
        ("multi-label", "encoder"),
    ],
)
def test_keras_and_onnx_give_the_blend_that_was_calibrated(task, features, bert):
    features = {"encoder": str(bert)} if features == "encoder" else features
    preprocessed, data = prepared_for({"model.linear": True, "features": features}, task)
    network = build_network(preprocessed.config, preprocessed.model_spec)
    texts = data.featurizer.encode(Inputs.from_texts(TEXTS))
    batch = texts.batch(np.arange(len(TEXTS)))
    shares = [0.5, 2.0, 0.7][: 1 + len(data.members)]
    pooled = network.sequential(network.body)(batch).numpy()
    paths = [pooled @ network.head.kernel.numpy(), *(path.logits(texts) for path in data.members)]
    expected = preprocessed.task.to_output_columns(
        preprocessed.task.probabilities(np.tensordot(shares, paths, 1))
    )

    finished = EnsembleModel(network, data.members, EnsembleWeights(shares))
    model = finished.to_keras()
    session = onnxruntime.InferenceSession(finished.to_onnx())
    assert model(batch).numpy() == pytest.approx(expected, abs=2e-3)
    assert session.run(["probabilities"], {"tokens": batch})[0] == pytest.approx(
        model(batch).numpy(), abs=1e-5
    )
    assert session.run(["probabilities"], {"tokens": texts.batch(np.array([2]))})[0][
        0
    ] == pytest.approx(expected[2], abs=2e-3)


def test_the_shares_follow_the_rows_and_with_few_the_expectation():
    rng = np.random.default_rng(0)
    task = MultiClass(tuple("abc"))
    truth = np.eye(3, dtype=bool)[rng.integers(0, 3, 2000)]
    paths = np.array([rng.normal(size=truth.shape), truth + rng.normal(size=truth.shape)])
    useless, useful = fit_ensemble_weights(task, paths, truth, [1, 0.3]).weights
    assert useless < 0.2 < 0.8 < useful
    assert fit_ensemble_weights(task, paths[:, :2], truth[:2], [1, 0.3]).weights == pytest.approx(
        [1, 0.3], rel=0.5
    )


def test_sparse_adam_moves_a_rare_row_as_far_as_adam_does_in_the_end():
    import keras
    import tensorflow as tf

    from rnn_cli.training.optimizers import SparseAdam

    moves = []
    for optimizer in (keras.optimizers.Adam(0.01), SparseAdam(0.01)):
        table = keras.Variable(np.zeros((3, 2), "f"), name="embeddings")
        optimizer.build([table])
        optimizer.iterations.assign(200)
        rare = tf.IndexedSlices(tf.ones((2, 2)), tf.constant([1, 1]), tf.constant([3, 2]))
        optimizer.apply(
            [rare if isinstance(optimizer, SparseAdam) else tf.convert_to_tensor(rare)], [table]
        )
        for _ in range(40):
            optimizer.apply([tf.zeros((3, 2))], [table])
        moves.append(table.numpy())
    assert moves[1] == pytest.approx(moves[0], rel=0.1)
