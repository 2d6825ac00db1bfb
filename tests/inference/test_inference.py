import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

import rnn_cli
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import Labels
from rnn_cli.inference.explanation import explain_text
from rnn_cli.inference.metrics import score
from tests import toy


@pytest.mark.parametrize("multi_label", [False, True])
def test_scores_are_scikit_learns(multi_label):
    rng, labels = np.random.default_rng(0), Labels(tuple("abcd"), multi_label, threshold=0.4)
    probabilities = labels.probabilities(rng.normal(size=(300, 4)))
    truth = (
        rng.random((300, 4)) < probabilities if multi_label else rng.multinomial(1, probabilities)
    )
    rows = [tuple(np.array(labels.names)[row > 0]) for row in truth]
    ours = score(labels, Examples([""] * 300, rows, multi_label), probabilities)

    if multi_label:
        loss, decided = (
            reference.log_loss(truth.ravel(), probabilities.ravel()),
            probabilities >= 0.4,
        )
    else:
        truth, decided = truth.argmax(axis=1), probabilities.argmax(axis=1)
        loss = reference.log_loss(truth, probabilities)
        assert ours["confusion_matrix"] == reference.confusion_matrix(truth, decided).tolist()
    assert ours["loss"] == pytest.approx(loss)
    assert ours["accuracy"] == pytest.approx(reference.accuracy_score(truth, decided))
    for average in ("macro", "micro"):
        assert ours[f"{average}_f1"] == pytest.approx(
            reference.f1_score(truth, decided, average=average)
        )
    per_class = np.array([list(own.values()) for own in ours["per_class"].values()]).T
    assert per_class == pytest.approx(
        np.array(reference.precision_recall_fscore_support(truth, decided))
    )
    interval = binomtest(round(ours["accuracy"] * 300), 300).proportion_ci(method="wilson")
    assert ours["accuracy_interval"] == pytest.approx(list(interval), abs=1e-6)


def test_calibration_error_and_an_unseen_label_by_hand():
    examples = Examples([""] * 4, [("a",), ("b",), ("b",), ("new",)])
    ours = score(Labels(("a", "b")), examples, np.array([[0.9, 0.1]] * 2 + [[0.3, 0.7]] * 2))
    assert ours["calibration_error"] == pytest.approx((0.4 + 0.2) / 2)
    assert ours["accuracy"] == 0.5
    assert ours["per_class"]["new"] == {"precision": 0, "recall": 0, "f1": 0, "support": 1}


def test_predict_takes_any_iterable_of_strings_and_nothing_else(lstm_run):
    classifier = rnn_cli.load(lstm_run)
    assert [own["label"] for own in classifier.predict(iter(["superb", "awful"]))] == ["pos", "neg"]
    assert classifier.predict([]) == []
    for wrong in ("one text", [None]):
        with pytest.raises(TypeError):
            classifier.predict(wrong)


@pytest.mark.parametrize(
    ("run", "text", "decisive"),
    [
        ("lstm_run", "The film, <i>SUPERB</i> in winter", "SUPERB"),
        ("best_run", "the 😀 story很好吃 about", "好吃"),
        ("short_text_run", "a story about their Mortgage in town", "Mortgage"),
    ],
)
def test_the_decisive_word_of_the_original_text_weighs_most(run, text, decisive, request):
    classifier = rnn_cli.load(request.getfixturevalue(run))
    prediction, empty = classifier.predict([text, ""], explain=True)
    words = prediction["explanation"]
    assert max(words, key=lambda word: word["weight"])["token"] == decisive
    assert all(text[word["start"] : word["end"]] == word["token"] for word in words)
    assert empty["explanation"] == []


def test_removing_the_top_words_moves_a_prediction_more_than_removing_others(lstm_run):
    classifier, rng, falls = rnn_cli.load(lstm_run), np.random.default_rng(0), []
    for own in classifier.predict([text for text, _ in toy.reviews(40, seed=9)], explain=True):
        words = [word["token"] for word in own["explanation"]]
        top = np.argsort([word["weight"] for word in own["explanation"]])[-2:]
        others = rng.choice(len(words), 2, replace=False)
        after = classifier.predict([" ".join(np.delete(words, gone)) for gone in (top, others)])
        label = own["label"]
        falls.append([own["probabilities"][label] - new["probabilities"][label] for new in after])
    by_top, by_chance = np.mean(falls, axis=0)
    assert by_top > max(3 * by_chance, 0.2)


def test_a_long_text_is_explained_within_the_budget_and_only_where_it_is_read(
    lstm_run, monkeypatch
):
    classifier, positions = rnn_cli.load(lstm_run), []
    logits = classifier.logits
    monkeypatch.setattr(
        classifier, "logits", lambda e: positions.append(e.lengths.sum()) or logits(e)
    )
    text = "awful " * 5000 + "the film " * 298 + "was superb in town"
    weights = np.array([word["weight"] for word in explain_text(classifier, text, 1, 60_000)])
    assert sum(positions) < 65_000
    assert len(weights) == 5600
    assert not weights[:5000].any()

    exact = np.array([word["weight"] for word in explain_text(classifier, text, 1, 10**6)])
    strongest = np.argsort(-abs(exact))[:3]
    assert abs(exact[strongest]).min() > 0.01
    assert weights[strongest] == pytest.approx(exact[strongest], abs=1e-4)
