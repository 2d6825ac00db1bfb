"""Teacher, student and fastText: distilling.py DATA RUNS [scores|costs|large]..."""

from pathlib import Path

import pandas as pd
from harness import (
    SEEDS,
    baseline_command,
    measure,
    one_for_each_core,
    parse_arguments,
    percent,
    print_header,
    print_row,
    trained,
)

import rnn_cli
from rnn_cli.workflows.teacher import measure_size_and_speed

SETS = ("banking77-10", "clinc150-10", "thucnews-1000")


def files(data: Path, runs: Path, name: str) -> tuple[Path, Path, Path]:
    """Labelled, unlabelled and test rows."""
    folder = data / name.rpartition("-")[0]
    labelled = runs / f"{name}.csv" if name == SETS[-1] else folder / "train-10.csv"
    return labelled, folder / "train.csv", folder / "test.csv"


def student(data: Path, runs: Path, name: str, seed: int, config: str = "pretrained") -> dict:
    labelled, unlabelled, test = files(data, runs, name)
    teacher = runs / f"{name}-{config}-{seed}"
    out = runs / f"{name}-{config}-student-{seed}"
    trained(teacher, config, seed, data=labelled, test=test)
    if out.exists():
        return rnn_cli.train(resume=out)
    return rnn_cli.distill(
        teacher, unlabelled=unlabelled, overrides={"training.seed": seed}, out=out
    )


def write_sample(data: Path, runs: Path) -> None:
    labelled, whole, _ = files(data, runs, SETS[-1])
    pd.read_csv(whole).sample(1_000, random_state=0).to_csv(labelled, index=False)


def large(data: Path, runs: Path) -> None:
    """What a student keeps of a base-size encoder's lead over no config."""
    name = SETS[-1]
    labelled, _, test = files(data, runs, name)
    result = student(data, runs, name, 0, "large")
    plain = trained(runs / f"{name}-default-0", None, 0, data=labelled, test=test)
    print_header("No config", "Teacher", "Student", "Teacher, MB", "Student, MB")
    accuracies = (
        percent([m["accuracy"]]) for m in (plain["test"], result["teacher"], result["test"])
    )
    print_row(*accuracies, *(f"{each['bytes'] / 1e6:.1f}" for each in result["costs"].values()))


def scores(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        jobs = {
            (n, seed): pool.submit(student, data, runs, n, seed) for seed in SEEDS for n in SETS
        }
        print_header("Data", "Teacher", "Student")
        for name in SETS:
            results = [jobs[name, seed].result() for seed in SEEDS]
            print_row(
                name, *(percent(r[key]["accuracy"] for r in results) for key in ("teacher", "test"))
            )


def costs(data: Path, runs: Path) -> None:
    print_header("Data", "Model", "MB", "Texts a second", "Test")
    for name in SETS:
        labelled, _, test = files(data, runs, name)
        for kind in ("pretrained", "pretrained-student", "fastText"):
            if kind == "fastText":
                found = measure(baseline_command("fast_text.py", labelled, test)).json
            else:
                model = rnn_cli.load(runs / f"{name}-{kind}-0")
                found = (
                    measure_size_and_speed(model, list(pd.read_csv(test)["text"]))
                    | model.run.metrics["test"]
                )
            figures = f"{found['bytes'] / 1e6:.1f}", f"{found['texts_per_second']:,.0f}"
            print_row(name, kind, *figures, percent([found["micro_f1"]]))


if __name__ == "__main__":
    parts = {"scores": scores, "costs": costs, "large": large}
    data, runs, wanted = parse_arguments(__doc__, "DATA", "RUNS", parts=parts)
    runs.mkdir(exist_ok=True)
    write_sample(data, runs)
    for part in wanted or parts:
        parts[part](data, runs)
