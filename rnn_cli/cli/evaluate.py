from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import print_json, print_table, say
from rnn_cli.errors import counted

if TYPE_CHECKING:
    from rnn_cli.tasks.display import Display, Score

SELECTIVE_SCORES = ("precision", "coverage")
MISSED_A_LIMIT = 3


def _parse_limits(
    ctx: click.Context, param: click.Parameter, values: Any
) -> list[tuple[str, float]]:
    limits = []
    for value in values:
        name, _, number = value.partition("=")
        if not number:
            raise click.BadParameter("expected METRIC=VALUE, as accuracy=0.9.")
        limit = click.FLOAT.convert(number, param, ctx)
        limits.append((name.strip().lower().replace("-", "_"), limit))
    return limits


@click.command()
@options.run()
@options.data("Labelled texts to score on.  [default: the run's own test set]")
@options.overrides("How to read the data, as in data.text=review.")
@click.option("--baseline", is_flag=True, help="Also fit and score simple rivals.")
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
    run: Path | None, limits: list[tuple[str, float]], as_json: bool, **arguments: Any
) -> None:
    """Score a trained model on labelled texts.

    \b
    Examples:
      rnn evaluate
      rnn evaluate --run runs/first --data held-back.csv --baseline
      rnn evaluate --precision 0.95 --fail-under coverage=0.8
    """
    from rnn_cli import api

    if not arguments["precision"] and any(name in SELECTIVE_SCORES for name, _ in limits):
        raise click.UsageError("--fail-under precision and coverage need --precision.")
    model = api.load(run)
    display = model.task.display
    gates = [(_score_called(name, limit, display), limit) for name, limit in limits]
    metrics = model.evaluate(**arguments)
    if as_json:
        print_json(metrics)
    else:
        _print_scores(display, metrics)
    found = metrics | metrics.get("selective", {})
    missed = [(s, limit) for s, limit in gates if s.merit(found) < s.merit({s.key: limit})]
    for score, limit in missed:
        side = "over" if score.is_error else "under"
        say(f"Failed: {score.key} is {score.of(found)}, {side} {limit:g}.", err=True)
    if missed:
        raise click.exceptions.Exit(MISSED_A_LIMIT)


def _score_called(name: str, limit: float, display: "Display") -> "Score":
    from rnn_cli.tasks.display import Score

    scores = {score.key: score for score in display.scores}
    scores |= {key: Score(key, key) for key in SELECTIVE_SCORES}
    if name not in scores:
        problem = f"expected METRIC=VALUE, with one of {', '.join(scores)}."
    elif not (limit >= 0 and (limit <= 1 or scores[name].is_error)):
        problem = f"expected a number from 0{'' if scores[name].is_error else ' to 1'} for {name}."
    else:
        return scores[name]
    raise click.BadParameter(problem, param_hint="'--fail-under'")


def _print_scores(display: "Display", metrics: dict[str, Any]) -> None:
    from rnn_cli.cli.scores import print_blocks, print_headline

    print_headline(display, "Test", metrics, metrics["note"], metrics["pretrained"])
    if selective := metrics.get("selective"):
        _print_selective(selective, display.claims_noun)
    print_blocks(display.details(metrics))
    if rivals := display.rivals(metrics):
        models = {"This run": metrics} | rivals
        rows = [(name, *(s.of(found) for s in display.scores)) for name, found in models.items()]
        say()
        print_table(("Model", *(score.heading for score in display.scores)), rows)


def _print_selective(selective: dict[str, Any], noun: str) -> None:
    def described(scores: dict[str, Any]) -> str:
        if scores["precision"] is None:
            return "every answer is unsure"
        return (
            f"from confidence {scores['threshold']:.4f}, {scores['coverage']:.1%} of the {noun} "
            f"are sure, with precision {scores['precision']:.4f}"
        )

    say(f"With the run's threshold: {described(selective)}.")
    if needed := selective["needed"]:
        say(f"With the lowest threshold that reaches it on these texts: {described(needed)}.")
    else:
        say("No threshold reaches that precision on these texts.")
    if unknown := selective["unknown_rows"]:
        say(f"{counted(unknown, 'row')} of unknown classes count as wrong unless declined.")
