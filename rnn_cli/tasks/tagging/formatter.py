"""Presents a tagger's results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from rnn_cli.data.examples import Examples
from rnn_cli.data.spans import INTENT_MARK, NO_LABEL, Span, to_markup
from rnn_cli.errors import format_list, pluralize, shorten
from rnn_cli.tasks.classification.formatter import ClassFormatter
from rnn_cli.tasks.formatter import (
    Explain,
    MetricSpec,
    OutputColumn,
    OutputTable,
    PredictionField,
    ResultFormatter,
    format_counts,
    per_class_table,
)
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging.decoding import DecodedTags
from rnn_cli.tasks.tagging.scores import MISTAKE_KINDS, find_mismatches

SPAN_F1 = MetricSpec("span_f1", "span F1")
MISTAKES_SHOWN = 5  # of each kind
CONTEXT = 80  # characters to either side of one
FEW_SPANS = 5


@dataclass(frozen=True)
class Entity:
    start: int
    end: int
    text: str
    label: str
    confidence: float
    unsure: bool | None = None


class ShownMistake(NamedTuple):
    """A stretch of a text, twice: as pieces, each with its type or None and a mark if wrong."""

    true: list[tuple[str, str | None, bool]]
    predicted: list[tuple[str, str | None, bool]]


@dataclass(frozen=True)
class TagFormatter(ResultFormatter):
    types: tuple[str, ...]
    intents: ClassFormatter | None

    templates = Path(__file__).parent
    model_noun = "tagger"

    @property
    def subject(self) -> str:
        types = f"tagger of {pluralize(len(self.types), 'type')} of entity"
        if not self.intents:
            return types
        return f"{types} and {pluralize(len(self.intents.task.names), 'intent')}"

    @property
    def outcome_noun(self) -> str:  # type: ignore[override]
        return "found entities and intents" if self.intents else "found entities"

    @property
    def metric_specs(self) -> list[MetricSpec]:
        """The span metrics and token accuracy, and with intents their accuracy too."""
        scores = [
            SPAN_F1,
            MetricSpec("span_precision", "span precision"),
            MetricSpec("span_recall", "span recall"),
        ]
        scores.append(MetricSpec("token_accuracy", "token accuracy"))
        if self.intents:
            scores += [
                MetricSpec("accuracy", "intent accuracy"),
                MetricSpec("frame_accuracy", "frame accuracy"),
            ]
        return scores

    @property
    def fields(self) -> list[PredictionField]:
        """The keys of a prediction: its entities, and any intent's fields."""
        file_column = OutputColumn(
            "predicted_entities", lambda f: self.label_cell(f["text"], f["entities"])
        )
        offsets = "Offsets count code points, and `end` is exclusive."
        unsure = OutputColumn("unsure_entities", _unsure_entities)
        return [
            PredictionField("entities", list[Entity], offsets, file=file_column, is_label=True),
            PredictionField("", str, "", file=unsure, needs_threshold=True),
            *(self.intents.fields if self.intents else []),
        ]

    def columns_to_label(self, label_columns: list[str]) -> list[str]:
        return self.label_keys

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        sizes = rows.target.counts()
        line = f"{sizes.total():,} of {pluralize(len(sizes), 'type')}: {format_counts(sizes)}"
        lines = [("Spans", line)]
        if self.intents:
            of_intents = self.intents.describe_labels(replace(rows, target=rows.target.intents))
            lines += [("Intents", line) for _, line in of_intents]
        return lines

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        if rare := [name for name, count in rows.target.counts().items() if count < FEW_SPANS]:
            yield f"Too few spans to train and score (under {FEW_SPANS}): {format_list(rare, 5)}."

    def format_result(self, metrics: Metrics) -> str:
        line = (
            super()
            .format_result(metrics)
            .replace(" on ", f" on {pluralize(metrics['spans'], 'span')} in ")
        )
        return line + (
            f", and intent accuracy {metrics['accuracy']:.4f}" if "accuracy" in metrics else ""
        )

    def chance_level(self, metrics: Metrics) -> tuple[str, bool]:
        return "finding no span at all (0)", metrics["span_f1"] > 0 or not metrics["spans"]

    def format_chance_level(self, metrics: Metrics) -> str:
        line = "To compare that with CRFsuite, run: rnn evaluate --baseline"
        if self.intents and "accuracy" in metrics:
            chance_level = self.intents.chance_level(metrics)[0]
            return f"Compare the intents' accuracy with {chance_level}. {line}"
        return line

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        if scores := result.get("gazetteer_baseline"):
            yield f"Looking up the training spans gives span F1 {SPAN_F1.format(scores)}."

    def details(self, metrics: Metrics) -> Iterator[str | OutputTable]:
        """Yield the kinds of mistake, the per-type table, and any intents' tables."""
        yield from super().details(metrics)
        kinds = metrics["span_mistakes"].items()
        yield "Mistakes: " + ", ".join(
            f"{count:,} {kind.replace('_', ' ')}" for kind, count in kinds
        )
        yield OutputTable(
            ("Type", "Precision", "Recall", "F1", "Spans"), per_class_table(metrics["per_entity"])
        )
        if self.intents and "accuracy" in metrics:
            yield from (
                block for block in self.intents.details(metrics) if isinstance(block, OutputTable)
            )

    def annotate(self, prediction: dict[str, Any]) -> list[tuple[str, str | None]]:
        noted = [Span(e["start"], e["end"], _note(e)) for e in prediction["entities"]]
        pieces = _segments(prediction["text"], noted, 0, len(prediction["text"]))
        return [(piece, span.label if span else None) for piece, span in pieces]

    def label_cell(self, text: str, label: Any) -> str:
        """Format entities, and any intent, as marked-up text."""
        if isinstance(label, dict):
            return (
                to_markup(text, map(Span.from_json, label["entities"]))
                + INTENT_MARK
                + label["label"]
            )
        return to_markup(text, map(Span.from_json, label)) if label else NO_LABEL

    def page_settings(self) -> dict[str, Any]:
        return {"types": self.types}

    def report_data(self, rows: Examples, decoded: DecodedTags, explain: Explain) -> dict[str, Any]:
        """Return the most confident mistakes of each kind, one for each pair of types."""
        shown: dict[str, dict[Any, ShownMistake]] = {kind: {} for kind in MISTAKE_KINDS}
        for row in decoded.uncertainty.argsort(kind="stable"):
            both = (rows.target.spans[row], decoded.spans[row])
            for mistake in find_mismatches(*both):
                wrong = (mistake.true, mistake.predicted)
                of_its_kind = shown[mistake.kind]
                case = tuple(span and span.label for span in wrong)
                if len(self.types) < MISTAKES_SHOWN:  # then other words make another case
                    case += tuple(span and rows.texts[row][span.start : span.end] for span in wrong)
                if len(of_its_kind) < MISTAKES_SHOWN and case not in of_its_kind:
                    sides = (_mistake_in_context(rows.texts[row], spans, wrong) for spans in both)
                    of_its_kind[case] = ShownMistake(*sides)
                    break
        return {"mistakes": {kind: list(cases.values()) for kind, cases in shown.items()}}


