"""A tagger through every command."""

import csv
import json
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics import classification_report

import rnn_cli
from rnn_cli.data.examples import Examples
from rnn_cli.export.folder import export_model
from rnn_cli.readers.tagged.tags import join_tokens, spans_of_tags
from rnn_cli.tasks.tagging.scores import span_scores
from rnn_cli.tasks.tagging.target import Entities
from tests import toy
from tests.conftest import trained
from tests.serving.test_page import answer_to
from tests.serving.test_server import in_this_process

SMALL = {"model.units": 16, "embedding.size": 16}
ANY_TEXT = st.lists(
    st.sampled_from(
        [*toy.CITIES, *toy.DAYS, " ", " the ", "<b>", "&amp;", "👍🏽", "ＯＳＬＯ", "İ", "好", "ﬁ"]
    )
    | st.text(max_size=3),
    max_size=40,
).map("".join)


@pytest.fixture(scope="module")
def on_encoder(bert, tmp_path_factory):
    """Without intents."""
    rows = [{key: row[key] for key in ("text", "entities")} for row in toy.trips()]
    data = toy.write_jsonl(tmp_path_factory.mktemp("data") / "trips.jsonl", rows)
    return trained(tmp_path_factory, "pretrained", data, **SMALL, **{"features.encoder": str(bert)})


@pytest.fixture(scope="module")
def exports(tagger_run, on_encoder, tmp_path_factory):
    pairs = []
    for run in (tagger_run, on_encoder):
        export_model(model := rnn_cli.load(run), out := tmp_path_factory.mktemp("export"), 0.5)
        assert "rnn_cli" not in (out / "predict.py").read_text("utf-8")
        pairs.append((model, runpy.run_path(out / "predict.py")["Model"](out)))
    return pairs


def test_the_scores_are_seqevals():
    rng = random.Random(0)
    tags = ["O", "O", "B-a", "I-a", "B-b", "I-b"]
    true = [rng.choices(tags, k=6) for _ in range(200)]
    found = [[rng.choice([tag, tag, rng.choice(tags)]) for tag in row] for row in true]
    text, starts = join_tokens(["word"] * 6)
    spans = [[spans_of_tags(["word"] * 6, starts, row) for row in rows] for rows in (true, found)]
    ours = span_scores(Examples.from_inputs([text] * 200, Entities.from_spans(spans[0])), spans[1])
    theirs = classification_report(true, found, output_dict=True)
    for key, their_key in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
        assert ours[f"span_{key}"] == pytest.approx(theirs["micro avg"][their_key])
        assert ours["per_entity"]["b"][key] == pytest.approx(theirs["b"][their_key])


def test_it_learns_spans_and_intents_and_is_compared_with_crfsuite(tagger_run, cli):
    scores = cli.json("evaluate", "--run", tagger_run, "--baseline", "--precision", 0.9)
    assert min(scores[key] for key in ("span_f1", "accuracy", "frame_accuracy")) > 0.9
    assert scores["baseline"]["span_f1"] > 0.9
    assert (
        "Type"
        in cli("evaluate", "--run", tagger_run, "--baseline", "--fail-under", "span_f1=0.5").stdout
    )
    assert (
        cli.json(
            "compare",
            tagger_run,
            tagger_run,
            "--data",
            toy.write_jsonl(Path("a.jsonl"), toy.trips(30, 1)),
        )["paired"][0]["difference"]
        == 0
    )
    assert (
        "[New York](city "
        in cli("predict", "--run", tagger_run, "--text", "book a New York film").stdout
    )
    assert (
        "does not apply"
        in cli("predict", "--run", tagger_run, "--text", "a", "--explain", code=1).stderr
    )
    Path("a.txt").write_text("Oslo's 北京", "utf-8")
    assert cli.json("tokenize", "a.txt", "--run", tagger_run, "--output", "tokens") == [
        ["oslo", "'s", "北", "京"]
    ]
    assert cli.json("neighbours", "oslo", "--run", tagger_run)


@settings(max_examples=100)
@given(ANY_TEXT)
def test_offsets_point_into_the_text_as_given_and_the_export_agrees(exports, text):
    for model, script in exports:
        (ours,) = model.predict([text], min_confidence=0.5)
        theirs = script.predict(text)
        for entity in ours["entities"]:
            assert text[entity["start"] : entity["end"]] == entity["text"]
            entity["confidence"] = pytest.approx(entity["confidence"], abs=2e-3)
        assert theirs["entities"] == ours["entities"]
        assert theirs.get("probabilities", {}) == pytest.approx(
            ours.get("probabilities", {}), abs=1e-4
        )


def test_markup_and_wide_letters_shift_no_offset(tagger_run):
    text = "book 👍🏽 <b>the</b> film &amp; ＯＳＬＯ town"
    (found,) = rnn_cli.load(tagger_run).predict([text])
    assert (text.index("Ｏ"), "ＯＳＬＯ") in [
        (each["start"], each["text"]) for each in found["entities"]
    ]


