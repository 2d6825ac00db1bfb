"""What keeps a score true after training: updates, corrected files and unfamiliar texts."""

import random
from datetime import date
from pathlib import Path

import numpy as np
import pytest

import rnn_cli
from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from rnn_cli.encoders import choice
from rnn_cli.inference.pseudo_labels import is_withheld
from rnn_cli.readers.classes import read_classes
from rnn_cli.tasks.classification.target import Classes
from tests import toy
from tests.data.test_splits import dated, grouped, parts_of, texts

TINY = {"training.epochs": 1, "model.units": 4, "embedding.size": 4}


def train(rows, header=("text", "label"), **settings):
    toy.write_csv(Path("rows.csv"), rows, header)
    return rnn_cli.train("lstm", data="rows.csv", overrides=TINY | settings, out="old")


def corpus_in(run):
    return rnn_cli.load(run).run.load_splits()


def test_a_corrected_and_sorted_file_still_serves_its_run(cli):
    rows = toy.reviews(200)
    train(rows)
    before = corpus_in("old")
    wrong = {before.train.texts[0], before.test.texts[0]}
    other = {"pos": "neg", "neg": "pos"}
    rows = [(text, other[label] if text in wrong else label) for text, label in rows]
    kept = [row for row in rows if row[0] != before.train.texts[1]]
    toy.write_csv(Path("rows.csv"), sorted([*kept, ("a new one", "pos")]))

    result = cli("evaluate", "--run", "old")
    assert f"on {len(before.test)} texts" in result.stdout
    assert "No longer there: 1 text" in result.stderr
    cli("train", "--from", "old", "--out", "new")
    after = corpus_in("new")
    assert {*after.test.texts} == {*before.test.texts}
    for part in (after.train, after.test):
        assert {(t, label) for t, (label,) in zip(part.texts, part.target.labels, strict=True)} <= {
            *kept
        }


def test_a_file_of_other_texts_is_refused():
    train(toy.reviews(40))
    toy.write_csv(Path("rows.csv"), zip(texts(40), "ab" * 20, strict=True))
    with pytest.raises(RnnError, match="has changed since this run began"):
        rnn_cli.load("old").evaluate()


def test_an_update_keeps_a_group_and_a_copy_with_their_old_rows():
    header = ("text", "user_id", "label")
    rows = grouped(480)
    train(rows[:400], header)
    tested = corpus_in("old").test.texts[0]
    toy.write_csv(Path("a.csv"), [*rows[400:440], (f"{tested} 42", "someone else", "a")], header)
    toy.write_csv(Path("b.csv"), rows[440:], header)
    rnn_cli.train(from_run="old", data="a.csv", out="new")
    result = rnn_cli.train(from_run="new", data="b.csv", out="newer")
    splits = corpus_in("newer")
    assert f"{tested} 42" in splits.test.texts
    groups = [{info.groups for info in rows.info} for rows in parts_of(splits).values()]
    assert sum(map(len, groups)) == 41
    assert result["paired"][0]["examples"] == len(corpus_in("new").test) < len(splits.test)


def test_an_update_by_time_tests_on_the_newest_rows():
    header = ("text", "sent", "label")
    train(dated(), header, **{"data.time": "sent"})
    toy.write_csv(Path("more.csv"), dated(50, date(2026, 1, 1), seed=1), header)
    result = rnn_cli.train(from_run="old", data="more.csv", out="new")
    times = [[info.time for info in rows.info] for rows in parts_of(corpus_in("new")).values()]
    assert list(map(len, times)) == [96, 24, 30]
    assert max(times[0]) < min(times[1]) < max(times[1]) < min(times[2])
    assert result["paired"][0]["examples"] == 30
    toy.write_csv(Path("undated.csv"), toy.reviews(10))
    with pytest.raises(RnnError, match=r"data\.time is 'sent'"):
        rnn_cli.train(from_run="new", data="undated.csv")


def test_too_few_rows_get_no_verdict(cli):
    train(toy.reviews(40))
    toy.write_csv(Path("more.csv"), toy.reviews(10, seed=1))
    shown = cli("train", "--from", "old", "--data", "more.csv").stdout
    assert "Too few rows to compare" in shown
    assert "p = " not in shown


@pytest.mark.parametrize("run", ["lstm_run", "rating_run", "tagger_run"])
def test_a_file_of_unfamiliar_texts_gets_a_warning(run, request, cli):
    rng = random.Random(5)
    predict = ("predict", "--run", request.getfixturevalue(run))
    strange = "\n".join(f"the {text}" for text in texts(30))
    assert "100% of these texts are unusually far" in cli(*predict, stdin=strange).stderr
    familiar = "\n".join(toy.sentence(rng) for _ in range(30))
    assert "unusually far" not in cli(*predict, stdin=familiar).stderr


def test_a_learnt_guess_is_no_surer_than_a_withheld_text(bert):
    rng = random.Random(0)
    pool = [
        toy.sentence(rng, rng.choice(["visa", "loan"]), rng.choice(toy.FILLER)) for _ in range(600)
    ]
    Path("pool.txt").write_text("\n".join(pool))
    settings = TINY | {"features.encoder": str(bert)}
    labelled = toy.reviews(20, classes={"card": ["visa"], "loan": ["loan"]})
    toy.write_csv(Path("rows.csv"), labelled)
    run = rnn_cli.train(
        classes=["card", "loan"], data="rows.csv", unlabelled="pool.txt", overrides=settings
    )
    model = rnn_cli.load(run["run"])
    withheld = is_withheld(pool)

    def gap():
        confidence = np.array([each["confidence"] for each in model.predict(pool)])
        return np.median(confidence[~withheld]) - np.median(confidence[withheld])

    assert gap() < 0.01
    model.pseudo_label_calibrator = None
    assert gap() > 0.02


def test_many_class_names_are_no_file_name():
    names = ",".join(f"{text} question" for text in texts(64, words=1))
    assert len(read_classes(DataConfig(classes=[names]), Classes)) == 64


@pytest.mark.parametrize(
    ("names", "expected"), [("billing login", "all-MiniLM"), ("账单 登录", "multi")]
)
def test_names_alone_tell_the_language(names, expected, monkeypatch):
    monkeypatch.setattr(choice, "ModelFiles", lambda name, key: name)
    monkeypatch.setattr(choice, "family_of", lambda files: None)
    assert expected in choice.encoder_files("auto", [], choice.CHOICES, names.split())
