"""The programs that `rnn script` writes."""

import ast
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toy
from tests.tasks.test_text_to_text import spellings

# Runs each folder's program in one process, since TensorFlow is slow to start.
RUNNER = """
import os, runpy, sys
sys.modules["rnn_cli"] = None  # so that importing it fails
for folder in sys.argv[1:]:
    os.chdir(folder)
    runpy.run_path("train.py", run_name="__main__")
"""
CHINESE = {"差": ["难吃", "太慢"], "好": ["好吃", "很快"]}
REFERENCE = ["simple_rnn", "lstm", "gru", "stacked_lstm", "bidirectional", "conv_rnn", "char"]


def written(cli, name, *arguments):
    cli("script", *arguments, "--out", name)
    program = Path(name, "train.py").read_text("utf-8")
    assert len(program.splitlines()) < 100
    nodes = list(ast.walk(ast.parse(program)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in nodes if isinstance(node, ast.Import)]
    assert {*modules} <= {"keras", "numpy", *sys.stdlib_module_names}
    return Path(name).absolute()


def last_lines(*folders):
    done = subprocess.run([sys.executable, "-c", RUNNER, *folders], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return re.findall(r"^Test (\w+): (\S+)$", done.stdout, re.MULTILINE)


@pytest.mark.slow
def test_every_reference_classifier_runs_without_this_package(reviews, cli):
    flags = [*toy.QUICK_FLAGS, "--set=training.epochs=6"]
    folders = [
        written(cli, name, "--config", name, "--data", reviews, *flags) for name in REFERENCE
    ]
    toy.write_csv(Path("zh.csv"), toy.reviews(classes=CHINESE))
    folders.append(written(cli, "chinese", "--data=zh.csv", *flags))
    folders.append(written(cli, "topics", "--data", toy.write_topics(Path("t.jsonl")), *flags))
    scores = last_lines(*folders)
    assert [name for name, _ in scores] == ["accuracy"] * len(folders)
    assert min(float(score) for _, score in scores) > 0.7


@pytest.mark.slow
def test_the_language_model_and_text_to_text_run_without_this_package(cli):
    Path("fables.txt").write_text(toy.fables(), "utf-8")
    flags = ["--set=model.units=32", "--set=training.epochs=12", "--set=training.batch_size=16"]
    language = written(cli, "language", "--config=language_model", "--data=fables.txt", *flags)
    toy.write_csv(Path("pairs.csv"), spellings(), ("source", "target"))
    flags.append("--set=training.learning_rate=0.04")
    found = dict(last_lines(language, written(cli, "pairs", "--data=pairs.csv", *flags)))
    assert float(found["perplexity"]) < 3
    assert float(found["accuracy"]) > 0.3


def test_users_text_and_column_names_stay_data(cli):
    rng = random.Random(0)
    name = '"""; raise SystemExit #'
    rows = [(f"{name} {toy.nonsense(rng, 5)}", (name, "b")[n % 2]) for n in range(60)]
    toy.write_csv(Path("rows.csv"), rows, (name, "label"))
    folder = written(cli, "own", "--data=rows.csv")
    assert "SystemExit" not in (folder / "train.py").read_text("utf-8")
    found = list(map(json.loads, (folder / "rows.jsonl").read_text("utf-8").splitlines()))
    assert sorted((row["text"], row["label"]) for row in found) == sorted(rows)
    assert {row["part"] for row in found} == {"train", "validation", "test"}


def test_the_configs_values_are_in_place_and_what_keras_lacks_is_named(reviews, cli):
    flags = ["--data", reviews, "--config=gru"]
    folder = written(cli, "own", *flags, "--set=model.units=23", "--set=training.refit=true")
    program = (folder / "train.py").read_text("utf-8")
    assert "layers.GRU(23))  # (batch, 23)" in program
    assert "- training.refit" in program
    assert "not empty" in cli.error("script", *flags, "--out=own")
    refusal = cli.error("script", *flags, "--set=features.evidence=2", "--out=other")
    assert "lacks features.evidence" in refusal
