"""`data.label: [a, b]`: read each target's labels, and give all targets one split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rnn_cli.config.loading import ConfigSource
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples, Origin
from rnn_cli.data.splitting import split_dataset
from rnn_cli.errors import RnnError
from rnn_cli.readers.advice import muted_logging, read_with_checked_suggestions
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.names import as_name_list
from rnn_cli.readers.reading import read_sources
from rnn_cli.readers.sources import find_target_columns
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.workflows.configuring import Sources, config_for_data, reading_config


def load_targets(
    source: ConfigSource | None, data: Sources, overrides: Mapping[str, Any] | None
) -> dict[str, tuple[str, Config, DatasetSplits]]:
    """Return what `load_config_and_data` would for each target, or {} if there is only one."""
    overrides = {**(overrides or {}), **data.as_settings()}
    settings = reading_config(source, overrides).data
    if not as_name_list(settings.label)[1:]:
        return {}
    reading = ReadContext(settings, TASK_FACTORIES, tables={})
    names = find_target_columns(data.in_memory().get("source", settings.source), reading)
    if not names:
        return {}
    if settings.classes:
        raise RnnError("--classes names the classes of one target. Train the others apart.")

    def read_target(name: str) -> Dataset:
        def read(trial: DataConfig, max_rows: int | None) -> Dataset:
            others = [other for other in names if other != name]
            context = replace(reading, settings=trial, max_rows=max_rows, other_targets=others)
            return read_sources(context, data.in_memory())

        return read_with_checked_suggestions(read, settings.model_copy(update={"label": name}))

    datasets = {name: read_target(name) for name in names}
    split_of = _shared_split(datasets, settings)
    shared = {f"data.{key}": getattr(settings, key) for key in ("validation_split", "test_split")}
    targets = {}
    for name, dataset in datasets.items():
        split_ids = [split_of[info.origin] for info in dataset.train.info]
        splits = split_dataset(dataset, settings, split_ids)
        target_overrides = overrides | shared | {"data.label": name}
        targets[name] = config_for_data(source, data, target_overrides, splits)
    return targets


def _shared_split(datasets: Mapping[str, Dataset], settings: DataConfig) -> dict[Any, int]:
    """Split the rows that have any label, once, and return each one's split by its origin."""
    base, *others = sorted(datasets.values(), key=lambda each: -len(each.schema.names("group")))
    rows = base.train
    strata: dict[Any, tuple[str, ...]] = {}
    for index, dataset in enumerate((base, *others)):
        train = dataset.train
        new = [row for row, info in enumerate(train.info) if index and info.origin not in strata]
        inputs = rows.inputs + train.inputs.take(new)
        rows = Examples(inputs, rows.target, rows.info + [train.info[row] for row in new])
        for info, names in zip(train.info, train.target.strata(), strict=True):
            labels = (f"{index} {name}" for name in names or [""])
            strata[info.origin] = (*strata.get(info.origin, ()), *labels)
    target = TASK_FACTORIES["classification"].target.from_labels(
        [strata[info.origin] for info in rows.info], True
    )
    order = sorted(range(len(rows)), key=lambda row: rows.info[row].origin or Origin("", 0))
    rows = replace(rows, target=target).take(order)
    # A split that the data brings is not drawn.
    given = {f"{split}_split": 0 for split in ("validation", "test") if getattr(base, split)}
    with muted_logging():
        joined = Dataset(base.name, rows, base.schema)
        splits = split_dataset(joined, settings.model_copy(update={**given, "columns": ()}))
    origins = (info.origin for info in splits.rows.info)
    return dict(zip(origins, splits.split_ids.tolist(), strict=True))
