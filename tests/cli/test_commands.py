import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import toy

CATS = "The cat is learning keras\nbut the cat is coding with pytorch\n"
PADDED = [[0, 0, 1, 2, 3, 4, 5], [6, 1, 2, 3, 7, 8, 9]]


@pytest.fixture
def cats():
    Path("file.txt").write_text(CATS)
    return "file.txt"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", [[1, 2, 3, 4, 5], PADDED[1]]),
        ("--output tokens", [line.lower().split() for line in CATS.splitlines()]),
        ("--output padded", PADDED),
        ("--output padded --padding post", [[1, 2, 3, 4, 5, 0, 0], PADDED[1]]),
        ("--output one-hot", np.eye(10)[PADDED].tolist()),
        ("--output matrix", [[0, 1, 1, 1, 1, 1, 0, 0, 0, 0], [0, 1, 1, 1, 0, 0, 1, 1, 1, 1]]),
        ("--output vocabulary --set tokenizer.num_words=3", {"the": 1, "cat": 2}),
        ("--config lstm --set tokenizer.num_words=3", [[2, 1, 1, 1, 1], [1, 2, 1, 1, 1, 1, 1]]),
    ],
)
def test_tokenize(cli, cats, flags, expected):
    assert cli.json("tokenize", cats, *flags.split()) == expected
    assert cli("tokenize", cats, *flags.split()).stdout.strip()


def test_tokenize_shows_a_runs_embedding(cli, cats, lstm_run, short_text_run):
    import keras

    table = keras.saving.load_model(lstm_run / "model.keras").get_weights()[0]
    ids = cli.json("tokenize", cats, "--run", lstm_run, "--output", "padded")
    assert (
        cli.json("tokenize", cats, "--run", lstm_run, "--output", "embedding")
        == table[ids].tolist()
    )
    packed = cli.json("tokenize", cats, "--run", short_text_run, "--output", "embedding")
    assert np.shape(packed)[:2] == (2, 7)


@pytest.mark.parametrize("output", ["ids", "padded", "one-hot", "matrix", "embedding"])
@pytest.mark.parametrize("lines", [0, 2])
def test_tokenize_takes_empty_input(cli, lstm_run, output, lines):
    Path("empty.txt").write_text("\n" * lines)
    assert len(cli.json("tokenize", "empty.txt", "--run", lstm_run, "--output", output)) == lines


def test_tokenize_reads_its_file_as_the_config_says(cli):
    Path("mine.yaml").write_text("data: {encoding: big5, text: b}")
    Path("rows.csv").write_text("a,b\nmany other words,餐廳\n", "big5")
    tokens = cli.json("tokenize", "rows.csv", "--config", "mine.yaml", "--output", "tokens")
    assert ["".join(own) for own in tokens] == ["餐廳"]


def test_a_huge_one_hot_output_is_refused(cli):
    Path("wide.txt").write_text(" ".join(f"w{n}" for n in range(9000)))
    assert "over the limit" in cli.error("tokenize", "wide.txt", "--output", "one-hot")


def test_train_then_evaluate_print_the_same_figure(cli, reviews):
    result = cli.json("train", "--config", "gru.yaml", "--data", reviews, *toy.QUICK_FLAGS)
    assert result["data"] == {"name": "reviews.csv", "train": 154, "validation": 38, "test": 48}
    assert {"epoch", "loss", "accuracy", "val_loss", "val_accuracy", "seconds"} <= {
        *result["history"][0]
    }
    assert result["test"].items() <= cli.json("evaluate").items()
    shown = cli("evaluate").stdout
    assert shown.startswith(cli("train", "--resume", result["run"]).stdout.splitlines()[0])
    assert all(word in shown for word in ("95% interval", "Loss", "Precision", "Confusion matrix"))


@pytest.mark.parametrize(("repeat", "name"), [(1, "short_text.yaml"), (30, "best.yaml")])
def test_without_a_config_the_data_chooses_one(cli, tmp_path, repeat, name):
    toy.write_csv(tmp_path / "rows.csv", [(f"{t} " * repeat, own) for t, own in toy.reviews(60)])
    flags = ("--set", "training.epochs=1", "--set", "data.test_split=0")
    result = cli("train", "--data", "rows.csv", *flags, "--json")
    assert f"using {name}" in result.stderr
    assert json.loads(result.stdout)["test"] is None
    assert "without a test set" in cli.error("evaluate")


@pytest.mark.parametrize("run", ["lstm_run", "best_run", "short_text_run"])
def test_evaluate_beside_the_baseline(cli, run, request):
    folder = request.getfixturevalue(run)
    metrics = cli.json("evaluate", "--run", folder, "--baseline")
    assert min(metrics["micro_f1"], metrics["baseline"]["micro_f1"]) > 0.85
    assert "TF-IDF" in cli("evaluate", "--run", folder, "--baseline").stdout


