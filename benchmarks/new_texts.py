"""Whether a reported score holds on new texts: new_texts.py DATA RUNS [scores|precision|pool]..."""

import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
from harness import one_for_each_core, parse_arguments, print_header, print_row, trained

import rnn_cli

DRAWS = 20
DRAWN_ROWS = 2_500
AIM = 0.95


def table(
    data: Path, name: str, label: str = "label", text: str = "text", seed: int = 0
) -> pd.DataFrame:
    frame = pd.read_csv(data / name / "train.csv", keep_default_na=False)
    return frame.rename(columns={label: "label", text: "text"}).sample(frac=1, random_state=seed)


def tickets(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = table(data, "banking77", "category", seed=seed)
    rows = rows[rows["label"].isin(rows["label"].unique()[:10])]
    rng = random.Random(0)
    copies = pd.concat([rows[:200]] * 10 + [rows[200:]])
    copies["text"] = [f"{text} Ref {rng.randrange(10**6)}" for text in copies["text"]]
    return copies[:2_000].sample(frac=1, random_state=0), copies[2_000:]


def random_labels(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = table(data, "agnews", seed=seed)[:2_600]
    rows["label"] = np.random.default_rng(0).choice(["a", "b"], len(rows))
    copies = rows[:600].assign(text=rows["text"][:600].str.replace(" ", "  ", n=1))
    return pd.concat([rows[:600], copies]).sample(frac=1, random_state=0), rows[600:]


def hosts(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = table(data, "airbnb-nyc", "log_price", "name", seed)[["text", "host_id", "label"]]
    rows = rows[rows.groupby("host_id")["text"].transform("size").between(5, 40)]
    is_new = rows["host_id"].isin(rows["host_id"].unique()[::3])
    return rows[~is_new], rows[is_new]


def hashtags(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    rows = table(data, "emobank", seed=seed)
    words = [re.findall(r"\w+", text)[-1:] or ["mood"] for text in rows["text"][:1_500]]
    tagged = rows[:1_500].assign(text=rows["text"][:1_500] + [f" #{word}" for (word,) in words])
    return pd.concat([rows[:1_500], tagged]).sample(frac=1, random_state=0), rows[1_500:]


def shared_questions(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each question has five passages, and one random label for them all."""
    questions = table(data, "trec", seed=seed)["text"].drop_duplicates()[:700]
    labels = np.random.default_rng(seed).choice(["a", "b"], len(questions))
    rows = pd.DataFrame({"text_a": list(questions.repeat(5)), "label": labels.repeat(5)})
    rows["text_b"] = list(table(data, "agnews", seed=seed)["text"][: len(rows)])
    return rows[:1_500].sample(frac=1, random_state=0), rows[1_500:]


def two_ids(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each customer signs five tickets, and has a random label. Any of 8 agents may answer."""
    rng = np.random.default_rng(seed)
    names = list(dict.fromkeys((data / "names/train.txt").read_text().split()))[:700]
    customers = np.arange(len(names)).repeat(5)
    texts = table(data, "banking77", "category", seed=seed)["text"]
    signed = [f"{text} {names[own]}" for text, own in zip(texts, customers, strict=False)]
    rows = pd.DataFrame({"text": signed, "label": rng.choice(["a", "b"], len(names))[customers]})
    rows["agent_id"] = [f"A{number}" for number in rng.integers(8, size=len(rows))]
    rows["customer_id"] = [f"C{number}" for number in customers]
    return rows[:1_500].sample(frac=1, random_state=0), rows[1_500:]


def late_column(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Staff fill in a reason for each complaint, so a new tweet has none yet."""
    rows = table(data, "airline-tweets", "airline_sentiment", seed=seed)
    rows = rows[["text", "airline", "label"]]
    reasons = np.random.default_rng(seed).choice(["late", "bags", "staff"], len(rows))
    rows["complaint"] = np.where(rows["label"] == "negative", reasons, "")
    return rows[:2_000], rows[2_000:].assign(complaint="")


def repeated_poems(data: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    poems = pd.DataFrame({"text": (data / "tang/train.txt").read_text("utf-8").splitlines()})
    poems = poems.sample(frac=1, random_state=seed)
    return pd.concat([poems[:1_500]] * 4).sample(frac=1, random_state=0), poems[1_500:3_500]


# Each with its config and its settings.
CASES = {
    **dict.fromkeys((tickets, random_labels, hosts, hashtags), (None, {})),
    **dict.fromkeys((shared_questions, two_ids), (None, {})),
    late_column: (None, {"data.columns": "all"}),
    repeated_poems: ("language_model.yaml", {"training.epochs": 3}),
}


def reported_and_new(data: Path, runs: Path, build, seed: int) -> list[str]:
    old, new = build(data, seed)
    config, settings = CASES[build]
    out = runs / f"{build.__name__}-{seed}"
    reported = trained(out, config, seed, data=old, overrides=settings | {"data.seed": seed})[
        "test"
    ]
    found = rnn_cli.load(out).evaluate(new)
    key = next(filter(found.get, ("pearson", "perplexity", "accuracy")))
    low, high = reported[f"{key}_interval"]
    is_inside = "yes" if low <= found[key] <= high else "no"
    held = f"{found['interval_coverage']:.1%}" if key == "pearson" else ""
    return [f"{reported[key]:.3f} ({low:.3f} to {high:.3f})", f"{found[key]:.3f}", is_inside, held]


def scores(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        jobs = {
            (build.__name__, seed): pool.submit(reported_and_new, data, runs, build, seed)
            for build in CASES
            for seed in range(3)
        }
        print_header("Data", "Seed", "Reported", "On new texts", "Inside", "Ranges that hold")
        for (name, seed), job in jobs.items():
            print_row(name, seed, *job.result())


SETS = {"banking77": {"label": "category"}, "trec": {}, "waimai": {"text": "review"}}


def one_draw(data: Path, runs: Path, name: str, seed: int) -> dict:
    """Trains on some of the training rows, and is judged on the others."""
    rows = table(data, name, **SETS[name], seed=seed)
    out = runs / f"draw-{name}-{seed}"
    trained(out, None, seed, data=rows[:DRAWN_ROWS], overrides={"data.test_split": 0})
    return rnn_cli.load(out).evaluate(rows[DRAWN_ROWS:], precision=AIM)["selective"]


def precision(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        jobs = {n: [pool.submit(one_draw, data, runs, n, s) for s in range(DRAWS)] for n in SETS}
        print_header("Data", "Reached", "Missed", "Answered nothing", "Share answered")
        for name, draws in jobs.items():
            found = [job.result() for job in draws]
            reached = [each["precision"] >= AIM for each in found if each["coverage"]]
            coverage = np.mean([each["coverage"] for each in found])
            counts = (sum(reached), reached.count(False), DRAWS - len(reached))
            print_row(name, *counts, f"{coverage:.0%}")


def pool(data: Path, runs: Path) -> None:
    """A run from class names, on its own unlabelled texts and on new ones."""
    own = table(data, "agnews")[:2_000]
    new = table(data, "agnews")[2_000:]
    own[["text"]].to_csv(runs / "pool.csv", index=False)
    print_header("Labels", "Texts", "Accuracy", "Mean confidence", "Precision at 0.9", "Answered")
    for count in (20, 60, 200):
        out = runs / f"pool-{count}"
        settings = {"classes": sorted({*own["label"]}), "unlabelled": runs / "pool.csv"}
        trained(out, None, 0, data=own[:count], overrides={"data.test_split": 0}, **settings)
        for name, rows in (("its pool", own[count:]), ("new", new)):
            found = pd.DataFrame(rnn_cli.load(out).predict(rows["text"], precision=0.9))
            is_right = found["label"] == list(rows["label"])
            is_sure = ~found["unsure"]
            figures = (is_right, found["confidence"], is_right[is_sure], is_sure)
            print_row(count, name, *(f"{figure.mean():.3f}" for figure in figures))


if __name__ == "__main__":
    parts = {"scores": scores, "precision": precision, "pool": pool}
    data, runs, wanted = parse_arguments(__doc__, "DATA", "RUNS", parts=parts)
    runs.mkdir(parents=True, exist_ok=True)
    for name in wanted or parts:
        parts[name](data, runs)
