import json
import random

import numpy as np
import pytest

import rnn_cli
from rnn_cli.tasks.base import BaselineData
from rnn_cli.tasks.classification import solvers
from tests import toy


def test_predict_takes_any_iterable_of_strings_and_nothing_else(lstm_run):
    model = rnn_cli.load(lstm_run)
    assert [own["label"] for own in model.predict(iter(["superb", "awful"]))] == ["pos", "neg"]
    assert model.predict([]) == []
    for wrong in ("one text", [3]):
        with pytest.raises(TypeError):
            model.predict(wrong)


@pytest.mark.parametrize(
    ("run", "text", "decisive"),
    [
        ("lstm_run", "The film, <i>SUPERB</i> in winter", "SUPERB"),
        ("best_run", "the 😀 story很好吃 about", "好吃"),
        ("short_text_run", "a story about their Mortgage in town", "Mortgage"),
    ],
)
def test_the_decisive_word_of_the_original_text_weighs_most(run, text, decisive, request):
    model = rnn_cli.load(request.getfixturevalue(run))
    prediction, empty = model.predict([text, ""], explain=True)
    words = prediction["explanation"]
    assert max(words, key=lambda word: word["weight"])["token"] == decisive
    assert all(text[word["start"] : word["end"]] == word["token"] for word in words)
    assert empty["explanation"] == []


def test_removing_the_top_words_moves_a_prediction_more_than_removing_others(lstm_run):
    model = rnn_cli.load(lstm_run)
    rng = np.random.default_rng(0)
    falls = []
    # One telling word in each, since of two, either could go without changing the answer.
    filling = random.Random(9)
    texts = [toy.sentence(filling, word) for words in toy.WORDS.values() for word in words * 5]
    for own in model.predict(texts, explain=True):
        words = [word["token"] for word in own["explanation"]]
        top = np.argmax([word["weight"] for word in own["explanation"]])
        others = rng.choice(len(words))
        after = model.predict([" ".join(np.delete(words, gone)) for gone in (top, others)])
        label = own["label"]
        falls.append([own["probabilities"][label] - new["probabilities"][label] for new in after])
    by_top, by_chance = np.mean(falls, axis=0)
    assert by_top > max(3 * by_chance, 0.2)


def test_a_long_text_is_explained_within_the_budget_and_only_where_it_is_read(
    lstm_run, monkeypatch
):
    model = rnn_cli.load(lstm_run)
    positions = []
    own = model._network_for
    monkeypatch.setattr(
        model, "_network_for", lambda e: positions.append(e.lengths.sum()) or own(e)
    )
    text = "awful " * 5000 + "the film " * 298 + "was superb in town"
    weights = np.array(
        [word["weight"] for word in model.explain({"text": text}, "pos", 60_000)["explanation"]]
    )
    assert sum(positions) < 65_000
    assert len(weights) == 5600
    assert not weights[:5000].any()

    exact = np.array(
        [word["weight"] for word in model.explain({"text": text}, "pos", 10**6)["explanation"]]
    )
    strongest = np.argsort(-abs(exact))[:3]
    assert abs(exact[strongest]).min() > 0.01
    assert weights[strongest] == pytest.approx(exact[strongest], abs=1e-4)


def test_evaluate_counts_the_texts_that_the_model_was_trained_on(lstm_run, cli, tmp_path):
    trained = rnn_cli.load(lstm_run).run.load_splits().train
    rows = [
        (text.upper(), *labels)
        for text, labels in zip(trained.texts, trained.target.labels, strict=True)
    ]
    toy.write_csv(tmp_path / "mixed.csv", [*rows[:100], ("a new and lovely one", "pos")])
    result = cli("evaluate", "--run", lstm_run, "--data", "mixed.csv", "--json")
    assert json.loads(result.stdout)["seen_in_training"] == 100
    assert "trained on 100 of these 101 texts" in result.stderr
    assert cli.json("evaluate", "--run", lstm_run)["seen_in_training"] == 0


def test_the_multi_label_baseline_tunes_its_threshold_as_the_network_does(
    short_text_run, monkeypatch
):
    """Margins that rank perfectly but are all below 0 are useless at a threshold of a half."""
    model = rnn_cli.load(short_text_run)
    splits = model.run.load_splits()
    truth = {
        len(rows): model.task.multi_hot(rows.target.labels)
        for rows in (splits.validation, splits.test)
    }
    monkeypatch.setattr(
        solvers, "_fit_decision_function", lambda *given: truth[given[-1].shape[0]] * 3.0 - 3.1
    )
    for calibrate, expected in ((True, 1), (False, 0)):
        settings = model.run.config.training.model_copy(update={"calibrate": calibrate})
        data = BaselineData(splits, splits.test, settings, model.featurizer)
        assert model.task.baselines(data)["baseline"]["micro_f1"] == expected


def test_a_run_splits_texts_by_the_patterns_that_it_saved(lstm_run, monkeypatch):
    texts = ["great-lovely", "awful é"]
    before = rnn_cli.load(lstm_run).predict(texts)
    monkeypatch.setattr("rnn_cli.text.tokenizer.WORD", r"\w")
    assert rnn_cli.load(lstm_run).predict(texts) == before


def test_a_words_neighbours_are_those_of_its_class(lstm_run, cli):
    nearest = cli.json("neighbours", "Awful", "--run", lstm_run, "--count", 2)
    assert {row["token"] for row in nearest} == {"boring", "dreadful"}
    assert 1 >= nearest[0]["similarity"] >= nearest[1]["similarity"] > 0.5
    assert "not in this run's vocabulary" in cli.error("neighbours", "zebra", "--run", lstm_run)
    assert "not one token" in cli.error("neighbours", "the film", "--run", lstm_run)
