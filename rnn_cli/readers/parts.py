"""Training, validation and test parts, known by their names."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from rnn_cli.data.examples import Dataset
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, listing

log = logging.getLogger(__name__)

Part = TypeVar("Part")
PARTS = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "验证", "验证集"), "validation"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


class NoLabelsError(RnnError):
    """As in a test part whose publisher keeps its labels secret."""


def join_parts(
    name: object,
    parts: Mapping[str, Part],
    read: Callable[[Part, ColumnSchema], Dataset],
    schema: ColumnSchema,
) -> Dataset:
    known = {PARTS[key.lower()]: part for key, part in parts.items() if key.lower() in PARTS}
    if "train" not in known:
        raise RnnError(f"{name} has the parts {listing(parts)}, but none called 'train'.")
    if unused := [key for key in parts if key.lower() not in PARTS]:
        log.info("%s: not reading %s.", name, listing(unused, 4))
    dataset = read(known.pop("train"), schema)
    for role, part in known.items():
        try:
            rows = read(part, dataset.schema).train
        except NoLabelsError:
            log.warning("%s: left out the %s part, which has no labels.", name, role)
            continue
        dataset = (
            replace(dataset, test=rows) if role == "test" else replace(dataset, validation=rows)
        )
    return dataset
