import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from rnn_cli.data.examples import Examples
from rnn_cli.features.model_inputs import OODSignals
from rnn_cli.inference.thresholds import threshold_for_precision
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.classification.base import DecodedClasses
from rnn_cli.tasks.classification.calibration import fit_ensemble_weights
from rnn_cli.tasks.classification.confidence import REASONS, Confidence
from rnn_cli.tasks.classification.multi_label import MultiLabel
from rnn_cli.tasks.classification.single_label import Binary, MultiClass
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.scores import calibration


def score(task, labels, probabilities):
    return task.score(
        Examples.from_inputs(map(str, range(len(labels))), Classes(labels)),
        DecodedClasses(probabilities, probabilities.max(axis=1), None),
    )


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
    assert "1 class with predictions but no rows here: 'c'" in task.formatter.macro_f1_caveat(wrong)
    assert (right["macro_f1"], task.formatter.macro_f1_caveat(right)) == (1, None)


@pytest.mark.parametrize("kind", [Binary, MultiClass, MultiLabel])
def test_the_networks_share_undoes_overconfidence(kind):
    rng = np.random.default_rng(0)
    task = kind(tuple("ab" if kind is Binary else "abc"))
    logits = rng.normal(0, 2, (20_000, task.outputs))
    honest = task.probabilities(logits)
    truth = (
        rng.multinomial(1, honest) > 0
        if not task.multi_label
        else rng.random(honest.shape) < honest
    )
    assert fit_ensemble_weights(task, [2.5 * logits], truth, [1]).weights == pytest.approx(
        [1 / 2.5], rel=0.04
    )


def test_the_threshold_follows_the_validation_rows():
    probabilities = np.random.default_rng(0).random((5000, 2))
    fitted = MultiLabel(("a", "b")).with_thresholds(probabilities, probabilities > 0.3)
    assert fitted.threshold == pytest.approx(0.3, abs=0.03)


def test_labels_that_are_too_unlikely_get_a_bias_and_the_error_shows_them():
    rng = np.random.default_rng(0)
    task = MultiLabel(tuple(map(str, range(40))))
    logits = rng.normal(-5, 2, (3_000, 40))
    truth = rng.random(logits.shape) < task.probabilities(logits)
    too_low = logits - 1.4
    ensemble_weights = fit_ensemble_weights(task, [too_low], truth, [1])

    def error(logits):
        probabilities = task.probabilities(logits)
        outcomes = task.calibration_outcomes(truth, probabilities, task.decide(probabilities))
        return calibration(*outcomes[:2])["calibration_error"]

    assert error(too_low) > 0.2
    assert error(ensemble_weights.weights[0] * too_low + ensemble_weights.bias) < 0.03


def test_a_hard_label_gets_a_threshold_of_its_own_if_it_has_the_rows():
    rng = np.random.default_rng(0)
    probabilities = rng.beta([0.2, 1, 1], [0.2, 15, 2_000], (4_000, 3))
    truth = rng.random(probabilities.shape) < probabilities
    task = MultiLabel(("easy", "hard", "rare")).with_thresholds(probabilities, truth)
    assert list(task.own_thresholds) == ["hard"]
    assert task.decide(probabilities)[:, 1].sum() > 100
    assert task.with_option("threshold", 0.5).decide(probabilities)[:, 1].sum() == 0
    assert "but 'hard' from 0.1" in next(task.formatter.after_training({}))


@pytest.mark.parametrize(("usual", "spread"), [(0.45, 0.1), (0.92, 0.015)])
def test_confidence_is_a_probability_whatever_the_encoders_cosines(usual, spread):
    rng = np.random.default_rng(0)
    stated = rng.beta(8, 1, 5_000)
    right = rng.random(5_000) < stated
    words = np.full(5_000, 10)
    held_out = OODSignals(words, rng.binomial(10, 0.93, 5_000), rng.normal(usual, spread, 5_000))
    fitted = Confidence.fit(stated, held_out, right)
    # The worst case: similarity says nothing here, yet it must count, for the sake of other topics.
    assert calibration(fitted.predict(stated, held_out)[0], right)["calibration_error"] < 0.04

    similarity = usual - spread * np.array([0, 0, 0, 4])
    new = OODSignals(words[:4], np.array([10, 10, 1, 10]), similarity)
    confidence, reasons = fitted.predict(np.array([0.98, 0.4, 0.98, 0.98]), new)
    assert confidence[0] > 0.95
    assert confidence[1:].max() < 0.5
    assert [REASONS[n] for n in reasons[1:]] == list(REASONS)


def test_a_run_of_an_earlier_format_keeps_its_confidence():
    from rnn_cli.runs.migration import PRODUCT_CONFIDENCE

    old = {"task": "multi-class", "names": list("abc"), "threshold": 0.5}
    task = MultiClass.load(old | {"own_thresholds": {}, "confidence": PRODUCT_CONFIDENCE})
    rng = np.random.default_rng(0)
    ood_signals = OODSignals(np.full(99, 8), rng.integers(0, 9, 99), rng.random(99))
    answers = task.decode(RawOutput(rng.normal(0, 15, (99, 3)), ood_signals))
    product = answers.probabilities.max(1) * ood_signals.known_share**0.5 * ood_signals.similarity
    assert answers.confidence == pytest.approx(product, abs=1e-12)


def test_the_safe_threshold_holds_nine_times_in_ten():
    rng = np.random.default_rng(0)
    population = rng.beta(3, 0.5, 100_000)
    held = []
    for confidence in rng.choice(population, (200, 600)):
        threshold = threshold_for_precision(
            ConfidenceOutcomes(confidence, rng.random(600) < confidence), 0.95
        )
        held.append(threshold > 1 or population[population >= threshold].mean() >= 0.95)
    assert 0.9 <= np.mean(held) < 1
