"""Several targets, and several configs, in one folder."""

import csv
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from python_calamine import CalamineWorkbook

import rnn_cli
from rnn_cli.serving.app import create_app
from tests import toy
from tests.conftest import trained
from tests.serving.test_page import answer_to, opened

TARGETS = ["mood", "reason", "stars"]


def tickets(count=300):
    """Only a complaint has a reason. A few complaints lack theirs."""
    rng = random.Random(0)
    rows = []
    for number in range(count):
        mood = ("neg", "neg", "pos")[number % 3]
        reason = rng.choice(list(toy.TOPICS))
        text = toy.sentence(rng, rng.choice(toy.WORDS[mood]), rng.choice(toy.TOPICS[reason]))
        has_reason = mood == "neg" and number % 40
        stars = round(rng.uniform(1, 2) + 3 * (mood == "pos"), 2)
        rows.append(
            {"text": text, "mood": mood, "reason": reason * bool(has_reason), "stars": stars}
        )
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    data = toy.write_rows(tmp_path_factory.mktemp("data") / "tickets.csv", tickets())
    return trained(tmp_path_factory, "gru", data, **{"data.label": TARGETS})


def test_a_target_that_does_not_apply_is_answered_as_null(folder, cli):
    texts = ["--text=a superb visa story", "--text=an awful mortgage story"]
    thanks, complaint = (a["targets"] for a in cli.json_lines("predict", "--run", folder, *texts))
    assert list(thanks) == TARGETS
    assert (thanks["mood"]["label"], thanks["reason"]["label"]) == ("pos", None)
    assert (complaint["mood"]["label"], complaint["reason"]["label"]) == ("neg", "loan")
    assert thanks["stars"]["value"] > 3 > complaint["stars"]["value"]


def test_the_summary_says_what_it_found_and_evaluate_agrees(folder, cli):
    result = cli.json("train", "--resume", folder)
    assert "'reason' does not apply where 'mood' is 'pos'." in result["findings"]
    assert any("'reason' is missing in" in line for line in result["findings"])
    scores = cli.json("evaluate", "--run", folder)
    assert scores["all_right"] == result["all_right"] > 0.8
    assert scores["targets"]["mood"]["accuracy"] == result["targets"]["mood"]["test"]["accuracy"]


def test_the_targets_share_one_split(folder):
    mood, reason, stars = (own.run.load_splits() for own in rnn_cli.load(folder).targets.values())
    assert {*reason.test.texts} < {*mood.test.texts} == {*stars.test.texts}
    assert not {*reason.labelled.texts} & {*mood.test.texts}


def test_resume_finishes_the_folder(folder):
    shutil.copytree(folder, "copy")
    manifest = Path("copy/stars/run.json")
    manifest.write_text(
        json.dumps(
            json.loads(manifest.read_text("utf-8"))
            | {"finished": None, "files": {}, "checksums": {}}
        )
    )
    with pytest.raises(rnn_cli.RnnError, match="--resume"):
        rnn_cli.load("copy")
    rnn_cli.train(resume="copy")
    assert rnn_cli.load("copy").predict(["superb"]) == rnn_cli.load(folder).predict(["superb"])


def test_no_run_is_dropped_in_silence(folder, lstm_run, rating_run, cli):
    runs = ["--run", lstm_run, "--run", rating_run]
    (answer,) = cli.json_lines("predict", *runs, "--text", "superb")
    assert len(answer["targets"]) == 2
    refusal = cli.error("neighbours", "--run", folder, "superb")
    assert all(name in refusal for name in TARGETS)
    cli("neighbours", *runs, "superb", code=2)


def test_a_workbook_holds_texts_as_strings_and_is_guarded(folder, cli):
    toy.write_csv(Path("new.csv"), [["=1+1 superb"], ["0012"]], ["text"])
    cli("predict", "--run", folder, "new.csv", "--out", "answers.xlsx")
    header, *rows = CalamineWorkbook.from_path("answers.xlsx").get_sheet_by_index(0).to_python()
    assert {f"predicted_{name}" for name in TARGETS} <= {*header}
    assert [row[header.index("text")] for row in rows] == ["=1+1 superb", "0012"]
    assert isinstance(rows[0][header.index("predicted_stars")], float)
    assert b"<f>" not in ZipFile("answers.xlsx").read("xl/worksheets/sheet1.xml")
    again = ["predict", "--run", folder, "answers.xlsx", "--out", "answers.xlsx"]
    assert "would overwrite the input" in cli.error(*again)


def test_the_export_answers_every_target_for_a_csv_file(folder, cli):
    toy.write_csv(Path("new.csv"), [["a superb visa story"], ["awful fee"]], ["text"])
    cli("export", "--run", folder, "--out", "shipped")
    printed = subprocess.check_output([sys.executable, "shipped/predict.py", "shipped", "new.csv"])
    labels = [json.loads(line)["targets"]["reason"]["label"] for line in printed.splitlines()]
    assert labels == [None, "fee"]
    cli("predict", "--run", folder, "new.csv", "--out", "answers.csv")
    with Path("answers.csv").open(encoding="utf-8-sig") as file:
        assert [row["predicted_reason"] for row in csv.DictReader(file)] == ["", "fee"]


