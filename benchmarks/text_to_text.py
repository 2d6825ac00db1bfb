"""Whole jobs with no config: text_to_text.py DATA RUNS [SET|longer|phonetisaurus|epoch|answers]...

`answers` needs the run that `cmudict` leaves in RUNS.
"""

import shutil
from pathlib import Path
from statistics import median

from harness import (
    baseline_command,
    measure,
    new_folder,
    parse_arguments,
    print_header,
    print_row,
    rnn,
    whole_job,
)

SETS = ("cmudict", "g2p-french", "inflection-german", "old-spelling-german", "pinyin", "tatoeba-zh")
COPIED_SETS = ("tweets-en", "spelling-zh", "punctuation-en")
LONGER = {"training.epochs": 14}
TURNS = 2


def train(name: str, out: Path, **parts: object) -> None:
    shutil.rmtree(out, ignore_errors=True)
    job = whole_job(out, None, **parts)
    test = job.json["test"]
    shares = (f"{100 * test[key]:.2f}" for key in ("accuracy", "token_error_rate"))
    costs = f"{job.seconds:.0f}", f"{job.megabytes:.0f}"
    baselines = [
        " (".join(f"{100 * scores[key]:.1f}" for key in ("accuracy", "token_error_rate")) + ")"
        for scores in filter(None, map(job.json.get, ("baseline", "copy_baseline")))
    ]
    print_row(name, len(job.json["history"]), *shares, f"{test['bleu']:.1f}", *costs, *baselines)


def phonetisaurus(data: Path) -> None:
    print_header("Phonetisaurus", "Exact matches", "s")
    for name in SETS[:2]:
        files = (data / name / part for part in ("train.tsv", "test.tsv"))
        job = measure(baseline_command("phonetisaurus_job.py", *files))
        print_row(name, f"{100 * job.json['accuracy']:.2f}", f"{job.seconds:.0f}")


def epoch(data: Path, runs: Path) -> None:
    """`rnn`'s second epoch, with its validation, beside PyTorch's only one. They take turns."""
    theirs = []
    ours = []
    for _ in range(TURNS):
        command = baseline_command("pytorch_text_to_text.py", data / "cmudict/train.tsv", "muon")
        theirs.append(measure(command).json["seconds"])
        settings = {"training.epochs": 2}
        job = whole_job(new_folder(runs), None, data=data / "cmudict", overrides=settings)
        ours.append(job.json["history"][1]["seconds"])
    ratio = median(first / second for first, second in zip(theirs, ours, strict=True))
    print_header("PyTorch, s", "rnn, s", "Median ratio")
    print_row(f"{median(theirs):.1f}", f"{median(ours):.1f}", f"{ratio:.2f}")


def answers(data: Path, run: Path) -> None:
    words = data / "cmudict/test.tsv"
    one = median(measure(rnn("predict", "--run", run, "--text", "HELLO")).seconds for _ in range(9))
    job = measure(rnn("predict", "--run", run, words, "--json"))
    rate = len(job.stdout.splitlines()) / job.seconds
    print(f"\nOne answer takes {one:.2f} s. A whole file gives {rate:,.0f} words a second.")


def main(data: Path, runs: Path, wanted: list[str]) -> None:
    runs.mkdir(parents=True, exist_ok=True)
    print_header(
        "Set",
        "Epochs",
        "Exact",
        "Token errors",
        "BLEU",
        "s",
        "MB",
        "Best baseline",
        "Left as it is",
    )
    for name in wanted or [*SETS, *COPIED_SETS, "longer", "phonetisaurus", "epoch", "answers"]:
        if name in (*SETS, *COPIED_SETS):
            train(name, runs / name, data=data / name)
        elif name == "longer":
            train("cmudict, longer", runs / name, data=data / "cmudict", overrides=LONGER)
        elif name == "phonetisaurus":
            phonetisaurus(data)
        elif name == "epoch":
            epoch(data, runs)
        elif name == "answers":
            answers(data, runs / "cmudict")
        else:
            raise SystemExit(f"Unknown set or part: {name}")


if __name__ == "__main__":
    main(*parse_arguments(__doc__, "DATA", "RUNS"))
