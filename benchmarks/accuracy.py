"""Test scores beside TF-IDF and fastText: python benchmarks/accuracy.py DATA [configs]

DATA holds banking77/, waimai/ and nlupp-banking/, each with a train and a test file. With
`configs`, every small bundled config is scored on IMDB instead.
"""

import sys
import tempfile
from pathlib import Path

from harness import measure, new_folder, percent, print_header, print_row, rival, rnn

from rnn_cli.config.loading import bundled_configs

SEEDS = (0, 1, 2)
SETS = ("banking77", "waimai", "nlupp-banking")


def defaults(data: Path, scratch: Path) -> None:
    print_header(
        "Data", "`rnn` (each seed)", "TF-IDF", "fastText", "ECE", "Seconds", "MB", "Run, MB"
    )
    for source in ("imdb", *(data / name for name in SETS)):
        config = ["--config", "best.yaml"] if source == "imdb" else []
        runs = [
            measure(
                rnn(
                    "train",
                    *config,
                    "--data",
                    source,
                    "--out",
                    new_folder(scratch),
                    "--json",
                    training__seed=seed,
                )
            )
            for seed in SEEDS
        ]
        folder, tests = Path(runs[0].json["run"]), [run.json["test"] for run in runs]
        baseline = measure(rnn("evaluate", "--run", folder, "--baseline", "--json")).json[
            "baseline"
        ]
        print_row(
            Path(source).name,
            percent(test["micro_f1"] for test in tests),
            percent([baseline["micro_f1"]]),
            percent([measure(rival("fast_text.py", source)).json["micro_f1"]]),
            f"{max(test['calibration_error'] for test in tests):.3f}",
            f"{max(run.seconds for run in runs):.0f}",
            f"{max(run.megabytes for run in runs):.0f}",
            f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:.0f}",
        )


def small_configs(scratch: Path) -> None:
    print_header("Config", "Validation", "Test", "MB")
    for name in sorted(bundled_configs().keys() - {"best.yaml", "short_text.yaml"}):
        run = measure(rnn("train", "--config", name, "--out", new_folder(scratch), "--json"))
        if (
            measure(rnn("evaluate", "--run", run.json["run"], "--json")).json["loss"]
            != run.json["test"]["loss"]
        ):
            sys.exit(f"{name}: evaluate disagrees with train")
        scores = (percent([run.json[split]["accuracy"]]) for split in ("validation", "test"))
        print_row(f"`{name}`", *scores, f"{run.megabytes:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[2:] == ["configs"]:
            small_configs(Path(scratch))
        else:
            defaults(Path(sys.argv[1]), Path(scratch))
