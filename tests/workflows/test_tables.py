"""Pairs of texts, and the columns beside a text, through every command."""

import json
import random
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import rnn_cli
from rnn_cli.config.schema import DataConfig
from rnn_cli.readers.unlabelled import read_inputs
from rnn_cli.serving.app import create_app
from tests import toy

SMALL = toy.QUICK | {"model.units": 16, "embedding.size": 16, "training.cross_validate": False}
ROW = {"text": "the soup", "pair": "tea", "channel": "mail", "amount": "900", "day": "2025-03-02"}
NEW = toy.orders(40, seed=1)


def previewed(cli, rows, *settings):
    flags = [flag for setting in settings for flag in ("--set", setting)]
    toy.write_rows(Path("rows.csv"), rows)
    found = cli.json("preview", "--data", "rows.csv", "--out", "parts.jsonl", *flags)
    return found, [json.loads(line) for line in Path("parts.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    "names", [("sentence1", "sentence2"), ("Text_A", "Text_B"), ("premise", "hypothesis")]
)
def test_a_pair_is_found_by_its_names_and_a_swapped_copy_stays_with_it(names, cli):
    rng = random.Random(0)
    pairs = [(toy.nonsense(rng, 5), toy.nonsense(rng, 6), "ab"[n % 2]) for n in range(60)]
    pairs += [(second, first, label) for first, second, label in pairs]
    _, lines = previewed(cli, [dict(zip((*names, "label"), row, strict=True)) for row in pairs])
    assert [(line["text"], line["pair"], line["label"]) for line in lines] == pairs
    parts = [line["part"] for line in lines]
    assert parts[:60] == parts[60:]
    assert len(set(parts)) == 3


def test_one_sentence_with_two_aspects_is_no_conflict(cli):
    rng = random.Random(0)
    texts = [toy.nonsense(rng, 5) for _ in range(40)]
    rows = [{"text": t, "aspect": a, "label": a[0]} for t in texts for a in ("soup", "tea")]
    found, lines = previewed(cli, rows)
    assert not [warning for warning in found["warnings"] if "conflict" in warning.lower()]
    assert len(lines) == 80
    assert "pair" not in previewed(cli, rows, "data.pair=none")[1][0]


def test_other_prose_is_offered_for_joining_and_for_pairing(cli):
    rng = random.Random(0)
    rows = [
        {"claim": toy.nonsense(rng, 6), "reply": toy.nonsense(rng, 6), "label": "ab"[n % 2]}
        for n in range(40)
    ]
    message = cli.error("preview", "--data", toy.write_rows(Path("rows.csv"), rows))
    assert "data.pair=" in message
    assert "data.text=[" in message


def test_columns_are_never_the_default_and_all_leaves_out_ids_and_the_group(cli):
    rows = [row | {"user_id": f"u{row['id'] % 40}"} for row in toy.orders(200)]
    assert "amount" not in previewed(cli, rows)[1][0]
    assert "data.columns" in cli("preview", "--data", "rows.csv").stdout
    shown = cli("preview", "--data", "rows.csv", "--set", "data.columns=all").stdout
    (inputs,) = [line for line in shown.splitlines() if line.startswith("Inputs")]
    assert "'channel' (category), 'amount' (number), 'day' (date)" in inputs
    assert "id'" not in inputs


def learnt_column(cells):
    toy.write_csv(Path("learnt.csv"), [("a", cell, "x") for cell in cells], ("text", "c", "label"))
    return toy.read_source("learnt.csv", DataConfig(columns=("c",)))


def numbers_of(inputs):
    return [cell.number for cell in inputs.columns["c"]]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["13%", "5 %", ""], [13, 5, np.nan]),
        (["4.5 out of 5 stars", "1.0 out of 5 stars"], [4.5, 1]),
        (["1 review", "1,234 reviews", "n/a"], [1, 1234, np.nan]),
        (["3,5", "1.234,5", "-2"], [3.5, 1234.5, -2]),
        (["$20", "($3.50)"], [20, -3.5]),
        (["850", "2.500", "1.234"], [850, 2500, 1234]),
        (["0.850", "2.500", "120"], [0.85, 2.5, 120]),
        (["3", "2.125"], [3, 2.125]),
    ],
)
def test_numbers_with_a_unit(cells, values):
    assert numbers_of(learnt_column(cells).train.inputs) == pytest.approx(values, nan_ok=True)


