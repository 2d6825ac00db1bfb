"""A tagger's results in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from rnn_cli.data.examples import Examples
from rnn_cli.data.spans import INTENT_MARK, NO_LABEL, Span, marked_up
from rnn_cli.errors import counted, listing, shorten
from rnn_cli.tasks.classification.display import ClassDisplay
from rnn_cli.tasks.display import (
    Column,
    Display,
    Explain,
    Field,
    Score,
    Table,
    largest_first,
    per_class_table,
)
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging.decoding import TagAnswers
from rnn_cli.tasks.tagging.scores import MISTAKE_KINDS, mistakes

SPAN_F1 = Score("span_f1", "span F1")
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
class TagDisplay(Display):
    types: tuple[str, ...]
    intents: ClassDisplay | None

    templates = Path(__file__).parent
    model_noun = "tagger"

    @property
    def subject(self) -> str:
        types = f"tagger of {counted(len(self.types), 'type')} of entity"
        if not self.intents:
            return types
        return f"{types} and {counted(len(self.intents.task.names), 'intent')}"

    @property
    def claims_noun(self) -> str:  # type: ignore[override]
        return "found entities and intents" if self.intents else "found entities"

    @property
    def scores(self) -> list[Score]:
        scores = [
            SPAN_F1,
            Score("span_precision", "span precision"),
            Score("span_recall", "span recall"),
        ]
        scores.append(Score("token_accuracy", "token accuracy"))
        if self.intents:
            scores += [
                Score("accuracy", "intent accuracy"),
                Score("frame_accuracy", "frame accuracy"),
            ]
        return scores

    @property
    def fields(self) -> list[Field]:
        written = Column("predicted_entities", lambda f: self.answer_cell(f["text"], f["entities"]))
        offsets = "Offsets count code points, and `end` is exclusive."
        unsure = Column("unsure_entities", _unsure_entities)
        return [
            Field("entities", list[Entity], offsets, file=written, is_label=True),
            Field("", str, "", file=unsure, needs_threshold=True),
            *(self.intents.fields if self.intents else []),
        ]

    def columns_to_label(self, label_columns: list[str]) -> list[str]:
        return self.answer_keys

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        sizes = rows.target.counts()
        line = f"{sizes.total():,} of {counted(len(sizes), 'type')}: {largest_first(sizes)}"
        lines = [("Spans", line)]
        if self.intents:
            of_intents = self.intents.describe_labels(replace(rows, target=rows.target.intents))
            lines += [("Intents", line) for _, line in of_intents]
        return lines

    def label_warnings(self, rows: Examples) -> Iterator[str]:
        if rare := [name for name, count in rows.target.counts().items() if count < FEW_SPANS]:
            yield f"Too few spans to learn and score well (under {FEW_SPANS}): {listing(rare, 5)}."

    def result(self, metrics: Metrics) -> str:
        line = (
            super().result(metrics).replace(" on ", f" on {counted(metrics['spans'], 'span')} in ")
        )
        return line + (
            f", and intent accuracy {metrics['accuracy']:.4f}" if "accuracy" in metrics else ""
        )

    def guessing(self, metrics: Metrics) -> tuple[str, bool]:
        return "finding no span at all (0)", metrics["span_f1"] > 0 or not metrics["spans"]

    def comparison(self, metrics: Metrics) -> str:
        line = "To compare that with CRFsuite, run: rnn evaluate --baseline"
        if self.intents and "accuracy" in metrics:
            return f"Compare the intents' accuracy with {self.intents.guessing(metrics)[0]}. {line}"
        return line

    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        yield from super().details(metrics)
        kinds = metrics["span_mistakes"].items()
        yield "Mistakes: " + ", ".join(
            f"{count:,} {kind.replace('_', ' ')}" for kind, count in kinds
        )
        yield Table(
            ("Type", "Precision", "Recall", "F1", "Spans"), per_class_table(metrics["per_entity"])
        )
        if self.intents and "accuracy" in metrics:
            yield from (
                block for block in self.intents.details(metrics) if isinstance(block, Table)
            )

    def pieces(self, prediction: dict[str, Any]) -> list[tuple[str, str | None]]:
        noted = [Span(e["start"], e["end"], _note(e)) for e in prediction["entities"]]
        pieces = _pieces(prediction["text"], noted, 0, len(prediction["text"]))
        return [(piece, span.label if span else None) for piece, span in pieces]

    def answer_cell(self, text: str, answer: Any) -> str:
        if isinstance(answer, dict):
            return (
                marked_up(text, map(Span.from_json, answer["entities"]))
                + INTENT_MARK
                + answer["label"]
            )
        return marked_up(text, map(Span.from_json, answer)) if answer else NO_LABEL

    def page_settings(self) -> dict[str, Any]:
        return {"types": self.types}

    def report(self, rows: Examples, answers: TagAnswers, explain: Explain) -> dict[str, Any]:
        """Of each kind, the surest mistakes, and only one for each pair of types."""
        shown: dict[str, dict[Any, ShownMistake]] = {kind: {} for kind in MISTAKE_KINDS}
        for row in answers.doubt.argsort(kind="stable"):
            both = (rows.target.spans[row], answers.spans[row])
            for mistake in mistakes(*both):
                wrong = (mistake.true, mistake.predicted)
                of_its_kind = shown[mistake.kind]
                case = tuple(span and span.label for span in wrong)
                if len(self.types) < MISTAKES_SHOWN:  # then other words make another case
                    case += tuple(span and rows.texts[row][span.start : span.end] for span in wrong)
                if len(of_its_kind) < MISTAKES_SHOWN and case not in of_its_kind:
                    sides = (_around(rows.texts[row], spans, wrong) for spans in both)
                    of_its_kind[case] = ShownMistake(*sides)
                    break
        return {"mistakes": {kind: list(cases.values()) for kind, cases in shown.items()}}


def _around(
    text: str, spans: Sequence[Span], wrong: Sequence[Span | None]
) -> list[tuple[str, str | None, bool]]:
    start = min(span.start for span in wrong if span) - CONTEXT
    end = max(span.end for span in wrong if span) + CONTEXT
    return [
        (piece, span.label, span in wrong) if span else (piece, None, False)
        for piece, span in _pieces(text, spans, start, end)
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


def _pieces(text: str, spans: Any, start: int, end: int) -> list[tuple[str, Span | None]]:
    """That stretch of the text, and of a span that reaches past it all of that span."""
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
