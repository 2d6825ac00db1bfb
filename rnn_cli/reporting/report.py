"""`report.html`: one file that opens offline and runs no script."""

import re
from collections.abc import Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from rnn_cli.config.loading import config_to_yaml
from rnn_cli.data.examples import Examples
from rnn_cli.data.schema import PAIR, TEXT
from rnn_cli.errors import shorten
from rnn_cli.inference.explanation import weighted_segments
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting import charts
from rnn_cli.reporting.rendering import render
from rnn_cli.reporting.summary import DataSummary
from rnn_cli.runs.run import Run
from rnn_cli.system.storage import write_text
from rnn_cli.tasks.capabilities import HasConfidence
from rnn_cli.tasks.formatter import ExplainedText
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS

EXPLANATION_BUDGET = 40_000  # positions for each mistake, which keeps the report within seconds
SHOWN_PIECES = 1_000
MAX_WHOLE_TEXT = 50_000  # characters of a mistake, once it is opened
FAINTEST = 0.1  # of the strongest weight: a word below this is not coloured
CONTEXT = 120  # characters kept at each end of a long stretch without colour
MAX_SHUFFLED_ROWS = 2_000
MAX_SHUFFLED_CHARACTERS = 1_500_000  # over all columns
LINE_BREAKS = re.compile(r"(?:<br\s*/?>\s*)+")


class ScoredRows(NamedTuple):
    rows: Examples
    decoded: Any  # the task's


def write_report(predictor: SavedPredictor, summary: DataSummary, scored: ScoredRows) -> None:
    """Write a run's report.html. `scored` has the test rows, or else the held-out ones."""
    run = predictor.run
    section = _run_section(predictor, run, run.data.name, summary, scored)
    page = render("report.html", title=run.data.name, targets=None, sections=[section])
    write_text(run.path / "report.html", page)


def write_targets_report(
    folder: Path,
    predictors: Mapping[str, SavedPredictor],
    metrics: dict[str, Any],
    findings: list[str],
    scored: Mapping[str, ScoredRows],
) -> None:
    """Write the one report of a folder of targets, with a section for each."""
    runs = {
        name: predictor.run.with_metrics(metrics["targets"].get(name, {}))
        for name, predictor in predictors.items()
    }
    sections = [
        _run_section(predictors[name], run, name, None, scored.get(name))
        for name, run in runs.items()
    ]
    targets = {"names": list(runs), "all_right": metrics["all_right"], "findings": findings}
    title = next(iter(runs.values())).data.name
    page = render("report.html", title=title, targets=targets, sections=sections)
    write_text(folder / "report.html", page)


def _run_section(
    predictor: SavedPredictor,
    run: Run,
    title: str,
    summary: DataSummary | None,
    scored: ScoredRows | None,
) -> Markup:
    """Render one run's scores, curves, layers and mistakes."""
    task = predictor.task
    split = "test" if run.metrics["test"] else "validation"
    findings = None
    coverage = None
    if scored and len(scored.rows):
        # The saved model may have been refitted on the held-out rows, so it cannot explain those.
        explain = partial(_explained_segments, predictor if split == "test" else None, scored.rows)
        findings = task.formatter.report_data(*scored, explain)
        if isinstance(task, HasConfidence):
            coverage = charts.coverage_plot(
                task.confidence_outcomes(*scored), task.formatter.outcome_noun
            )
    section = render(
        "run.html",
        task.formatter.templates,
        title=title,
        run=run,
        config=config_to_yaml(run.config),
        summary=summary,
        task=task,
        split="cross-validated" if split != "test" and run.metrics["cross_validated"] else split,
        handful=MIN_RELIABLE_ROWS,
        scores=run.metrics[split],
        findings=findings,
        charts=charts,
        coverage=coverage,
    )
    return Markup(section)  # its own template has escaped it


def permutation_importance(predictor: SavedPredictor, rows: Examples) -> list[dict[str, Any]]:
    """Return, for each input, how far the score falls when it is shuffled among these rows."""
    names = predictor.schema.input_keys
    characters = len(names) * sum(map(len, rows.texts)) / len(rows)
    count = int(np.clip(MAX_SHUFFLED_CHARACTERS / (characters + 1), 300, MAX_SHUFFLED_ROWS))
    rng = np.random.default_rng(0)
    rows = rows.take(rng.permutation(len(rows))[:count].tolist())
    task = predictor.task

    def score(shuffled: str | None) -> float:
        inputs = rows.inputs
        if shuffled:  # each row takes the cell of the next, which is any other
            cells = inputs.columns[shuffled]
            inputs = inputs.with_cells(shuffled, cells[1:] + cells[:1])
        return task.formatter.primary_metric.signed_score(
            task.score(rows, predictor.predict_decoded(inputs, cache=True))
        )

    whole = score(None)
    importances: list[dict[str, Any]] = [{"column": n, "worth": whole - score(n)} for n in names]
    return sorted(importances, key=lambda each: -each["worth"])


def _explained_segments(
    predictor: SavedPredictor | None, rows: Examples, row_index: int, label: str
) -> ExplainedText:
    """Return one row's text, pair and columns as segments, weighted by an explanation."""
    (row,) = rows.inputs.take([row_index]).rows()
    explanation = predictor.explain(row, label, EXPLANATION_BUDGET) if predictor else {}
    text = row[TEXT]
    words = explanation.get("explanation", [])
    if PAIR in row:
        text += "  ‖  "
        words += [
            word | {"start": word["start"] + len(text), "end": word["end"] + len(text)}
            for word in explanation.get("pair_explanation", ())
        ]
        text += row[PAIR]
    for each in explanation.get("column_explanation", ()):
        cell = f"{each['column']}: {shorten(each['value'], 40)}"
        start = len(text) + len(" · ")
        text += f" · {cell}"
        words.append({"token": cell, "weight": each["weight"], "start": start, "end": len(text)})
    strong_weight = predictor.task.formatter.strong_weight if predictor else 1.0
    segments = _condense(weighted_segments(text, words, strong_weight))
    whole = LINE_BREAKS.sub("\n", text)
    is_shortened = "".join(segment for segment, _ in segments) != whole
    return ExplainedText(segments, whole[:MAX_WHOLE_TEXT] if is_shortened else None)


def _condense(parts: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Keep the words with strong weights, and shorten the plain text between them."""
    shown: list[tuple[str, float]] = []
    for decisive, group in groupby(parts, lambda part: abs(part[1]) >= FAINTEST):
        run = list(group)
        shown += run if decisive else [(_shortened("".join(piece for piece, _ in run)), 0)]
    return shown if len(shown) <= SHOWN_PIECES else [*shown[:SHOWN_PIECES], (" …", 0)]


def _shortened(text: str) -> str:
    text = LINE_BREAKS.sub("\n", text)
    if len(text) <= 3 * CONTEXT:
        return text
    return f"{text[:CONTEXT].rsplit(' ', 1)[0]} […] {text[-CONTEXT:].split(' ', 1)[-1]}"
