"""Test scores beside the baselines': accuracy.py DATA RUNS [TABLE [SEED]...]

DATA holds the sets that docs/accuracy.md lists. The runs are kept in RUNS, where this and the other
benchmarks find them again. TABLE is short, tagging, ratings, tables, large, imdb or
configs.
"""

from pathlib import Path

from harness import (
    SEEDS,
    all_sets,
    baseline_command,
    labelled_sets,
    measure,
    one_for_each_core,
    paired_sets,
    parse_arguments,
    percent,
    print_header,
    print_row,
    rated_sets,
    table_sets,
    tagged_sets,
    trained,
)

import rnn_cli

CONFIGS = {"pretrained": "pretrained.yaml", "default": None}
FOR_LARGE = (
    *("sst5", "sst5-ratings", "cr", "banking77-10"),
    *("thucnews", "chnsenticorp", "wnut17", "cluener"),
)
SMALL = ("simple_rnn", "lstm", "gru", "bidirectional", "conv_rnn", "stacked_lstm", "char", "ngram")


def linear_baselines(run: Path) -> list[str]:
    scores = rnn_cli.load(run).evaluate(baseline=True)
    baselines = [scores[key] for key in ("encoder_baseline", "baseline") if key in scores]
    return [percent([each["micro_f1"]]) for each in baselines]


def fast_text(*paths: object) -> str:
    return percent([measure(baseline_command("fast_text.py", *paths)).json["micro_f1"]])


def test_scores(pool, sets: dict, runs: Path, seeds: list[int], configs: dict = CONFIGS) -> dict:
    """For each set and config, the test metrics of each seed."""
    jobs = {
        (name, kind): [
            pool.submit(trained, runs / f"{name}-{kind}-{seed}", config, seed, **parts)
            for seed in seeds
        ]
        for name, parts in sets.items()
        for kind, config in configs.items()
    }
    return {key: [job.result()["test"] for job in own_jobs] for key, own_jobs in jobs.items()}


def beside_baseline(sets: dict, runs: Path, seeds: list[int], keys: list[str]) -> None:
    with one_for_each_core() as pool:
        tests = test_scores(pool, sets, runs, seeds)
    print_header("Data", "Score", "`pretrained.yaml`", "No config", "`--baseline`")
    for name in sets:
        model = rnn_cli.load(runs / f"{name}-default-{seeds[0]}")
        baseline = model.evaluate(baseline=True)["baseline"]
        for key in filter(tests[name, "default"][0].get, keys):
            ours = (percent(test[key] for test in tests[name, kind]) for kind in CONFIGS)
            print_row(name, key, *ours, percent([baseline[key]]) if baseline.get(key) else "")


def tagging(data: Path, runs: Path, seeds: list[int]) -> None:
    beside_baseline(tagged_sets(data), runs, seeds, ["span_f1", "accuracy"])


def ratings(data: Path, runs: Path, seeds: list[int]) -> None:
    beside_baseline(rated_sets(data), runs, seeds, ["pearson", "interval_coverage"])


def pairs_and_columns(data: Path, runs: Path, seeds: list[int]) -> None:
    pairs = paired_sets(data)
    sets = pairs | table_sets(data)
    wanted = {
        "default": (None, sets, seeds),
        "pretrained": ("pretrained.yaml", sets.keys() - {"ocnli", "airbnb-nyc", "clothing"}, seeds),
        "large": ("large.yaml", pairs.keys() - {"mrpc"}, seeds[:1]),
    }
    tests = {}
    with one_for_each_core() as pool:
        for kind, (config, names, own_seeds) in wanted.items():
            own_sets = {name: sets[name] for name in names}
            tests |= test_scores(pool, own_sets, runs, own_seeds, {kind: config})
    print_header("Data", "Score", "No config", "`pretrained.yaml`", "`large.yaml`", "`--baseline`")
    for name in sets:
        keys = ("spearman",) if name == "stsb" else ("r2", "accuracy")
        key = next(filter(tests[name, "default"][0].get, keys))
        ours = (
            percent(test[key] for test in tests[name, kind]) if (name, kind) in tests else ""
            for kind in wanted
        )
        model = rnn_cli.load(runs / f"{name}-default-{seeds[0]}")
        print_row(name, key, *ours, percent([model.evaluate(baseline=True)["baseline"][key]]))


def large(data: Path, runs: Path, seeds: list[int]) -> None:
    sets = {name: all_sets(data)[name] for name in FOR_LARGE}
    with one_for_each_core() as pool:
        tests = test_scores(pool, sets, runs, seeds, {"large": "large.yaml"})
    print_header("Data", "Score", "`large.yaml`")
    for (name, _), by_seed in tests.items():
        key = next(filter(by_seed[0].get, ("span_f1", "pearson", "accuracy")))
        print_row(name, key, percent(test[key] for test in by_seed))


def short_texts(data: Path, runs: Path, seeds: list[int]) -> None:
    sets = labelled_sets(data)
    with one_for_each_core() as pool:
        tests = test_scores(pool, sets, runs, seeds)
        baselines = {
            name: (
                pool.submit(linear_baselines, runs / f"{name}-pretrained-{seeds[0]}"),
                pool.submit(fast_text, *parts.values()),
            )
            for name, parts in sets.items()
        }
        print_header("Data", "`pretrained.yaml`", "No config", "Encoder + LR", "TF-IDF", "fastText")
        for name, (linear, fast) in baselines.items():
            ours = (percent(test["micro_f1"] for test in tests[name, kind]) for kind in CONFIGS)
            print_row(name, *ours, *linear.result(), fast.result())


def imdb(data: Path, runs: Path, seeds: list[int]) -> None:
    variants = {"imdb": {}, "imdb-unlabelled": {"unlabelled": data / "imdb-unlabelled.csv.xz"}}
    with one_for_each_core() as pool:
        jobs = {
            name: [
                pool.submit(trained, runs / f"{name}-{seed}", "best", seed, **more)
                for seed in seeds
            ]
            for name, more in variants.items()
        }
        print_header("`best.yaml`", "Validation", "Test")
        for name, own_jobs in jobs.items():
            splits = ("validation", "test")
            print_row(
                name,
                *(percent(j.result()[split]["accuracy"] for j in own_jobs) for split in splits),
            )
        print_header("TF-IDF", "fastText")
        linear = pool.submit(linear_baselines, runs / f"imdb-{seeds[0]}")
        fast = pool.submit(fast_text, "imdb")
        print_row(*linear.result(), fast.result())


def small_configs(data: Path, runs: Path, seeds: list[int]) -> None:
    with one_for_each_core() as pool:
        jobs = {name: pool.submit(trained, runs / name, name, seeds[0]) for name in SMALL}
        print_header("Config", "Validation", "Test")
        for name, job in jobs.items():
            scores = (
                percent([job.result()[split]["accuracy"]]) for split in ("validation", "test")
            )
            print_row(f"`{name}.yaml`", *scores)


if __name__ == "__main__":
    data, runs, rest = parse_arguments(__doc__, "DATA", "RUNS")
    table, *seeds = rest or ["short"]
    tables = {"short": short_texts, "tagging": tagging, "ratings": ratings, "large": large}
    tables |= {"imdb": imdb, "configs": small_configs, "tables": pairs_and_columns}
    tables[table](data, runs, list(map(int, seeds or SEEDS)))
