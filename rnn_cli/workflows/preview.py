"""`rnn preview`: the rows as `rnn train` would read and split them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from operator import or_
from typing import Any

from rnn_cli.config.schema import Config
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.provenance import SPLIT_NAMES
from rnn_cli.data.target_table import TargetTable
from rnn_cli.reporting.summary import row_warnings
from rnn_cli.tasks import task_factory
from rnn_cli.tasks.base import Task

ROWS_SHOWN = 8


@dataclass(frozen=True)
class Preview:
    task: Task
    splits: DatasetSplits
    paths: list[str]  # that were read
    rows: list[dict[str, Any]]  # each with its split, in the files' order

    def as_json(self) -> dict[str, Any]:
        """Return what `rnn preview --json` prints."""
        info = self.splits.dataset_info
        schema = info.schema
        count = min(ROWS_SHOWN, len(self.rows))
        columns: dict[str, Any] = {}
        for role in ("text", "label", "group", "time", "part", "pair"):
            names = schema.names(role)
            columns[role] = names if names[1:] else next(iter(names), None)
        columns["unused"] = schema.names("unused")
        columns["inputs"] = {column.name: column.kind for column in schema.with_role("input")}
        return {
            "task": self.task.name,
            "data": {key: getattr(info, key) for key in ("name", *SPLIT_NAMES, "left_out")},
            "split": info.split,
            "columns": columns,
            "dialect": asdict(info.dialect),
            "schema": schema.as_json(),
            "warnings": row_warnings(self.splits, self.task),
            "rows": [self.rows[number * len(self.rows) // count] for number in range(count)],
        }


def preview(name: str, settings: Config, splits: DatasetSplits) -> Preview:
    """Check the config, and list the rows with their splits, without training."""
    factory = task_factory(settings)
    factory.check(settings)
    records = zip(splits.rows.to_records(), splits.split_ids.tolist(), strict=True)
    rows = [{"text": row["text"], "part": SPLIT_NAMES[split_id]} | row for row, split_id in records]
    return Preview(factory.build_task(splits.with_descriptions), splits, settings.data.paths, rows)


def rows_of_all(previews: Mapping[str, Preview]) -> list[dict[str, Any]]:
    """List the rows of several targets, with a key for each target's label."""
    table = TargetTable.align({name: each.splits.rows for name, each in previews.items()})
    rows = list(table.inputs.as_portable().rows())
    labels = [dict.fromkeys(previews) for _ in rows]
    for name, each in previews.items():
        for index, row_id in enumerate(table.row_ids[name].tolist()):
            rows[row_id]["part"] = each.rows[index]["part"]
            labels[row_id][name] = each.splits.rows.get_label(index)
    return list(map(or_, rows, labels))
