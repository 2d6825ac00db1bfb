import random
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

import rnn_cli
from rnn_cli.config.loading import bundled_configs, load_config
from rnn_cli.readers.imdb import STAND_IN, load_imdb
from rnn_cli.tasks.classification.single_label import Binary
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.training.optimizers import Adam
from rnn_cli.training.progress import Epoch, Progress
from rnn_cli.training.state import TrainingState
from rnn_cli.training.trainer import Trainer
from tests import toy
from tests.networks import prepared_for


def train(data, config="lstm", **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return rnn_cli.train(config, data=data, overrides=toy.QUICK | overrides)


def weights(result):
    return keras.saving.load_model(f"{result['run']}/model.keras").get_weights()


@pytest.fixture(scope="module")
def word_order(tmp_path_factory):
    """Both classes have the same words, and a filler parts the two that decide.

    So no linear path can tell them apart, nor can the evidence of any n-gram.
    """
    rng = random.Random(0)
    rows = []
    for number in range(400):
        first, second = ("card", "loan") if number % 2 else ("loan", "card")
        before, between, after = (" ".join(rng.choices(toy.FILLER, k=k)) for k in (2, 2, 2))
        rows.append((f"{before} {first} {between} {second} {after}", first))
    return toy.write_csv(tmp_path_factory.mktemp("data") / "order.csv", rows)


@pytest.mark.parametrize("name", sorted({*bundled_configs()} - {"language_model.yaml"}))
@pytest.mark.slow
def test_every_bundled_config_learns_word_order(name, word_order, bert):
    on_a_toy = {"features__encoder": str(bert)} if load_config(name).features.encoder else {}
    result = train(word_order, name, training__cross_validate=False, **on_a_toy)
    assert result["test"]["accuracy"] > 0.85


def test_word_order_is_not_learnt_without_the_network(word_order):
    result = train(word_order, "short_text", training__learning_rate=1e-12, training__epochs=1)
    assert result["test"]["accuracy"] < 0.7


@pytest.mark.slow
def test_the_default_model_clears_a_floor_on_real_reviews():
    reviews = load_imdb(Classes, STAND_IN)
    few, test = (rows.take(range(0, len(rows), 10)) for rows in (reviews.train, reviews.test))
    data, test = ((rows.texts, rows.target.labels) for rows in (few, test))
    assert rnn_cli.train(data=data, test=test)["test"]["accuracy"] > 0.81


@pytest.mark.parametrize(
    "overrides",
    [
        {"training.optimizer": "rmsprop", "embedding.kind": "one_hot", "training.clip_norm": 1},
        {"training.optimizer": "sgd", "training.learning_rate": 2, "model.pooling": "max"},
        {"model.recurrent_dropout": 0.1, "model.units": [8, 8], "tokenizer.index": "hash"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_other_settings_learn(overrides, reviews):
    assert train(reviews, **overrides)["test"]["accuracy"] > 0.85


@pytest.mark.slow
def test_a_seed_fixes_the_weights_and_both_engines_reach_them(reviews):
    settings = {"model__input_dropout": 0.2, "training__epochs": 1, "training__calibrate": False}
    first = weights(train(reviews, **settings))
    assert all(map(np.array_equal, first, weights(train(reviews, **settings))))
    assert not np.allclose(first[0], weights(train(reviews, **settings, training__seed=1))[0])
    unfused_model = weights(train(reviews, **settings, training__engine="keras"))
    assert max(np.abs(a - b).max() for a, b in zip(first, unfused_model, strict=True)) < 1e-3


@pytest.mark.slow
def test_stock_keras_opens_a_plain_model_without_this_package(lstm_run):
    script = f"""
import json, sys
sys.modules["rnn_cli"] = None
import keras, numpy
ids = json.load(open({str(lstm_run / "tokenizer.json")!r}))["vocabulary"]
model = keras.saving.load_model({str(lstm_run / "model.keras")!r})
assert [type(layer).__name__ for layer in model.layers] == ["Embedding", "LSTM", "Dense"]
print(float(model(numpy.array([[0, ids["the"], ids["great"]]]))[0, 0]))
"""
    unfused_model = float(subprocess.check_output([sys.executable, "-c", script]))
    ours = rnn_cli.load(lstm_run).predict(["the great"])[0]["probabilities"]["pos"]
    assert ours == pytest.approx(unfused_model, abs=1e-5)


def test_frozen_vectors_stay_as_they_were(reviews, tmp_path):
    (tmp_path / "v.txt").write_text("great 1 2\nawful -1 0.5\n")
    settings = {"kind": "pretrained", "path": "v.txt", "trainable": False}
    result = train(reviews, embedding=settings)
    ids = rnn_cli.load(result["run"]).featurizer.vocabulary.ids
    assert weights(result)[0][[ids["great"], ids["awful"]]].tolist() == [[1, 2], [-1, 0.5]]


def test_with_shuffled_labels_evidence_leaks_nothing(tmp_path):
    """Rare n-grams give each text away, so a leak would show at once in training accuracy."""
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(4000)}" for _ in range(30)) for _ in range(1000)]
    data = toy.write_csv(tmp_path / "noise.csv", [(text, rng.choice("ab")) for text in texts])
    result = train(data, features__evidence=3, tokenizer__num_words=3, model__pooling="mean")
    for epoch in result["history"]:
        assert epoch["accuracy"] < 0.6
        assert 0.38 < epoch["val_accuracy"] < 0.62


def test_with_random_labels_and_doubled_texts_every_score_stays_at_chance(tmp_path):
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(4000)}" for _ in range(12)) for _ in range(1000)]
    rows = [(text, rng.choice("ab")) for text in texts] * 2
    rng.shuffle(rows)
    data = toy.write_csv(tmp_path / "noise.csv", rows)
    result = train(data, features__evidence=3, tokenizer__num_words=3, model__pooling="mean")
    assert max(epoch["accuracy"] for epoch in result["history"]) < 0.6  # the folds
    assert max(result[split]["accuracy"] for split in ("validation", "test")) < 0.62


@pytest.mark.parametrize("config", ["short_text", "best"])
@pytest.mark.slow
def test_with_random_labels_the_default_configs_stay_at_chance(config, tmp_path):
    """With their linear path, their cross-validation and their refit."""
    rng = random.Random(0)
    texts = [toy.nonsense(rng, 12) for _ in range(500)]
    rows = [(text, rng.choice("ab")) for text in texts] * 2
    rng.shuffle(rows)
    result = train(toy.write_csv(tmp_path / "noise.csv", rows), config, model__units=16)
    assert result["cross_validated"]
    assert rnn_cli.load(result["run"]).run.metrics["refit_history"]
    assert result["validation"]["accuracy"] < 0.58
    assert result["test"]["accuracy"] < 0.64


def test_the_schedule_spans_the_steps_that_the_cap_on_positions_makes(reviews, monkeypatch):
    def capped(lengths, size, rng=None, max_positions=None):
        return bucket_by_length(lengths, size, rng, max_positions=60)

    class Rates(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            rates.append(float(self.model.optimizer.learning_rate))

    rates = []
    monkeypatch.setattr("rnn_cli.tasks.train_set.bucket_by_length", capped)
    settings = {"training": {"epochs": 2, "batch_size": 512, "learning_rate": 0.01}}
    rnn_cli.train("lstm", data=reviews, overrides=settings, callbacks=[Rates()])
    assert rates == pytest.approx([0.005, 0], abs=6e-4)


def test_the_loop_learns_soft_targets():
    preprocessed, stage = prepared_for({"training.learning_rate": 0.05, "training.batch_size": 8})
    soft = replace(stage.train, targets=0.2 + 0.5 * stage.train.targets)
    trainer = Trainer(preprocessed)
    trainer.fit(replace(stage, train=soft), 20, Progress())
    outputs = trainer.training_module.unfused_model(
        soft.inputs.batch(np.arange(len(soft.targets)))
    ).numpy()
    assert outputs == pytest.approx(soft.targets, abs=0.05)


def test_the_best_epoch_is_kept_and_a_stalled_run_stops(tmp_path):
    rng = random.Random(0)
    rows = [
        (f"{t} n{n}", rng.choice([own, own, "pos", "neg"]))
        for n, (t, own) in enumerate(toy.reviews())
    ]
    data = toy.write_csv(tmp_path / "noisy.csv", rows)
    result = train(data, training__epochs=40, training__patience=2, training__calibrate=False)
    best = result["history"][result["best_epoch"] - 1]
    assert result["best_epoch"] < len(result["history"]) < 40
    assert best["val_accuracy"] == max(epoch["val_accuracy"] for epoch in result["history"])
    assert result["validation"]["loss"] == pytest.approx(best["val_loss"])


def test_only_training_rows_make_the_vocabulary_until_a_refit(tmp_path):
    rows = [(f"{text} n{number}", label) for number, (text, label) in enumerate(toy.reviews(100))]
    data = toy.write_csv(tmp_path / "rows.csv", rows)
    for refit, expected in ((False, 64), (True, 80)):
        run = train(data, training__refit=refit, training__epochs=1)["run"]
        ids = rnn_cli.load(run).featurizer.vocabulary.ids
        assert sum(word[1:].isdigit() for word in ids) == expected


def test_class_weights_even_out_a_useless_models_guess(tmp_path, caplog):
    data = toy.write_csv(
        tmp_path / "rows.csv", [("same" + "." * n, "ab"[n >= 360]) for n in range(400)]
    )
    for weighted, expected in ((False, 0.1), (True, 0.5)):
        settings = {"class_weights": weighted, "calibrate": False, "schedule": "cosine"}
        run = train(data, training=settings, data__validation_split=0)["run"]
        guess = rnn_cli.load(run).predict(["same"])[0]["probabilities"]["b"]
        assert guess == pytest.approx(expected, abs=0.08)
    assert "no better than always guessing the commonest class (90.0%)" in caplog.text


def test_a_loss_that_turns_nan_stops_with_advice(reviews, tmp_path):
    with pytest.raises(rnn_cli.RnnError, match=r"lower training\.learning_rate"):
        train(reviews, training__learning_rate=1e38)
    assert not list(tmp_path.glob("runs/*/run.json"))


def test_adam_takes_the_steps_of_keras_adam():
    ours = keras.Variable(np.ones((3, 2), "f"))
    unfused_model = keras.Variable(np.ones((3, 2), "f"))
    fast = Adam(0.1, global_clipnorm=1.0)
    plain = keras.optimizers.Adam(0.1, global_clipnorm=1.0)
    for step in range(1, 5):
        rows = tf.constant([[1.0, step], [2, -1], [0.1, 3]]) / step**2
        gradient = tf.IndexedSlices(rows, tf.constant([0, 0, 2]), tf.constant([3, 2]))
        fast.apply([gradient], [ours])
        plain.apply([tf.convert_to_tensor(gradient)], [unfused_model])
    assert ours.numpy() == pytest.approx(unfused_model.numpy(), abs=1e-5)


def test_patience_waits_while_either_figure_improves():
    def state(*scores):
        return TrainingState(
            lambda scores: scores["score"],
            [
                Epoch(n, {"val_loss": loss, "score": score}, 0)
                for n, (loss, score) in enumerate(scores, 1)
            ],
        )

    assert not state((0.5, 0.8), (0.4, 0.7), (0.3, 0.7)).should_stop_early(2)
    assert state((0.5, 0.8), (0.6, 0.7), (0.7, 0.7)).should_stop_early(2)


def test_auto_epochs_are_more_for_a_small_file():
    config = load_config("short_text")
    task = Binary(("a", "b"))
    small, large = (task.auto_epochs(config, rows, None) for rows in (500, 500_000))
    assert small > 10 > large > 0


def test_the_saved_model_has_its_calibration_in_it(lstm_run):
    from tests.toy import load_corpus

    model = rnn_cli.load(lstm_run)
    uncalibrated = model.run.history[model.run.metrics["best_epoch"] - 1]["val_loss"]
    assert model.run.metrics["validation"]["loss"] != pytest.approx(uncalibrated, rel=0.05)
    rows = load_corpus(model.run.config.data).validation
    again = model.evaluate((rows.texts, rows.target.labels))
    assert again["loss"] == pytest.approx(model.run.metrics["validation"]["loss"], rel=1e-3)
