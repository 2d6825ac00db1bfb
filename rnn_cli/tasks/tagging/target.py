"""Labelled spans in each row's text, and perhaps an intent for the whole of it."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import check_known, in_natural_order, one_spelling_each
from rnn_cli.data.schema import KnownLabels
from rnn_cli.data.spans import Span, Spans
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError, listing
from rnn_cli.tasks.classification.target import Classes

log = logging.getLogger(__name__)

MAX_SPAN_TYPES = 300


@dataclass(frozen=True)
class Entities(Target[tuple[Spans, tuple[str, ...]]]):
    task = "tagging"
    kind = "spans"
    points_into_text = True

    @classmethod
    def joining(cls, spans: list[Spans], intents: Classes | None = None) -> Self:
        return cls(list(zip(spans, intents.labels if intents else [()] * len(spans), strict=True)))

    @cached_property
    def spans(self) -> list[Spans]:
        return [spans for spans, _ in self.labels]

    @cached_property
    def intents(self) -> Classes:
        """One for each row, or none for any."""
        return Classes([intent for _, intent in self.labels])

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
        return cls.joining(spans, Classes.from_records(records))

    def fingerprint_parts(self) -> Iterator[str]:
        yield from self.intents.fingerprint_parts()
        yield from (repr(list(map(tuple, own))) for own in self.spans)

    def known(self) -> KnownLabels:
        return self.intents.known()._replace(span_types=in_natural_order(self.counts()))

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

    def tidied(self, settings: DataConfig, known: KnownLabels = KnownLabels()) -> Self:
        entities = self._respelt(known)
        if len(entities.intents.names) != 1:
            return entities
        log.info("Every row has the same intent, so only the spans are learnt.")
        return self.joining(entities.spans)

    def conformed(self, source: str, known: KnownLabels) -> Self:
        entities = self._respelt(known)
        return entities if known.classes else self.joining(entities.spans)

    def check_known(self, known: KnownLabels, may_be_foreign: bool) -> None:
        self.intents.check_known(known, may_be_foreign)
        check_known(self.counts(), known.span_types, may_be_foreign)

    def _respelt(self, known: KnownLabels) -> Self:
        types = one_spelling_each(self.counts(), known.span_types)
        spans = [tuple(s._replace(label=types[s.label]) for s in own) for own in self.spans]
        return self.joining(spans, self.intents.respelt(known.classes))
