"""Nothing lost, nothing leaked."""

import multiprocessing
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rnn_cli
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import command_line
from rnn_cli.inference import predictor
from tests import toy

SEEN_BY_ONNXRUNTIME = """
import os, runpy, sys
def report(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(report)
"""
SCRIPT = Path(rnn_cli.__file__).parent / "export/predict.py"


@pytest.mark.parametrize(
    ("code", "set_by_user"),
    [
        ("import rnn_cli.api", None),
        ("import rnn_cli.api", "0"),
        (f"runpy.run_path({str(SCRIPT)!r})", None),
    ],
)
def test_telemetry_is_off_before_onnxruntime_loads(code, set_by_user, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", set_by_user or "")
    if not set_by_user:
        monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    seen = subprocess.check_output([sys.executable, "-c", SEEN_BY_ONNXRUNTIME + code], text=True)
    assert seen.strip() == (set_by_user or "1")


@toy.posix
def test_out_refuses_what_is_no_earlier_output(lstm_run, reviews, cli):
    run = Path(shutil.copytree(lstm_run, "run"))
    Path("locked.csv").touch(0o444)
    Path("link.csv").symlink_to(reviews)
    cases = {reviews: "the run's data", "link.csv": "the run's data", "locked.csv": "read-only"}
    for out, message in (cases | {run / "model.onnx": "part of a run"}).items():
        before = Path(out).read_bytes()
        assert message in cli.error("predict", "--run", run, "--text", "a", "--json", "--out", out)
        assert Path(out).read_bytes() == before
    with toy.write_csv(Path("in.csv"), [["a"]], ["text"]).open() as piped:
        done = toy.in_new_process("predict", "--run", run, "--out", "in.csv", stdin=piped)
    assert b"overwrite standard input" in done.stderr


@toy.posix
def test_out_writes_through_links_and_pipes_and_keeps_a_mode(lstm_run, cli):
    predict = ("predict", "--run", lstm_run, "--text", "superb", "--out")
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    cli(*predict, "link.csv")
    assert Path("link.csv").is_symlink()
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600
    os.mkfifo("pipe.csv")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe.csv").read_bytes)
        cli(*predict, "pipe.csv")
        assert received.result(30) == Path("private.csv").read_bytes() != b""
    assert Path("pipe.csv").is_fifo()


@toy.posix
@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_stream_is_no_traceback(closed, lstm_run):
    command = command_line(*toy.command("predict", "--run", lstm_run))
    done = subprocess.run(f"echo superb | {command} {closed}", shell=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


POOL = """
import numpy as np
from rnn_cli.kernels.pooling import PoolingKernel
print(PoolingKernel(["max"]).forward(np.arange(6, dtype="f").reshape(1, 3, 2), np.array([3])))
"""


@pytest.mark.slow
def test_a_damaged_or_unwritable_kernel_cache_is_no_reason_to_fail(monkeypatch):
    def pooled():
        return subprocess.check_output([sys.executable, "-c", POOL], text=True)

    monkeypatch.setenv("RNN_CACHE_DIR", "cache")
    assert pooled() == "[[4. 5.]]\n"
    (code,) = Path("cache").rglob("*.nbc")
    content = code.read_bytes()
    code.write_bytes(content[:1000] + bytes(4096) + content[5096:])
    assert pooled() == "[[4. 5.]]\n"
    assert bytes(4096) not in code.read_bytes()
    shutil.rmtree("cache")
    Path("cache").touch()
    assert pooled() == "[[4. 5.]]\n"


def test_a_full_disk_under_the_kernel_cache(monkeypatch):
    from rnn_cli.kernels.compiling import compiled

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", full)
    assert compiled("full", lambda x: x + 1)[0](1) == 2


def test_prediction_works_in_parts_of_bounded_numbers(best_run, monkeypatch):
    model = rnn_cli.load(best_run)
    texts = [text for text, _ in toy.reviews(200)]
    expected = model.predict_decoded(Inputs.from_texts(texts))
    sizes = []
    network_for = model._network_for
    monkeypatch.setattr(predictor, "FLOATS_PER_CHUNK", 2_000)
    monkeypatch.setattr(
        model,
        "_network_for",
        lambda part: sizes.append(part.channels["evidence"].values.size) or network_for(part),
    )
    for ours, whole in zip(model.predict_decoded(Inputs.from_texts(texts)), expected, strict=True):
        assert np.allclose(ours, whole, atol=1e-6)
    assert max(sizes) < 2_500 < sum(sizes) / 5


def train_briefly(seed):
    texts, labels = zip(*toy.reviews(60), strict=True)
    settings = {"training.epochs": 1, "training.seed": seed, "model.dropout": 0.5}
    return rnn_cli.train("lstm", data=(texts, labels), overrides=settings)["test"]["loss"]


@toy.posix
@pytest.mark.slow
def test_two_threads_train_as_if_alone_and_a_fork_is_refused():
    alone = [train_briefly(seed) for seed in (1, 2)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(train_briefly, (1, 2))) == alone
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(rnn_cli.RnnError, match="forked after TensorFlow"),
    ):
        pool.apply_async(train_briefly, [1]).get(60)


def test_a_printed_command_suits_the_shell(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line("rnn", "runs\\a", "my run") == 'rnn runs\\a "my run"'
