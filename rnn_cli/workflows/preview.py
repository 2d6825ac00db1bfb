"""`rnn preview`: the rows as `rnn train` would read and split them."""

from dataclasses import asdict, dataclass
from typing import Any

from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.ledger import PART_NAMES
from rnn_cli.reporting.summary import row_warnings
from rnn_cli.tasks import setup_for
from rnn_cli.tasks.base import Task

ROWS_SHOWN = 8


@dataclass(frozen=True)
class Preview:
    task: Task
    corpus: Corpus
    paths: list[str]  # that were read
    rows: list[dict[str, Any]]  # each with its part, in the files' order

    def as_json(self) -> dict[str, Any]:
        record = self.corpus.record
        schema = record.schema
        count = min(ROWS_SHOWN, len(self.rows))
        columns: dict[str, Any] = {}
        for role in ("text", "label", "group", "time", "part", "pair"):
            names = schema.names(role)
            columns[role] = names if names[1:] else next(iter(names), None)
        columns["unused"] = schema.names("unused")
        columns["inputs"] = {column.name: column.kind for column in schema.with_role("input")}
        return {
            "task": self.task.name,
            "data": {key: getattr(record, key) for key in ("name", *PART_NAMES, "left_out")},
            "split": record.split,
            "columns": columns,
            "dialect": asdict(record.dialect),
            "schema": schema.as_json(),
            "warnings": row_warnings(self.corpus, self.task),
            "rows": [self.rows[number * len(self.rows) // count] for number in range(count)],
        }


def preview(name: str, settings: Config, corpus: Corpus) -> Preview:
    """Of what `read_and_choose` gives."""
    setup = setup_for(settings)
    setup.check(settings)
    records = zip(corpus.rows.to_records(), corpus.parts.tolist(), strict=True)
    rows = [{"text": row["text"], "part": PART_NAMES[part]} | row for row, part in records]
    return Preview(setup.task_for(corpus.with_descriptions), corpus, settings.data.paths, rows)
