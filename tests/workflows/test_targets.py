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

import pytest
from python_calamine import CalamineWorkbook

import rnn_cli
from rnn_cli.inference.agreement import TargetConstraints
from rnn_cli.workflows.links import agreement_of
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
            json.loads(manifest.read_text()) | {"finished": None, "files": {}, "checksums": {}}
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


def test_a_fine_class_fixes_its_parent_and_unrelated_targets_stay_apart():
    rng = random.Random(0)
    fine = rng.choices(["cat", "dog", "oak", "elm"], k=200)
    columns = {
        "fine": fine,
        "coarse": ["animal" if label in ("cat", "dog") else "tree" for label in fine],
        "colour": rng.choices(["red", "blue"], k=200),
    }
    agreement = agreement_of(columns, list(columns))
    assert [group["targets"] for group in agreement.linked] == [["fine", "coarse"]]
    assert agreement_of(columns, ["fine", "colour"]) == TargetConstraints()
    probabilities = {
        "fine": {"cat": 0.4, "dog": 0.05, "oak": 0.35, "elm": 0.2},
        "coarse": {"animal": 0.2, "tree": 0.8},
    }
    ((target, after),) = agreement.corrected(probabilities).items()
    assert (target, max(after, key=after.get)) == ("fine", "oak")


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