def _mistake_in_context(
    text: str, spans: Sequence[Span], wrong: Sequence[Span | None]
) -> list[tuple[str, str | None, bool]]:
    """Return the text around a mistake as segments, each with its type and whether it is wrong."""
    start = min(span.start for span in wrong if span) - CONTEXT
    end = max(span.end for span in wrong if span) + CONTEXT
    return [
        (piece, span.label, span in wrong) if span else (piece, None, False)
        for piece, span in _segments(text, spans, start, end)
    ]


def _note(entity: dict[str, Any]) -> str:
    if "confidence" not in entity:  # a row's own
        return entity["label"]
    note = f"{entity['label']} {entity['confidence']:.2f}"
    return f"{note} unsure" if entity.get("unsure") else note


def _unsure_entities(prediction: dict[str, Any]) -> str:
    return "|".join(
        shorten(entity["text"]) for entity in prediction["entities"] if entity["unsure"]
    )


def _segments(text: str, spans: Any, start: int, end: int) -> list[tuple[str, Span | None]]:
    """Split a range of the text into segments, each with its span or None."""
    done = max(start, 0)
    pieces: list[tuple[str, Span | None]] = [("…", None)] if start > 0 else []
    for span in spans:
        if span.end > start and span.start < end:
            pieces += [(text[done : span.start], None), (text[span.start : span.end], span)]
            done = span.end
    pieces.append((text[done:end], None))
    if max(done, end) < len(text):
        pieces.append(("…", None))
    return [piece for piece in pieces if piece[0]]
