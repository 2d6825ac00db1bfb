"""From no labels to 25 a class: few_labels.py DATA RUNS TABLE [SET]...

TABLE is curve, names, setfit, first or uneven. Each draw's scores are kept in RUNS, so the same
command goes on after a stop.
"""

import json
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from harness import (
    baseline_command,
    measure,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rnn,
    start_worker,
)

import rnn_cli
from rnn_cli.data.inputs import Inputs

SETS = {"banking77": "Banking77", "agnews": "AG News", "cr": "CR", "thucnews": "THUCNews"}
SIZES = (2, 5, 10, 25)
DRAWS = 5
TEST_ROWS = 2_000
POOL_ROWS = 4_000
# The file of THUCNews has English labels, and its users would give Chinese ones.
CHINESE_NAMES = {
    "finance": "财经",
    "realty": "房产",
    "stocks": "股票",
    "education": "教育",
    "science": "科技",
    "society": "社会",
    "politics": "时政",
    "sports": "体育",
    "game": "游戏",
    "entertainment": "娱乐",
}
NAMED = "`--classes`"
MODELS = ("`pretrained.yaml`", "Encoder", "No config", "TF-IDF")


def part(data: Path, name: str, split: str, most: int | None = None) -> pd.DataFrame:
    rows = pd.read_csv(data / name / f"{split}.csv").set_axis(["text", "label"], axis=1)
    rows["text"] = rows["text"].str.strip()
    if name == "thucnews":
        rows["label"] = rows["label"].map(CHINESE_NAMES)
    return rows.sample(min(most or len(rows), len(rows)), random_state=0)


def drawn(rows: pd.DataFrame, size: int, draw: int) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=draw).groupby("label").head(size)


def kept(file: Path, compute, *arguments) -> dict[str, float]:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute(*arguments)))
    return json.loads(file.read_text())


def accuracy(predictor, test: pd.DataFrame) -> float:
    probabilities = predictor.predict_decoded(
        Inputs.from_texts(list(test["text"])), cache=True
    ).probabilities
    return float(np.mean(np.take(predictor.task.names, probabilities.argmax(1)) == test["label"]))


def mean_vectors(predictor, texts) -> np.ndarray:
    return (
        predictor.featurizer.encode(Inputs.from_texts(list(texts)), cache=True)
        .channels["encoder"]
        .means
    )


