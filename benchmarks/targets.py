"""Two targets in one training, beside a training for each: targets.py DATA"""

import tempfile
from pathlib import Path

import pandas as pd
from harness import parse_arguments, percent, print_header, print_row, whole_job

import rnn_cli

TARGETS = ["coarse", "fine"]


def print_scores(name: str, model: object, folder: Path, seconds: float) -> None:
    possible = set(pd.read_csv(folder / "train.csv")[TARGETS].itertuples(index=False, name=None))
    test = pd.read_csv(folder / "test.csv")
    predicted = [
        tuple(prediction["targets"][target]["label"] for target in TARGETS)
        for prediction in model.predict(test["text"])
    ]
    both_right = (test[TARGETS] == pd.DataFrame(predicted, columns=TARGETS)).all(axis=1).mean()
    impossible = sum(pair not in possible for pair in predicted)
    print_row(name, percent([both_right]), impossible, f"{seconds:.0f}")


def main(folder: Path, runs: Path) -> None:
    def seconds(name: str, label: object) -> float:
        return whole_job(runs / name, None, data=folder, overrides={"data.label": label}).seconds

    print_header("Trained", "Both right", "Impossible pairs", "s")
    apart = sum(seconds(target, target) for target in TARGETS)
    print_scores("Apart", rnn_cli.load([runs / target for target in TARGETS]), folder, apart)
    together = seconds("both", TARGETS)
    print_scores("Together", rnn_cli.load(runs / "both"), folder, together)


if __name__ == "__main__":
    data, _ = parse_arguments(__doc__, "DATA")
    with tempfile.TemporaryDirectory() as scratch:
        main(data / "trec-fine", Path(scratch))
