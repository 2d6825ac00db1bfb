"""Text to text on sentences that are mostly copied."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnn_cli
from rnn_cli.tasks.text_to_text.edits.alignment import align, is_mostly_copied, tokenize
from tests import toy
from tests.conftest import trained

KINDS = {"rd": "Road", "ave": "Avenue", "st": "Street"}
SMALL = {"model.units": 16, "embedding.size": 16, "training.epochs": 5}


def addresses(count=400):
    """The word "st" is Saint before a name, and Street after one."""
    rng = random.Random(0)
    rows = []
    for _ in range(count):
        number = rng.randrange(1, 999)
        name = "".join(rng.choices("abdelmnor", k=5))
        kind = rng.choice(list(KINDS))
        saint = rng.random() < 0.3
        source = f"{number} {'st ' * saint}{name} {kind}"
        rows.append((source, f"{number} {'Saint ' * saint}{name.title()} {KINDS[kind]}"))
    return rows


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "addresses.csv"
    return trained(
        tmp_path_factory, None, toy.write_csv(path, addresses(), ("source", "target")), **SMALL
    )


def test_it_edits_in_context_and_leaves_the_rest_as_it_is(run):
    model = rnn_cli.load(run)
    texts = ["12 main st", "250  st quixy rd", "", " ".join(["7 amber rd"] * 200)]
    main, saint, empty, long = (each["output"] for each in model.predict(texts))
    assert (main, saint, empty) == ("12 Main Street", "250  Saint Quixy Road", "")
    assert len(long.split()) == 600
    assert (model.task.name, model.run.config.model.decoder) == ("text_to_text", "edits")


def test_it_beats_both_baselines_on_every_metric(run, cli):
    scores = cli.json("evaluate", "--run", run, "--baseline")
    assert scores["baseline"]["model"] == "Each word's commonest edit"
    for key in ("accuracy", "chrf"):
        assert scores[key] > scores["baseline"][key] >= scores["copy_baseline"][key]
    assert scores["token_error_rate"] < scores["baseline"]["token_error_rate"]
    assert "Left as it is: accuracy 0.0000, token error" in cli("train", "--resume", run).stdout


def test_alternatives_have_their_own_probabilities_in_the_export_too(run, cli):
    (prediction,) = rnn_cli.load(run).predict(["12 main st"], top=4)
    probabilities = [each["probability"] for each in prediction.pop("alternatives")]
    assert probabilities == sorted(set(probabilities), reverse=True)
    assert len(probabilities) == 4
    cli("export", "--run", run, "--out=shipped")
    command = [sys.executable, "-I", "shipped/predict.py", "shipped", "12 main st"]
    shipped = json.loads(subprocess.check_output(command))
    assert shipped == prediction | {"confidence": pytest.approx(prediction["confidence"], abs=1e-4)}


def test_it_is_inspected_and_takes_corrections(run, cli):
    (inspected,) = cli.json("inspect", "--run", run, "--text=12 main st")["runs"]
    assert inspected["tokens"] == ["12", "main", "st"]
    old = rnn_cli.load(run).run.load_splits()
    source = old.test.texts[0]
    toy.write_csv(Path("fix.csv"), [(source, "One"), (source, "Two")], ("source", "target"))
    cli("train", "--from", run, "--data=fix.csv", "--set=training.epochs=1", "--out=next")
    new = rnn_cli.load("next").run.load_splits()
    pairs = zip(new.test.texts, new.test.target.labels, strict=True)
    assert sorted(target for text, target in pairs if text == source) == ["One", "Two"]
    assert (new.train.texts, {*new.test.texts}) == (old.train.texts, {*old.test.texts})


WORDS = st.lists(st.sampled_from(["a", "A", " b", " bb", ",", "  ", "我", "é", "'s", " 25", "ooo"]))


@given(WORDS.map("".join).filter(str.strip), WORDS.map("".join))
def test_the_edits_of_any_pair_give_its_target(source, target):
    (edits,) = align([source], [target])
    pieces = [edit.apply(token) for edit, token in zip(edits, tokenize(source), strict=True)]
    assert "".join(pieces) == target.strip()


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("u r so rite lol", "you are so rite lol", True),
        ("我们去那边把", "我们去那边吧", True),
        ("w a l k PAST", "w a l k e d", False),
        ("john paul smith", "smith john paul", False),
        ("March 5, 2021", "2021-03-05", False),
        ("olde", "old", False),
    ],
)
def test_edits_are_chosen_only_for_sentences_that_are_copied_in_order(source, target, expected):
    assert is_mostly_copied([source], [target]) == expected
