import json
import math
import random
import re
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import keras
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import rnn_cli
from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.kernels.softmax import softmax_losses
from rnn_cli.serving.app import create_app
from rnn_cli.tasks.language_model.kneser_ney import log_probabilities
from rnn_cli.tasks.language_model.repeats import copied_fraction
from rnn_cli.tasks.language_model.tokenizer import LMTokenizer
from tests import toy

SMALL = toy.QUICK | toy.SMALL_LANGUAGE_MODEL
FABLE = re.compile(r"the (cat \w+ fish|dog \w+ bones|Owl \w+ mice|猫 \w+ 鱼)\.")


def train(text=None, out="run", callbacks=None, **overrides):
    Path("text.txt").write_bytes((text or toy.fables(200)).encode())
    settings = SMALL | {key.replace("__", "."): value for key, value in overrides.items()}
    return rnn_cli.train(
        "language_model", data="text.txt", out=out, overrides=settings, callbacks=callbacks
    )


def surprises(model, text):
    return [token["weight"] for token in model.predict([text], explain=True)[0]["explanation"]]


def test_it_writes_what_it_learnt_and_a_seed_repeats(language_run, cli):
    asked = ("generate", "--run", language_run, "--temperature", 0.5, "--seed", 1)
    lines = cli(*asked, "--lines", 20).stdout.splitlines()
    assert len(lines) == 20
    assert sum(bool(FABLE.fullmatch(line)) for line in lines) >= 17
    assert cli(*asked, "--lines", 20).stdout.splitlines() == lines
    written = cli.json(*asked, "--prompt", "the dog likes", "--length", 7)
    assert written == {"prompt": "the dog likes", "text": " bones."}


def test_it_never_writes_padding_or_the_unknown_token_and_top_p_narrows(language_run):
    model = rnn_cli.load(language_run)
    wild = model.generate("Ω", length=3000, temperature=100, seed=0)
    assert len(wild) == 3000
    assert set(wild) == set(toy.fables())
    assert model.generate(length=50, top_p=1e-6) == model.generate(length=50, temperature=0)


def test_generating_needs_no_tensorflow(language_run):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'numba', 'scipy'])); "
        "from rnn_cli.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "generate", "--run", language_run, "--lines", "2"]
    assert len(subprocess.check_output(command).splitlines()) == 2


def test_no_later_token_changes_an_earlier_answer(language_run):
    model = rnn_cli.load(language_run)
    text = toy.fables(70)  # longer than the window in which it is scored
    whole = surprises(model, text)
    for stop in (1, 9, 800, 1000):
        changed = surprises(model, text[:stop] + "猫猫 eats")
        assert changed[:stop] == pytest.approx(whole[:stop], abs=1e-3)
        assert changed[stop : stop + 3] != pytest.approx(whole[stop : stop + 3], abs=0.1)


def test_a_score_is_that_of_stock_keras_and_of_the_export(language_run, cli):
    model = rnn_cli.load(language_run)
    text = "the cat eats mice."
    ids = model.encode([text])  # with the line end that every text starts from
    network = keras.saving.load_model(language_run / "model.keras")
    assert all(type(layer).__module__.startswith("keras") for layer in network.layers)
    probabilities = network(ids).numpy()[0, np.arange(len(text)), ids[0, 1:]]
    loss = pytest.approx(-np.log(probabilities).mean(), abs=1e-4)
    found = cli.json("predict", "--run", language_run, "--text", text)
    assert found["loss"] == loss
    assert found["perplexity"] == pytest.approx(math.exp(found["loss"]))
    cli("export", "--run", language_run, "--out", "shipped")
    script = runpy.run_path("shipped/predict.py")["Model"](Path("shipped"))
    assert script.predict(text)["loss"] == loss
    assert script.predict("")["loss"] is None
    assert script.generate("the", length=40, seed=3) == model.generate("the", length=40, seed=3)


def test_odd_and_unknown_texts_score_worse_and_an_empty_one_has_no_score(language_run):
    texts = ["the cat eats fish.", "the cat eats mice.", "ΩΩΩΩΩΩ", ""]
    usual, odd, unknown, empty = rnn_cli.load(language_run).predict(texts)
    assert usual["loss"] < odd["loss"] < unknown["loss"]
    assert (unknown["unknown_tokens"], empty["perplexity"]) == (6, None)


def test_the_result_has_samples_and_a_baseline(language_run, cli):
    scores = cli.json("evaluate", "--run", language_run, "--baseline")
    assert scores["bits_per_character"] == pytest.approx(scores["loss"] / math.log(2))
    assert max(scores["perplexity"], scores["baseline"]["perplexity"]) < 1.3
    assert "Kneser-Ney" in cli("evaluate", "--run", language_run, "--baseline").stdout
    assert "copied from the training text" in (language_run / "report.html").read_text("utf-8")
    assert copied_fraction("anna\nzoe\n", "\nbob\nanna\n") == pytest.approx(5 / 9)


