"""A row stays the same row through every file of ours, and a run knows its training rows."""

import csv
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import rnn_cli
from rnn_cli import RnnClassifier, RnnError
from rnn_cli.training.progress import Progress
from tests import toy, toy_bert

ONE_EPOCH = {"training.epochs": 1, "model.units": 4, "embedding.size": 4}
FLAGS = [f"--set={key}={value}" for key, value in ONE_EPOCH.items()]
FORMAT_1 = Path(__file__).parents[1] / "runs/fixtures/format-1"


def corpus_in(run):
    return rnn_cli.load(run).run.load_splits()


def fill_in(path, column, values):
    with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    for row, value in zip(rows, values, strict=False):
        row[column] = value
    toy.write_csv(Path(path), [row.values() for row in rows], list(rows[0]))
    return rows


class Interrupt(Progress):
    def on_epoch_end(self, epoch, epochs):
        raise KeyboardInterrupt


def test_blank_rows_of_a_multi_label_pick_file_are_left_out_and_none_is_said(short_text_run, cli):
    toy.write_csv(Path("pool.csv"), [[f"{word} {word} zebra"] for word in toy.FILLER], ["text"])
    cli("predict", "pool.csv", "--run", short_text_run, "--pick", 8, "--out", "next.csv")
    picked = fill_in("next.csv", "labels", ["card|fee", "(none)", "None"])
    result = cli("train", "--from", short_text_run, "--data", "next.csv", *FLAGS, "--out", "new")
    assert "left out 5 rows not filled in; write (none)" in result.stderr
    rows = corpus_in("new").labelled + corpus_in("new").test
    added = {
        t: labels for t, labels in zip(rows.texts, rows.target.labels, strict=True) if "zebra" in t
    }
    assert [added.pop(row["text"]) for row in picked[:3]] == [("card", "fee"), (), ()]
    assert not added


def test_a_text_that_was_guarded_against_a_spreadsheet_comes_back_as_itself(cli):
    marked = [(f"{'-=+@'[n % 4]}{text}", label) for n, (text, label) in enumerate(toy.reviews(60))]
    rows = [(text, {"pos": "+ve", "neg": "-ve"}[label]) for text, label in marked]
    toy.write_csv(Path("rows.csv"), rows)
    rnn_cli.train("lstm", data="rows.csv", overrides=ONE_EPOCH, out="old")
    cli("predict", "rows.csv", "--run", "old", "--out", "back.csv")
    assert "'=" in Path("back.csv").read_text("utf-8")
    rnn_cli.train(from_run="old", data="back.csv", out="new")
    for part in ("labelled", "test"):
        before, after = (getattr(corpus_in(run), part) for run in ("old", "new"))
        assert (after.texts, after.target.labels) == (before.texts, before.target.labels)


def test_test_rows_that_a_teacher_learnt_are_not_scored(lstm_run, reviews, caplog):
    learnt = corpus_in(lstm_run).train
    settings = ONE_EPOCH | {"training.teacher": str(lstm_run), "data.seed": 3}
    result = rnn_cli.train("lstm", data=reviews, overrides=settings, out="student")
    assert 0 < result["test"]["examples"] < 48
    assert "so those are left out of the score" in caplog.text
    assert not {*corpus_in("student").test.texts} & {*learnt.texts}
    seen = rnn_cli.load("student").evaluate((learnt.texts, learnt.target.labels))[
        "seen_in_training"
    ]
    assert seen == len(learnt)
    other_rows = toy.write_csv(Path("other.csv"), toy.reviews(40, seed=8))
    with pytest.raises(RnnError, match="trained on all 154 test texts"):
        rnn_cli.train(
            "lstm", data=other_rows, test=(learnt.texts, learnt.target.labels), overrides=settings
        )


