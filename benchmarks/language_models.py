"""Whole jobs of language_model.yaml: language_models.py DATA RUNS [SET|longer|pytorch|writing]...

`writing` needs the run that `shakespeare` leaves in RUNS.
"""

import shutil
from pathlib import Path

from harness import (
    baseline_command,
    measure,
    parse_arguments,
    print_header,
    print_row,
    rnn,
    running_texts,
    whole_job,
)

import rnn_cli

LONGER = {"training.epochs": 12}
WRITTEN = 20_000


def train(name: str, out: Path, parts: dict) -> None:
    shutil.rmtree(out, ignore_errors=True)
    job = whole_job(out, "language_model.yaml", **parts)
    baseline = rnn_cli.load(out).evaluate(baseline=True)["baseline"]
    ours, theirs = (
        f"{s['loss']:.3f} ({s['perplexity']:.1f})" for s in (job.json["test"], baseline)
    )
    costs = f"{job.seconds:.0f}", f"{job.megabytes:.0f}"
    print_row(name, len(job.json["history"]), ours, *costs, theirs)


def writing(run: Path) -> None:
    def seconds(length: int) -> float:
        command = rnn("generate", "--run", run, "--length", length)
        return min(measure(command).seconds for _ in range(3))

    start = seconds(1)
    rate = WRITTEN / (seconds(WRITTEN) - start)
    print(f"\nWriting starts in {start:.2f} s, and gives {rate:,.0f} characters a second.")


def main(data: Path, runs: Path, wanted: list[str]) -> None:
    sets = running_texts(data)
    sets["longer"] = sets["shakespeare"] | {"overrides": LONGER}
    print_header("Text", "Epochs", "Loss (perplexity)", "s", "MB", "Kneser-Ney")
    for name in wanted or [*sets, "pytorch", "writing"]:
        if name == "writing":
            writing(runs / "text-shakespeare")
        elif name == "pytorch":
            job = measure(
                baseline_command("pytorch_language_model.py", *sets["shakespeare"].values())
            )
            costs = f"{job.seconds:.0f}", f"{job.megabytes:.0f}"
            print_row(
                "shakespeare, PyTorch", job.json["epochs"], f"{job.json['loss']:.3f}", *costs, ""
            )
        else:
            train(name, runs / f"text-{name}", sets[name])


if __name__ == "__main__":
    main(*parse_arguments(__doc__, "DATA", "RUNS"))
