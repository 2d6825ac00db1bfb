"""Teacher, student and fastText: distilling.py DATA RUNS [scores|costs]..., after accuracy.py"""

import sys
from pathlib import Path

import pandas as pd
from harness import (
    SEEDS,
    measure,
    one_for_each_core,
    percent,
    print_header,
    print_row,
    rival,
    trained,
)

import rnn_cli
from rnn_cli.export.costs import running_costs

SETS = ("banking77-10", "clinc150-10", "thucnews-1000")


def files(data: Path, runs: Path, name: str) -> tuple[Path, Path, Path]:
    """Labelled, unlabelled and test rows."""
    folder = data / name.rpartition("-")[0]
    labelled = runs / f"{name}.csv" if name == SETS[-1] else folder / "train-10.csv"
    return labelled, folder / "train.csv", folder / "test.csv"


def student(data: Path, runs: Path, name: str, seed: int) -> dict:
    labelled, unlabelled, test = files(data, runs, name)
    teacher = runs / f"{name}-pretrained-{seed}"
    out = runs / f"{name}-student-{seed}"
    trained(teacher, "pretrained.yaml", seed, data=labelled, test=test)
    if out.exists():
        return rnn_cli.train(resume=out)
    return rnn_cli.distill(
        teacher, unlabelled=unlabelled, overrides={"training.seed": seed}, out=out
    )


def scores(data: Path, runs: Path) -> None:
    labelled, whole, _ = files(data, runs, SETS[-1])
    pd.read_csv(whole).sample(1_000, random_state=0).to_csv(labelled, index=False)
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
        for kind in ("pretrained", "student", "fastText"):
            if kind == "fastText":
                found = measure(rival("fast_text.py", labelled, test)).json
            else:
                model = rnn_cli.load(runs / f"{name}-{kind}-0")
                found = (
                    running_costs(model, list(pd.read_csv(test)["text"]))
                    | model.run.metrics["test"]
                )
            figures = f"{found['bytes'] / 1e6:.1f}", f"{found['texts_per_second']:,.0f}"
            print_row(name, kind, *figures, percent([found["micro_f1"]]))


if __name__ == "__main__":
    for part in sys.argv[3:] or ("scores", "costs"):
        {"scores": scores, "costs": costs}[part](Path(sys.argv[1]), Path(sys.argv[2]))
