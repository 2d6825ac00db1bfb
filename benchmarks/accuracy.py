"""Test scores beside TF-IDF, fastText and a sentence encoder: accuracy.py DATA RUNS [imdb|configs]

DATA holds the sets that docs/accuracy.md lists. The runs are kept in RUNS, where this and the other
benchmarks find them again. `imdb` scores best.yaml, and `configs` the small bundled configs.
"""

import sys
from pathlib import Path

from harness import (
    SEEDS,
    labelled_sets,
    measure,
    one_for_each_core,
    percent,
    print_header,
    print_row,
    rival,
    trained,
)

import rnn_cli

CONFIGS = {"pretrained": "pretrained.yaml", "default": None}
SMALL = ("simple_rnn", "lstm", "gru", "bidirectional", "conv_rnn", "stacked_lstm", "char", "ngram")


def linear_rivals(run: Path) -> list[str]:
    scores = rnn_cli.load(run).evaluate(baseline=True)
    rivals = [scores[key] for key in ("encoder_baseline", "baseline") if key in scores]
    return [percent([each["micro_f1"]]) for each in rivals]


def fast_text(*paths: object) -> str:
    return percent([measure(rival("fast_text.py", *paths)).json["micro_f1"]])


def short_texts(data: Path, runs: Path) -> None:
    sets = labelled_sets(data)
    with one_for_each_core() as pool:
        jobs = {
            (name, kind, seed): pool.submit(
                trained, runs / f"{name}-{kind}-{seed}", config, seed, **parts
            )
            for seed in SEEDS
            for name, parts in sets.items()
            for kind, config in CONFIGS.items()
        }
        scores = {key: job.result()["test"]["micro_f1"] for key, job in jobs.items()}
        rivals = {
            name: (
                pool.submit(linear_rivals, runs / f"{name}-pretrained-0"),
                pool.submit(fast_text, *parts.values()),
            )
            for name, parts in sets.items()
        }
        print_header("Data", "`pretrained.yaml`", "No config", "Encoder + LR", "TF-IDF", "fastText")
        for name, (linear, fast) in rivals.items():
            ours = (percent(scores[name, kind, seed] for seed in SEEDS) for kind in CONFIGS)
            print_row(name, *ours, *linear.result(), fast.result())


def imdb(data: Path, runs: Path) -> None:
    variants = {"imdb": {}, "imdb-unlabelled": {"unlabelled": data / "imdb-unlabelled.csv.xz"}}
    with one_for_each_core() as pool:
        jobs = {
            name: [
                pool.submit(trained, runs / f"{name}-{seed}", "best", seed, **more)
                for seed in SEEDS
            ]
            for name, more in variants.items()
        }
        print_header("`best.yaml`", "Validation", "Test")
        for name, seeds in jobs.items():
            splits = ("validation", "test")
            print_row(
                name, *(percent(j.result()[split]["accuracy"] for j in seeds) for split in splits)
            )
        print_header("TF-IDF", "fastText")
        linear = pool.submit(linear_rivals, runs / "imdb-0")
        fast = pool.submit(fast_text, "imdb")
        print_row(*linear.result(), fast.result())


def small_configs(data: Path, runs: Path) -> None:
    with one_for_each_core() as pool:
        jobs = {name: pool.submit(trained, runs / name, name, 0) for name in SMALL}
        print_header("Config", "Validation", "Test")
        for name, job in jobs.items():
            scores = (
                percent([job.result()[split]["accuracy"]]) for split in ("validation", "test")
            )
            print_row(f"`{name}.yaml`", *scores)


if __name__ == "__main__":
    table = {"": short_texts, "imdb": imdb, "configs": small_configs}["".join(sys.argv[3:])]
    table(Path(sys.argv[1]), Path(sys.argv[2]))
