"""Rows as a run keeps them: JSON Lines, which `rnn train --data` reads too."""

import json
from pathlib import Path

from rnn_cli.data.examples import Examples
from rnn_cli.system.storage import write_text


def write_rows(path: Path, rows: Examples) -> None:
    records = rows.to_records()
    for record, info in zip(records, rows.info, strict=True):
        for key in ("group", "time"):
            if getattr(info, key) is not None:
                record[key] = getattr(info, key)
    lines = (json.dumps(record, ensure_ascii=False) for record in records)
    write_text(path, "\n".join(lines) + "\n")


def read_rows(path: Path) -> Examples:
    return Examples.from_records([json.loads(line) for line in path.read_bytes().splitlines()])
