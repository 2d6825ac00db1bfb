"""A task from outside the package: how often a text says "hey"."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from fastapi.testclient import TestClient

import rnn_cli
from rnn_cli import tasks
from rnn_cli.config.plan import Head
from rnn_cli.config.schema import TASK_NAMES
from rnn_cli.data.target import Target
from rnn_cli.serving.app import create_app
from rnn_cli.tasks.display import Column, Display, Field, Score
from rnn_cli.tasks.logits import LogitTask
from rnn_cli.tasks.setup import Setup
from tests import toy
from tests.serving.test_page import answer_to, opened


@dataclass(frozen=True)
class Counts(Target[float]):
    task = "counting"
    kind = "number"
    key = "count"


class Answers(NamedTuple):
    count: np.ndarray


class CountDisplay(Display):
    model_noun = "counter"
    scores = (Score("exact", "share of exact counts"),)
    fields = (Field("count", int, "How many.", Column("Count"), Column("count"), is_label=True),)


@dataclass(frozen=True)
class Counting(LogitTask[Answers]):
    name = "counting"
    display = CountDisplay()
    head = Head(1, loss="MeanSquaredError")

    def targets(self, rows, inputs):
        return np.array(rows.target.labels, np.float32)[:, None]

    def decode(self, raw):
        return Answers(raw.logits[:, 0].round().astype(int))

    def row_results(self, rows, answers):
        return answers.count == rows.target.labels


class CountingSetup(Setup):
    target = Counts
    kinds = (Counting,)
    features = ()
    default_config = "gru.yaml"


@pytest.fixture
def registered():
    tasks.register(CountingSetup())
    yield
    del tasks.SETUPS["counting"]
    TASK_NAMES.remove("counting")


def test_it_trains_predicts_evaluates_and_is_served(registered, cli, page):
    rng = random.Random(0)
    counts = [rng.randrange(4) for _ in range(400)]
    toy.write_csv(Path("rows.csv"), [(toy.sentence(rng, *["hey"] * n), n) for n in counts])
    settings = ["--set=data.task=counting", "--set=training.epochs=8"]
    shown = cli("train", "--data=rows.csv", "--out=run", *toy.QUICK_FLAGS, *settings).stdout
    assert "Test share of exact counts" in shown
    assert "share of exact counts" in Path("run/report.html").read_text("utf-8").lower()
    assert cli.json("evaluate", "--run=run")["exact"] > 0.9

    text = "hey the film hey"
    assert cli.json_lines("predict", "--run=run", "--text", text) == [{"text": text, "count": 2}]
    assert cli("predict", "--run=run", "--text", text).stdout.split()[:3] == ["Count", "Text", "2"]
    client = TestClient(create_app(rnn_cli.load("run")))
    assert client.post("/predict", json={"texts": [text]}).json()["predictions"][0]["count"] == 2
    assert "How many." in client.get("/openapi.json").text
    opened(page, "run")
    assert "2" in answer_to(page, text)
    assert page.errors == []
