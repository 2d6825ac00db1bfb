"""The rows that a run holds itself, for want of a file. `rnn train --data` reads them too."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnn_cli.data.examples import Examples, RowInfo
from rnn_cli.data.schema import Dialect, Schema
from rnn_cli.data.target import Target
from rnn_cli.readers.applying import parse_inputs
from rnn_cli.system.storage import write_text

STORED_ROWS = "rows.jsonl"
STORED_TEST_ROWS = "test-rows.jsonl"


def group_keys(count: int) -> list[str]:
    return ["group", *(f"group_{number}" for number in range(2, count + 1))][:count]


def write_rows(path: Path, rows: Examples) -> None:
    """Write rows as JSON Lines, with their group ids and time."""
    records = rows.to_records()
    for record, info in zip(records, rows.info, strict=True):
        extras = [*zip(group_keys(len(info.groups)), info.groups, strict=True), ("time", info.time)]
        record |= {key: value for key, value in extras if value is not None}
    write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


def read_records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def examples_from_records(
    records: Sequence[dict[str, Any]], target: type[Target], schema: Schema, dialect: Dialect
) -> Examples:
    inputs = parse_inputs(records, dialect, schema.by_keys())
    groups = group_keys(len(schema.names("group")))
    info = [RowInfo(groups=tuple(map(row.get, groups)), time=row.get("time")) for row in records]
    return Examples(inputs, target.from_records(records), info)
