"""What rows are labelled with. Each kind of label has a `Target` of its own."""

from collections.abc import Sequence
from typing import Any

from rnn_cli.data.targets.base import ColumnSchema, Target
from rnn_cli.data.targets.classes import Classes
from rnn_cli.data.targets.entities import Entities
from rnn_cli.data.targets.numbers import Numbers
from rnn_cli.data.targets.running_text import RunningText

__all__ = [
    "Classes",
    "ColumnSchema",
    "Entities",
    "Numbers",
    "RunningText",
    "Target",
    "target_of_records",
]

# By the key that marks each kind in a line of JSON. An entity's row may have a "label" too.
KINDS: dict[str, type[Target]] = {"value": Numbers, "entities": Entities, "running": RunningText}


def target_of_records(records: Sequence[dict[str, Any]]) -> Target:
    kind = next((kind for key, kind in KINDS.items() if records and key in records[0]), Classes)
    return kind.from_records(records)
