import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import rnn_cli
from rnn_cli import RnnError
from rnn_cli.cli.scores import print_classes
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import name_as_text
from rnn_cli.encoders.choice import CHOICES, HubModel
from rnn_cli.readers.classes import read_classes
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.training import cross_validation
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.workflows.configuring import Sources, request_from_sources
from rnn_cli.workflows.nearest_centroid import LabelledVectors, UnlabelledPool, l2_normalize
from tests import toy

SMALL = {"model.units": 8, "embedding.size": 8, "training.epochs": 3}
DESCRIBED = [
    ("card", "card"),
    ("my visa, lost", "card"),
    ("a new one", "card"),
    ("late fee", "late_fee"),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", 'card,"my visa, lost",a new one\nlate_fee\n'),
        ("c.csv", "Our classes\nLabel;Description\n\ncard;my visa, lost;a new one\nlate_fee;;\n"),
        ("c.txt", "description\tlabel\r\nmy visa, lost\tcard\r\na new one\tcard\r\n\tlate_fee"),
        (
            "c.json",
            '[{"about": ["my visa, lost", "a new one"], "label": "card"}, {"label": "late_fee"}]',
        ),
    ],
)
def test_a_file_of_classes_as_people_save_it(name, content):
    Path(name).write_text(content)
    rows = read_classes(DataConfig(classes=name), Classes)
    assert (
        list(zip(rows.texts, (label for (label,) in rows.target.labels), strict=True)) == DESCRIBED
    )


def test_names_must_be_words_and_more_than_one():
    assert read_classes(DataConfig(classes="体育，财经, Sci/Tech"), Classes).texts == [
        "体育",
        "财经",
        "Sci Tech",
    ]
    assert list(map(name_as_text, ["cardArrival", "HR", "LABEL_3", "C12", "7"])) == [
        "card Arrival",
        "HR",
        "",
        "",
        "",
    ]
    for classes, message in (("1,2", "would tell an encoder nothing"), ("sport", "expected 2 to")):
        with pytest.raises(RnnError, match=message):
            read_classes(DataConfig(classes=classes), Classes)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.7, 0.1, 0.1, 0.1]])
def test_moved_centres_beat_the_nearest_name_on_even_and_uneven_pools(shares):
    rng = np.random.default_rng(0)
    topics = l2_normalize(rng.normal(size=(4, 64)))
    classes = rng.choice(4, 800, p=shares)
    vectors = l2_normalize(topics[classes] + rng.normal(0, 0.25, (800, 64)))
    names = l2_normalize(topics + rng.normal(0, 0.2, topics.shape))
    no_rows = LabelledVectors(np.zeros((0, 64)), np.zeros((0, 4)))
    found = (
        UnlabelledPool.from_vectors(vectors, 4)
        .logits(LabelledVectors(names, np.eye(4)), no_rows)
        .argmax(axis=1)
    )
    assert np.mean(found == classes) > np.mean((vectors @ names.T).argmax(1) == classes) + 0.05


def test_from_names_to_picked_labels_to_a_student(bert, cli, monkeypatch):
    truth = dict(toy.reviews(240, classes=toy.TOPICS))
    toy.write_csv(Path("pool.csv"), [[text] for text in truth], ["text"])
    Path("classes.csv").write_text("\n".join(f"{n},{own[1]}" for n, own in toy.TOPICS.items()))
    assert "rnn train --classes" in cli.error("train", "--data", "pool.csv")

    settings = [
        f"--set={key}={value}" for key, value in (SMALL | {"features.encoder": bert}).items()
    ]
    shown = cli(
        "train", "--classes", "classes.csv", "--unlabelled", "pool.csv", *settings, "--out", "zero"
    )
    assert "there is no score" in shown.stdout
    assert "accuracy" not in shown.stdout
    result = cli.json("train", "--resume", "zero")
    assert (result["test"], result["validation"]) == (None, None)
    assert all(truth[each["typical"][0]] == each["label"] for each in result["classes"])

    picking = shown.stdout.partition("Next: rnn ")[2].splitlines()[0].split()
    assert "for you to label" in cli(*picking).stderr
    with Path(picking[-1]).open(encoding="utf-8-sig") as file:
        rows = [row | {"label": truth[row["text"]]} for row in csv.DictReader(file)]
    guessed = Counter(row["predicted_label"] for row in rows)
    assert len(guessed) == 3
    assert min(guessed.values()) >= 5
    toy.write_csv(Path(picking[-1]), [row.values() for row in rows], list(rows[0]))
    assert "may hold work that you want" in cli.error(*picking)
    shown = cli("train", "--from", "zero", "--data", picking[-1], "--out", "one")
    assert "Cross-validated accuracy" in shown.stdout
    assert "on 20 texts" in shown.stdout
    assert "too few rows to rely on" in shown.stdout
    new = toy.write_csv(Path("new.csv"), toy.reviews(90, seed=1, classes=toy.TOPICS))
    before, after = (rnn_cli.load(run).evaluate(new)["accuracy"] for run in ("zero", "one"))
    assert after >= before > 0.45  # chance is a third, and the toy encoder's weights are random

    monkeypatch.setattr("rnn_cli.workflows.augmentation.ENOUGH_TEXTS", 1_500)
    student = rnn_cli.distill("zero", overrides={"model.units": 8})["run"]
    assert rnn_cli.load(student).evaluate(new)["accuracy"] > before - 0.1


