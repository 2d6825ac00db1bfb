"""Not sure, audit and pick: working_loop.py DATA RUNS [unsure|confidence|audit|pick]...

Run it after accuracy.py, whose runs it uses.
"""

import random
from pathlib import Path

import pandas as pd
from harness import (
    SEEDS,
    one_for_each_core,
    parse_arguments,
    percent,
    print_header,
    print_row,
    trained,
)
from sklearn.metrics import roc_auc_score

import rnn_cli
from rnn_cli.data.inputs import Inputs

ROUNDS = 4
PICKED = 200


def unsure(data: Path, runs: Path) -> None:
    inside, outside = (
        pd.read_csv(data / "clinc150" / f"{n}.csv") for n in ("test", "out-of-scope")
    )
    print_header("Config", "AUROC")
    for kind in ("default", "pretrained"):
        areas = []
        for seed in SEEDS:
            clinc = rnn_cli.load(runs / f"clinc150-{kind}-{seed}")
            confidence = clinc.predict_decoded(
                Inputs.from_texts([*inside["text"], *outside["text"]]), True
            ).confidence
            areas.append(roc_auc_score([1] * len(inside) + [0] * len(outside), confidence))
        print_row(kind, percent(areas))


def confidence(data: Path, runs: Path) -> None:
    e5 = {"features.encoder": "intfloat/e5-small-v2"}
    kinds = {"default": (None, {}), "pretrained": ("pretrained", {}), "e5": ("pretrained", e5)}
    print_header("Calibration error", *kinds)
    for name in ("banking77", "nlupp-banking"):
        results = [
            trained(runs / f"{name}-{kind}-0", config, 0, data=data / name, overrides=overrides)
            for kind, (config, overrides) in kinds.items()
        ]
        print_row(name, *(f"{result['test']['confidence_error']:.3f}" for result in results))


def changed_among_suspects(data: Path, config: str | None, seed: int) -> float:
    rows = pd.read_csv(data / "banking77/train.csv")
    rng = random.Random(seed)
    labels = list(rows["category"])
    changed = rng.sample(range(len(rows)), len(rows) // 20)
    for row in changed:
        labels[row] = rng.choice(sorted({*rows["category"]} - {labels[row]}))
    suspects = rnn_cli.audit((rows["text"], labels), config, overrides={"training.seed": seed})[
        "suspects"
    ]
    return sum(suspect["row"] - 1 in changed for suspect in suspects[:500]) / 500


def audit(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        configs = (None, "pretrained.yaml")
        jobs = {
            c: [pool.submit(changed_among_suspects, data, c, s) for s in SEEDS] for c in configs
        }
        print_header("Config", "Changed rows among the 500 top suspects")
        for config, seeds in jobs.items():
            print_row(config, percent(job.result() for job in seeds))


def after_rounds(data: Path, runs: Path, how: str, seed: int) -> float:
    pool = pd.read_csv(data / "banking77/train.csv").sample(frac=1, random_state=seed)
    known = pool.groupby("category").head(5)
    for number in range(ROUNDS + 1):
        out = runs / f"{how}-{number}-{seed}"
        test = data / "banking77/test.csv"
        if number == ROUNDS:
            break
        rest = pool.drop(known.index)
        rows = range(PICKED)
        if how == "picked":
            trained(out, "pretrained.yaml", seed, data=known, overrides={"data.test_split": 0})
            rows = [each["row"] - 1 for each in rnn_cli.load(out).pick(rest["text"], PICKED)]
        known = pd.concat([known, rest.iloc[list(rows)]])
    return trained(out, "pretrained.yaml", seed, data=known, test=test)["test"]["accuracy"]


def pick(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        jobs = {
            h: [pool.submit(after_rounds, data, runs, h, s) for s in SEEDS]
            for h in ("picked", "random")
        }
        print_header("Rows", "Test accuracy")
        for how, seeds in jobs.items():
            print_row(how, percent(job.result() for job in seeds))


if __name__ == "__main__":
    parts = {"unsure": unsure, "confidence": confidence, "audit": audit, "pick": pick}
    data, runs, wanted = parse_arguments(__doc__, "DATA", "RUNS", parts=parts)
    for name in wanted or parts:
        parts[name](data, runs)
