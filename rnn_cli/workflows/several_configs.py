"""Several configs for one `rnn train`. They get the same rows, so that their scores compare."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rnn_cli.config.loading import load_config, with_absolute_paths
from rnn_cli.errors import RnnError, format_list
from rnn_cli.runs.folder import check_targets_file, model_folder, refuse_unless_empty, run_folders
from rnn_cli.runs.run import CONFIGS, MANIFEST, TARGETS, read_json, wrap_damage_errors
from rnn_cli.system.storage import write_json
from rnn_cli.workflows.configuring import PLAIN_CONFIG, Sources

log = logging.getLogger(__name__)

SPLIT_KEYS = ("validation_split", "test_split", "seed", "group", "time")


def save_plan(out: Path, trainings: Sequence[dict[str, Any]], sources: Sources) -> None:
    """Write every setting of each training to configs.json, so that `--resume` can start it."""
    plan = {}
    for training in trainings:
        config = load_config(training["config"], training["overrides"] | sources.as_settings())
        plan[training["out"].name] = with_absolute_paths(config).flat()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RnnError(f"Cannot create {out}: {error.strerror}. Change --out.") from error
    write_json(out / CONFIGS, plan)


def remaining_trainings(folder: Path) -> list[dict[str, Any]]:
    """Return the arguments that finish each run in a folder of configs, or else []."""
    if (folder / MANIFEST).is_file() or (folder / TARGETS).is_file():
        return []
    if not (folder / CONFIGS).is_file():  # as in format 5, which kept no plan
        runs = run_folders(folder)
        check_targets_file(folder, runs)
        return [{"resume": path} for path in dict.fromkeys(map(model_folder, runs))]
    with wrap_damage_errors(folder / CONFIGS):
        plan = {
            folder / Path(name).name: each for name, each in read_json(folder / CONFIGS).items()
        }
    return [
        {"resume": path}
        if run_folders(path)
        else {"config": PLAIN_CONFIG, "overrides": settings, "out": path}
        for path, settings in plan.items()
    ]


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
    if out and (out / CONFIGS).is_file() and run_folders(out):
        refuse_unless_empty(out)
    for folder in folders:
        if folder and folder.is_dir():
            refuse_unless_empty(folder)
    return [
        {"config": config, "overrides": {**overrides, **shared}, "out": folder}
        for config, folder in zip(configs, folders, strict=True)
    ]
