"""A class for each row, or any number of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import (
    FEW_ROWS_PER_CLASS,
    MAX_CLASSES,
    as_numeric_scale,
    canonical_spellings,
    check_unseen_labels,
    natural_sorted,
)
from rnn_cli.data.schema import KnownLabels
from rnn_cli.data.target import Target
from rnn_cli.errors import RnnError, format_list


@dataclass(frozen=True)
class Classes(Target[tuple[str, ...]]):
    multi_label: bool = False  # otherwise each row has exactly one

    task = "classification"
    kind = "class"

    @classmethod
    def from_labels(cls, labels: list[Any], multi_label: bool = False) -> Self:
        return cls(labels, multi_label)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.labels + other.labels, self.multi_label or other.multi_label)

    def counts(self) -> Counter[str]:
        return Counter(label for labels in self.labels for label in labels)

    @property
    def names(self) -> tuple[str, ...]:
        return natural_sorted(self.counts())

    def get_label(self, row: int, text: str) -> Any:
        return sorted(self.labels[row]) if self.multi_label else self.labels[row][0]

    def to_record(self, row: int, text: str) -> dict[str, Any]:
        labels = self.labels[row]
        if self.multi_label:
            return {"labels": list(labels)}
        return {"label": labels[0]} if labels else {}

    @classmethod
    def from_records(cls, records: Sequence[dict[str, Any]]) -> Self:
        labels = [
            (row["label"],) if "label" in row else tuple(row.get("labels", ())) for row in records
        ]
        return cls(labels, any("labels" in row for row in records))

    def fingerprint_parts(self) -> Iterator[str]:
        return map("\0".join, self.labels)

    def label_set(self) -> KnownLabels:
        return KnownLabels(self.names, self.multi_label)

    def strata(self) -> Sequence[tuple[str, ...]]:
        return self.labels

    def check(self, source: str) -> None:
        """Refuse too few classes, too many, or labels that never repeat."""
        counts = self.counts()
        if len(counts) < (1 if self.multi_label else 2):
            description = f"only one class, {format_list(counts)}" if counts else "no labels"
            raise RnnError(
                f"{source} has {description}. Add rows of another class, or check data.label."
            )
        advice = (
            "Check data.label, or data.label_separator if a cell holds several. If the model is "
            "to write them, set data.task=text_to_text."
        )
        if as_numeric_scale(counts):
            advice = (
                "To predict them as numbers on a scale, set data.task=regression, or to write them "
                "digit by digit, data.task=text_to_text."
            )
        if len(counts) > MAX_CLASSES:
            raise RnnError(
                f"{source} has {len(counts):,} different labels ({format_list(counts, 3)}); the "
                f"limit is {MAX_CLASSES:,}. {advice}"
            )
        if not self.multi_label and max(counts.values()) == 1:
            raise RnnError(f"{source}: no label occurs twice ({format_list(counts, 3)}). {advice}")

    def unify_spellings(self, preferred: Sequence[str] = ()) -> Self:
        """Give each class one spelling: the `preferred` one, or its commonest."""
        spelling = canonical_spellings(self.counts(), preferred)
        labels = [tuple(dict.fromkeys(spelling[label] for label in row)) for row in self.labels]
        return replace(self, labels=labels)

    def normalize_labels(
        self, settings: DataConfig, known_labels: KnownLabels = KnownLabels()
    ) -> Self:
        classes = self.unify_spellings(known_labels.classes)
        asked_for_several = settings.label_separator or settings.multi_label
        if classes.has_one_each and not asked_for_several:  # though they may have come in lists
            return replace(classes, multi_label=False)
        return classes

    def align_labels(self, source: str, known_labels: KnownLabels) -> Self:
        """Spell the labels as the model does, and refuse several if it predicts only one."""
        classes = self.unify_spellings(known_labels.classes)
        if not (known_labels.multi_label or classes.has_one_each):
            raise RnnError(
                f"{source} has rows with several labels or none, but the model predicts exactly "
                "one."
            )
        return replace(classes, multi_label=bool(known_labels.multi_label))

    def check_unseen(self, known_labels: KnownLabels, allow_unknown_labels: bool) -> None:
        check_unseen_labels(self.counts(), known_labels.classes, allow_unknown_labels)

    @property
    def has_one_each(self) -> bool:
        return all(len(labels) == 1 for labels in self.labels)

    @property
    def is_few_shot(self) -> bool:
        return len(self.labels) < FEW_ROWS_PER_CLASS * max(len(self.names), 1)