def test_a_resumed_student_notices_another_teacher_or_none(lstm_run, reviews):
    shutil.copytree(lstm_run, "teacher")
    settings = ONE_EPOCH | {"training.teacher": "teacher"}
    with pytest.raises(KeyboardInterrupt):
        rnn_cli.train("lstm", data=reviews, overrides=settings, out="run", _progress=Interrupt())
    shutil.rmtree("teacher")
    with pytest.raises(RnnError, match="Cannot open the teacher"):
        rnn_cli.train(resume="run")
    rnn_cli.train("lstm", data=reviews, overrides=ONE_EPOCH, out="teacher")
    with pytest.raises(RnnError, match="is not the model that this run began with"):
        rnn_cli.train(resume="run")


def test_a_format_1_teacher_and_its_student_both_teach_a_model_that_can_be_sure():
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    small = {
        "training.epochs": 2,
        "model.units": 8,
        "embedding.size": 8,
        "training.learning_rate": 0.05,
    }
    for teacher, student in (("run", "first"), ("first", "second")):
        rnn_cli.distill(teacher, overrides=small, out=student)
        assert rnn_cli.load(student).evaluate(precision=0.5)["selective"]["coverage"] > 0.5


def test_words_that_only_validation_rows_have_are_unknown_while_those_are_held_out(caplog):
    rows = [
        (f"{text.split()[0]} only{n} once{n}", label)
        for n, (text, label) in enumerate(toy.reviews(100))
    ]
    data = toy.write_csv(Path("rows.csv"), rows)
    run = rnn_cli.train("lstm", data=data, overrides=ONE_EPOCH | {"training.refit": "briefly"})[
        "run"
    ]
    assert "of the tokens are unknown" in caplog.text
    assert rnn_cli.load(run).task.confidence.usual_known <= 1 / 3


def test_a_copy_cannot_read_its_sources_label_from_the_evidence(monkeypatch):
    """Each text has words of its own, so any evidence for those would come from its own label."""
    rng = random.Random(0)
    rows = [(" ".join(f"w{n}x{k}" for k in range(8)), rng.choice("ab")) for n in range(150)]
    data = toy.write_csv(Path("noise.csv"), rows)
    memorise = {"training.epochs": 8, "training.batch_size": 16, "model.pooling": "mean"}
    rnn_cli.train(
        "lstm", data=data, overrides=memorise | {"data.validation_split": 0}, out="teacher"
    )
    settings = {"features.evidence": 3, "tokenizer.num_words": 3, "model.pooling": "mean"}
    settings |= {"training.teacher": "teacher", "training.epochs": 2}
    result = rnn_cli.train("lstm", data=data, overrides=settings)
    assert result["history"][-1]["accuracy"] < 0.7


def test_a_trial_is_scored_with_the_linear_paths(reviews, cli):
    ignored = "training: {epochs: 1, learning_rate: 1e-9}\nsearch: {model.units: [4]}"
    Path("idle.yaml").write_text(f"extends: lstm\nmodel: {{linear: true}}\n{ignored}")
    result = cli.json("tune", "--config", "idle.yaml", "--data", reviews, "--trials", 1)
    assert result["best"]["validation"] == result["validation"]["accuracy"] > 0.9


def test_an_update_uses_the_runs_own_encoder(encoder_run):
    folder = Path(rnn_cli.load(encoder_run).run.config.features.encoder)
    toy_bert.save(folder, num_hidden_layers=1)
    try:
        more = toy.write_csv(Path("more.csv"), toy.reviews(9, seed=4, classes=toy.TOPICS))
        rnn_cli.train(from_run=encoder_run, data=more, overrides=ONE_EPOCH, out="new")
    finally:
        shutil.rmtree(folder)
    assert Path("new/encoder.onnx").read_bytes() == (encoder_run / "encoder.onnx").read_bytes()


