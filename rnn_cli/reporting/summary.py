"""What is shown of the data before a training, and again in its report."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn_cli.data.corpus import Corpus, DataRecord
from rnn_cli.data.leaks import leaks_in
from rnn_cli.errors import counted, listing, set_option, shorten
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.display import Display

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSummary:
    record: DataRecord
    lines: list[tuple[str, str]]  # as `data_lines` gives them
    lengths: np.ndarray  # of each training text, in tokens
    lengths_in_words: str
    cut_share: float  # of training texts, longer than `max_length`
    vocabulary: int
    unknown_share: float  # of the validation texts' tokens, or without those the training texts'
    warnings: list[str]

    def log_warnings(self) -> None:
        for warning in self.warnings:
            log.warning("%s", warning)


def data_lines(corpus: Corpus, display: Display) -> list[tuple[str, str]]:
    """Each has a word for its title."""
    record = corpus.record
    schema = record.schema
    if not (len(corpus.labelled) or corpus.test):
        return [
            ("Data", f"{record.name}: no labelled rows"),
            *display.describe_labels(corpus.labelled),
        ]
    lines = [("Data", f"{record.name}: {record.sizes}")]
    if record.split:
        lines.append(("Split", record.split))
    inputs = [f"{name!r} (second text)" for name in schema.names("pair")]
    inputs += [
        f"{column.name!r} ({' in '.join(filter(None, (column.kind, column.unit)))})"
        for column in schema.with_role("input")
    ]
    if inputs:
        lines.append(("Inputs", f"the text, {', '.join(inputs)}"))
    if unused := schema.names("unused"):
        line = listing(unused, 20)
        if not schema.with_role("input") and corpus.rows.target.kind in ("class", "number"):
            line += (
                f". Any that new texts will have too may help: {set_option('data.columns', 'all')}"
            )
        lines.append(("Unused", line))
    return lines + display.describe_labels(corpus.labelled)


def row_warnings(corpus: Corpus, task: Task) -> list[str]:
    rows = corpus.labelled
    return [
        *(
            f"{leak}. If it is only known afterwards, leave it out of data.columns."
            for leak in leaks_in(corpus).values()
        ),
        *task.display.label_warnings(rows),
        *_duplicate_warnings(corpus),
    ]


def _duplicate_warnings(corpus: Corpus) -> Iterator[str]:
    texts = (corpus.labelled.texts[rows[0]] for rows in corpus.labelled.conflicts())
    if corpus.rows.target.kind != "text" and (conflicts := list(filter(None, texts))):
        yield (
            f"Duplicates with conflicting labels: {counted(len(conflicts), 'text')}, "
            f"such as {shorten(conflicts[0], 40)!r}."
        )
    others = (
        ("test", corpus.test, corpus.labelled),
        ("validation", corpus.validation, corpus.train),
    )
    for name, rows, learnt in others:
        if not rows:
            continue
        is_learnt = np.isin(rows.part_hashes, learnt.part_hashes)
        if shared := int(is_learnt.sum()):
            noun = f"{name} {rows.target.part_noun}"
            yield (
                f"Also in the training data: {counted(shared, noun)} "
                f"({is_learnt.mean():.1%}), which may flatter the score."
            )
