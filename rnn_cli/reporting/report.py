"""`report.html`: one file that opens offline and runs no script."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from rnn_cli.config.loading import config_to_yaml
from rnn_cli.data.examples import Examples
from rnn_cli.data.summary import DataSummary
from rnn_cli.inference.classifier import Classifier
from rnn_cli.inference.explanation import explain_text, pieces
from rnn_cli.inference.metrics import confusions, headline, with_unseen_labels
from rnn_cli.reporting import charts
from rnn_cli.reporting.rendering import render
from rnn_cli.storage import write_text

MISTAKES = 8
EXPLANATION_BUDGET = 40_000  # positions for each mistake, which keeps the report within seconds
SHOWN_PIECES = 1_000
FAINTEST = 0.1  # of the strongest weight: a word below this is not coloured
CONTEXT = 120  # characters kept at each end of a long stretch without colour
LINE_BREAKS = re.compile(r"(?:<br\s*/?>\s*)+")


@dataclass(frozen=True)
class Mistake:
    true: tuple[str, ...]
    predicted: list[str]
    label: str  # the one that the colours speak of
    probability: float
    pieces: list[tuple[str, float]]


def write_report(
    classifier: Classifier,
    summary: DataSummary,
    test: Examples | None,
    probabilities: np.ndarray | None,
) -> None:
    run = classifier.run
    split = "test" if run.metrics["test"] else "validation"
    scores, best_epoch = run.metrics[split], run.metrics["best_epoch"]
    page = render(
        "report.html",
        run=run,
        config=config_to_yaml(run.config),
        summary=summary,
        split=split,
        scores=scores,
        headline=scores and headline(scores),
        confusions=scores and confusions(scores),
        curves=[
            charts.learning_curve(run.history, key, best_epoch) for key in ("accuracy", "loss")
        ],
        calibration=scores and charts.calibration_plot(scores["calibration"]),
        lengths=charts.length_histogram(summary.lengths, run.config.tokenizer.max_length),
        mistakes=[]
        if not test or probabilities is None
        else _mistakes(classifier, test, probabilities),
    )
    write_text(run.path / "report.html", page)


def _mistakes(classifier: Classifier, test: Examples, probabilities: np.ndarray) -> list[Mistake]:
    """The surest wrong decisions: a label given wrongly or, in multi-label data, missed."""
    names, known = classifier.labels.names, len(classifier.labels.names)
    truth = with_unseen_labels(classifier.labels, test, probabilities)[1][:, :known]
    decided = classifier.labels.decide(probabilities)
    sureness = np.where(decided & ~truth, probabilities, 0)
    if classifier.labels.multi_label:
        sureness += np.where(truth & ~decided, 1 - probabilities, 0)
    mistakes = []
    for row in np.argsort(-sureness.max(axis=1), kind="stable")[:MISTAKES]:
        if sureness[row].any():
            label = int(sureness[row].argmax())
            predicted = [names[index] for index in np.flatnonzero(decided[row])]
            coloured = _coloured(classifier, test.texts[row], label)
            mistakes.append(
                Mistake(
                    test.labels[row], predicted, names[label], probabilities[row, label], coloured
                )
            )
    return mistakes


def _coloured(classifier: Classifier, text: str, label: int) -> list[tuple[str, float]]:
    """The decisive words with their weights, and between them the plain text, shortened."""
    parts = pieces(text, explain_text(classifier, text, label, EXPLANATION_BUDGET))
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
