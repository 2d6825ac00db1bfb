"""A config file, the files that it extends and any overrides, merged and checked."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from rnn_cli.config.checks import READING_KEYS, find_contradictions
from rnn_cli.config.messages import find_mistyped_colon, format_validation_error, suggest_key
from rnn_cli.config.schema import KEYS, SECTIONS, TASK_NAMES, Config, DataConfig
from rnn_cli.config.yaml_text import NULLS, dump_yaml, parse_yaml
from rnn_cli.errors import NEWLINE_ESCAPE, RnnError, did_you_mean, format_list
from rnn_cli.system.decoding import is_file, read_text, user_path

MAX_CONFIG_BYTES = 100_000
MAX_EXTENDS = 20
BY_TASK = "by_task"
PATH_KEYS = (
    *("data.source", "data.extra", "data.unlabelled", "data.validation", "data.test"),
    *("features.encoder", "embedding.path", "training.teacher"),
)

ConfigSource = str | os.PathLike[str]


class Setting(NamedTuple):
    value: Any
    origin: str  # the file or flag to name if the value is wrong


def load_config(
    source: ConfigSource | Config | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    origin: str = "--set",
    check_together: bool = True,
    task: str | None = None,
) -> Config:
    """Load and validate a config from a path, a bundled name or a `Config`, with overrides.

    With no `source`, it starts from the defaults. What the files set under `by_task` applies if
    that is the `task`, or else `data.task`.
    """
    settings: dict[str, Setting] = {}
    if isinstance(source, Config):
        values = source.flat() | source.model_dump(include={"search"})
        settings = {key: Setting(value, "the config") for key, value in values.items()}
    elif source is not None:
        settings = _read_with_parents(find_config(source), (), task)
    settings |= _flatten(overrides or {}, origin)
    config = _validate(settings)
    if config.data.task and not task and not isinstance(source, Config | None):
        return load_config(
            source, overrides, origin=origin, check_together=check_together, task=config.data.task
        )
    for key, problem in find_contradictions(config) if check_together else ():
        raise RnnError(f"{settings[key].origin}: {key}: {problem}")
    return config


def reading_settings(overrides: Mapping[str, Any]) -> DataConfig:
    """Return the data settings for a command that only reads a file, and refuse any others."""
    settings = load_config(None, overrides, check_together=False).data
    if others := [key for key in overrides if key not in READING_KEYS]:
        raise RnnError(
            f"--set {others[0]} would have no effect here. To say how a file is read, set "
            f"{', '.join(READING_KEYS)}."
        )
    return settings


def file_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    schema["properties"]["extends"] = {"type": "string", "description": "A config to start from."}
    schema["properties"][BY_TASK] = {"type": "object", "description": "Settings for one task only."}
    return schema


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `a.b=value` strings. A value is YAML only if it opens with a bracket or a quote."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        key = key.strip()
        if not equals:
            raise RnnError(f"--set {assignment}: expected KEY=VALUE, as in training.epochs=5.")
        if value.startswith(("[", "{", '"', "'")):
            overrides[key] = parse_yaml(value, f"--set {key}")
        elif value == NEWLINE_ESCAPE:
            overrides[key] = "\n"
        else:
            overrides[key] = None if value in NULLS else value
    return overrides


def with_absolute_paths(config: Config) -> Config:
    """Make the config's paths absolute, so that a run finds its data from any folder."""
    values = config.flat()
    return load_config(
        config, {key: _resolve_paths(values[key], Path()) for key in _path_keys(values)}
    )


def _path_keys(values: Mapping[str, Any]) -> set[str]:
    """Return the keys whose values may be paths. A list of several classes is names."""
    are_names = isinstance(classes := values.get("data.classes"), list | tuple) and len(classes) > 1
    return values.keys() & (PATH_KEYS if are_names else (*PATH_KEYS, "data.classes"))


def _resolve_paths(value: Any, folder: Path) -> Any:
    """Make each path that exists in `folder` absolute. Anything else may be a name."""
    if isinstance(value, list | tuple):
        return [_resolve_paths(item, folder) for item in value]
    if not isinstance(value, str) or value in ("imdb", "auto", "auto_large", ""):
        return value
    path = folder.absolute() / user_path(value)
    return str(path) if os.path.lexists(path) else value


def config_to_yaml(config: Config) -> str:
    return dump_yaml(config.model_dump(mode="json", exclude=None if config.search else {"search"}))


def bundled_configs() -> dict[str, Path]:
    package = Path(__file__).parent.parent
    # A wheel carries them inside the package; a clone keeps them beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.name: path for path in sorted(folder.glob("*.yaml"))}


