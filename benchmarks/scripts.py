"""`rnn script` beside `rnn train`, for the reference models on IMDB: scripts.py RUNS"""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import (
    measure,
    one_for_each_core,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rnn,
    trained,
)

CONFIGS = ("simple_rnn", "lstm", "gru", "bidirectional", "conv_rnn")


def script_accuracy(folder: Path, config: str) -> float:
    measure(rnn("script", "--config", config, "--out", folder))
    one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    printed = subprocess.check_output(
        [sys.executable, "train.py"], cwd=folder, env=os.environ | one_thread, text=True
    )
    return float(re.search(r"^Test accuracy: (\S+)", printed, re.MULTILINE)[1])


def main(runs: Path) -> None:
    with one_for_each_core() as pool:
        scripts = [pool.submit(script_accuracy, runs / f"script-{name}", name) for name in CONFIGS]
        trainings = [pool.submit(trained, runs / name, name, 0) for name in CONFIGS]
        print_header("Config", "`rnn train`", "`train.py`")
        for name, training, script in zip(CONFIGS, trainings, scripts, strict=True):
            accuracies = (training.result()["test"]["accuracy"], script.result())
            print_row(f"`{name}.yaml`", *(percent([accuracy]) for accuracy in accuracies))


if __name__ == "__main__":
    runs, _ = parse_arguments(__doc__, "RUNS")
    main(runs.absolute())