def test_the_model_and_its_baseline_use_the_pair_and_the_columns(table_run):
    model = rnn_cli.load(table_run)
    scores = model.evaluate(toy.orders(200, seed=2), baseline=True)
    assert scores["accuracy"] > 0.93
    assert scores["baseline"]["accuracy"] > 0.75
    worth = {each["column"]: each["worth"] for each in model.run.metrics["columns"]}
    assert min(worth["pair"], worth["amount"]) > 0.05 > abs(worth["day"])
    assert "Permutation importance of each input" in (table_run / "report.html").read_text("utf-8")


def test_odd_cells_get_a_sensible_answer_and_a_missing_column_is_named(table_run, cli):
    model = rnn_cli.load(table_run)
    changes = [{"amount": "1e12"}, {"amount": -5}, {"amount": None, "channel": "fax", "day": "?"}]
    huge, negative, blank = model.predict([ROW | change for change in changes])
    assert (huge["label"], negative["label"]) == ("urgent", "calm")
    assert 0 < blank["probabilities"]["calm"] < 1
    nothing_known = dict.fromkeys(ROW, "") | {"text": "zzz"}
    assert model.predict([nothing_known])[0]["confidence"] == 0
    toy.write_rows(Path("new.csv"), [{"text": "a", "aspect": "b", "channel": "mail", "day": ""}])
    assert "lacks 'amount'" in cli.error("predict", "new.csv", "--run", table_run)
    assert "--pair" in cli.error("predict", "--text", "a", "--run", table_run)


def test_every_way_of_predicting_gives_one_answer(table_run, cli):
    model = rnn_cli.load(table_run)
    (expected,) = model.predict([ROW])
    probability = pytest.approx(expected["probabilities"]["urgent"], abs=1e-4)
    cells = [f"--column={name}={ROW[name]}" for name in ("channel", "amount", "day")]
    typed = ("--run", table_run, "--text", ROW["text"], "--pair", ROW["pair"], *cells)
    toy.write_rows(Path("new.csv"), [{name.upper(): ROW[name] for name in ROW}], delimiter=";")
    cli("export", "--run", table_run, "--out", "shipped")
    served = TestClient(create_app(model)).post("/predict", json={"rows": [ROW | {"amount": 900}]})
    answers = [
        cli.json("predict", *typed),
        cli.json("predict", "new.csv", "--run", table_run),
        cli.json("inspect", *typed)["runs"][0]["prediction"],
        served.json()["predictions"][0],
        runpy.run_path("shipped/predict.py")["Model"](Path("shipped")).predict(ROW),
    ]
    assert [answer["probabilities"]["urgent"] for answer in answers] == [probability] * 5
    assert float(model.keras_model()(model.encode([ROW]))[0, -1]) == probability


def test_an_explanation_weighs_columns_beside_words(table_run):
    (found,) = rnn_cli.load(table_run).predict([ROW], explain="urgent")
    weights = {each["column"]: each["weight"] for each in found["column_explanation"]}
    assert weights["amount"] > 3 * abs(weights["day"])
    assert [word["token"] for word in found["pair_explanation"]] == ["tea"]


def test_picked_rows_keep_their_inputs_and_can_be_learnt(table_run, cli):
    toy.write_rows(Path("pool.csv"), [row | {"label": ""} for row in NEW])
    cli("predict", "pool.csv", "--run", table_run, "--pick", 10, "--out", "picked.csv")
    picked = pd.read_csv("picked.csv")
    picked["label"] = [NEW[number]["label"] for number in picked["id"]]
    picked.to_csv("picked.csv", index=False)
    result = cli.json("train", "--from", table_run, "--data", "picked.csv", "--out", "next")
    assert sum(result["data"][part] for part in ("train", "validation", "test")) == 410
    assert rnn_cli.load("next").evaluate()["accuracy"] == result["test"]["accuracy"] > 0.9


@pytest.mark.slow
def test_an_audit_finds_a_label_that_only_the_columns_contradict():
    rows = toy.orders()
    wrong = next(row for row in rows if row["channel"] == "mail" and row["amount"] > 900)
    wrong["label"] = "calm"
    found = rnn_cli.audit(rows, overrides=SMALL | {"data.columns": "all"})
    assert wrong["text"] in [suspect["text"] for suspect in found["suspects"][:3]]


