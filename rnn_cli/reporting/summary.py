"""What is shown of the data before a training, and again in its report."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn_cli.data.dataset_splits import DatasetInfo, DatasetSplits
from rnn_cli.data.leaks import find_leaks
from rnn_cli.errors import format_list, pluralize, set_option, shorten
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.formatter import ResultFormatter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSummary:
    dataset_info: DatasetInfo
    lines: list[tuple[str, str]]  # as `data_lines` gives them
    lengths: np.ndarray  # of each training text, in tokens
    lengths_description: str
    truncated_fraction: float  # of training texts, longer than `max_length`
    vocabulary: int
    oov_fraction: float  # of the validation texts' tokens, or without those the training texts'
    warnings: list[str]

    def log_warnings(self) -> None:
        for warning in self.warnings:
            log.warning("%s", warning)


def data_lines(splits: DatasetSplits, formatter: ResultFormatter) -> list[tuple[str, str]]:
    """Return titled lines that describe the data: its sizes, split, inputs and labels."""
    info = splits.dataset_info
    schema = info.schema
    if not (len(splits.labelled) or splits.test):
        return [
            ("Data", f"{info.name}: no labelled rows"),
            *formatter.describe_labels(splits.labelled),
        ]
    lines = [("Data", f"{info.name}: {info.sizes}")]
    if info.split:
        lines.append(("Split", info.split))
    inputs = [f"{name!r} (second text)" for name in schema.names("pair")]
    inputs += [
        f"{column.name!r} ({' in '.join(filter(None, (column.kind, column.unit)))})"
        for column in schema.with_role("input")
    ]
    if inputs:
        lines.append(("Inputs", f"the text, {', '.join(inputs)}"))
    if unused := schema.names("unused"):
        line = format_list(unused, 20)
        if not schema.with_role("input") and splits.rows.target.kind in ("class", "number"):
            line += (
                f". Any that new texts will have too may help: {set_option('data.columns', 'all')}"
            )
        lines.append(("Unused", line))
    return lines + formatter.describe_labels(splits.labelled)


def row_warnings(splits: DatasetSplits, task: Task) -> list[str]:
    """Return the warnings about leaking columns, odd labels and duplicates."""
    rows = splits.labelled
    return [
        *(
            f"{leak}. If it is only known afterwards, leave it out of data.columns."
            for leak in find_leaks(splits).values()
        ),
        *task.formatter.label_warnings(rows),
        *_duplicate_warnings(splits),
    ]


def _duplicate_warnings(splits: DatasetSplits) -> Iterator[str]:
    """Yield warnings about conflicting duplicates, and held-out rows that training has too."""
    texts = (splits.labelled.texts[rows[0]] for rows in splits.labelled.find_conflicts())
    if splits.rows.target.kind != "text" and (conflicts := list(filter(None, texts))):
        yield (
            f"Duplicates with conflicting labels: {pluralize(len(conflicts), 'text')}, "
            f"such as {shorten(conflicts[0], 40)!r}."
        )
    others = (
        ("test", splits.test, splits.labelled),
        ("validation", splits.validation, splits.train),
    )
    for name, rows, train_rows in others:
        if not rows:
            continue
        is_seen = np.isin(rows.unit_hashes, train_rows.unit_hashes)
        if shared := int(is_seen.sum()):
            noun = f"{name} {rows.target.unit_noun}"
            yield (
                f"Also in the training data: {pluralize(shared, noun)} "
                f"({is_seen.mean():.1%}), which may flatter the score."
            )
