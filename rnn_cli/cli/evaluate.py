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
@options.runs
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
    displays = {target: own.task.display for target, own in model.targets.items()}
    gates = [(*_score_called(name, limit, displays), limit) for name, limit in limits]
    metrics = model.evaluate(**arguments)
    by_target = metrics.get("targets", {"": metrics})
    if as_json:
        print_json(metrics)
    for target, display in () if as_json else displays.items():
        if target:
            say(f"Target {target!r}", bold=True)
        _print_scores(display, by_target[target])
    if "all_right" in metrics and not as_json:
        print_all_right(metrics["all_right"])
    missed = False
    for score, targets, limit in gates:
        for target in targets:
            own = by_target.get(target, metrics)
            found = own | own.get("selective", {})
            if score.merit(found) < score.merit({score.key: limit}):
                missed = True
                name = f"{score.key} of {target!r}" if target else score.key
                side = "over" if score.is_error else "under"
                say(f"Failed: {name} is {score.of(found)}, {side} {limit:g}.", err=True)
    if missed:
        raise click.exceptions.Exit(MISSED_A_LIMIT)


def _score_called(
    name: str, limit: float, displays: dict[str, "Display"]
) -> tuple["Score", list[str]]:
    """Also returns the targets that have it."""
    from rnn_cli.tasks.display import Score

    scores = {score.key: score for display in displays.values() for score in display.scores}
    targets = [t for t, own in displays.items() if scores.get(name) in own.scores]
    if name in SELECTIVE_SCORES:
        targets = [t for t, own in displays.items() if any(f.key == "unsure" for f in own.fields)]
    others = (*SELECTIVE_SCORES, *["all_right"] * ("" not in displays))
    scores |= {key: Score(key, key) for key in others}
    if name not in scores:
        problem = f"expected METRIC=VALUE, with one of {', '.join(scores)}."
    elif not (limit >= 0 and (limit <= 1 or not scores[name].is_share)):
        problem = f"expected a number from 0{' to 1' if scores[name].is_share else ''} for {name}."
    else:
        return scores[name], targets or [""]
    raise click.BadParameter(problem, param_hint="'--fail-under'")


def _print_scores(display: "Display", metrics: dict[str, Any]) -> None:
    from rnn_cli.cli.scores import print_blocks, print_headline

    print_headline(display, "Test", metrics, metrics["note"], metrics["pretrained"])
    if selective := metrics.get("selective"):
        _print_selective(selective, display.claims_noun)
    print_blocks(display.details(metrics))
    if rivals := display.rivals(metrics):
        models = {"This run": metrics} | rivals
        scores = display.shown_scores
        rows = [(name, *(s.of(found) for s in scores)) for name, found in models.items()]
        say()
        print_table(("Model", *(score.heading for score in scores)), rows)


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
