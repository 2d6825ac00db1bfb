from collections.abc import Iterator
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
    is_multi_target = isinstance(model, api.MultiTargetModel)
    formatters = (
        [each.task.formatter for each in model.targets.values()]
        if is_multi_target
        else [model.task.formatter]
    )
    specs = _metric_specs(formatters, is_multi_target)
    gates = [(_find_metric(name, limit, specs), limit) for name, limit in limits]
    metrics = model.evaluate(**arguments)
    if as_json:
        print_json(metrics)
    elif is_multi_target:
        for (name, scores), formatter in zip(metrics["targets"].items(), formatters, strict=True):
            echo(f"Target {name!r}", bold=True)
            _print_scores(formatter, scores)
        print_all_right(metrics["all_right"])
    else:
        _print_scores(model.task.formatter, metrics)
    failures = [line for spec, limit in gates for line in _failures(spec, limit, metrics)]
    for line in failures:
        echo(line, err=True)
    if failures:
        raise click.exceptions.Exit(FAIL_UNDER_EXIT_CODE)


def _metric_specs(
    formatters: list["ResultFormatter"], is_multi_target: bool
) -> dict[str, "MetricSpec"]:
    """Return the metrics that `--fail-under` may name, by key."""
    from rnn_cli.tasks.formatter import MetricSpec

    specs = {spec.key: spec for formatter in formatters for spec in formatter.metric_specs}
    others = (*SELECTIVE_SCORES, "all_right") if is_multi_target else SELECTIVE_SCORES
    return specs | {key: MetricSpec(key, key) for key in others}


def _find_metric(name: str, limit: float, specs: dict[str, "MetricSpec"]) -> "MetricSpec":
    """Return the metric that `--fail-under` names, and refuse a limit that it cannot have."""
    if name not in specs:
        problem = f"expected METRIC=VALUE, with one of {', '.join(specs)}."
    elif not (limit >= 0 and (limit <= 1 or not specs[name].is_fraction)):
        upper = " to 1" if specs[name].is_fraction else ""
        problem = f"expected a number from 0{upper} for {name}."
    else:
        return specs[name]
    raise click.BadParameter(problem, param_hint="'--fail-under'")


def _failures(spec: "MetricSpec", limit: float, metrics: dict[str, Any]) -> Iterator[str]:
    """Yield a line for the model, or for each of its targets, whose score misses the limit."""
    by_name = {
        f"{spec.key} of {target!r}": scores
        for target, scores in metrics.get("targets", {}).items()
        if spec.key in scores.get("selective", {}) or spec.key in scores
    }
    for name, scores in (by_name or {spec.key: metrics}).items():
        reported = scores | scores.get("selective", {})
        if spec.signed_score(reported) < spec.signed_score({spec.key: limit}):
            side = "over" if spec.is_error else "under"
            yield f"Failed: {name} is {spec.format(reported)}, {side} {limit:g}."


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