def test_a_category_of_many_values_cannot_leak_its_labels_and_a_real_leak_is_named(cli):
    rng = random.Random(0)
    rows = [
        {"text": toy.sentence(rng), "shop": f"s{n // 2} x", "label": rng.choice("ab")}
        for n in range(600)
    ]
    result = rnn_cli.train(data=rows, overrides=SMALL | {"data.columns": ["shop"]})
    assert result["history"][0]["accuracy"] < 0.62
    assert result["test"]["accuracy"] < 0.62
    leaking = [row | {"refund": 10 * (row["label"] == "a") + rng.random()} for row in rows]
    warnings = previewed(cli, leaking, "data.columns=[shop,refund]")[0]["warnings"]
    (leak,) = [warning for warning in warnings if "likely a leak" in warning]
    assert "'refund'" in leak


def test_an_estimator_rates_chinese_pairs_with_an_encoder_and_cuts_each_side(bert):
    rng = random.Random(0)
    words = [*toy.FILLER, "好", "吃"]
    rows = []
    for _ in range(240):
        first = rng.sample(words, 8)
        shared = rng.randint(0, 4)
        second = first[:shared] + first[4 : 8 - shared]
        rows.append((" ".join(first[:4]), " ".join(second), shared + rng.random() / 10))
    frame = pd.DataFrame(rows, columns=["text_a", "text_b", "y"])
    settings = SMALL | {"features.encoder": str(bert), "tokenizer.max_length": 12}
    estimator = rnn_cli.RnnRegressor("pretrained", settings).fit(frame.iloc[:, :2], frame["y"])
    new = pd.DataFrame({"text_a": ["好 吃 in town"] * 2, "text_b": ["好 吃 in town", "a story"]})
    same, other = estimator.predict(new)
    assert same > 3 > 1.2 > other
    assert estimator.predictor_.encode([{"text": "a " * 99, "pair": "the film"}]).shape[1] == 14


def test_what_cannot_serve_them_refuses(table_run, cli):
    assert "single texts" in cli.error("distill", "--run", table_run)
    data = toy.write_jsonl(Path("trips.jsonl"), [row | {"size": 1} for row in toy.trips(30)])
    assert "classes or ratings" in cli.error("train", "--data", data, "--set", "data.columns=size")


@pytest.mark.parametrize(
    ("learnt", "new", "same"),
    [
        (["40.72471", "3.5"], ["40,711", "40,72471", "3,5"], ["40.711", "40.72471", "3.5"]),
        (["1,234", "17"], ["1,234", "12,5"], ["1234", "12.5"]),
        (["2019-06-08"], ["09/06/2019", "23/06/2019"], ["2019-06-09", "2019-06-23"]),
        (
            ["23/06/2019"],
            ["06/09/19", "06/23/19", "06/24/19"],
            [f"2019-06-{d}" for d in ("09", 23, 24)],
        ),
        (["23/06/2019"], ["06/09/2019", "06/23/2019"], ["2019-09-06", "2019-06-23"]),  # a slip
        (["23/06/2019"], ["09/06/2019"], ["2019-06-09"]),
    ],
)
def test_a_new_file_may_write_its_cells_in_another_way(learnt, new, same):
    dataset = learnt_column(learnt)

    def read(cells):
        path = toy.write_csv(Path("new.csv"), [("a", cell) for cell in cells], ("text", "c"))
        return numbers_of(read_inputs(path, DataConfig(), dataset.schema, dataset.dialect).inputs())

    assert read(new) == read(same)


def test_a_column_that_is_unlike_the_training_one_is_named(table_run, caplog):
    model = rnn_cli.load(table_run)
    model.predict([ROW] * 30)
    assert "cannot use" not in caplog.text
    model.predict([ROW | {"amount": "north", "channel": "900"}] * 30)
    assert "'amount' has 30 cells that the model cannot use, such as 'north'" in caplog.text
    assert "'channel' has 30 cells" in caplog.text


def test_the_exported_script_refuses_a_row_without_its_text(table_run, cli):
    cli("export", "--run", table_run, "--out", "shipped")
    script = runpy.run_path("shipped/predict.py")["Model"]("shipped")
    with pytest.raises(ValueError, match="lacks 'text'"):
        script.predict({key.replace("text", "name"): cell for key, cell in ROW.items()})


def test_an_estimator_names_the_columns_that_it_leaves_out(caplog):
    rows = pd.DataFrame(toy.reviews(40), columns=["text", "label"]).assign(amount=range(40))
    rnn_cli.RnnClassifier("lstm", {"training.epochs": 1}).fit(rows[["text", "amount"]], rows.label)
    assert "unused columns: 'amount'" in caplog.text
