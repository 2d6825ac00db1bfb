"""`data.label: [a, b]`: a run for each target, in one folder and on one split."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rnn_cli.config.loading import ConfigSource
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples, Origin
from rnn_cli.data.splitting import split_dataset
from rnn_cli.errors import RnnError
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.advice import muted_logging, read_with_checked_suggestions
from rnn_cli.readers.context import ReadContext, SeveralTargets
from rnn_cli.readers.reading import read_sources
from rnn_cli.runs.folder import find_runs, folder_names, new_run, run_folders
from rnn_cli.runs.run import TARGETS, read_json
from rnn_cli.system.storage import locked, write_json
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.training.progress import Progress
from rnn_cli.workflows import links, train
from rnn_cli.workflows.configuring import Sources, config_for_data, reading_config
from rnn_cli.workflows.request_types import build_request

log = logging.getLogger(__name__)

Chosen = tuple[str, Config, DatasetSplits]  # as `load_config_and_data` gives


def read_each(
    source: ConfigSource | None,
    data: Sources,
    overrides: Mapping[str, Any] | None,
    found: SeveralTargets,
) -> dict[str, Chosen]:
    overrides = {**(overrides or {}), **data.as_settings()}
    settings = reading_config(source, overrides).data
    if settings.classes:
        raise RnnError("--classes names the classes of one target. Train the others apart.")

    def read(name: str) -> Dataset:
        def with_settings(own: DataConfig, most_rows: int | None) -> Dataset:
            others = [other for other in found.names if other != name]
            reading = ReadContext(own, TASK_FACTORIES, None, None, most_rows, found.tables, others)
            return read_sources(reading, data.in_memory())

        return read_with_checked_suggestions(
            with_settings, settings.model_copy(update={"label": name})
        )

    datasets = {name: read(name) for name in found.names}
    parts = _shared_parts(datasets, settings)
    chosen = {}
    for name, dataset in datasets.items():
        splits = split_dataset(
            dataset, settings, [parts[info.origin] for info in dataset.train.info]
        )
        own = {f"data.{key}": getattr(settings, key) for key in ("validation_split", "test_split")}
        chosen[name] = config_for_data(source, data, overrides | own | {"data.label": name}, splits)
    return chosen


def _shared_parts(datasets: Mapping[str, Dataset], settings: DataConfig) -> dict[Any, int]:
    """By each row's origin. The split is made once, of the rows that have any label."""
    base, *others = sorted(datasets.values(), key=lambda own: -len(own.schema.names("group")))
    rows = base.train
    strata: dict[Any, tuple[str, ...]] = {}
    for number, dataset in enumerate((base, *others)):
        own = dataset.train
        new = [row for row, info in enumerate(own.info) if number and info.origin not in strata]
        inputs = rows.inputs + own.inputs.take(new)
        rows = Examples(inputs, rows.target, rows.info + [own.info[row] for row in new])
        for info, names in zip(own.info, own.target.strata(), strict=True):
            strata[info.origin] = (
                *strata.get(info.origin, ()),
                *(f"{number} {n}" for n in names or [""]),
            )
    target = TASK_FACTORIES["classification"].target.from_labels(
        [strata[info.origin] for info in rows.info], True
    )
    order = sorted(range(len(rows)), key=lambda row: rows.info[row].origin or Origin("", 0))
    rows = replace(rows, target=target).take(order)
    # A split that the data brings is not drawn.
    given = {f"{part}_split": 0 for part in ("validation", "test") if getattr(base, part)}
    with muted_logging():
        joined = Dataset(base.name, rows, base.schema)
        splits = split_dataset(joined, settings.model_copy(update={**given, "columns": ()}))
    return dict(
        zip((info.origin for info in splits.rows.info), splits.split_ids.tolist(), strict=True)
    )


def _columns(splits_by_target: Mapping[str, DatasetSplits]) -> dict[str, list[str | None]]:
    """Each target's label in every row that any of them learns or validates on."""
    labels = {}
    for name, splits in splits_by_target.items():
        rows = splits.labelled
        keys = zip((info.origin for info in rows.info), rows.text_hashes.tolist(), strict=True)
        labels[name] = {key: str(rows.get_label(row)) for row, key in enumerate(keys)}
    keys_of_all = list({key: None for own in labels.values() for key in own})
    return {name: list(map(own.get, keys_of_all)) for name, own in labels.items()}


def start(
    chosen: Mapping[str, Chosen],
    out: str | os.PathLike[str] | None,
    progress: Progress,
    callbacks: Sequence[Any],
) -> train.Result:
    requests = {name: build_request(*own) for name, own in chosen.items()}
    splits_by_target = {name: request.splits for name, request in requests.items()}
    columns = _columns(splits_by_target)
    known = {name: splits.dataset_info.schema.labels for name, splits in splits_by_target.items()}
    classes = [name for name, own in known.items() if own.classes and not own.multi_label]
    agreement = links.agreement_of(columns, classes)
    findings = list(links.in_words(agreement, columns))

    folders = folder_names(list(requests))
    first = next(iter(requests.values()))
    with new_run(None if out is None else Path(out), first.name) as folder, ExitStack() as locks:
        runs = {}
        for name, request in requests.items():  # all of them first, so that `--resume` finds them
            (folder / folders[name]).mkdir()
            locks.enter_context(locked(folder / folders[name]))
            runs[name] = request.begin(folder / folders[name])
        document = {"targets": folders, "agreement": asdict(agreement), "findings": findings}
        write_json(folder / TARGETS, document)
        for name, run in runs.items():
            log.info("Target %r", name)
            train.train_and_save(run, requests[name], progress, callbacks)
    return _result(folder, splits_by_target)


def resume(folder: Path, progress: Progress, callbacks: Sequence[Any]) -> train.Result:
    for path in run_folders(folder):
        train.resume(path, progress, callbacks)
    return _result(
        folder, {name: run.load_splits() for name, run in find_runs([folder]).runs.items()}
    )


def _result(folder: Path, splits_by_target: Mapping[str, DatasetSplits]) -> train.Result:
    """Score the joint predictions on the test rows."""
    runs, agreement = find_runs([folder])
    results = {name: train.load_result(run) for name, run in runs.items()}
    several = MultiTargetPredictor(
        {name: SavedPredictor(run) for name, run in runs.items()}, agreement
    )
    tests = {name: splits.test for name, splits in splits_by_target.items() if splits.test}
    decoded = {name: several.agreed_answers(name, rows.inputs) for name, rows in tests.items()}
    for name, rows in tests.items():
        results[name]["test"] = several.targets[name].task.score(rows, decoded[name])
    return {
        "run": str(folder),
        "targets": results,
        "all_right": several.all_right(tests, decoded),
        "findings": read_json(folder / TARGETS)["findings"],
    }
