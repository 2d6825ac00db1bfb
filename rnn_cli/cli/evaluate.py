from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, print_json, print_table
from rnn_cli.errors import pluralize

if TYPE_CHECKING:
    from rnn_cli.tasks.formatter import MetricSpec, ResultFormatter

SELECTIVE_SCORES = ("precision", "coverage")
FAIL_UNDER_EXIT_CODE = 3


def _parse_limits(
    ctx: click.Context, param: click.Parameter, values: Any
) -> list[tuple[str, float]]:
    """Parse each METRIC=VALUE of `--fail-under`."""
    limits = []
    for value in values:
        name, _, text = value.partition("=")
        if not text:
            raise click.BadParameter("expected METRIC=VALUE, as accuracy=0.9.")
        limit = click.FLOAT.convert(text, param, ctx)
        limits.append((name.strip().lower().replace("-", "_"), limit))
    return limits


@click.command()
@options.runs
@options.data("Labelled texts to score on.  [default: the run's own test set]")
@options.overrides("How to read the data, as in data.text=review.")
@click.option("--baseline", is_flag=True, help="Also fit and score simple baselines.")
@options.precision
@click.option(
    "--fail-under",
    "limits",
    metavar="METRIC=VALUE",
    multiple=True,
    callback=_parse_limits,
    help="Exit with 3 if a score is lower, as in accuracy=0.9, or an error higher, as in mae=0.5. "
    "May be repeated.",
)
@options.as_json
def evaluate(
    runs: tuple[Path, ...], limits: list[tuple[str, float]], as_json: bool, **arguments: Any
) -> None:
    """Score a trained model on labelled texts.

    \b
    Examples:
      rnn evaluate
      rnn evaluate --run runs/first --data held-back.csv --baseline
      rnn evaluate --precision 0.95 --fail-under coverage=0.8
    """
    from rnn_cli import api
    from rnn_cli.cli.scores import print_all_right

    if not arguments["precision"] and any(name in SELECTIVE_SCORES for name, _ in limits):
        raise click.UsageError("--fail-under precision and coverage need --precision.")
    model = api.load(runs)
    formatters = {
        target: target_metrics.task.formatter for target, target_metrics in model.targets.items()
    }
    gates = [(*_find_metric(name, limit, formatters), limit) for name, limit in limits]
    metrics = model.evaluate(**arguments)
    by_target = metrics.get("targets", {"": metrics})
    if as_json:
        print_json(metrics)
    for target, formatter in () if as_json else formatters.items():
        if target:
            echo(f"Target {target!r}", bold=True)
        _print_scores(formatter, by_target[target])
    if "all_right" in metrics and not as_json:
        print_all_right(metrics["all_right"])
    missed = False
    for score, targets, limit in gates:
        for target in targets:
            target_metrics = by_target.get(target, metrics)
            reported = target_metrics | target_metrics.get("selective", {})
            if score.signed_score(reported) < score.signed_score({score.key: limit}):
                missed = True
                name = f"{score.key} of {target!r}" if target else score.key
                side = "over" if score.is_error else "under"
                echo(f"Failed: {name} is {score.format(reported)}, {side} {limit:g}.", err=True)
    if missed:
        raise click.exceptions.Exit(FAIL_UNDER_EXIT_CODE)


def _find_metric(
    name: str, limit: float, formatters: dict[str, "ResultFormatter"]
) -> tuple["MetricSpec", list[str]]:
    """Return the metric that `--fail-under` names, and the targets that have it."""
    from rnn_cli.tasks.formatter import MetricSpec

    scores = {
        score.key: score for formatter in formatters.values() for score in formatter.metric_specs
    }
    targets = [
        t for t, formatter in formatters.items() if scores.get(name) in formatter.metric_specs
    ]
    if name in SELECTIVE_SCORES:
        targets = [
            t
            for t, formatter in formatters.items()
            if any(f.key == "unsure" for f in formatter.fields)
        ]
    others = (*SELECTIVE_SCORES, *["all_right"] * ("" not in formatters))
    scores |= {key: MetricSpec(key, key) for key in others}
    if name not in scores:
        problem = f"expected METRIC=VALUE, with one of {', '.join(scores)}."
    elif not (limit >= 0 and (limit <= 1 or not scores[name].is_fraction)):
        problem = (
            f"expected a number from 0{' to 1' if scores[name].is_fraction else ''} for {name}."
        )
    else:
        return scores[name], targets or [""]
    raise click.BadParameter(problem, param_hint="'--fail-under'")


def _print_scores(formatter: "ResultFormatter", metrics: dict[str, Any]) -> None:
    """Print the test score, its details and any baselines."""
    from rnn_cli.cli.scores import print_blocks, print_primary_metric

    print_primary_metric(formatter, "Test", metrics, metrics["note"], metrics["pretrained"])
    if selective := metrics.get("selective"):
        _print_selective(selective, formatter.outcome_noun)
    print_blocks(formatter.details(metrics))
    if baselines := formatter.baseline_metrics(metrics):
        models = {"This run": metrics} | baselines
        scores = formatter.shown_metrics
        rows = [(name, *(s.format(values) for s in scores)) for name, values in models.items()]
        echo()
        print_table(("Model", *(score.heading for score in scores)), rows)


def _print_selective(selective: dict[str, Any], noun: str) -> None:
    """Print the precision and coverage under the run's threshold, and under the best one."""

    def described(scores: dict[str, Any]) -> str:
        if scores["precision"] is None:
            return "every prediction is unsure"
        return (
            f"from confidence {scores['threshold']:.4f}, {scores['coverage']:.1%} of the {noun} "
            f"are sure, with precision {scores['precision']:.4f}"
        )

    echo(f"With the run's threshold: {described(selective)}.")
    if needed := selective["needed"]:
        echo(f"With the lowest threshold that reaches it on these texts: {described(needed)}.")
    else:
        echo("No threshold reaches that precision on these texts.")
    if unknown := selective["unknown_rows"]:
        echo(f"{pluralize(unknown, 'row')} of unknown classes count as wrong unless declined.")
