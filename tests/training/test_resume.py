import errno
import signal
import subprocess
from pathlib import Path

import pytest

import rnn_cli
from rnn_cli.training.progress import Progress
from tests import toy

SETTINGS = toy.QUICK | {"embedding.size": 8, "model.units": 8, "model.input_dropout": 0.1}
FLAGS = [flag for key, value in SETTINGS.items() for flag in ("--set", f"{key}={value}")]


def predictions(run):
    return rnn_cli.load(run).predict(["a great film", "awful music", ""])


def train(data, out, progress=None):
    return rnn_cli.train("short_text", data=data, overrides=SETTINGS, out=out, _progress=progress)


@pytest.fixture(scope="module")
def unbroken(reviews, tmp_path_factory):
    return predictions(train(reviews, tmp_path_factory.mktemp("unbroken"))["run"])


class Interrupt(Progress):
    def __init__(self, epochs):
        self.left = epochs

    def on_epoch_end(self, epoch, epochs):
        self.left -= 1
        if not self.left:
            raise KeyboardInterrupt


@pytest.mark.parametrize("epochs", [1, 4, 5], ids=["early", "before the refit", "in the refit"])
@pytest.mark.parametrize("seconds", [0, 1_000], ids=["saving every epoch", "saving only the first"])
@pytest.mark.slow
def test_a_resumed_run_is_the_unbroken_one(epochs, seconds, reviews, unbroken, cli, monkeypatch):
    monkeypatch.setattr("rnn_cli.training.state.SECONDS_BETWEEN_CHECKPOINTS", seconds)
    with pytest.raises(KeyboardInterrupt):
        train(reviews, "run", Interrupt(epochs))
    assert "rnn train --resume run" in cli.error("evaluate", "--run", "run")
    result = rnn_cli.train(resume="run")
    assert predictions("run") == unbroken
    assert [epoch["epoch"] for epoch in result["history"]] == [1, 2, 3, 4]
    assert not list(Path("run").glob("checkpoint*"))
    assert rnn_cli.train(resume="run") == result


@pytest.mark.parametrize(
    ("name", "cue"),
    [("SIGKILL", "Tokens"), ("SIGKILL", "Epoch 2"), ("SIGTERM", "Tokens"), ("SIGINT", "Epoch 1")],
)
@toy.posix
@pytest.mark.slow
def test_after_a_signal(name, cue, reviews, unbroken):
    number = signal.Signals[name]
    command = toy.command(
        "train", "--config", "short_text", "--data", reviews, "--out", "run", *FLAGS
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith(cue) for line in process.stderr)
        with pytest.raises(rnn_cli.RnnError, match="in use by another rnn"):
            rnn_cli.train(resume="run")
        process.send_signal(number)
        rest = process.stderr.read()
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert rest.endswith("Stopped. To go on: rnn train --resume run\n")
    rnn_cli.train(resume="run")
    assert predictions("run") == unbroken


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_good_checkpoint(reviews, unbroken, monkeypatch):
    def full(path, **arrays):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    class FillDisk(Progress):
        def on_epoch_end(self, epoch, epochs):
            patch.setattr("numpy.savez", full)

    monkeypatch.setattr("rnn_cli.training.state.SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as patch, pytest.raises(rnn_cli.RnnError, match="No space left"):
        train(reviews, "run", FillDisk())
    rnn_cli.train(resume="run")
    assert predictions("run") == unbroken


def test_a_resumed_run_trains_on_the_frozen_vectors_of_its_checkpoint(reviews):
    def start(out, progress=None):
        Path("v.txt").write_text("great 1 2\nawful -1 0.5\n")
        frozen = {"embedding": {"kind": "pretrained", "path": "v.txt", "trainable": False}}
        rnn_cli.train(
            "lstm", data=reviews, overrides=toy.QUICK | frozen, out=out, _progress=progress
        )

    start("unbroken")
    with pytest.raises(KeyboardInterrupt):
        start("run", Interrupt(1))
    Path("v.txt").write_text("great -3 0\nawful 1 1\n")
    rnn_cli.train(resume="run")
    assert predictions("run") == predictions("unbroken")


def test_changed_data_and_a_damaged_checkpoint_are_refused(tmp_path):
    data = toy.write_csv(tmp_path / "rows.csv", toy.reviews())
    with pytest.raises(KeyboardInterrupt):
        train(data, "run", Interrupt(1))
    Path("run/checkpoint.npz").write_bytes(b"PK")
    with pytest.raises(rnn_cli.RnnError, match=r"checkpoint\.npz is damaged"):
        rnn_cli.train(resume="run")
    toy.write_csv(data, toy.reviews(seed=1))
    with pytest.raises(rnn_cli.RnnError, match="has changed"):
        rnn_cli.train(resume="run")


@pytest.mark.slow
def test_two_trainings_started_together_share_a_cold_cache(reviews, tmp_path, monkeypatch):
    monkeypatch.setenv("RNN_CACHE_DIR", str(tmp_path / "cache"))
    command = toy.command("train", "--config", "lstm", "--data", reviews)
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for process in both:
        input_warnings = process.communicate()[1]
        assert process.returncode == 0, input_warnings
        assert not any(
            noise in input_warnings.lower() for noise in ("tensorflow", "cuda", "absl", "\x1b")
        )
    first, second = Path("runs").iterdir()
    assert predictions(first) == predictions(second)
