"""Labelled spans in each row's text, and perhaps an intent for the whole of it."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.identity import unguarded
from rnn_cli.data.labels import check_known, in_natural_order, one_spelling_each
from rnn_cli.data.spans import Span, Spans
from rnn_cli.data.targets.base import ColumnSchema, Target
from rnn_cli.data.targets.classes import Classes
from rnn_cli.errors import RnnError, listing

log = logging.getLogger(__name__)

MAX_SPAN_TYPES = 300


@dataclass(frozen=True)
class Entities(Target):
    spans: list[Spans]
    intents: Classes  # one for each row, or none for any

    task = "tagging"
    points_into_text = True

    @classmethod
    def without_intents(cls, spans: list[Spans]) -> Self:
        return cls(spans, Classes([()] * len(spans)))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.spans + other.spans, self.intents + other.intents)

    def take(self, rows: Sequence[int]) -> Self:
        return type(self)([self.spans[row] for row in rows], self.intents.take(rows))

    def counts(self) -> Counter[str]:
        """Of each type of span."""
        return Counter(span.label for spans in self.spans for span in spans)

    def answer(self, row: int, text: str) -> Any:
        record = self.record(row, text)
        return record if "label" in record else record["entities"]

    def record(self, row: int, text: str) -> dict[str, Any]:
        entities = [span.as_json(text) for span in self.spans[row]]
        return {"entities": entities, **self.intents.record(row, text)}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        spans = [tuple(map(Span.from_json, row["entities"])) for row in records]
        return cls(spans, Classes.from_records(records))

    def fingerprint_parts(self) -> Iterator[str]:
        yield from self.intents.fingerprint_parts()
        yield from (repr(list(map(tuple, own))) for own in self.spans)

    def schema(self) -> ColumnSchema:
        types = in_natural_order(self.counts())
        return self.intents.schema()._replace(task=self.task, span_types=types)

    def strata(self) -> Sequence[tuple[str, ...]]:
        return self.intents.labels

    def check(self, source: str) -> None:
        types = self.counts()
        if not types:
            raise RnnError(f"{source} has no span in any text. Check data.label.")
        if len(types) > MAX_SPAN_TYPES:
            raise RnnError(
                f"{source} has {len(types):,} types of span ({listing(types, 3)}); the limit is "
                f"{MAX_SPAN_TYPES}. Check data.label."
            )
        if not any(self.intents.labels):
            return
        if lacking := self.intents.labels.count(()):
            raise RnnError(
                f"{source}: some rows have an intent, and {lacking:,} have none. "
                "Give every row one, or remove them all."
            )
        self.intents.check(source)

    def tidied(self, settings: DataConfig, known: ColumnSchema) -> Self:
        entities = self._respelt(known)
        if len(entities.intents.names) != 1:
            return entities
        log.info("Every row has the same intent, so only the spans are learnt.")
        return self.without_intents(entities.spans)

    def conformed(self, source: str, known: ColumnSchema) -> Self:
        entities = self._respelt(known)
        return entities if known.classes else self.without_intents(entities.spans)

    def check_known(self, known: ColumnSchema, may_be_foreign: bool) -> None:
        self.intents.check_known(known, may_be_foreign)
        check_known(self.counts(), known.span_types, may_be_foreign)

    def unguarded(self, texts: Sequence[str]) -> tuple[list[str], Self]:
        plain_texts = []
        moved_spans = []
        for text, spans in zip(texts, self.spans, strict=True):
            is_guarded = text.startswith("'") and unguarded(text) == text[1:]
            is_in_a_span = bool(spans) and spans[0].start == 0
            cut = 1 if is_guarded and not is_in_a_span else 0
            plain_texts.append(text[cut:])
            moved_spans.append(tuple(Span(s.start - cut, s.end - cut, s.label) for s in spans))
        return plain_texts, replace(self, spans=moved_spans)

    def _respelt(self, known: ColumnSchema) -> Self:
        types = one_spelling_each(self.counts(), known.span_types)
        spans = [tuple(s._replace(label=types[s.label]) for s in own) for own in self.spans]
        return type(self)(spans, self.intents.respelt(known.classes))
