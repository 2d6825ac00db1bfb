"""Say in words which of several runs is best, and how sure that is."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rnn_cli.errors import format_list, pluralize
from rnn_cli.runs.files import load_run_task
from rnn_cli.runs.folder import open_run
from rnn_cli.tasks.formatter import OutputTable, ResultFormatter
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS

SIGNIFICANT = 0.05


def formatter_of(run: str) -> ResultFormatter:
    return load_run_task(open_run(Path(run))).formatter


def describe_best(comparison: dict[str, Any]) -> Iterator[str]:
    """Name the best run of each target, if the runs were scored on the same rows."""
    on_data = "paired" in comparison
    if not (on_data or comparison["same_data"]):
        return
    by_target = defaultdict(list)
    for run in comparison["runs"]:
        by_target[run.get("target")].append(run)
    for runs in by_target.values():
        splits = ("on_data",) if on_data else ("test", "validation")
        split = next((split for split in splits if all(run[split] for run in runs)), None)
        if split and runs[1:]:
            yield _describe_best(runs, split)


def _describe_best(runs: list[dict[str, Any]], split: str) -> str:
    """Name the run with the best score, and any whose score is within its interval."""
    metric = formatter_of(runs[0]["run"]).primary_metric
    best, *others = sorted(runs, key=lambda run: -metric.signed_score(run[split]))
    title = metric.title if split == "on_data" else f"{split} {metric.title}"
    score = metric.format(best[split])
    if tied := [run["run"] for run in others if metric.format(run[split]) == score]:
        return f"{format_list([best['run'], *tied])} share the best {title}, {score}."
    sentence = f"{best['run']} has the best {title}, {score}."
    low, high = best[split].get(f"{metric.key}_interval", (0, 0))
    close = [
        run["run"]
        for run in others
        if (interval := run[split].get(f"{metric.key}_interval"))
        and interval[0] <= high
        and low <= interval[1]
    ]
    if close and split != "on_data":  # where a paired test follows
        sentence += f" Its interval overlaps that of {format_list(close)}, so this may be chance."
    return sentence


def describe_train_overlap(comparison: dict[str, Any]) -> Iterator[str]:
    for run in comparison["runs"]:
        if seen := run.get("seen_in_training"):
            yield f"{run['run']} was trained on {seen:,} of these texts, which flatters its score."


def describe_paired(
    formatter: ResultFormatter, pair: dict[str, Any]
) -> tuple[str, list[str | OutputTable]]:
    """Say whether one run is significantly better or worse than another, with any details."""
    first = pair["against"]
    if pair["too_few"]:
        rows = pluralize(pair["examples"], "row")
        needed = f"It takes {MIN_RELIABLE_ROWS} that are unlike each other."
        return f"Too few rows to compare {pair['run']} with {first}: {rows}. {needed}", []
    is_better = (pair["difference"] > 0) != formatter.comparison_metric.is_error
    verdict = "better than" if is_better else "worse than"
    if pair["p_value"] >= SIGNIFICANT:
        verdict = "not clearly different from"
    size, details = formatter.format_comparison(pair)
    return f"{pair['run']} is {verdict} {first}: {size}.", list(details)
