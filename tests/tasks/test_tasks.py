import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from rnn_cli.data.examples import Examples
from rnn_cli.tasks import Binary, MultiClass, MultiLabel
from rnn_cli.tasks.classification.base import ClassAnswers
from rnn_cli.tasks.classification.calibration import fit_shares


def score(task, labels, probabilities):
    return task.score(Examples([""] * len(labels), labels), ClassAnswers(probabilities, None))


@pytest.mark.parametrize("multi_label", [False, True])
def test_scores_are_scikit_learns(multi_label):
    rng = np.random.default_rng(0)
    task = (MultiLabel if multi_label else MultiClass)(tuple("abcd"), threshold=0.4)
    probabilities = task.probabilities(rng.normal(size=(300, 4)))
    truth = (
        rng.random((300, 4)) < probabilities if multi_label else rng.multinomial(1, probabilities)
    )
    rows = [tuple(np.array(task.names)[row > 0]) for row in truth]
    ours = score(task, rows, probabilities)

    if multi_label:
        loss = reference.log_loss(truth.ravel(), probabilities.ravel())
        decided = probabilities >= 0.4
    else:
        truth = truth.argmax(axis=1)
        decided = probabilities.argmax(axis=1)
        loss = reference.log_loss(truth, probabilities)
        assert ours["confusion_matrix"] == reference.confusion_matrix(truth, decided).tolist()
    assert ours["loss"] == pytest.approx(loss)
    assert ours["accuracy"] == pytest.approx(reference.accuracy_score(truth, decided))
    for average in ("macro", "micro"):
        assert ours[f"{average}_f1"] == pytest.approx(
            reference.f1_score(truth, decided, average=average)
        )
    per_class = np.array([list(row.values()) for row in ours["per_class"].values()]).T
    matrices = reference.multilabel_confusion_matrix(truth, decided)
    missed = matrices[:, 1, 0]
    added = matrices[:, 0, 1]
    assert per_class == pytest.approx(
        np.array([*reference.precision_recall_fscore_support(truth, decided), missed, added])
    )
    interval = binomtest(round(ours["accuracy"] * 300), 300).proportion_ci(method="wilson")
    assert ours["accuracy_interval"] == pytest.approx(list(interval), abs=1e-6)


def test_calibration_error_and_an_unseen_label_by_hand():
    labels = [("a",), ("b",), ("b",), ("new",)]
    ours = score(Binary(("a", "b")), labels, np.array([[0.9, 0.1]] * 2 + [[0.3, 0.7]] * 2))
    assert ours["calibration_error"] == pytest.approx((0.4 + 0.2) / 2)
    assert ours["accuracy"] == 0.5
    assert ours["per_class"]["new"] == {
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "support": 1,
        "missed": 1,
        "wrongly_added": 0,
    }


def test_macro_f1_says_when_it_averages_in_a_class_without_rows():
    task = MultiClass(tuple("abcd"))
    labels = [("a",), ("a",), ("b",)]
    wrong, right = (score(task, labels, np.eye(4)[picks]) for picks in ([0, 2, 1], [0, 0, 1]))
    assert wrong["macro_f1"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert "1 class with predictions but no rows here: 'c'" in task.display.macro_f1_caveat(wrong)
    assert (right["macro_f1"], task.display.macro_f1_caveat(right)) == (1, None)


@pytest.mark.parametrize("kind", [Binary, MultiClass, MultiLabel])
def test_the_temperature_undoes_overconfidence(kind):
    rng = np.random.default_rng(0)
    task = kind(tuple("ab" if kind is Binary else "abc"))
    logits = rng.normal(0, 2, (20_000, task.outputs))
    honest = task.probabilities(logits)
    truth = (
        rng.multinomial(1, honest) > 0
        if not task.multi_label
        else rng.random(honest.shape) < honest
    )
    assert fit_shares(task, [2.5 * logits], truth, [1]) == pytest.approx([1 / 2.5], rel=0.04)


def test_the_threshold_follows_the_validation_rows():
    probabilities = np.random.default_rng(0).random((5000, 2))
    fitted = MultiLabel(("a", "b")).with_threshold(probabilities, probabilities > 0.3)
    assert fitted.threshold == pytest.approx(0.3, abs=0.03)
