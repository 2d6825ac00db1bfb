"""The programs that `rnn script` writes."""

import ast
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toy
from tests.tasks.test_text_to_text import spellings

# Runs each folder's program in one process, since TensorFlow is slow to start.
# Then it checks the program's own padding, on the model as it was saved.
RUNNER = """
import os, runpy, sys
sys.modules["rnn_cli"] = None  # so that importing it fails
import keras, numpy as np
from keras.src.backend.tensorflow.rnn import _assert_valid_mask
for folder in sys.argv[1:]:
    os.chdir(folder)
    program = runpy.run_path("train.py", run_name="__main__")
    model = keras.saving.load_model("model.keras")
    for weight in model.weights:
        if weight.path.endswith("simple_rnn_cell/bias"):
            assert np.abs(weight.numpy()).max() < 1.5, "a SimpleRNN got the biases of gates"
    if "encode" not in program:
        continue
    texts = ["", "?", *(row["text"] for row in program["test"][:6])]
    ids = program["encode"](texts)
    previous = [np.full((len(ids), 1), 2)] * (len(model.inputs) - 1)
    def run(ids):
        return model([ids, previous[0][: len(ids)]] if previous else ids).numpy()
    padded = run(np.pad(ids, [(0, 0), (0, 7)]))
    for row, expected in zip(ids, padded):
        np.testing.assert_allclose(run(row[row > 0][None])[0], expected, atol=1e-4)
    masks = [layer._inbound_nodes[0].arguments.kwargs.get("mask") for layer in model.layers]
    masks = [mask for mask in masks if isinstance(mask, keras.KerasTensor)]
    assert masks
    for mask in masks:
        _assert_valid_mask(keras.Model(model.inputs[0], mask)(ids))  # cuDNN's rule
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
    assert "destroy the mask" not in done.stderr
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


def edited(folder, name, old, new):
    copy = shutil.copytree(folder, folder.with_name(name))
    program = (copy / "train.py").read_text("utf-8")
    assert program.count(old) == 1
    (copy / "train.py").write_text(program.replace(old, new), "utf-8")
    return copy


@pytest.mark.slow
def test_a_script_survives_a_change_of_cell_or_size(reviews, cli):
    flags = ["--data", reviews, *toy.QUICK_FLAGS, "--set=training.epochs=6"]
    flags.append("--set=model.gate_start=chrono")
    cells = {"simple_rnn": "SimpleRNN", "lstm": "LSTM", "gru": "GRU"}
    folders = []
    for config, cell in cells.items():
        folder = written(cli, config, "--config", config, *flags)
        for other in cells.values():
            new = f"layers.{other}({24 if other == cell else 16})"
            folders.append(edited(folder, f"{config}-{other}", f"layers.{cell}(16)", new))
    conv = written(cli, "conv", "--config=conv_rnn", *flags)
    folders.append(edited(conv, "pool", "pool_size = 2", "pool_size = 3"))
    scores = last_lines(*folders)
    assert len(scores) == len(folders)
    assert min(float(score) for _, score in scores) > 0.7


def run_until_the_model(folder, monkeypatch):
    monkeypatch.chdir(folder)
    variables = {}
    exec(Path("train.py").read_text("utf-8").partition("# 4.")[0], variables)
    return variables


def test_a_script_keeps_hindi_words_whole_and_pads_short_texts_little(cli, monkeypatch):
    toy.write_csv(Path("hi.csv"), toy.reviews(classes={"a": ["अच्छी"], "b": ["बेकार"]}))
    program = run_until_the_model(written(cli, "hindi", "--data=hi.csv"), monkeypatch)
    assert program["tokenize"]("फिल्म अच्छी है।") == ["फिल्म", "अच्छी", "है"]
    assert program["encode"](["अच्छी"]).shape[1] <= 12


def test_a_script_has_a_class_that_only_validation_has(reviews, cli, monkeypatch):
    toy.write_csv(Path("dev.csv"), toy.reviews(30, 1, toy.WORDS | {"mixed": ["fair"]}))
    folder = written(cli, "three", "--data", reviews, "--validation=dev.csv")
    assert "layers.Dense(3, " in (folder / "train.py").read_text("utf-8")
    program = run_until_the_model(folder, monkeypatch)
    _, labels = program["arrays"](program["validation"])
    assert labels.sum(axis=0).tolist() == [10, 10, 10]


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
    assert "layers.GRU(23)(x, mask=mask)  # (batch, 23)" in program
    assert "- training.refit" in program
    assert "not empty" in cli.error("script", *flags, "--out=own")
    refusal = cli.error("script", *flags, "--set=features.evidence=2", "--out=other")
    assert "lacks features.evidence" in refusal
