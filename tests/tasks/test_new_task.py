"""The task in counting/ works with every shared command."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import rnn_cli
from rnn_cli import tasks
from rnn_cli.config.schema import TASK_NAMES
from rnn_cli.serving.app import create_app
from tests import toy
from tests.serving.test_page import answer_to, opened
from tests.tasks.counting.factory import CountingFactory

TEXT = "hey the film hey"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    tasks.register(CountingFactory())
    rng = random.Random(0)
    counts = [rng.randrange(4) for _ in range(400)]
    rows = [(toy.sentence(rng, *["hey"] * count), count) for count in counts]
    folder = tmp_path_factory.mktemp("counting")
    settings = toy.QUICK | {"data.task": "counting", "training.epochs": 8}
    rnn_cli.train(
        data=toy.write_csv(folder / "a.csv", rows), out=folder / "run", overrides=settings
    )
    yield folder / "run"
    del tasks.TASK_FACTORIES["counting"]
    TASK_NAMES.remove("counting")


def test_it_trains_predicts_evaluates_and_is_served(run, cli):
    assert "Test share of exact counts" in cli("train", "--resume", run).stdout
    assert "share of exact counts" in (run / "report.html").read_text("utf-8").lower()
    assert cli.json("evaluate", "--run", run)["exact"] > 0.9
    assert cli.json_lines("predict", "--run", run, "--text", TEXT) == [{"text": TEXT, "count": 2}]
    assert cli("predict", "--run", run, "--text", TEXT).stdout.split()[:3] == ["Count", "Text", "2"]
    client = TestClient(create_app(rnn_cli.load(run)))
    assert client.post("/predict", json={"texts": [TEXT]}).json()["predictions"][0]["count"] == 2
    assert "How many." in client.get("/openapi.json").text


def test_it_exports_once_its_folder_is_in_the_package(run, cli):
    assert "rnn_cli/tasks" in cli.error("export", "--run", run, "--out=shipped")
    package = shutil.copytree(Path(rnn_cli.__file__).parent, "rnn_cli")
    shutil.copytree(Path(__file__).with_name("counting"), Path(package, "tasks", "counting"))
    with Path(package, "tasks", "__init__.py").open("a", encoding="utf-8") as file:
        file.write("from .counting.factory import CountingFactory\nregister(CountingFactory())\n")
    environment = os.environ | {"PYTHONPATH": "."}
    subprocess.run(
        toy.command("export", "--run", run, "--out=shipped"), env=environment, check=True
    )
    printed = subprocess.check_output([sys.executable, "-I", "shipped/predict.py", "shipped", TEXT])
    assert json.loads(printed) == {"text": TEXT, "count": 2}


def test_its_page_shows_the_count(run, page):
    opened(page, run)
    assert "2" in answer_to(page, TEXT)
    assert page.errors == []
