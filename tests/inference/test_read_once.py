"""A run reads new rows as it read its own, whatever stands beside them."""

import csv
import json
import random
import runpy
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

import rnn_cli
from rnn_cli.serving.app import create_app
from tests import toy
from tests.conftest import Cli, trained

SMALL = {"model.units": 8, "embedding.size": 8, "training.cross_validate": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its days come first, and its commas part thousands. One input has an answer's name."""
    rng = random.Random(0)
    rows = []
    for _ in range(300):
        month = rng.randint(1, 12)
        row = {"text": toy.sentence(rng), "placed": f"{rng.randint(1, 28):02}/{month:02}/2024"}
        row |= {"amount": f"{rng.randint(1, 9)},{rng.randint(100, 999)}"}
        row |= {"confidence": rng.choice(["low", "high"])}
        rows.append(row | {"label": "late" if month > 6 else "early"})
    rows[0]["amount"] = "1,200.50"
    data = toy.write_rows(tmp_path_factory.mktemp("data") / "orders.csv", rows)
    columns = {"data.columns": ["placed", "amount", "confidence"]}
    return trained(tmp_path_factory, None, data, **SMALL, **columns)


@pytest.fixture(scope="module")
def routes(run, tmp_path_factory):
    """Each takes rows, and gives their answers."""
    model = rnn_cli.load(run)
    client = TestClient(create_app(model))
    out = tmp_path_factory.mktemp("export") / "shipped"
    Cli()("export", "--run", run, "--out", out)
    script = runpy.run_path(str(out / "predict.py"))["Model"](out)

    def piped(rows):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        return Cli().json_lines("predict", "--run", run, "-", stdin=lines)

    return [
        model.predict,
        lambda rows: model.predict(pd.DataFrame(rows)),
        lambda rows: client.post("/predict", json={"rows": rows}).json()["predictions"],
        lambda rows: list(map(script.predict, rows)),
        piped,
    ]


ROW = {"text": "the film", "placed": "03/09/2024", "amount": "4,365", "confidence": "low"}
ROWS = st.fixed_dictionaries(
    {
        "text": st.sampled_from(["the film", "@town", "a story, in winter"]),
        "placed": st.sampled_from(["03/09/2024", "12/25/2024", "2024-02-01", "2024-13-45", ""]),
        "amount": st.sampled_from(["4,365", "2,5", "1.234,5", "$5", "five", "7", ""]),
        "confidence": st.sampled_from(["low", "HIGH", "new", ""]),
    }
)


@settings(max_examples=20)
@given(st.lists(ROWS, min_size=1, max_size=5))
def test_an_answer_is_the_same_alone_in_any_batch_and_by_every_route(routes, rows):
    alone = [routes[0]([row])[0] for row in rows]
    for route in routes:
        for answer, expected in zip(route(rows), alone, strict=True):
            assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)
            assert answer.get("unread") == expected.get("unread")


def test_a_file_is_read_in_one_way_from_its_first_row_to_its_last(run, cli):
    rows = [ROW] * 12_000 + [ROW | {"placed": "25/12/2024"}, ROW]
    found = cli.json_lines("predict", "--run", run, toy.write_rows(Path("new.csv"), rows))
    assert {found[0]["label"], found[-1]["label"]} == {"late"}


def test_a_file_whose_cells_all_agree_has_its_own_dialect_and_says_so(run, cli):
    rows = [ROW, *(ROW | {"placed": f"12/{day}/2024"} for day in (24, 25, 26))]
    result = cli("predict", "--run", run, toy.write_rows(Path("new.csv"), rows), "--json")
    assert [json.loads(line)["label"] for line in result.stdout.splitlines()][:2] == [
        "early",
        "late",
    ]
    assert "month" in result.stderr


def test_a_cell_that_cannot_be_read_is_named_and_explains_nothing(run, caplog):
    model = rnn_cli.load(run)
    row = ROW | {"amount": "five", "placed": "2024-13-45", "confidence": "new"}
    (answer,) = model.predict([row], explain=True)
    assert sorted(answer["unread"]) == ["amount", "input_confidence", "placed"]
    assert not any(each["weight"] for each in answer["column_explanation"])
    assert "'five'" in caplog.text
    assert "unread" not in model.predict([ROW | {"amount": "$5"}])[0]


def test_an_input_cannot_overwrite_the_answer(run):
    (answer,) = rnn_cli.load(run).predict([ROW])
    assert answer["input_confidence"] == "low"
    assert 0 < answer["confidence"] <= 1


def test_the_page_names_a_cell_that_it_did_not_use_and_helps_to_fill_them(run, page):
    from tests.serving.test_page import answer_to, opened

    opened(page, run)
    assert "amount (a number)" in page.inner_text("#inputs")
    assert "placed (a date)" in page.inner_text("#inputs")
    offered = page.eval_on_selector_all("datalist option", "all => all.map((each) => each.value)")
    assert sorted(offered) == ["high", "low"]
    page.fill("[name=amount]", "five")
    answer_to(page, "the film")
    assert "amount is no number" in " ".join(page.locator("#result .caution").all_inner_texts())
    page.goto("http://127.0.0.1:8000/health")
    page.go_back()
    page.wait_for_selector("[name=amount]")
    assert page.input_value("[name=amount]") == "five"


def test_a_run_remembers_the_columns_that_it_was_told(tmp_path_factory, cli):
    rng = random.Random(0)
    rows = [(text, toy.nonsense(rng, 30), label) for text, label in toy.reviews()]
    path = toy.write_csv(Path("rows.csv"), rows, None)
    run = trained(tmp_path_factory, "lstm", path, **{"data.text": "1", "data.label": "3"})
    assert cli.json_lines("predict", "--run", run, path)[0]["text"] == rows[0][0]
    assert cli.json("evaluate", "--run", run, "--data", path)["accuracy"] > 0.9


def test_a_file_of_answers_gives_the_same_answers_again(lstm_run, cli):
    texts = ["@town superb", "=awful", "'tis lovely", "-boring"]
    toy.write_csv(Path("new.csv"), [[text] for text in texts], ["text"])
    cli("predict", "--run", lstm_run, "new.csv", "--out", "once.csv")
    with Path("once.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["text"] == "'@town superb"
    again = cli.json_lines("predict", "--run", lstm_run, "once.csv")
    assert [answer["text"] for answer in again] == texts


def test_a_pair_model_refuses_a_file_that_lacks_its_text(table_run, cli):
    rows = [{key: row[key] for key in row if key != "text"} for row in toy.orders(20)]
    assert "'text'" in cli.error("predict", "--run", table_run, toy.write_rows(Path("a.csv"), rows))