def test_the_served_page_shows_every_target(folder, page):
    opened(page, folder)
    answer_to(page, "a superb visa story")
    mood, reason, stars = page.locator(".target").all_inner_texts()
    assert mood.startswith("mood: pos")
    assert "does not apply" in reason.lower()
    assert stars.startswith("stars: ")
    assert (page.errors, page.evaluate("document.documentElement.scrollWidth")) == ([], 375)


def questions(count, seed):
    """A fine class fixes its parent. Each has a cue of its own, which is often misleading."""
    rng = random.Random(seed)
    fines = {f"{coarse} {n}": coarse for coarse in ("cat", "oak", "cod") for n in "abc"}
    rows = []
    for _ in range(count):
        fine = rng.choice(list(fines))
        cues = [fine if rng.random() < 0.7 else rng.choice(list(fines)) for _ in range(2)]
        text = toy.sentence(rng, cues[0].replace(" ", ""), fines[cues[1]])
        remedy = rng.choice(["feed", "pet"]) if fines[fine] == "cat" else ""
        rows.append({"text": text, "coarse": fines[fine], "fine": fine, "remedy": remedy})
    return rows


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """Most rows lack `coarse`, so its own run is weak, and `fine` corrects it."""
    rows = [row | {"coarse": ""} if n % 5 else row for n, row in enumerate(questions(900, 0))]
    data = toy.write_rows(tmp_path_factory.mktemp("data") / "questions.csv", rows)
    settings = {"data.label": ["coarse", "fine", "remedy"], "data.validation_split": 0.3}
    return trained(tmp_path_factory, "gru", data, **settings)


def labels_of(predictions, target):
    return np.array([each["targets"][target]["label"] or "" for each in predictions])


def test_evaluate_scores_what_predict_gives(linked):
    new = pd.DataFrame(questions(400, 1))
    model = rnn_cli.load(linked)
    predictions = model.predict(new["text"], precision=0.6)
    scores = model.evaluate(new, precision=0.6)
    is_right = {name: labels_of(predictions, name) == new[name] for name in model.targets}
    assert scores["all_right"] == pytest.approx(np.all(list(is_right.values()), axis=0).mean())
    for name, metrics in scores["targets"].items():
        assert (metrics["examples"], metrics["accuracy"]) == (400, is_right[name].mean())
        is_sure = np.array([not each["targets"][name]["unsure"] for each in predictions])
        assert metrics["selective"]["coverage"] == is_sure.mean()
    assert scores["targets"]["coarse"]["selective"]["precision"] >= 0.6

    alone = [each["label"] for each in model.targets["coarse"].predict(new["text"])]
    assert (labels_of(predictions, "coarse") != alone).sum() >= 10  # so the link is at work
    confidence = [each["targets"]["remedy"]["confidence"] for each in predictions]
    assert np.mean(confidence) == pytest.approx(is_right["remedy"].mean(), abs=0.1)


def test_the_explanation_the_server_and_the_export_give_that_same_prediction(linked, cli):
    texts = [row["text"] for row in questions(40, 1)]
    model = rnn_cli.load(linked)
    predictions = model.predict(texts, min_confidence=0.5)
    for explained in model.predict(texts, explain=True):
        for target in explained["targets"].values():
            assert target["explained_label"] == (target["label"] or "(does not apply)")
            assert sum(target["probabilities"].values()) == pytest.approx(1)
    client = TestClient(create_app(model, min_confidence=0.5))
    assert client.post("/predict", json={"texts": texts}).json()["predictions"] == predictions
    cli("export", "--run", linked, "--out=shipped", "--min-confidence=0.5")
    printed = subprocess.check_output([sys.executable, "shipped/predict.py", "shipped", *texts])
    shipped = [
        json.loads(line, parse_float=lambda x: pytest.approx(float(x), abs=1e-4))
        for line in printed.splitlines()
    ]
    assert predictions == shipped


def test_the_report_and_compare_give_the_scores_of_evaluate(linked, cli):
    scores = cli.json("evaluate", "--run", linked, "--baseline")
    assert list(linked.rglob("report.html")) == [linked / "report.html"]
    report = (linked / "report.html").read_text("utf-8")
    assert f"every class right<dd>{scores['all_right']:.1%}" in report
    for run in cli.json("compare", linked)["runs"]:
        accuracy = scores["targets"][run["target"]]["accuracy"]
        assert run["test"]["accuracy"] == accuracy
        assert f"Test accuracy<dd>{accuracy:.1%}" in report
    assert scores["targets"]["remedy"]["baseline"]["accuracy"] > 0.6  # a third have a remedy


