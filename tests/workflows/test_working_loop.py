"""Not sure, audit, pick, update, compare and the gate."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import rnn_cli
from rnn_cli.inference.thresholds import threshold_for_precision
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.scores import paired_test
from tests import toy

RUNS = {"lstm_run": "superb", "best_run": "visa", "short_text_run": "visa", "encoder_run": "visa"}


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("run", RUNS)
def test_confidence_falls_with_unknown_words_and_is_0_with_none_known(run, request):
    model = rnn_cli.load(request.getfixturevalue(run))
    known = f"the {RUNS[run]} film {RUNS[run]}"
    texts = [known, f"{known} qzx жук wvq jjx", "жук ?!", ""]
    sure, mixed, *unknown = model.predict(texts, precision=0.9)
    assert 1 >= sure["confidence"] > mixed["confidence"] > 0
    assert [(each["confidence"], each["unsure"]) for each in unknown] == [(0, True)] * 2
    assert "unsure" not in model.predict([known])[0]


def test_the_threshold_leaves_a_margin_and_says_how_many_rows_that_needs(caplog):
    confidence = np.linspace(1, 0.5, 1000)
    right = np.arange(1000) < 800
    threshold = threshold_for_precision(ConfidenceOutcomes(confidence, right), 0.95)
    assert 0.96 < right[confidence >= threshold].mean() < 0.97
    assert threshold_for_precision(ConfidenceOutcomes(confidence[:20], right[:20]), 0.95) > 1
    assert (
        "20 held-out predictions are too few to be sure of 0.95; about 52 are needed" in caplog.text
    )
    assert threshold_for_precision(ConfidenceOutcomes(confidence[:52], right[:52]), 0.95) < 1
    assert (
        threshold_for_precision(
            ConfidenceOutcomes(confidence[:52], right[:52], effective_fraction=0.5), 0.95
        )
        > 1
    )
    assert threshold_for_precision(ConfidenceOutcomes(confidence, ~right), 0.5) > 1
    assert "No confidence gave over 0.5" in caplog.text


def test_unsure_in_each_output(lstm_run, cli):
    predict = ("predict", "--run", lstm_run, "--text=superb", "--text=zzz", "--min-confidence=0.3")
    assert ["unsure" in line for line in cli(*predict).stdout.splitlines()] == [False, False, True]
    cli(*predict, "--out", "out.csv")
    assert [row["unsure"] for row in read_csv("out.csv")] == ["false", "true"]
    assert "either --precision" in cli.error(*predict, "--precision", 0.9)


def test_rows_of_unknown_classes_are_to_be_declined_and_a_floor_gates(lstm_run, cli):
    rows = [*toy.reviews(6, seed=3), ("zzz", "other"), ("superb lovely film", "other")]
    evaluate = ("evaluate", "--run", lstm_run, "--data", toy.write_csv(Path("a.csv"), rows))
    selective = cli.json(*evaluate, "--precision", 0.9)["selective"]
    answers = rnn_cli.load(lstm_run).predict([text for text, _ in rows], precision=0.9)
    answered = [
        a["label"] == label for a, (_, label) in zip(answers, rows, strict=True) if not a["unsure"]
    ]
    assert (selective["precision"], selective["coverage"]) == (np.mean(answered), len(answered) / 8)
    assert selective["unknown_rows"] == 2
    accuracy = np.mean([a["label"] == label for a, (_, label) in zip(answers, rows, strict=True)])
    cli(*evaluate, "--fail-under", f"accuracy={accuracy}")
    missed = cli(
        *evaluate, "--fail-under", "accuracy=0.1", "--fail-under", "Macro-F1=0.9", "--json", code=3
    )
    assert json.loads(missed.stdout)["accuracy"] == accuracy
    for wrong in ("accuracy=90", "acuracy=0.9", "coverage=0.5", "accuracy=nan"):
        cli(*evaluate, "--fail-under", wrong, code=2)


def test_an_audit_finds_changed_rows_conflicts_and_twin_classes(cli):
    rows = toy.reviews(200, classes=toy.TOPICS | {"fees": toy.TOPICS["fee"]})
    rows[8] = ("=visa card\nvisa", "loan")
    rows[41] = (rows[41][0], "card")
    rows.append((rows[0][0], "loan"))
    before = toy.write_csv(Path("rows.csv"), rows).read_bytes()
    settings = ("training.epochs=1", "training.refit=false", "model.units=8")
    audit = ("audit", "--data", "rows.csv", *(f"--set={setting}" for setting in settings))
    assert "overwrite the input" in cli.error(*audit, "--out", "rows.csv")
    found = cli.json(*audit, "--out", "suspects.csv")
    not_twins = [each["row"] for each in found["suspects"] if not each["label"].startswith("fee")]
    assert {*not_twins[:3]} == {10, 43, 202}
    assert found["conflicts"] == [
        {
            "text": rows[0][0],
            "rows": [2, 202],
            "labels": ["card", "loan"],
            "files": ["rows.csv"] * 2,
        }
    ]
    assert [pair["classes"] for pair in found["confused"]] == [["fee", "fees"]]
    assert found["cross_validation"]["examples"] == 201
    written = {row["row"]: row for row in read_csv("suspects.csv")}
    assert (written["10"]["text"], written["10"]["suggested"]) == ("'=visa card\nvisa", "card")
    assert Path("rows.csv").read_bytes() == before


def test_a_multi_label_audit():
    rows = [
        json.loads(line)
        for line in toy.write_topics(Path("a"), 150).read_text("utf-8").splitlines()
    ]
    rows[4] = {"text": "a visa fee", "labels": ["card"]}
    settings = {"training.epochs": 1, "training.refit": False, "model.units": 8}
    worst = rnn_cli.audit(rows, overrides=settings)["suspects"][0]
    assert (worst["row"], worst["suggested"]) == (5, ["card", "fee"])


@pytest.mark.parametrize("out", ["next.csv", "next.jsonl"])
def test_picked_rows_are_close_calls_new_and_varied_and_can_be_trained_on(out, lstm_run, cli):
    from rnn_cli.config.schema import DataConfig
    from tests.toy import read_source

    learnt = rnn_cli.load(lstm_run).run.load_splits().train.texts
    vague = [
        "a story about people in winter",
        "A story about people in winter!",
        "music with their town",
    ]
    texts = ["superb great", *learnt, "", *vague * 2]
    pool = toy.write_csv(Path("pool.csv"), [[text] for text in texts], ["text"])
    picked = cli.json_lines("predict", pool, "--run", lstm_run, "--pick", 9)
    assert all(texts[each["row"] - 2] == each["text"] for each in picked)
    distinct = sorted(each["text"].lower().rstrip("!") for each in picked)
    assert distinct == [vague[0], vague[2], "superb great"]
    sureness = [max(each["probabilities"].values()) for each in picked]
    assert sureness == sorted(sureness)

    cli("predict", pool, "--run", lstm_run, "--pick", 2, "--out", out)
    with pytest.raises(rnn_cli.RnnError, match="no labelled texts"):
        read_source(Path(out), DataConfig())
    labelled = Path(out).read_text("utf-8").replace(",,", ",pos,").replace("null", '"pos"')
    Path(out).write_text(labelled, "utf-8")
    assert read_source(Path(out), DataConfig()).train.target.labels == [("pos",)] * 2


def test_an_update_keeps_every_old_row_on_its_side(lstm_run, cli):
    old = rnn_cli.load(lstm_run).run.load_splits()
    again = [(old.train.texts[0].upper(), "fee"), (old.test.texts[0], "fee")]
    toy.write_csv(Path("a.csv"), toy.reviews(50, seed=7, classes={"fee": ["charge"]}))
    toy.write_csv(Path("b.csv"), again, ("review", "category"))
    result = cli("train", "--from", lstm_run, "--data", "a.csv", "--data", "b.csv", "--out", "new")
    assert f"new is not clearly different from {lstm_run}" in result.stdout
    assert f"on the same {len(old.test)} rows" in result.stdout
    Path("a.csv").unlink()
    new = rnn_cli.load("new").run.load_splits()
    for part in ("train", "validation", "test"):
        before = getattr(old, part)
        after = getattr(new, part)
        assert after.texts[: len(before)] == before.texts
        assert len(after) > len(before)
    assert len(new.labelled) + len(new.test) == 240 + 50
    assert new.train.target.labels[0] == new.test.target.labels[0] == ("fee",)
    assert rnn_cli.load("new").run.config.model == rnn_cli.load(lstm_run).run.config.model


@pytest.mark.slow
def test_an_update_from_the_same_file_with_rows_added(reviews, cli):
    shutil.copy(reviews, "rows.csv")
    toy.write_csv(Path("more.csv"), toy.reviews(10, seed=1))
    train = ("train", "--data", "rows.csv", "--set", "training.epochs=1")
    both = cli.json(*train, "--config", "lstm", "--data", "more.csv")["data"]
    assert both["train"] + both["validation"] + both["test"] == 250
    first = cli.json(*train, "--config", "lstm")
    toy.write_csv(Path("rows.csv"), toy.reviews() + toy.reviews(20, seed=2))
    assert cli.json(*train, "--from", first["run"])["data"]["test"] == first["data"]["test"] + 4


def test_the_paired_test():
    first, second = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [5, 20, 160, 15], axis=1).astype(bool)
    found = paired_test(first, second, np.arange(len(first)))
    assert found["difference"] == 15 / 200
    assert found["p_value"] == pytest.approx(binomtest(5, 25).pvalue)
    assert found["interval"] == pytest.approx([0.025, 0.124], abs=1e-3)
    assert paired_test(first, first, np.arange(len(first)))["p_value"] == 1


def test_a_run_against_itself_is_no_different(lstm_run, cli):
    compare = (
        "compare",
        lstm_run,
        lstm_run,
        "--data",
        toy.write_csv(Path("a.csv"), toy.reviews(40, 4)),
    )
    (pair,) = cli.json(*compare)["paired"]
    assert (pair["difference"], pair["p_value"]) == (0, 1)
    assert "not clearly different" in cli(*compare).stdout
