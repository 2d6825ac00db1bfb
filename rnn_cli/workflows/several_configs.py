"""Several configs for one `rnn train`. They get the same rows, so that their scores compare."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnn_cli.config.loading import load_config
from rnn_cli.errors import RnnError, format_list
from rnn_cli.runs.folder import refuse_unless_empty

log = logging.getLogger(__name__)

SPLIT_KEYS = ("validation_split", "test_split", "seed", "group", "time")


def plan_trainings(
    configs: Sequence[str], overrides: Mapping[str, Any], out: Path | None
) -> list[dict[str, Any]]:
    """Check that several configs can share one split, and return each one's arguments."""
    first, *others = (load_config(config, overrides).data.model_dump() for config in configs)
    differing = [
        key
        for key in first
        if key != "unlabelled" and any(settings[key] != first[key] for settings in others)
    ]
    if not_split := [f"data.{key}" for key in differing if key not in SPLIT_KEYS]:
        raise RnnError(
            f"These configs differ in {format_list(not_split)}, so their scores would not compare. "
            "Give them all one value with --set, or train them apart."
        )
    shared = {f"data.{key}": first[key] for key in differing}
    if shared:
        log.info(
            "All configs take %s from %s, so that they share one split.",
            format_list(shared),
            configs[0],
        )

    names = [Path(config).stem for config in configs]
    if len(set(names)) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    folders = [out and out / name for name in names]
    for folder in folders:
        if folder and folder.is_dir():
            refuse_unless_empty(folder)
    return [
        {"config": config, "overrides": {**overrides, **shared}, "out": folder}
        for config, folder in zip(configs, folders, strict=True)
    ]