def test_from_keeps_one_split_and_compare_pairs_the_folders_by_target(linked, cli):
    toy.write_rows(Path("more.csv"), questions(200, 2))
    result = cli.json("train", "--from", linked, "--data=more.csv", "--out=next")
    assert all(len(target["paired"]) == 1 for target in result["targets"].values())
    coarse, fine, remedy = (run.load_splits() for run in rnn_cli.load("next").runs)
    assert len(fine.rows) > 1_000
    assert {*remedy.test.texts, *coarse.test.texts} < {*fine.test.texts}
    assert not {*remedy.labelled.texts, *coarse.labelled.texts} & {*fine.test.texts}

    toy.write_rows(Path("new.csv"), questions(100, 3))
    paired = cli.json("compare", linked, "next", "--data=new.csv")["paired"]
    names = [(Path(pair["against"]).name, Path(pair["run"]).name) for pair in paired]
    assert names == [(name, name) for name in ("coarse", "fine", "remedy")]
    refusal = cli.error("compare", linked / "coarse", linked / "fine", "--data=new.csv")
    assert "One run predicts 'coarse' and another 'fine'" in refusal


def test_preview_writes_every_target(cli):
    rows = questions(90, 0)
    toy.write_rows(Path("a.csv"), rows)
    cli("preview", "--data=a.csv", "--set=data.label=[fine,remedy]", "--out=rows.jsonl")
    written = [json.loads(line) for line in Path("rows.jsonl").read_text("utf-8").splitlines()]
    assert [(row["fine"], row["remedy"] or "") for row in written] == [
        (row["fine"], row["remedy"]) for row in rows
    ]
    assert {row["part"] for row in written} == {"train", "validation", "test"}


def test_a_missing_targets_file_is_named(folder, cli):
    shutil.copytree(folder, "copy")
    Path("copy/targets.json").unlink()
    for command in (["predict", "--text=a", "--run"], ["train", "--resume"], ["compare"]):
        assert "targets.json is missing" in cli.error(*command, "copy")


def test_resume_finishes_a_folder_of_configs_with_its_page(reviews, cli, monkeypatch):
    def fail_on_the_second(*arguments, **options):
        if Path("all/lstm").exists():
            raise rnn_cli.RnnError("Stopped.")
        return train(*arguments, **options)

    train = rnn_cli.api.train
    with monkeypatch.context() as patch:
        patch.setattr(rnn_cli.api, "train", fail_on_the_second)
        options = ["--config=lstm", "--config=gru", "--set=training.epochs=1", "--out=all"]
        cli("train", "--data", reviews, *options, code=1)
    comparison = cli.json("train", "--resume", "all")
    assert [run["settings"]["model.cell"] for run in comparison["runs"]] == ["lstm", "gru"]
    assert comparison["same_data"]
    assert "2 runs compared" in Path("all/comparison.html").read_text("utf-8")
    model = TestClient(create_app(rnn_cli.load("all"))).get("/model").json()
    assert model["subject"] == "set of 2 models"


def test_each_target_on_the_page_keeps_its_own_list_and_label(linked, page):
    opened(page, linked)
    answer_to(page, "oaka oak story")
    coarse, fine, remedy = (page.locator(".target").nth(index) for index in range(3))
    assert "does not apply" in remedy.locator("h2").inner_text()
    fine.get_by_text("All labels").click()
    assert fine.locator(".bar").count() == 9
    assert fine.locator("button:focus").inner_text() == "Fewer labels"
    for section, label in ((fine, "cat b"), (coarse, "cod")):
        section.locator(f"button[value='{label}']").click()
        section.locator(f"button[value='{label}'][aria-pressed=true]").wait_for()
    assert fine.locator("[aria-pressed=true]").get_attribute("value") == "cat b"
    assert coarse.locator("button:focus").get_attribute("value") == "cod"
    assert page.errors == []


def test_several_configs_get_a_page_that_draws_their_curves_together(reviews, cli, page):
    configs = ["--config=simple_rnn", "--config=gru", "--config=conv_rnn"]
    cli("train", "--data", reviews, "--set=training.epochs=2", *configs, "--out", "runs/all")
    table = cli("compare", "runs/all").stdout
    assert max(map(len, table.splitlines())) <= 100
    assert "in recurrent layers" in table
    assert len(cli.json_lines("predict", "--text", "superb")) == 1

    cli("compare", "runs/all", "--out", "page.html")
    assert "3 runs compared" in Path("runs/all/comparison.html").read_text("utf-8")
    page.goto(Path("page.html").absolute().as_uri())
    assert (page.errors, page.evaluate("document.documentElement.scrollWidth")) == ([], 375)
    assert page.locator("svg").first.locator("polyline").count() == 3
    link = page.locator("a[download]").first.get_attribute("href")
    chart = ElementTree.fromstring(unquote(link.partition(",")[2]))
    assert len(chart.findall(".//{http://www.w3.org/2000/svg}polyline")) == 3 + 3  # with the legend
    assert "conv_rnn" in "".join(chart.itertext())
