"""`--from` for a folder of targets: update each run, and keep them all on one split."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.provenance import TEST
from rnn_cli.errors import RnnError
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.multi_target_evaluation import predict_targets
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.readers.advice import muted_logging
from rnn_cli.reporting.comparison import Compared, paired_tests
from rnn_cli.runs.folder import find_runs
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.request import TrainRequest, reusable_encoder
from rnn_cli.workflows.request_types import build_request
from rnn_cli.workflows.update import check_for_changes, merge_new_rows, read_update, seen_hashes


def update_requests(
    earlier: MultiTargetPredictor, sources: Sources, overrides: Mapping[str, Any] | None
) -> dict[str, TrainRequest]:
    """Build the request that retrains each target on its own rows and the new ones."""
    if "data.label" in (overrides or {}):
        raise RnnError("--from keeps the folder's targets, so the new rows need those columns.")
    updates = {
        name: read_update(model, sources, {**(overrides or {}), "data.label": name}, True)
        for name, model in earlier.targets.items()
    }
    check_for_changes([(earlier.targets[name], *update[1:]) for name, update in updates.items()])
    seen = reduce(np.union1d, map(seen_hashes, earlier.runs))
    shared: dict[int, int] = {}
    for config, old, _ in updates.values():
        if not config.data.time:  # or else the splits move on
            shared |= _split_by_hash(old)
    requests = {}
    # The target with the most rows draws the split of the new ones.
    for name in sorted(updates, key=lambda name: -len(updates[name][2].all_rows)):
        config, old, new = updates[name]
        splits = merge_new_rows(old, new, config.data, seen, shared)
        shared |= _split_by_hash(splits)
        encoder = reusable_encoder(earlier.targets[name], config)
        requests[name] = build_request("update", config, splits, encoder)
    return {name: requests[name] for name in updates}


def _split_by_hash(splits: DatasetSplits) -> dict[int, int]:
    return dict(zip(splits.rows.text_hashes.tolist(), splits.split_ids.tolist(), strict=True))


def add_comparison(earlier: MultiTargetPredictor, result: dict[str, Any]) -> dict[str, Any]:
    """Add to each target a paired test against the earlier folder."""
    later = MultiTargetPredictor.from_runs(find_runs([Path(result["run"])]), SavedPredictor)
    tests = {}
    for name, model in later.targets.items():
        with muted_logging():
            splits = model.run.load_splits()
        rows = splits.rows.where(splits.split_ids == TEST)
        if model.run.config.data.time:
            tests[name] = rows.where(~earlier.targets[name].run.was_trained_on(rows.inputs))
        else:
            tests[name] = rows.take(range(model.run.data.inherited_test))
    scored = [
        (each, predict_targets(each, tests)) for each in (earlier, later) if all(tests.values())
    ]
    for name, target_result in result["targets"].items():
        pair = [Compared(each.predictors[name], *targets[name][:2]) for each, targets in scored]
        target_result["from"] = str(earlier.targets[name].run.path)
        target_result["paired"] = paired_tests(pair) if pair else []
    return result | {"from": str(earlier.paths[0])}
