"""What a person sees, and the files that must not be lost."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import numpy as np
import pytest

import rnn_cli
from rnn_cli import cli as command_line
from rnn_cli.cli import live
from rnn_cli.runs.metrics import compress_metrics, expand_metrics
from rnn_cli.text.pieces import compile_tokenizer, word_piece_document
from tests import toy
from tests.conftest import trained


@pytest.fixture
def on_a_terminal(monkeypatch):
    class Terminal:
        class stderr:
            isatty = staticmethod(lambda: True)

    monkeypatch.setattr(live, "sys", Terminal)


def test_a_terminal_gets_a_bar_and_a_short_result(cli, on_a_terminal):
    toy.write_csv(Path("a.csv"), [*toy.reviews(200), ("no label", "")])
    shown = cli("train", "--data", "a.csv", "--set=training.epochs=2", "--set=model.units=8")
    assert "━" in shown.stderr
    assert "Layer" not in shown.stderr
    assert "Epoch" not in shown.stderr
    openings = [line.split()[0] for line in shown.stdout.splitlines()]
    assert openings == ["Test", "Compare", "Cross-validated", "Left", "Saved", "Next:"]
    assert "commonest class (50.0%)" in shown.stdout


def test_a_named_config_shows_its_layers_and_verbose_every_epoch(on_a_terminal):
    shown = [live.LiveProgress(has_named_config=True), live.LiveProgress(verbose=True)]
    assert [(each.shows_layers, each.shows_details) for each in shown] == [
        (True, False),
        (True, True),
    ]


def test_an_output_is_replaced_only_while_it_is_as_it_was_written(lstm_run, cli):
    Path("pool.txt").write_text("superb\nawful\n")
    predict = ("predict", "--run", lstm_run, "pool.txt", "--out")
    for options in (("out.csv",), ("out.csv", "--pick", 1), ("out.csv", "--pick", 2)):
        cli(*predict, *options)
    edited = Path("out.csv").read_text("utf-8").replace("superb,", "superb,pos")
    for name in ("out.csv", "moved.csv"):
        Path(name).write_text(edited, "utf-8")
        assert "may hold work that you want" in cli.error(*predict, name)
        assert Path(name).read_text("utf-8") == edited
    toy.write_csv(Path("mine.csv"), [("superb", "pos")])
    assert "may hold work that you want" in cli.error(*predict, "mine.csv")
    cli(*predict, "mine.csv", "--force")
    Path("mine.csv").rename("renamed.csv")
    cli(*predict, "renamed.csv", "--pick", 1)
    assert "overwrite the input" in cli.error(*predict, "pool.txt", "--force")


def test_two_labels_keep_the_columns_in_line(short_text_run, cli):
    texts = ["a visa story", "a visa fee and a loan"]
    lines = cli(
        "predict", "--run", short_text_run, *(f"--text={t}" for t in texts)
    ).stdout.splitlines()
    assert lines[2].count(", ") >= 1
    assert len({line.rindex(text) for line, text in zip(lines, ["Text", *texts], strict=True)}) == 1


def test_both_ends_of_a_long_text_are_read_and_explained(reviews, tmp_path_factory, cli):
    import runpy

    run = trained(
        tmp_path_factory, "lstm", reviews, tokenizer={"max_length": 6, "truncating": "middle"}
    )
    text = "superb film story " + "awful " * 30 + "about their town"
    model = rnn_cli.load(run)
    assert np.array_equal(
        model.encode([text]), model.encode(["superb film story about their town"])
    )
    (found,) = model.predict([text], explain=True)
    assert text[slice(*found["cut"])].split() == ["awful"] * 30
    assert {w["token"] for w in found["explanation"] if not w["weight"]} == {"awful"}
    cli("export", "--run", run, "--out", "shipped")
    script = runpy.run_path("shipped/predict.py")["Model"](Path("shipped"))
    assert script.predict(text)["probabilities"] == pytest.approx(found["probabilities"], abs=1e-5)


def test_a_large_confusion_matrix_is_stored_small_and_comes_back_whole():
    matrix = np.eye(500, dtype=int)
    matrix[3, 7] = 2
    metrics = {"test": {"confusion_matrix": matrix.tolist(), "per_class": [0] * 500}, "seconds": 1}
    stored = json.dumps(compress_metrics(metrics))
    assert len(stored) < 10_000
    assert expand_metrics(json.loads(stored)) == metrics


def test_the_thread_count_reaches_the_tokenizer(monkeypatch):
    monkeypatch.setenv("RAYON_NUM_THREADS", "8")
    for count in (1, 2):
        monkeypatch.setenv("RNN_THREADS", str(count))
        compile_tokenizer(json.dumps(word_piece_document(["[UNK]"], {"type": "NFKC"})))
        assert os.environ["RAYON_NUM_THREADS"] == str(count)


def test_windows_does_not_expand_a_text(monkeypatch):
    passed = {}
    monkeypatch.setattr(click.Group, "main", lambda self, **options: passed.update(options))
    monkeypatch.setattr(command_line.process, "shorten_start_up", lambda: None)
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "utf-8")
    command_line.main()
    assert passed["windows_expand_args"] is False


def test_the_exported_script_writes_chinese_through_any_pipe(lstm_run, cli):
    cli("export", "--run", lstm_run, "--out", "shipped")
    assert "onnxruntime>=" in Path("shipped/predict.py").read_text("utf-8")
    command = [sys.executable, "shipped/predict.py", "shipped", "好吃"]
    line = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(line)["text"] == "好吃"


@pytest.mark.slow
def test_many_trainings_in_a_notebook_print_nothing():
    code = (
        "import rnn_cli; from tests import toy; texts, labels = zip(*toy.reviews(40))\n"
        "for _ in range(6):\n"
        "    rnn_cli.RnnClassifier('lstm', {'training.epochs': 1}).fit(texts, labels)"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run([sys.executable, "-c", code], env=plain, capture_output=True, check=True)
    assert done.stderr == b""


@toy.posix
def test_sigterm_leaves_no_half_written_file_of_texts(lstm_run):
    command = toy.command("predict", "--run", lstm_run, "-", "--out", "answers.csv")
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"a private text\n" * 100)
        process.stdin.flush()
        while process.poll() is None and not list(Path().glob(".partial-*")):
            time.sleep(0.05)
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    assert list(Path().iterdir()) == []


def test_compare_on_other_data_shows_the_scores_on_that_data(lstm_run, cli):
    swapped = {"neg": toy.WORDS["pos"], "pos": toy.WORDS["neg"]}
    toy.write_csv(Path("swapped.csv"), toy.reviews(60, seed=5, classes=swapped))
    shown = cli("compare", lstm_run, lstm_run, "--data", "swapped.csv").stdout
    score = re.search(r"accuracy +(\S+)", shown)[1]
    assert float(score) < 0.2