def test_kneser_ney_probabilities_sum_to_one():
    train = np.random.default_rng(0).integers(4, size=300)
    after = [log_probabilities(train, np.array([1, 2, last]), 5, 3)[-1][-1] for last in range(5)]
    assert np.exp(after).sum() == pytest.approx(1)


def test_the_softmax_kernel_is_numpys():
    rng = np.random.default_rng(0)
    states, table, bias = (rng.normal(size=s).astype("f") for s in ((70, 9), (37, 9), (37,)))
    targets = rng.integers(37, size=70)
    odds = np.exp(states @ table.T + bias)
    slopes = odds / odds.sum(axis=1, keepdims=True)
    losses, gradients = softmax_losses(states, table, bias, targets, training=True)
    assert losses == pytest.approx(-np.log(slopes[range(70), targets]), abs=1e-4)
    slopes[range(70), targets] -= 1
    for found, wanted in zip(
        gradients, (slopes @ table, slopes.T @ states, slopes.sum(0)), strict=True
    ):
        assert found == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("cell", ["lstm", pytest.param("gru", marks=pytest.mark.slow)])
def test_the_kernels_carry_a_state_as_keras_does(cell):
    settings = {"model__cell": cell, "model__units": [8, 12], "training__epochs": 1}
    fused, unfused_model = (
        train(out=engine, training__engine=engine, model__dropout=0, **settings)["test"]["loss"]
        for engine in ("fused", "keras")
    )
    assert fused == pytest.approx(unfused_model, abs=2e-3)