def test_evaluate_on_other_data(cli, lstm_run, reviews, tmp_path):
    rows = [("x", "POS", "superb lovely"), ("x", "pos", "awful boring")]
    toy.write_csv(tmp_path / "new.csv", rows, ("tag", "class", "said"), "utf-16", delimiter=";")
    flags = ("--data", "new.csv", "--set", "data.label=class")
    assert cli.json("evaluate", "--run", lstm_run, *flags)["confusion_matrix"] == [[0, 0], [1, 1]]
    assert "flatters" in cli("evaluate", "--run", lstm_run, "--data", reviews).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --config lstm --data {data} --out {run}", "never overwritten"),
        ("train --config lstm --data {data} --out {data}/run", "Cannot create the run folder"),
        ("train --config lstm --data missing.csv", "missing.csv does not exist"),
        ("train --config lstm --data {data} --set model.units=[4096,4096,4096]", "the limit is"),
        ("train --config lstm --set epochs", "expected KEY=VALUE"),
        ("train --resume {run} --config gru", "cannot give others"),
        ("evaluate --run {run} --set model.cell=gru", "would have no effect"),
        ("evaluate --run .", "run.json is missing"),
        ("tokenize {data} --output embedding", "--run"),
        ("tokenize {data} --run {run} --set tokenizer.level=char", "would have no effect"),
        ("tokenize .", "Cannot read"),
        ("predict {data} --run {run} --out {data}", "would overwrite the input"),
        ("predict {data} --run {run} --out new.pdf", ".csv, .tsv, .xlsx or .jsonl"),
        ("predict {data} --run {run} --out missing/new.csv", "Cannot write"),
        ("configs lsmt", "Did you mean 'lstm.yaml'"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(cli, lstm_run, reviews, arguments, message):
    assert message in cli.error(
        *(own.format(run=lstm_run, data=reviews) for own in arguments.split())
    )
    assert not any(path.is_file() for path in Path().rglob("*"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("train lstm.yaml", "train --config lstm.yaml"),
        ("train --config gru --epochs 10", "train --config gru --set training.epochs=10"),
        (
            "train a.csv --lr=0.1 --json",
            "train --data a.csv --set training.learning_rate=0.1 --json",
        ),
        ("train --bidirectional", "train --set model.bidirectional=true"),
        ("train model.cell=gru", "train --set model.cell=gru"),
        ("evaluate runs/lstm", "evaluate --run runs/lstm"),
    ],
)
def test_a_beginners_guess_gets_the_command_that_was_meant(cli, typed, meant):
    assert cli(*typed.split(), code=2).stderr.endswith(f"Did you mean:\n  rnn {meant}\n")


def test_no_summary_in_the_help_is_cut(cli):
    assert not re.search(r"\w\.\.\.$", cli("--help").stdout, re.MULTILINE)


def test_predict_says_when_it_knows_no_word(cli, lstm_run):
    assert "No word of this text" in cli("predict", "--run", lstm_run, "--text=很好 zzz").stderr
    assert cli("predict", "--run", lstm_run, "--text=superb zzz").stderr == ""


def test_several_configs_print_each_fact_about_the_data_once(cli):
    toy.write_csv(Path("rows.csv"), [*toy.reviews(), ("superb", "pos"), ("superb", "neg")])
    flags = ["--data=rows.csv", "--config=lstm", "--config=gru", "--set=training.epochs=1"]
    printed = cli("train", *flags, "--out=both").output
    for fact in ("texts from 'text'", "conflicting labels", "median", "Rows of each"):
        assert printed.count(fact) == 1
    assert "% are cut" not in printed
    assert "micro-F1" not in printed


def test_a_missing_extra_gives_the_install_command(cli, lstm_run, monkeypatch):
    monkeypatch.delitem(sys.modules, "rnn_cli.serving.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[serve]"' in cli.error("serve", "--run", lstm_run)


def test_configs(cli):
    assert "bidirectional.yaml" in cli("configs").stdout
    assert cli.json("configs", "gru")["model"]["cell"] == "gru"
    assert {"extends", "model"} <= cli.json("configs", "--schema")["properties"].keys()


def test_only_training_loads_tensorflow(lstm_run, cats):
    run = str(lstm_run)
    commands = [
        ["--help"],
        ["configs", "lstm"],
        ["tokenize", cats, "--run", run, "--output", "embedding"],
        ["predict", cats, "--run", run, "--explain"],
        ["evaluate", "--run", run],
        ["compare", run],
        ["export", "--run", run, "--out", "shipped"],
        ["train", "--resume", run],
    ]
    script = f"""
import sys
from rnn_cli.cli import rnn
for command in {commands}:
    rnn(command, standalone_mode=False)
sys.exit(bool({{"tensorflow", "keras", "numba", "sklearn"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
