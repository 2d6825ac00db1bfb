"""Labelled texts, as a source gave them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rnn_cli.storage import digest


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[tuple[str, ...]]  # exactly one each, unless `multi_label`
    multi_label: bool = False

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        texts, labels = [self.texts[row] for row in rows], [self.labels[row] for row in rows]
        return replace(self, texts=texts, labels=labels)

    def fingerprint(self) -> str:
        return digest([*self.texts, *("\0".join(labels) for labels in self.labels)])


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Examples
    test: Examples | None = None
    note: str | None = None  # to be shown beside any score on `test`
    columns: tuple[str, ...] = ()  # of a table: its text column, then its label column
