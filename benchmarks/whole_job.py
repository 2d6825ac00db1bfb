"""Whole commands beside a peer's: whole_job.py DATA OLD ROUNDS [JOB]...

OLD is a checkout of an earlier release. The two sides take turns, each with its kernels compiled
and no cached tokens or vectors, and a figure is the median of the rounds.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from harness import measure, new_folder, print_header, print_row, rival

from rnn_cli.readers.imdb import load_imdb

# The shorter a command, the more of a shared machine's noise is in one timing.
PREDICTION_ROUNDS = {"predict-text": 31, "predict-file": 3, "encoder-text": 3}
# Runs the command, and reports the wall time of its calls into the training kernels.
TIMED = """
import sys, time
from rnn_cli.cli import main
from rnn_cli.cli.live import LiveProgress
spent, planned = [0.0], LiveProgress.model_planned
def timed(call):
    def wrapper(*arguments):
        started = time.perf_counter()
        result = call(*arguments)
        spent[0] += time.perf_counter() - started
        return result
    return wrapper
def model_planned(*arguments):
    planned(*arguments)
    from rnn_cli.kernels.stack import Stack
    Stack.forward, Stack.backward = timed(Stack.forward), timed(Stack.backward)
LiveProgress.model_planned = model_planned
LiveProgress.epoch_done = lambda *_: print("kernels", spent[0], file=sys.stderr)
main()
"""


class Side:
    def __init__(self, source: Path, scratch: Path, *launch: str) -> None:
        self.launch = launch
        self.scratch = new_folder(scratch)
        self.cache = scratch / "cache"
        self.environment = {"PYTHONPATH": str(source), "RNN_CACHE_DIR": str(self.cache)}

    def __call__(self, *arguments: object, keep: str = ""):
        for cached in (*self.cache.glob("arrays/tokens-*"), *self.cache.glob("vectors.*")):
            cached.unlink()
        if arguments[0] != "train":
            named = (
                self.scratch / word[1:] if str(word).startswith("@") else word for word in arguments
            )
            return measure([sys.executable, "-P", "-m", "rnn_cli", *named], **self.environment)
        shutil.rmtree(out := self.scratch / (keep or "run"), ignore_errors=True)
        command = [sys.executable, "-P", *self.launch, *arguments, "--out", out, "--json"]
        return measure(command, **self.environment)


def main(data: Path, checkout: Path, rounds: int, wanted: list[str], scratch: Path) -> None:
    imdb = load_imdb()
    train = scratch / "train.csv"
    test = scratch / "test.csv"
    for path, rows in ((train, imdb.train), (test, imdb.test)):
        with path.open("w", encoding="utf-8", newline="") as file:
            pairs = zip(rows.texts, (label for (label,) in rows.target.labels), strict=True)
            csv.writer(file).writerows([("text", "label"), *pairs])
    files = ("--data", train, "--test", test)
    few = data / "clinc150"
    sample = scratch / "500.csv"
    pd.read_csv(data / "agnews/train.csv").sample(500, random_state=0).to_csv(sample, index=False)
    encoder = ("train", "--config", "pretrained", "--data")
    jobs = {
        **{n: ("train", "--data", data / n) for n in ("banking77", "waimai", "nlupp-banking")},
        "500-rows": ("train", "--data", sample),
        **{n: ("train", "--config", n, *files) for n in ("best", "lstm", "fast")},
        "predict-text": ("predict", "--run", "@lstm", "--text", "A wonderful film"),
        "predict-file": ("predict", test, "--run", "@best", "--out", "@out.csv"),
        "encoder-small": (*encoder, few / "train-10.csv", "--test", few / "test.csv"),
        "encoder-large": (*encoder, data / "thucnews"),
        "encoder-text": ("predict", "--run", "@encoder-small", "--text", "Where is my card?"),
    }
    ours = Side(Path(__file__).parent.parent, scratch, "-c", TIMED)
    old = Side(checkout, scratch, "-m", "rnn_cli")
    peers = {
        "fast": lambda: measure(rival("fast_text_job.py", train, test)),
        "encoder-text": lambda: measure([sys.executable, "-c", "import keras"]),
    }
    tiny = ("--data", data / "banking77/train-10.csv", "--set=training.epochs=1")
    for side in (ours, old):  # compiles every kernel
        for config in ("best", "lstm", "short_text"):
            side("train", "--config", config, *tiny, "--set=training.refit=false")

    print_header("Job", "Peer, s", "`rnn`, s", "Speed", "In kernels", "MB", "Peer's score", "Score")
    for name in wanted or jobs:
        theirs = []
        mine = []
        for _ in range(PREDICTION_ROUNDS.get(name, rounds)):
            mine.append(ours(*jobs[name], keep=name))
            if name in peers or not name.startswith("encoder"):
                theirs.append(peers[name]() if name in peers else old(*jobs[name], keep=name))
        peer, seconds = (
            median([run.seconds for run in runs] or [float("nan")]) for runs in (theirs, mine)
        )
        kernels = (
            float(mine[-1].stderr.rpartition("kernels ")[2].split()[0])
            if jobs[name][0] == "train"
            else 0
        )
        scores = (
            f"{runs[-1].json['test']['accuracy']:.4f}" if kernels and runs else ""
            for runs in (theirs, mine)
        )
        shares = f"{peer / seconds:.2f}×", f"{kernels / mine[-1].seconds:.0%}"
        print_row(
            name, f"{peer:.2f}", f"{seconds:.2f}", *shares, f"{mine[-1].megabytes:.0f}", *scores
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:], Path(folder))
