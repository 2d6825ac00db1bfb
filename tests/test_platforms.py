"""What differs on Windows, and at older versions. These tests run everywhere."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import rnn_cli
from rnn_cli.config.loading import parse_overrides
from rnn_cli.errors import set_option
from rnn_cli.runs.folder import folder_names
from rnn_cli.system import processes
from tests import toy

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows's rules for files")


@pytest.mark.parametrize("code_page", ["cp936", "cp1252"])
def test_redirected_output_is_utf_8_in_any_code_page(code_page, best_run):
    run = shutil.copytree(best_run, "模型 一")
    Path("评论.txt").write_text("味道好吃，送餐很快，下次还来 é 😀\n", "gb18030")
    environment = os.environ | {"PYTHONIOENCODING": code_page}
    arguments = ("predict", "--run", run, "评论.txt", "--set=data.encoding=gb18030")
    done = toy.in_new_process(*arguments, env=environment)
    assert "味道好吃，送餐很快，下次还来 é 😀" in done.stdout.decode("utf-8")


def test_the_cards_commands_work_in_a_chinese_folder(reviews, monkeypatch):
    Path("作业 一").mkdir()
    monkeypatch.chdir("作业 一")
    shutil.copy(reviews, "评论.csv")
    done = toy.in_new_process("train", "--config=lstm", "--data=评论.csv", *toy.QUICK_FLAGS)
    assert done.returncode == 0, done.stderr
    assert b"GPU" not in done.stderr
    assert rnn_cli.load().evaluate()["accuracy"] > 0.9
    assert rnn_cli.load().keras_model().weights


def test_spawned_workers_predict_as_one_process_does(best_run, monkeypatch):
    model = rnn_cli.load(best_run)
    chunks = [["a visa story"], ["好吃"], ["a mortgage"]]
    monkeypatch.setenv("RNN_THREADS", "2")
    monkeypatch.setattr(processes, "START_METHOD", "spawn")
    assert list(processes.map_in_processes(model.predict, chunks)) == [*map(model.predict, chunks)]


def test_a_run_can_be_deleted_while_its_model_is_loaded(best_run):
    model = rnn_cli.load(shutil.copytree(best_run, "run"))
    before = model.predict(["a visa story"])
    shutil.rmtree("run")
    assert model.predict(["a visa story"]) == before


@windows
def test_an_output_that_is_open_elsewhere_is_named_and_kept(lstm_run, cli):
    predict = ("predict", "--run", lstm_run, "--out=a.csv")
    cli(*predict, "--text=superb")
    with Path("a.csv").open("rb") as held:
        assert "Cannot write" in cli.error(*predict, "--text=awful")
        assert b"superb" in held.read()
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


@windows
def test_a_devices_name_is_refused_as_an_output(lstm_run, reviews, cli):
    assert "reserves" in cli.error("predict", "--run", lstm_run, "--text=a", "--out=con.csv")
    assert "reserves" in cli.error("train", "--data", reviews, "--out=runs/aux")
    assert "reserves" in cli.error("export", "--run", lstm_run, "--out=NUL")


def test_a_target_called_con_gets_a_folder_that_windows_allows():
    assert folder_names(["pro", "con"]) == {"pro": "1-pro", "con": "2-con"}


@pytest.mark.parametrize("value", ["\n", ";", "|", "a b", ["it's", "a,b"], "[x]", False])
def test_advice_for_windows_has_no_quote_that_its_shells_read_differently(value, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    word = set_option("data.text", value).removeprefix("--set ")
    assignment = word.removeprefix('"').removesuffix('"')
    assert '"' not in assignment
    assert word != assignment or not {*" ;|,'"} & {*word}
    assert parse_overrides([assignment]) == {"data.text": "false" if value is False else value}


def test_a_language_model_of_crlf_text_writes_no_blank_lines(tmp_path):
    Path("fables.txt").write_bytes(toy.fables().replace("\n", "\r\n").encode())
    overrides = toy.QUICK | toy.SMALL_LANGUAGE_MODEL
    rnn_cli.train("language_model", data="fables.txt", out="run", overrides=overrides)
    written = toy.in_new_process("generate", "--run=run", "--lines=3", "--temperature=0").stdout
    assert written.count(os.linesep.encode()) == len(written.splitlines()) == 3


def test_inspect_reads_a_file_so_that_no_shell_need_paste_it(lstm_run, cli):
    Path("review.txt").write_text('a "superb"\nfilm\n', "utf-16")
    (found,) = cli.json("inspect", "--run", lstm_run, "review.txt")["runs"]
    assert found["tokens"] == ["a", "superb", "film"]
    cli("inspect", "--run", lstm_run, code=2)


def test_a_model_from_a_newer_keras_names_the_version_that_it_needs(lstm_run):
    from rnn_cli.model.loading import load_network

    with zipfile.ZipFile(lstm_run / "model.keras") as old, zipfile.ZipFile("new.keras", "w") as new:
        config = json.loads(old.read("config.json"))
        config["config"]["layers"][1]["config"]["a_later_argument"] = None
        new.writestr("config.json", json.dumps(config))
        new.writestr("metadata.json", json.dumps({"keras_version": "3.99.0"}))
        new.writestr("model.weights.h5", old.read("model.weights.h5"))
    with pytest.raises(rnn_cli.RnnError, match=r"needs Keras 3\.99\.0"):
        load_network(Path("new.keras").read_bytes())