def with_labels(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    from rnn_cli.tasks.baselines import tfidf_matrices
    from rnn_cli.training.trainer import release_models

    release_models()
    plain, pretrained = (
        rnn_cli.RnnClassifier(config).fit(train["text"], train["label"]).predictor_
        for config in (None, "pretrained.yaml")
    )
    known, new = tfidf_matrices(["words", "characters"], list(train["text"]), list(test["text"]))
    svm = LinearSVC(random_state=0).fit(known, train["label"])
    logistic = LogisticRegression(C=30, max_iter=1_000)
    logistic.fit(mean_vectors(pretrained, train["text"]), train["label"])
    scores = (
        accuracy(pretrained, test),
        logistic.score(mean_vectors(pretrained, test["text"]), test["label"]),
        accuracy(plain, test),
        svm.score(new, test["label"]),
    )
    return dict(zip(MODELS, scores, strict=True))


def from_names(pool: pd.DataFrame, test: pd.DataFrame, out: Path) -> dict[str, float]:
    from rnn_cli.data.labels import name_as_text

    names = sorted(set(test["label"]))
    pool[["text"]].to_csv(file := out.with_suffix(".csv"), index=False)
    if not out.exists():
        rnn_cli.train(classes=names, unlabelled=file, out=out)
    model = rnn_cli.load(out)
    cosines = mean_vectors(model, test["text"]) @ mean_vectors(model, map(name_as_text, names)).T
    nearest = float(np.mean(np.take(names, cosines.argmax(axis=1)) == test["label"]))
    return {NAMED: accuracy(model, test), "Nearest name": nearest}


def names_only(data: Path, runs: Path, names: list[str]) -> None:
    print_header("Data", NAMED, "Nearest name")
    for name in names or ("agnews", "thucnews"):
        pool = part(data, name, "train")[:POOL_ROWS]
        scores = from_names(pool, part(data, name, "test", TEST_ROWS), runs / f"{name}-names")
        print_row(SETS[name], *(percent([score]) for score in scores.values()))


def curves(data: Path, runs: Path, name: str) -> dict[str, dict[int, float]]:
    """For each model, its mean accuracy at each number of rows a class."""
    rows = part(data, name, "train")
    test = part(data, name, "test", TEST_ROWS)
    named = kept(
        runs / f"curve/{name}-0.json", from_names, rows[:POOL_ROWS], test, runs / f"{name}-names"
    )
    found = {model: {} for model in MODELS} | {model: {0: named[model]} for model in named}
    for size in SIZES:
        draws = [
            kept(runs / f"curve/{name}-{size}-{n}.json", with_labels, drawn(rows, size, n), test)
            for n in range(DRAWS)
        ]
        for model in MODELS:
            found[model][size] = fmean(scores[model] for scores in draws)
    return found


def curve(data: Path, runs: Path, names: list[str]) -> None:
    print_header("Data", "Model", *map(str, (0, *SIZES)))
    for name in names or SETS:
        for model, scores in curves(data, runs, name).items():
            cells = (percent([scores[n]]) if n in scores else "" for n in (0, *SIZES))
            print_row(SETS[name], model, *cells)


def setfit(data: Path, runs: Path, names: list[str]) -> None:
    """Whole commands, on the published ten rows of each Banking77 intent."""
    train, test = (data / "banking77" / f"{split}.csv" for split in ("train-10", "test"))

    def both() -> dict[str, float]:
        with tempfile.TemporaryDirectory() as empty:
            options = ("--data", train, "--test", test, "--out", f"{empty}/run", "--json")
            ours = measure(rnn("train", "--config", "pretrained", *options), RNN_CACHE_DIR=empty)
        theirs = measure(baseline_command("set_fit.py", train, test))
        return {
            "rnn": [ours.json["test"]["accuracy"], ours.seconds],
            "SetFit": [theirs.json["accuracy"], theirs.seconds],
        }

    print_header("Model", "Accuracy", "Seconds")
    for model, (score, seconds) in kept(runs / "curve/setfit.json", both).items():
        print_row(model, percent([score]), f"{seconds:.0f}")


def first_labels(data: Path, runs: Path, names: list[str]) -> None:
    """AG News, as a user would go on: pick, label, update."""
    pool = part(data, "agnews", "train", POOL_ROWS)
    test = part(data, "agnews", "test")
    run = runs / "agnews-names"
    print_header("Labels", "Accuracy")
    print_row(0, percent([from_names(pool, test, run)[NAMED]]))
    total = 0
    for count in (8, 12, 80):
        picked = pool.iloc[
            [each["row"] - 1 for each in rnn_cli.load(run).pick(pool["text"], count)]
        ]
        total += count
        if not (out := runs / f"agnews-names-{total}").exists():
            rnn_cli.train(from_run=run, data=picked, out=out)
        print_row(total, percent([accuracy(rnn_cli.load(run := out), test)]))


def uneven(data: Path, runs: Path, names: list[str]) -> None:
    """AG News, with one class as 70% of both the pool and the test rows."""

    def skewed(rows: pd.DataFrame, label: str) -> pd.DataFrame:
        own = rows[rows["label"] == label]
        return pd.concat([own, rows[rows["label"] != label][: len(own) * 3 // 7]])

    parts = [part(data, "agnews", split) for split in ("train", "test")]
    print_header("70% are", NAMED, "Nearest name")
    for number, label in enumerate(sorted(set(parts[0]["label"]))):
        scores = from_names(*(skewed(rows, label) for rows in parts), runs / f"uneven-{number}")
        print_row(label, *(percent([score]) for score in scores.values()))


if __name__ == "__main__":
    data, runs, words = parse_arguments(__doc__, "DATA", "RUNS")
    table, *names = words or ["curve"]
    runs.mkdir(exist_ok=True)
    if table in ("curve", "names", "first", "uneven"):
        start_worker()
    tables = {"curve": curve, "setfit": setfit, "first": first_labels, "uneven": uneven}
    tables["names"] = names_only
    tables[table](data, runs, names)
