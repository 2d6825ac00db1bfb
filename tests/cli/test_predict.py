import csv
import json
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rnn_cli.cli.predicting import _pipe_is_idle
from tests import toy


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
@pytest.mark.parametrize("piped", [False, True])
def test_one_row_out_for_each_line_in(cli, lstm_run, encoding, piped, monkeypatch):
    monkeypatch.setattr("rnn_cli.inference.predictor.TEXTS_PER_CHUNK", 2)
    monkeypatch.setenv("RNN_THREADS", "1")
    lines = ["superb, lovely", "", "awful 送餐太慢了，不好吃", "  ", "NA"]
    content = "\r\n".join(lines).encode(encoding)
    Path("new.txt").write_bytes(content)
    rows = cli.json_lines("predict", "-" if piped else "new.txt", "--run", lstm_run, stdin=content)
    assert [row["text"] for row in rows] == lines
    assert (rows[0]["label"], rows[2]["label"]) == ("pos", "neg")
    assert list(rows[0]) == ["text", "label", "probabilities", "confidence"]


def test_a_table_keeps_its_columns_and_formulas_stay_text(cli, lstm_run, tmp_path):
    rows = [("007", "=1+1 superb", "x"), (), ("-5", "awful\nboring", "@SUM(A1)")]
    toy.write_csv(tmp_path / "new.csv", rows, ("id", "Review", "label"), delimiter=";")
    cli("predict", "new.csv", "--run", lstm_run, "--out", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, first, blank, last = csv.reader(file)
    assert header == ["id", "Review", "label", "predicted_label", "probability"]
    assert first[:4] == ["007", "'=1+1 superb", "x", "pos"]
    assert blank[:3] == ["", "", ""]
    assert last[:4] == ["-5", "awful\nboring", "'@SUM(A1)", "neg"]

    cli("predict", "new.csv", "--run", lstm_run, "--out", "out.jsonl")
    first = json.loads(Path("out.jsonl").read_text("utf-8").splitlines()[0])
    assert (first["id"], first["input_label"], first["label"]) == ("007", "x", "pos")


def test_a_single_column_with_commas_in_its_texts(cli, lstm_run):
    Path("new.csv").write_text('text\nwell, superb\n"awful, boring"\nso, so, dull\n')
    rows = cli.json_lines("predict", "new.csv", "--run", lstm_run)
    assert [row["text"] for row in rows] == ["well, superb", "awful, boring", "so, so, dull"]


def test_a_failure_midway_leaves_the_old_output(cli, lstm_run):
    Path("new.jsonl").write_text('{"text": "a"}\n' * 3000 + "{broken\n")
    Path("out.csv").write_text("old")
    assert "line 3001" in cli.error(
        "predict", "new.jsonl", "--run", lstm_run, "--out", "out.csv", "--force"
    )
    assert Path("out.csv").read_text("utf-8") == "old"


@pytest.mark.parametrize("flags", [[], ["--explain"], ["--json"]])
def test_escape_codes_and_markup_stay_text(cli, best_run, flags):
    shown = cli(
        "predict", "--run", best_run, "--text", "[red]好吃\x1b]0;x\x07\x9b\u2028", *flags
    ).stdout
    assert "[red]好吃" in shown
    assert not set(shown) & set("\x1b\x07\x9b\u2028")


def test_several_labels_or_none(cli, short_text_run):
    texts = ("--text", "the visa and a mortgage", "--text", "a story about their town")
    rows = cli.json_lines("predict", "--run", short_text_run, *texts)
    assert [row["labels"] for row in rows] == [["card", "loan"], []]


@pytest.mark.parametrize(
    ("header", "row"),
    [(b"", b"superb\n"), (b"", b'{"text": "superb"}\n'), (b"id,text\n", b"1,superb\n")],
)
def test_a_pipe_is_answered_line_by_line_and_may_close_early(lstm_run, header, row):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(toy.command("predict", "--run", lstm_run, "--json"), **pipes) as process:
        process.stdin.write(header + row)
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["label"] == "pos"
        process.stdout.close()
        process.stdin.write(row * 100)
        process.stdin.close()
        assert toy.without_wine_noise(process.stderr.read()) in (
            b"",
            b"standard input: texts from 'text'.\n",
        )


def test_an_ascii_locale(best_run):
    Path("评论.txt").write_text("好吃\n", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for source in (["评论.txt"], ["--text", "好吃"]):
        result = toy.in_new_process("predict", *source, "--run", best_run, "--json", env=ascii_only)
        assert json.loads(result.stdout)["text"] == "好吃"


def test_rows_without_a_text_are_counted(lstm_run, cli):
    assert "2 rows had no text" in cli("predict", "--run", lstm_run, stdin="good\n\n \n").stderr
    assert "no text" not in cli("predict", "--run", lstm_run, stdin="good\n").stderr


def test_a_text_given_as_the_file_gets_a_hint(lstm_run, cli):
    assert "put --text before it" in cli.error("predict", "--run", lstm_run, "很好吃")


def test_a_pipe_that_cannot_be_asked_counts_as_idle(monkeypatch):
    """As on Windows."""

    def refuse(*arguments):
        raise OSError

    monkeypatch.setattr("select.select", refuse)
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w"):
        monkeypatch.setattr("sys.stdin", pipe)
        assert _pipe_is_idle()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_write_what_one_process_does(cli, best_run, start, monkeypatch):
    if start not in multiprocessing.get_all_start_methods():
        pytest.skip(f"This system cannot {start}.")
    texts = [f"zzz{number} 好吃, qqq" if number % 9 else "" for number in range(1, 90)]
    toy.write_csv(Path("a.csv"), list(enumerate(texts)), ["id", "text"])
    Path("b.txt").write_text("visa card\n=1+1\n")
    arguments = ["predict", "a.csv", "b.txt", "--run", str(best_run), "--min-confidence", "0.5"]
    script = (
        "from rnn_cli import cli; from rnn_cli.system import processes; "
        "from rnn_cli.inference import predictor; "
        f"processes.START_METHOD = {start!r}; predictor.TEXTS_AT_ONCE = 7; cli.main()"
    )
    monkeypatch.setenv("RNN_THREADS", "2")
    command = [sys.executable, "-c", script, *arguments, "--out", "shared.csv"]
    shared = subprocess.run(command, capture_output=True, text=True, check=True)
    alone = cli(*arguments, "--out", "alone.csv")
    assert Path("shared.csv").read_bytes() == Path("alone.csv").read_bytes()
    for counted in ("91 predictions", "9 rows had no text", "% of these texts are unusually far"):
        assert counted in shared.stderr
    assert shared.stderr.splitlines()[-2:] == alone.stderr.splitlines()[-2:]