def test_an_entity_at_the_end_of_a_long_text_is_found(exports):
    text = "the film was a story " * 2_500 + "in Cape Town winter"
    for model, _ in exports:
        (entity,) = model.predict([text])[0]["entities"]
        assert (entity["text"], entity["start"]) == ("Cape Town", 52_503)


def test_the_keras_model_gives_the_same_scores(tagger_run):
    model = rnn_cli.load(tagger_run)
    batch = model.encode(["book Oslo now"])
    assert model.keras_model()(batch).numpy() == pytest.approx(
        model.output("logits", batch), abs=1e-4
    )


def test_tags_without_prefixes_on_the_keras_engine():
    kinds = {"the": "DET", "cat": "NOUN", "dog": "NOUN", "runs": "VERB"}
    rng = random.Random(0)
    sentences = (rng.choices(list(kinds), k=6) for _ in range(100))
    Path("a.txt").write_text("\n".join("".join(f"{w} {kinds[w]}\n" for w in s) for s in sentences))
    overrides = (
        toy.QUICK
        | SMALL
        | {"training.engine": "keras", "model.cell": "lstm", "training.refit": False}
    )
    assert rnn_cli.train(data="a.txt", overrides=overrides)["test"]["token_accuracy"] == 1


@pytest.mark.slow
def test_spans_that_tokens_cannot_express_are_counted_and_an_audit_finds_a_wrong_one(cli):
    rows = toy.trips(100)
    rows[7]["entities"][0]["label"] = {"city": "day", "day": "city"}[
        rows[7]["entities"][0]["label"]
    ]
    rows[8]["entities"][0]["end"] -= 1
    data = toy.write_jsonl(Path("a.jsonl"), rows)
    flags = [*toy.QUICK_FLAGS, "--set", "model.units=16", "--set", "training.epochs=8"]
    cli("audit", "--data", data, *flags, "--out", "suspects.csv")
    with Path("suspects.csv").open(encoding="utf-8-sig") as file:
        assert {"8", "9"} <= {row["row"] for row in list(csv.DictReader(file))[:5]}
    searched = cli(
        "tune",
        "--data",
        data,
        "--trials",
        1,
        *flags,
        "--set",
        "data.validation_split=0.05",
        "--set",
        "data.test_split=0",
    )
    assert "1 of the training spans" in searched.stderr
    assert "span F1" in searched.stdout


def test_picked_rows_are_marked_up_and_learnt(tagger_run, cli):
    Path("pool.txt").write_text("book the Lima film\nask about music\ncancel a town\n")
    cli("predict", "pool.txt", "--run", tagger_run, "--pick", 3, "--out", "picked.csv")
    with Path("picked.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    answers = {"book": "book the [Lima](port) film", "ask": "(none)", "cancel": ""}
    for row in rows:
        row["label"] = row["text"].split()[0]
        row["entities"] = answers[row["label"]]
    toy.write_csv(Path("picked.csv"), [row.values() for row in rows], list(rows[0]))
    result = cli("train", "--from", tagger_run, "--data", "picked.csv", "--out", "run")
    assert "2 rows new" in result.stderr
    assert "port" in rnn_cli.load("run").task.types


def test_an_encoder_run_teaches_a_small_tagger(on_encoder, monkeypatch):
    monkeypatch.setattr("rnn_cli.workflows.augmentation.ENOUGH_TEXTS", 1_000)
    result = rnn_cli.distill(on_encoder, overrides=SMALL | {"training.learning_rate": 0.03})
    assert result["test"]["span_f1"] > 0.9
    assert result["costs"]["student"]["bytes"] < result["costs"]["teacher"]["bytes"]


@pytest.mark.slow
def test_it_resumes_to_the_same_weights(tagger_run):
    import keras

    def stop(epoch, logs):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rnn_cli.train(
            tagger_run / "config.yaml",
            out="run",
            callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=stop)],
        )
    rnn_cli.train(resume="run")
    saved = [json.loads(Path(run, "labels.json").read_bytes()) for run in ("run", tagger_run)]
    assert np.array_equal(*(each["transitions"] for each in saved))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_and_the_report_colour_the_spans(tagger_run, page, scheme):
    page.emulate_media(color_scheme=scheme)
    with in_this_process(rnn_cli.load(tagger_run)) as (host, port):
        page.goto(f"http://{host}:{port}")
        answer_to(page, "book 😀 <img src=x> the Cape Town film")
        assert page.locator("mark.entity").last.inner_text().startswith("Cape Town\xa0city")
        assert page.locator(".chosen span").inner_text() == "book"
        assert page.evaluate(toy.LOWEST_CONTRAST) >= 4.5
    page.goto((tagger_run / "report.html").as_uri())
    assert "Types of span" in page.inner_text("body")
    assert page.errors == []