def test_the_estimator_reads_a_table_as_train_does(caplog):
    texts, labels = zip(*toy.reviews(120), strict=True)
    frame = pd.DataFrame({"subject": texts, "body": [f"see the subject, {n}" for n in range(120)]})
    y = [
        np.nan if n in (3, 8) else 1 if label == "pos" and n < 16 else 2
        for n, label in enumerate(labels)
    ]
    estimator = RnnClassifier("lstm", ONE_EPOCH | {"data.text": "subject"}).fit(frame, y)
    assert estimator.classes_.tolist() == [1, 2]
    assert "left out 2 rows without a label" in caplog.text
    assert "'2' has 111 rows and '1' 7" in caplog.text
    by_subject = estimator.predict_proba(frame["subject"])
    assert estimator.predict_proba(frame) == pytest.approx(by_subject)
    assert estimator.predict_proba(frame[:1]) == pytest.approx(by_subject[:1], abs=1e-6)
    with pytest.raises(RnnError, match="no column 'subject'"):
        estimator.predict(frame.rename(columns={"subject": "title"}))
    with pytest.raises(RnnError, match="only one class"):
        estimator.fit(frame, ["same"] * 120)
    with pytest.raises(NotFittedError):
        estimator.predict(frame)


def test_an_audit_names_the_file_and_the_row_of_a_dev_part(cli):
    Path("set").mkdir()
    toy.write_csv(Path("set/train.csv"), toy.reviews(100))
    toy.write_csv(Path("set/dev.csv"), [*toy.reviews(10, seed=1), ("superb great lovely", "neg")])
    found = cli.json("audit", "--data", "set", "--set=training.epochs=1", "--out", "found.csv")
    assert (found["suspects"][0]["row"], Path(found["suspects"][0]["file"]).name) == (12, "dev.csv")
    assert "dev.csv" in Path("found.csv").read_text("utf-8")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_no_chain_of_commands_learns_a_test_text(seed, cli, monkeypatch):
    """The rows that reach the training loop are watched, not what a run says of itself."""
    from rnn_cli.training.trainer import Trainer

    rng = random.Random(seed)
    fitted = set()
    real_fit = Trainer.fit

    def watched_fit(trainer, stage, *arguments):
        fitted.update(map(tuple, stage.train.inputs.tokens.tolist()))
        return real_fit(trainer, stage, *arguments)

    def new_texts(count):
        return [
            rng.choice(["", "-", "=", "+ ", "@"]) + toy.sentence(rng, f"id{rng.getrandbits(40)}")
            for _ in range(count)
        ]

    monkeypatch.setattr(Trainer, "fit", watched_fit)
    monkeypatch.setattr("rnn_cli.workflows.augmentation.MAX_COPIES", 2)
    rows = [(text, rng.choice("ab")) for text in new_texts(80)]
    toy.write_csv(Path("rows.csv"), rows)
    toy.write_csv(
        Path("pool.csv"), [[t] for t in [*new_texts(60), *(r[0] for r in rows)]], ["text"]
    )
    run = "run-0"
    refit = f"--set=training.refit={rng.choice(['briefly', 'true'])}"
    cli("train", "--config", "lstm", "--data", "rows.csv", *FLAGS, refit, "--out", run)
    for number, step in enumerate(rng.sample(["pick", "audit", "distill", "pick"], 4), 1):
        if step == "distill":
            command = (
                "distill",
                "--run",
                run,
                "--unlabelled",
                "pool.csv",
                "--set=tokenizer.level=word",
            )
        else:
            if step == "pick":
                cli("predict", "pool.csv", "--run", run, "--pick", 25, "--out", f"{number}.csv")
            else:
                before = set(fitted)  # an audit's own models are thrown away
                cli(
                    "audit",
                    "--config",
                    "lstm",
                    "--data",
                    "rows.csv",
                    *FLAGS,
                    "--out",
                    f"{number}.csv",
                )
                fitted.intersection_update(before)
            fill_in(f"{number}.csv", "label", rng.choices("ab", k=80))
            command = ("train", "--from", run, "--data", f"{number}.csv")
        run = f"run-{number}"
        result = json.loads(cli(*command, *FLAGS, "--out", run, "--json").stdout)
        test = corpus_in(run).test
        tokens = rnn_cli.load(run).featurizer.tokenizer.tokenize_batch(test.texts).tolist()
        own_words = {word for text in tokens for word in text if word.startswith("id")}
        assert len(own_words) == result["test"]["examples"] >= 16
        assert not own_words & {word for text in fitted for word in text}