def test_with_few_rows_each_is_held_out_once_and_all_are_learnt(monkeypatch):
    rows = toy.reviews(60)
    parted = []
    learn = cross_validation.build_fit_data

    def spy(preprocessed, train, held_out):
        parted.append((set(train.rows.texts), set(held_out.rows.texts)))
        return learn(preprocessed, train, held_out)

    monkeypatch.setattr(cross_validation, "build_fit_data", spy)
    data = toy.write_csv(Path("rows.csv"), rows)
    result = rnn_cli.train(data=data, overrides=SMALL | {"data.test_split": 0})
    assert result["cross_validated"]
    assert result["validation"]["examples"] == 60
    assert [(len(train | held), train & held) for train, held in parted] == [(60, set())] * 3
    assert rnn_cli.load(result["run"]).evaluate(data)["seen_in_training"] == 60


def test_your_own_validation_rows_and_coded_labels_are_left_alone(reviews):
    def job(data=reviews, **overrides):
        return request_from_sources(None, Sources(data), overrides).build_job()

    assert cross_validation.is_cross_validated(job())
    assert not cross_validation.is_cross_validated(job(**{"data.validation_split": 0.3}))
    few = toy.reviews(30, classes=toy.TOPICS)
    assert job(toy.write_csv(Path("a.csv"), few)).extra_rows.texts == ["card", "fee", "loan"]
    coded = [(text, f"C{len(label)}") for text, label in few]
    assert job(toy.write_csv(Path("a.csv"), coded)).extra_rows is None
    assert job().extra_rows is None  # with 96 rows of a class


def test_an_audit_of_two_files_says_when_its_model_is_too_weak(cli):
    labels = np.random.default_rng(0).choice(["x", "y", "z"], 80)
    rows = list(zip((text for text, _ in toy.reviews(80)), labels, strict=True))
    files = [toy.write_csv(Path(f"{n}.csv"), rows[n::2]) for n in (0, 1)]
    found = cli.json("audit", "--data", files[0], "--data", files[1], "--config", "lstm")
    assert found["too_weak"]
    assert {suspect["file"] for suspect in found["suspects"]} == {"0.csv", "1.csv"}


def test_a_threshold_is_for_multi_label_models(short_text_run, lstm_run, cli):
    predict = ("predict", "--text", "a visa story", "--run")
    assert cli.json(*predict, short_text_run)["labels"] == ["card"]
    assert len(cli.json(*predict, short_text_run, "--threshold", 1e-9)["labels"]) == 3
    assert "Threshold" in cli("evaluate", "--run", short_text_run).stdout
    assert "is for multi-label" in cli.error(*predict, lstm_run, "--threshold", 0.3)


@pytest.mark.parametrize(("share", "is_named"), [(0.02, True), (0.3, False)])
def test_a_class_that_gets_hardly_a_text_is_pointed_out(share, is_named, capsys):
    shares = {"sport": 1 - share, "science": share}
    print_classes([{"label": name, "share": own, "typical": []} for name, own in shares.items()])
    assert ("Very few texts went to 'science'" in capsys.readouterr().out) == is_named


@pytest.mark.parametrize(
    ("rows", "epochs", "expected"), [(100, "auto", 24), (600, "auto", 12), (600, 10, 10)]
)
def test_further_folds_of_many_rows_take_half_the_epochs_unless_those_are_set(
    rows, epochs, expected
):
    data = toy.write_csv(Path("rows.csv"), toy.reviews(rows))
    job = request_from_sources(None, Sources(data), {"training.epochs": epochs}).build_job()
    assert cross_validation.extra_fold_epochs(preprocess(job)) == expected


def test_class_names_need_no_config(bert, cli, monkeypatch):
    monkeypatch.setitem(CHOICES["auto"], "English", HubModel(str(bert), 1))
    Path("pool.txt").write_text("\n".join(text for text, _ in toy.reviews(classes=toy.TOPICS)))
    cli("train", "--classes=card,loan,fee", "--unlabelled=pool.txt", "--set=training.epochs=1")
    assert sorted(rnn_cli.load().task.names) == ["card", "fee", "loan"]
