"""The joint model of several targets, on arrays."""

import random
from itertools import product

import numpy as np
import pytest

from rnn_cli.inference.joint import JointModel
from rnn_cli.training.joint_model import HeldOutRows, find_blank_rules, fit_joint_model

PARENTS = {"cat": "animal", "dog": "animal", "oak": "tree", "elm": "tree"}
CLASSES = {"fine": list(PARENTS), "coarse": ["animal", "tree"], "colour": ["red", "blue"]}
HIERARCHY = {"targets": ["fine", "coarse"], "pairs": list(PARENTS.items()), "unseen_weight": 1e-6}


def predict(model, probabilities):
    arrays = {name: np.array(rows) for name, rows in probabilities.items()}
    return model.predict(arrays, {name: array.max(axis=1) for name, array in arrays.items()})


def test_the_marginals_are_those_of_the_whole_joint_table():
    rng = np.random.default_rng(0)
    colours = [("cat", "red"), ("dog", "red"), ("dog", "blue"), ("oak", "blue")]  # elm has none
    link = {"targets": ["fine", "colour"], "pairs": colours, "unseen_weight": 0.2}
    model = JointModel(CLASSES, [HIERARCHY, link], temperature=1)
    runs = {name: rng.dirichlet(np.ones(len(names)), 1) for name, names in CLASSES.items()}
    table = np.einsum("a,b,c->abc", *(rows[0] for rows in runs.values()))
    for cell in product(*map(enumerate, CLASSES.values())):
        indices, (fine, coarse, colour) = zip(*cell, strict=True)
        table[indices] *= 1 if PARENTS[fine] == coarse else 1e-6
        table[indices] *= 1 if (fine, colour) in colours or fine == "elm" else 0.2
    for axis, output in zip("abc", predict(model, runs).values(), strict=True):
        assert output.probabilities[0] == pytest.approx(
            np.einsum(f"abc->{axis}", table / table.sum())
        )


def test_a_fine_class_fixes_its_parent_and_is_never_more_confident():
    classes = {name: CLASSES[name] for name in ("fine", "coarse")}
    model = JointModel(classes, [HIERARCHY], slope=0.8, offset=0.3)
    outputs = predict(model, {"fine": [[0.4, 0.05, 0.35, 0.2]], "coarse": [[0.2, 0.8]]})
    assert (outputs["fine"].predicted, outputs["coarse"].predicted) == (2, 1)  # an oak, a tree

    rng = np.random.default_rng(0)
    runs = {name: rng.dirichlet(np.ones(len(names)), 500) for name, names in classes.items()}
    fine, coarse = predict(model, runs).values()
    assert (fine.predicted // 2 == coarse.predicted).all()
    assert (coarse.confidence >= fine.confidence - 1e-3).all()


def test_an_unseen_pair_is_unlikely_but_possible():
    classes = {name: CLASSES[name] for name in ("fine", "coarse")}
    model = JointModel(classes, [HIERARCHY | {"unseen_weight": 0.01}])
    outputs = predict(model, {"fine": [[1, 1e-6, 1e-6, 1e-6]], "coarse": [[1e-6, 1]]})
    assert (outputs["fine"].predicted, outputs["coarse"].predicted) == (0, 1)


def test_not_applicable_is_one_more_class():
    classes = {"mood": ["neg", "neutral", "pos"], "reason": ["late", "rude"]}
    model = JointModel(classes, blank={"reason": {"mood": ["neutral", "pos"]}})
    runs = {"mood": [[0.6, 0.3, 0.1], [0.3, 0.4, 0.3]], "reason": [[0.9, 0.1]] * 2}
    reason = predict(model, runs)["reason"]
    assert reason.probabilities[0] == pytest.approx([0.54, 0.06, 0.4])
    assert reason.predicted.tolist() == [0, 2]
    assert reason.confidence == pytest.approx([0.54, 0.7], abs=1e-3)


@pytest.mark.parametrize(("classes", "missing"), list(product((3, 80, 1_000), (0.1, 0.4, 0.9))))
def test_blanks_at_random_never_become_a_rule(classes, missing):
    rng = random.Random(0)
    intents = [f"intent {rng.randrange(classes)}" for _ in range(3_000)]
    forms = [None if rng.random() < missing else "question" for _ in intents]
    texts = list(map(str, range(3_000)))
    assert find_blank_rules({"intent": intents, "form": forms}, texts, ["intent", "form"]) == {}
    forms = [None if intent == "intent 0" else "question" for intent in intents]
    if classes <= 80:
        rules = find_blank_rules({"intent": intents, "form": forms}, texts, ["intent", "form"])
        assert rules == {"form": {"intent": ["intent 0"]}}


def fitted(accuracies):
    """On runs that are right so often, and as confident as if they were right nine times in ten."""
    rng = np.random.default_rng(0)
    fine = rng.integers(4, size=1_000)
    y_true = {"fine": fine, "coarse": fine // 2, "colour": rng.integers(2, size=1_000)}
    labels = {name: [CLASSES[name][n] for n in indices] for name, indices in y_true.items()}
    probabilities = {}
    for (name, indices), accuracy in zip(y_true.items(), accuracies, strict=True):
        size = len(CLASSES[name])
        predicted = np.where(rng.random(1_000) < accuracy, indices, rng.integers(size, size=1_000))
        probabilities[name] = np.where(np.eye(size)[predicted], 0.9, 0.1 / (size - 1))
    rows = np.arange(1_000)
    confidence = {name: array.max(axis=1) for name, array in probabilities.items()}
    model = fit_joint_model(labels, CLASSES, {}, HeldOutRows(rows, rows, probabilities, confidence))
    return model, probabilities, y_true


def test_only_related_targets_are_linked():
    model, _, _ = fitted((0.8, 0.8, 0.8))
    assert [link["targets"] for link in model.links] == [["fine", "coarse"]]
    assert list(model.classes) == ["fine", "coarse"]


def test_a_weak_run_does_not_drag_a_strong_one_down():
    model, probabilities, y_true = fitted((0.85, 0.0, 0.8))
    assert model.weights["coarse"] < 0.2
    outputs = predict(model, probabilities)
    assert (outputs["fine"].predicted == probabilities["fine"].argmax(axis=1)).all()
    assert (outputs["coarse"].predicted == y_true["coarse"]).mean() > 0.85
