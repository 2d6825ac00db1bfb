"""Labelled spans in each row's text, and perhaps an intent for the whole of it."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import canonical_spellings, check_unseen_labels, natural_sorted
from rnn_cli.data.schema import KnownLabels
from rnn_cli.data.spans import Span, Spans
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError, format_list
from rnn_cli.tasks.classification.target import Classes

log = logging.getLogger(__name__)

MAX_SPAN_TYPES = 300


@dataclass(frozen=True)
class Entities(Target[tuple[Spans, tuple[str, ...]]]):
    task = "tagging"
    kind = "spans"
    has_offsets = True

    @classmethod
    def from_spans(cls, spans: list[Spans], intents: Classes | None = None) -> Self:
        return cls(list(zip(spans, intents.labels if intents else [()] * len(spans), strict=True)))

    @cached_property
    def spans(self) -> list[Spans]:
        return [spans for spans, _ in self.labels]

    @cached_property
    def intents(self) -> Classes:
        """The intent of each row, or none for any."""
        return Classes([intent for _, intent in self.labels])

    def counts(self) -> Counter[str]:
        """Count the spans of each type."""
        return Counter(span.label for spans in self.spans for span in spans)

    def get_label(self, row: int, text: str) -> Any:
        record = self.to_record(row, text)
        return record if "label" in record else record["entities"]

    def to_record(self, row: int, text: str) -> dict[str, Any]:
        entities = [span.as_json(text) for span in self.spans[row]]
        return {"entities": entities, **self.intents.to_record(row, text)}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        spans = [tuple(map(Span.from_json, row["entities"])) for row in records]
        return cls.from_spans(spans, Classes.from_records(records))

    def fingerprint_parts(self) -> Iterator[str]:
        yield from self.intents.fingerprint_parts()
        yield from (repr(list(map(tuple, text_spans))) for text_spans in self.spans)

    def label_set(self) -> KnownLabels:
        return self.intents.label_set()._replace(span_types=natural_sorted(self.counts()))

    def strata(self) -> Sequence[tuple[str, ...]]:
        return self.intents.labels

    def check(self, source: str) -> None:
        """Refuse data with no span, too many types, or an intent on only some rows."""
        types = self.counts()
        if not types:
            raise RnnError(f"{source} has no span in any text. Check data.label.")
        if len(types) > MAX_SPAN_TYPES:
            raise RnnError(
                f"{source} has {len(types):,} types of span ({format_list(types, 3)}); the limit "
                f"is {MAX_SPAN_TYPES}. Check data.label."
            )
        if not any(self.intents.labels):
            return
        if lacking := self.intents.labels.count(()):
            raise RnnError(
                f"{source}: some rows have an intent, and {lacking:,} have none. "
                "Give every row one, or remove them all."
            )
        self.intents.check(source)

    def normalize_labels(
        self, settings: DataConfig, label_set: KnownLabels = KnownLabels()
    ) -> Self:
        entities = self._unify_spellings(label_set)
        if len(entities.intents.names) != 1:
            return entities
        log.info("Every row has the same intent, so only the spans are trained on.")
        return self.from_spans(entities.spans)

    def align_labels(self, source: str, label_set: KnownLabels) -> Self:
        entities = self._unify_spellings(label_set)
        return entities if label_set.classes else self.from_spans(entities.spans)

    def check_unseen(self, label_set: KnownLabels, allow_unknown_labels: bool) -> None:
        self.intents.check_unseen(label_set, allow_unknown_labels)
        check_unseen_labels(self.counts(), label_set.span_types, allow_unknown_labels)

    def _unify_spellings(self, label_set: KnownLabels) -> Self:
        types = canonical_spellings(self.counts(), label_set.span_types)
        spans = [
            tuple(s._replace(label=types[s.label]) for s in text_spans) for text_spans in self.spans
        ]
        return self.from_spans(spans, self.intents.unify_spellings(label_set.classes))
