"""What is shown of the data before a training, and again in its report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn_cli.data.corpus import PART_NAMES, Corpus, DataRecord
from rnn_cli.errors import counted, listing, shorten
from rnn_cli.tasks.display import Display


@dataclass(frozen=True)
class DataSummary:
    record: DataRecord
    lines: list[tuple[str, str]]  # as `data_lines` gives them
    median_length: int
    longest: int
    lengths: np.ndarray  # of each training text, in tokens
    cut_share: float  # of training texts, longer than `max_length`
    vocabulary: int
    unknown_share: float  # of the validation texts' tokens, or without those the training texts'
    warnings: list[str]


def data_lines(corpus: Corpus, display: Display) -> list[tuple[str, str]]:
    """Each has a word for its title."""
    record = corpus.record
    counts = ", ".join(f"{getattr(record, part):,} {part}" for part in PART_NAMES)
    if not (len(corpus.labelled) or corpus.test):
        return [
            ("Data", f"{record.name}: no labelled rows"),
            *display.describe_labels(corpus.labelled),
        ]
    lines = [("Data", f"{record.name}: {counts}")]
    if record.split:
        lines.append(("Split", record.split))
    if unused := record.other_columns.get("unused"):
        lines.append(("Unused", listing(unused, 20)))
    return lines + display.describe_labels(corpus.labelled)


def row_warnings(corpus: Corpus, display: Display) -> list[str]:
    return [*display.label_warnings(corpus.labelled), *_duplicate_warnings(corpus)]


def _duplicate_warnings(corpus: Corpus) -> Iterator[str]:
    texts = (corpus.labelled.texts[rows[0]] for rows in corpus.labelled.conflicts())
    if conflicts := list(filter(None, texts)):
        yield (
            f"Duplicates with conflicting labels: {counted(len(conflicts), 'text')}, "
            f"such as {shorten(conflicts[0], 40)!r}."
        )
    others = (
        ("test", corpus.test, corpus.labelled),
        ("validation", corpus.validation, corpus.train),
    )
    for name, rows, learnt in others:
        if rows and (shared := int(np.isin(rows.hashes, learnt.hashes).sum())):
            yield (
                f"Also in the training data: {counted(shared, f'{name} text')} "
                f"({shared / len(rows):.1%}), which may flatter the score."
            )