def find_config(source: ConfigSource, extended_by: Path | None = None) -> Path:
    """Return the config file at that path, or else the bundled config of that name."""
    path = user_path(source)
    candidates = [extended_by.parent / path, path] if extended_by else [path]
    for candidate in candidates:
        # A local lstm.yaml that extends "lstm.yaml" means the bundled one.
        if is_file(candidate) and not (extended_by and candidate.samefile(extended_by)):
            return candidate
    bundled = bundled_configs()
    name = str(source).lower().removesuffix(".yaml") + ".yaml"
    if bundled_path := bundled.get(name):
        return bundled_path
    if extended_by and any(map(is_file, candidates)):
        return extended_by
    where = f"{extended_by}: extends: " if extended_by else ""
    raise RnnError(
        f"{where}'{source}' is neither a file nor a bundled config."
        f"{did_you_mean(name, bundled, cutoff=0.75)} `rnn configs` lists the bundled ones."
    )


def _read_with_parents(
    path: Path, extended_by: tuple[Path, ...], task: str | None
) -> dict[str, Setting]:
    """Read a config file's settings, over those of the files that it extends."""
    chain = (*extended_by, path)
    if any(path.samefile(other) for other in extended_by):
        raise RnnError(f"'extends' runs in a cycle: {' -> '.join(map(str, chain))}.")
    if len(extended_by) > MAX_EXTENDS:
        raise RnnError(f"{chain[0]}: 'extends' goes past the limit of {MAX_EXTENDS} files.")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise RnnError(f"{path}: over the limit of {MAX_CONFIG_BYTES:,} bytes for a config.")
    text = read_text(path)
    try:
        parent, settings = _parse(text, path, task)
    except RnnError as error:
        if problem := find_mistyped_colon(text):  # which YAML reports as something else
            raise RnnError(f"{path}, {problem}") from error
        raise
    return (_read_with_parents(find_config(parent, path), chain, task) if parent else {}) | settings


def _parse(text: str, path: Path, task: str | None) -> tuple[str | None, dict[str, Setting]]:
    """Return the config that a file extends, and the file's own settings."""
    document = parse_yaml(text, str(path)) or {}
    if not isinstance(document, dict):
        raise RnnError(f"{path}: expected sections such as 'model:'. See `rnn configs lstm`.")
    if path.name == "config.yaml" and path.with_name("run.json").is_file():  # of any release
        from rnn_cli.runs.migration import upgrade_config

        upgrade_config(document)
    parent = document.pop("extends", None)
    if parent is not None and not isinstance(parent, str):
        raise RnnError(f"{path}: extends: expected one file or bundled name.")
    for_tasks = _by_task(document.pop(BY_TASK, None) or {}, path)
    settings = _flatten(document, str(path)) | for_tasks.get(task, {})
    for key in _path_keys({key: setting.value for key, setting in settings.items()}):
        settings[key] = Setting(_resolve_paths(settings[key].value, path.parent), str(path))
    return parent, settings


def _by_task(section: Any, path: Path) -> dict[str | None, dict[str, Setting]]:
    if not isinstance(section, dict) or not all(
        name in TASK_NAMES and isinstance(settings, dict) for name, settings in section.items()
    ):
        raise RnnError(
            f"{path}: {BY_TASK}: expected settings under any of {format_list(TASK_NAMES)}."
        )
    return {name: _flatten(settings, str(path)) for name, settings in section.items()}


def settings_by_task(source: ConfigSource) -> dict[str, dict[str, Any]]:
    """Return, for each task, the settings that differ from the config's defaults."""
    plain = load_config(source).flat()
    by_task = {}
    for task in TASK_NAMES:
        settings = load_config(source, task=task).flat()
        if changes := {key: value for key, value in settings.items() if value != plain[key]}:
            by_task[task] = changes
    return by_task


def _flatten(document: Mapping[str, Any], origin: str) -> dict[str, Setting]:
    """Turn sections into dotted keys, and refuse unknown or repeated keys."""
    settings: dict[str, Setting] = {}
    for name, value in document.items():
        if name not in SECTIONS:
            entries = {name: value}
        elif isinstance(value, Mapping | None):
            entries = {f"{name}.{key}": item for key, item in (value or {}).items()}
        else:
            keys = format_list(SECTIONS[name].model_fields, 4)
            raise RnnError(f"{origin}: '{name}' is a section, with the keys {keys}.")
        for key, item in entries.items():
            if key not in KEYS and key != "search":
                raise RnnError(f"{origin}: unknown key '{key}'.{suggest_key(key)}")
            if key in settings:
                raise RnnError(f"{origin}: '{key}' is repeated. Keep one of the two.")
            settings[key] = Setting(item, origin)
    return settings


def _validate(settings: dict[str, Setting]) -> Config:
    """Build a `Config` from dotted keys, and name the origin of any wrong value."""
    document: dict[str, Any] = {}
    for key, (value, _) in settings.items():
        section, _, name = key.partition(".")
        if isinstance(value, Path):
            value = str(value)
        if name:
            document.setdefault(section, {})[name] = value
        else:
            document[section] = value or {}
    try:
        return Config.model_validate(document)
    except ValidationError as error:
        origins = {key: setting.origin for key, setting in settings.items()}
        raise RnnError(format_validation_error(error.errors()[0], origins)) from error
