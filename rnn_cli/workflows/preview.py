"""`rnn preview`: the rows as `rnn train` would read and split them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnn_cli.config.loading import ConfigSource
from rnn_cli.data.corpus import PART_NAMES, Corpus
from rnn_cli.data.splitting import TEST
from rnn_cli.reporting.summary import row_warnings
from rnn_cli.tasks import Task, setup_for
from rnn_cli.workflows.configuring import Sources, read_and_choose

ROWS_SHOWN = 8


@dataclass(frozen=True)
class Preview:
    task: Task
    corpus: Corpus
    paths: list[str]  # that were read
    rows: list[dict[str, Any]]  # each with its part, in the files' order

    def as_json(self) -> dict[str, Any]:
        record = self.corpus.record
        count = min(ROWS_SHOWN, len(self.rows))
        text, label = record.columns or (None, None)
        kinds = {column["name"]: column["kind"] for column in record.side_columns}
        return {
            "task": self.task.name,
            "data": {key: getattr(record, key) for key in ("name", *PART_NAMES, "left_out")},
            "split": record.split,
            "columns": {"text": text, "label": label, **record.other_columns, "inputs": kinds},
            "warnings": row_warnings(self.corpus, self.task),
            "rows": [self.rows[number * len(self.rows) // count] for number in range(count)],
        }


def preview(config: ConfigSource | None, data: Sources, overrides: Mapping[str, Any]) -> Preview:
    _, settings, corpus = read_and_choose(config, data, overrides)
    setup = setup_for(settings)
    setup.check(settings)
    task = setup.task_for(corpus.with_descriptions)
    return Preview(task, corpus, settings.data.paths, _in_file_order(corpus))


def _in_file_order(corpus: Corpus) -> list[dict[str, Any]]:
    rows = corpus.labelled + corpus.test if corpus.test else corpus.labelled
    parts = corpus.row_parts()[:, 1]
    places = np.arange(len(rows))
    if not corpus.record.test_fingerprint:  # so the test rows stood among the others
        places[parts != TEST] = np.delete(np.arange(len(rows)), corpus.record.held_out)
        places[parts == TEST] = corpus.record.held_out
    records = rows.to_records()
    return [
        {"text": rows.texts[row], "part": PART_NAMES[parts[row]]} | records[row]
        for row in np.argsort(places).tolist()
    ]
