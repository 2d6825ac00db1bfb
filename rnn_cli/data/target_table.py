"""The rows of several targets, lined up. Each target's own rows are those that have its label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnn_cli.data.examples import Examples, RowInfo
from rnn_cli.data.inputs import Cell, Inputs

BLANK_CELL = Cell("", None, is_blank=True)


@dataclass(frozen=True)
class TargetTable:
    inputs: Inputs  # with every column that any target reads
    info: list[RowInfo]
    examples: Mapping[str, Examples]
    row_ids: Mapping[str, np.ndarray]  # where each of a target's examples is in this table

    @classmethod
    def align(cls, examples: Mapping[str, Examples]) -> Self:
        """Line up the examples of each target, by where they came from or else by their texts."""
        has_origins = all(info.origin for rows in examples.values() for info in rows.info)
        index_of: dict[Any, int] = {}
        cells: list[dict[str, Any]] = []
        info: list[RowInfo] = []
        row_ids = {}
        for target in sorted(examples, key=lambda target: -len(examples[target])):
            rows = examples[target]
            keys = _row_keys(rows, has_origins)
            groups = (len(info) + rows.split_groups).tolist()
            for key, row, row_info, group in zip(
                keys, rows.inputs.rows(), rows.info, groups, strict=True
            ):
                if key in index_of:
                    cells[index_of[key]] |= row
                else:
                    index_of[key] = len(cells)
                    cells.append(row)
                    info.append(row_info._replace(split_group=group))
            row_ids[target] = np.array([index_of[key] for key in keys], int)
        columns = {key: None for rows in examples.values() for key in rows.inputs.columns}
        inputs = Inputs({key: [row.get(key, BLANK_CELL) for row in cells] for key in columns})
        return cls(inputs, info, examples, row_ids)

    def __len__(self) -> int:
        return len(self.info)

    def labels(self, target: str) -> list[str | None]:
        """Return a target's label in each row as a string, or None where it is blank."""
        labels: list[str | None] = [None] * len(self)
        for row, row_id in enumerate(self.row_ids[target].tolist()):
            labels[row_id] = str(self.examples[target].get_label(row))
        return labels

    def is_ruled_out(self, rules: Mapping[str, Sequence[str]]) -> np.ndarray:
        """Return which rows have one of the listed labels of any of these targets."""
        is_ruled_out = np.zeros(len(self), bool)
        for target, listed in rules.items():
            is_ruled_out |= np.array([label in listed for label in self.labels(target)], bool)
        return is_ruled_out


def _row_keys(rows: Examples, has_origins: bool) -> list[tuple[Any, int]]:
    """Return what identifies each row, and how many rows before it have the same."""
    origins = [info.origin if has_origins else None for info in rows.info]
    copies: Counter[Any] = Counter()
    keys = []
    for key in zip(origins, rows.text_hashes.tolist(), strict=True):
        keys.append((key, copies[key]))
        copies[key] += 1
    return keys