@pytest.mark.slow
def test_words_train_on_a_sample_resume_exactly_and_are_scored_in_full(monkeypatch):
    class Stop(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr("rnn_cli.model.next_token.MAX_IDS_IN_FULL", 4)
    monkeypatch.setattr("rnn_cli.model.next_token.DRAWN_IDS", 4)
    monkeypatch.setattr("rnn_cli.training.state.TrainingState.needs_checkpoint", True)
    text = toy.fables(900)
    whole = train(text, tokenizer__level="word")
    with pytest.raises(KeyboardInterrupt):
        train(text, "stopped", [Stop()], tokenizer__level="word")
    assert rnn_cli.train(resume="stopped")["test"] == whole["test"]
    assert whole["test"]["perplexity"] < 1.7  # 8 equally likely lines of 6 tokens give 1.41
    assert FABLE.fullmatch(rnn_cli.load("run").generate(lines=1, temperature=0).strip())


WORDS = st.sampled_from(
    ["Yes", ",", " ", "  ", "\n", "\r\n", "\t", "sir", "好吃", "。", "it's", "#"]
)


@given(st.lists(WORDS).map(lambda words: f"a{''.join(words)}z"))
def test_word_tokens_give_the_text_back_but_for_a_space_at_a_lines_edge(text):
    split = LMTokenizer(TokenizerConfig(level="word"))
    written = ""
    for token in split(text):
        written += split.detokenize(token, written[-1:] or "\n")
    assert written.split() == text.split()
    assert Counter(written.replace(" ", "")) == Counter(text.replace(" ", ""))


def test_a_text_is_kept_exactly_and_its_held_out_parts_are_stretches(cli):
    text = "".join(f"Line  {n}:\tCase\r\n" for n in range(400))
    Path("text.txt").write_bytes(text.encode())
    cli("preview", "--config", "language_model", "--data", "text.txt", "--out", "parts.jsonl")
    rows = [json.loads(line) for line in Path("parts.jsonl").read_text("utf-8").splitlines()]
    assert "".join(row["text"] for row in rows) == text
    parts = "".join(row["part"][:2] for row in rows)
    assert re.fullmatch("(tr)+(va)+(tr)+(te)+", parts)


def test_control_codes_are_spelled_out(cli):
    train("\x1b[31mred\x07\n" * 300, training__epochs=2)
    shown = cli("generate", "--run", "run", "--length", 200).stdout
    assert "\\x1b" in shown
    assert not {"\x1b", "\x07"} & {*shown}


@pytest.mark.parametrize("setting", ["model.bidirectional=true", "features.encoder=auto"])
def test_a_setting_that_shows_the_future_is_refused(setting, cli):
    Path("text.txt").write_text(toy.fables(50), "utf-8")
    refusal = cli.error(
        "train", "--config", "language_model", "--data", "text.txt", "--set", setting
    )
    assert "the very tokens that it must predict" in refusal


def test_the_server_limits_the_length(language_run, lstm_run):
    client = TestClient(create_app(rnn_cli.load(language_run)))
    asked = {"prompt": "the Owl eats", "length": 6, "temperature": 0}
    assert client.post("/generate", json=asked).json()["text"] == " mice."
    assert client.post("/generate", json={"length": 5_001}).status_code == 422
    assert len(client.post("/generate", json={"lines": 5_000}).json()["text"]) == 5_000
    refused = TestClient(create_app(rnn_cli.load(lstm_run))).post("/generate", json={})
    assert "It is for language models" in refused.json()["detail"]


def test_the_other_commands_work_or_refuse(language_run, cli):
    Path("text.txt").write_text(toy.fables(50, seed=1), "utf-8")
    run = ("--run", language_run)
    (seen,) = cli.json("inspect", *run, "--text", "the cat", "--out", "page.html")["runs"]
    assert len(seen["layers"][0]["state"]) == len(seen["tokens"])
    compared = cli.json("compare", language_run, language_run, "--data", "text.txt")
    assert compared["paired"][0]["difference"] == 0
    for command in (
        ("audit", *run),
        ("distill", *run),
        ("predict", "text.txt", *run, "--pick", 2),
        ("predict", "text.txt", *run, "--precision", 0.9),
        ("train", "--from", language_run, "--data", "text.txt"),
    ):
        assert "does not apply to this language model" in cli.error(*command)


@pytest.mark.slow
def test_a_search_takes_the_lowest_perplexity(cli):
    Path("text.txt").write_text(toy.fables(200), "utf-8")
    Path("search.yaml").write_text(
        "extends: language_model.yaml\nsearch: {training.learning_rate: [0.000001, 0.03]}"
    )
    small = [f"--set={key}={value}" for key, value in SMALL.items() if "rate" not in key]
    found = cli.json("tune", "--config", "search.yaml", "--data", "text.txt", "--trials", 3, *small)
    assert found["test"]["perplexity"] < 2


def long_lines(count):
    rng = random.Random(0)
    return [f"{toy.nonsense(rng, 8)}\n" for _ in range(count)]


def test_a_table_of_texts_is_previewed(cli):
    toy.write_csv(Path("texts.csv"), [[line.strip()] for line in long_lines(60)], ["text"])
    found = cli.json("preview", "--config", "language_model", "--data", "texts.csv")
    assert found["columns"]["text"] == "text"


def test_a_passage_that_the_text_repeats_is_not_held_out(cli):
    lines = long_lines(1000)
    Path("text.txt").write_text("".join(lines + lines[3:33]))
    cli("preview", "--config", "language_model", "--data", "text.txt", "--out", "parts.jsonl")
    passages = map(json.loads, Path("parts.jsonl").read_text("utf-8").splitlines())
    test_text = "".join(passage["text"] for passage in passages if passage["part"] == "test")
    assert test_text
    assert sum(line in test_text for line in lines[3:33]) == 0


def test_learnt_text_is_known_again_however_it_is_cut(cli):
    lines = long_lines(200)
    train("".join(lines), training__epochs=1)
    Path("part.txt").write_text("".join(lines[3:63]))
    assert cli.json("evaluate", "--run", "run", "--data", "part.txt")["seen_in_training"] == 60
    both = ("--data", "text.txt", "--test", "part.txt")
    found = cli.json("preview", "--config", "language_model", *both)
    assert found["data"]["test"] == 60
    assert found["data"]["train"] + found["data"]["validation"] == 140


def test_a_guess_pays_for_unknown_tokens_as_the_model_does(language_run):
    model = rnn_cli.load(language_run)
    Path("new.txt").write_text(toy.fables(20).replace(".", ".ΩΩΩ"), "utf-8", newline="")
    scores = model.evaluate("new.txt")
    guess, _ = model.task.formatter.chance_level(scores)
    unknown_share = scores["unknown_tokens"] / scores["examples"]
    expected = math.exp(model.task.loss_by_frequency) * 1e6**unknown_share
    assert f"{expected:.1f}" in guess


def test_an_empty_text_cannot_be_inspected(language_run, cli):
    assert "no token" in cli("inspect", "--run", language_run, "--text", "", code=1).stderr


def test_an_acrostic_starts_each_line_with_its_next_character(language_run, cli, caplog):
    lines = cli("generate", "--run", language_run, "--acrostic", "tO猫", "--seed=0").stdout
    assert [line[0] for line in lines.splitlines()] == ["t", "O", "猫"]
    post = TestClient(create_app(rnn_cli.load(language_run))).post
    served = post("/generate", json={"prompt": "the Ω", "acrostic": "cd", "seed": 0}).json()
    assert [line[0] for line in served["text"].splitlines()[1:]] == ["c", "d"]
    assert served["unknown"] == ["Ω"]
    assert "has 'Ω', which" in cli("generate", "--run", language_run, "--prompt=the Ω").stderr


def test_an_acrostic_of_a_poem_goes_by_clauses():
    rng = random.Random(0)
    clauses = (["".join(rng.choices("春眠不觉晓处闻啼鸟", k=3)) for _ in "ab"] for _ in range(600))
    train("".join(f"{first}，{second}。\n" for first, second in clauses))
    poem = rnn_cli.load("run").generate(acrostic="春眠不觉", temperature=0.5, seed=0)
    assert re.fullmatch(r"春..，眠..。\n不..，觉..。", poem)


def test_the_report_has_both_baselines(language_run):
    report = (language_run / "report.html").read_text("utf-8")
    assert "Kneser-Ney" in report
    assert "frequenc" in report
