"""Training on IMDB and predicting for long files, beside fastText: whole_job.py [ROUNDS]

The programs take turns, and a time is the median of the rounds.
"""

import csv
import shutil
import tempfile
from pathlib import Path
from statistics import median

from harness import (
    Measured,
    baseline_command,
    measure,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rnn,
    splits_of,
)

CONFIGS = ("fast", "lstm", "best")
LINES = 1_000_000
WORDS_IN_A_LINE = 8


def write_inputs(folder: Path) -> None:
    imdb = splits_of("imdb")
    for name, rows in (("train.csv", imdb.labelled), ("test.csv", imdb.test)):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            pairs = zip(rows.texts, (label for (label,) in rows.target.labels), strict=True)
            csv.writer(file).writerows([("text", "label"), *pairs])
    words = " ".join([*imdb.labelled.texts, *imdb.test.texts]).split()
    with (folder / "lines.txt").open("w", encoding="utf-8") as file:
        for start in range(0, LINES * WORDS_IN_A_LINE, WORDS_IN_A_LINE):
            print(*words[start : start + WORDS_IN_A_LINE], file=file)


def costs(runs: list[Measured]) -> list[str]:
    return [f"{median(run.seconds for run in runs):.1f}", f"{runs[-1].megabytes:.0f}"]


def training(folder: Path, rounds: int) -> None:
    train = folder / "train.csv"
    test = folder / "test.csv"
    commands = {
        "fastText": baseline_command("fast_text_job.py", train, test, folder / "fast-text.bin")
    }
    for config in CONFIGS:
        options = ("--config", config, "--data", train, "--test", test, "--json")
        commands[config] = rnn("train", *options, "--out", folder / config)
    timed = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            shutil.rmtree(folder / name, ignore_errors=True)
            timed[name].append(measure(command))
    print_header("Training on IMDB", "Accuracy", "s", "MB")
    for name, runs in timed.items():
        print_row(name, percent([runs[-1].json["test"]["accuracy"]]), *costs(runs))


def prediction(folder: Path, rounds: int) -> None:
    out = folder / "out.csv"
    print_header("Predicting", "Model", "s", "MB")
    for file in (folder / "test.csv", folder / "lines.txt"):
        commands = {
            "fastText": baseline_command(
                "fast_text_predict.py", folder / "fast-text.bin", file, out
            )
        }
        for config in CONFIGS:
            commands[config] = rnn(
                "predict", file, "--run", folder / config, "--out", out, "--force"
            )
        timed = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                timed[name].append(measure(command))
        for name, runs in timed.items():
            print_row(file.name, name, *costs(runs))


if __name__ == "__main__":
    (words,) = parse_arguments(__doc__)
    rounds = int(words[0]) if words else 3
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        training(Path(scratch), rounds)
        prediction(Path(scratch), rounds)
