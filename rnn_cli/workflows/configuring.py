"""Turns what the user named into a `TrainRequest`. With no config named, the data chooses one."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from rnn_cli.config.loading import ConfigSource, load_config
from rnn_cli.config.schema import Config, TokenizerConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.encoders.choice import CHOICES, language_of
from rnn_cli.readers.advice import muted_logging
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.reading import load_splits
from rnn_cli.tasks import TASK_FACTORIES, task_factory
from rnn_cli.text.tokenizer import RegexTokenizer
from rnn_cli.workflows.request import TrainRequest
from rnn_cli.workflows.request_types import build_request

log = logging.getLogger(__name__)

PLAIN_CONFIG = "short_text.yaml"  # it leaves `data` alone
LONG_TEXT = 80  # tokens
# From this much text, co-occurrence vectors serve texts of middling length too, and far quicker.
MIDDLING_TEXT = 30
MUCH_TEXT = 2_000_000
SAMPLE = 1_000
ENOUGH_WITHOUT_AN_ENCODER = 2_000


@dataclass(frozen=True)
class Sources:
    """The data that a caller names. The first three are each a path, or rows in memory."""

    source: Any = None
    validation: Any = None
    test: Any = None
    extra: Any = ()  # a path, or several
    unlabelled: Any = ()  # the same
    classes: Any = ()  # names, or a path

    def as_settings(self) -> dict[str, Any]:
        """Return the sources that are paths, as `data.*` settings."""
        settings: dict[str, Any] = {}
        for key, source in vars(self).items():
            if key not in ("extra", "unlabelled", "classes"):
                if _is_path(source):
                    settings[f"data.{key}"] = _path_setting(source)
            elif paths := [source] if _is_path(source) else list(() if source is None else source):
                settings[f"data.{key}"] = list(map(_path_setting, paths))
        return settings

    def in_memory(self) -> dict[str, Any]:
        parts = {"source": self.source, "validation": self.validation, "test": self.test}
        return {key: part for key, part in parts.items() if not (part is None or _is_path(part))}


def request_from_sources(
    source: ConfigSource | None, data: Sources, overrides: Mapping[str, Any] | None
) -> TrainRequest:
    return build_request(*load_config_and_data(source, data, overrides))


def load_config_and_data(
    source: ConfigSource | None,
    data: Sources,
    overrides: Mapping[str, Any] | None,
    fallback: str | None = None,
) -> tuple[str, Config, DatasetSplits]:
    """Read and split the data, and choose a config if none is named.

    Returns the config's name, the config and the splits. The `fallback` config is taken where none
    is named, unless the task has its own.
    """
    overrides = {**(overrides or {}), **data.as_settings()}
    source = _named_or_implied(source, overrides)
    settings = reading_config(source, overrides).data
    in_memory = data.in_memory()
    # IMDB is only the default, so a start from class names has no source unless one is named.
    if settings.classes and settings.source == "imdb" and "data.source" not in overrides:
        in_memory.setdefault("source", None)
    reading = ReadContext(settings, TASK_FACTORIES)
    splits = load_splits(reading, in_memory)
    source = source or (None if TASK_FACTORIES[splits.rows.task].default_config else fallback)
    name, config, splits = config_for_data(source, data, overrides, splits)
    if config.data.model_copy(update={"task": settings.task}) == settings:
        return name, config, splits
    # The config that was chosen splits in its own way. The label column is not guessed again.
    label = config.data.label or next(iter(splits.dataset_info.schema.names("label")), None)
    settings = config.data.model_copy(update={"label": label})
    with muted_logging():
        splits = load_splits(replace(reading, settings=settings), in_memory)
    return name, config, _stored_if_in_memory(splits, data)


def _named_or_implied(
    source: ConfigSource | None, overrides: Mapping[str, Any]
) -> ConfigSource | None:
    """Return the named config, or the one that class names or a teacher need."""
    implied = {"data.classes": "pretrained.yaml", "training.teacher": "student.yaml"}
    return source or next((name for key, name in implied.items() if overrides.get(key)), None)


def reading_config(source: ConfigSource | None, overrides: Mapping[str, Any]) -> Config:
    """Return the config by which the data is first read."""
    source = _named_or_implied(source, overrides)
    config = load_config(source or PLAIN_CONFIG, overrides)
    default = task_factory(config).default_config
    return load_config(default, overrides) if default and not source else config


def config_for_data(
    source: ConfigSource | None, data: Sources, overrides: Mapping[str, Any], splits: DatasetSplits
) -> tuple[str, Config, DatasetSplits]:
    source = source or _choose_config(splits)
    config = load_config(source, {**overrides, "data.task": splits.labelled.task})
    config = load_config(config, task_factory(config).settings_for(config, splits))
    return Path(source).stem, config, _stored_if_in_memory(splits, data)


def _stored_if_in_memory(splits: DatasetSplits, data: Sources) -> DatasetSplits:
    return (
        replace(splits, dataset_info=replace(splits.dataset_info, kept=True))
        if data.in_memory()
        else splits
    )


def suggest_an_encoder(splits: DatasetSplits) -> None:
    """Suggest a pretrained encoder, where the rows are so few that one would gain much."""
    rows = splits.train
    if not TASK_FACTORIES[rows.task].encoders(rows):
        return
    if len(rows) >= ENOUGH_WITHOUT_AN_ENCODER and not rows.target.is_few_shot:
        return
    language = language_of(rows.texts)
    name, key = ("large", "auto_large") if language == "Chinese" else ("pretrained", "auto")
    log.info(
        "Tip: with so few rows, --config %s.yaml would likely gain several points. It downloads "
        "a pretrained encoder of %d MB.",
        name,
        CHOICES[key][language].megabytes,
    )


def _is_path(part: Any) -> bool:
    return isinstance(part, str | os.PathLike)


def _path_setting(path: Any) -> Any:
    """Make a `Path` absolute, since Path("./imdb") would otherwise print as the built-in name."""
    return str(Path(path).absolute()) if isinstance(path, os.PathLike) else path


def _choose_config(splits: DatasetSplits) -> str:
    """Choose a bundled config from the task and the texts' median length, and log why."""
    task = splits.labelled.task
    if name := TASK_FACTORIES[task].config_for(splits.train):
        log.info("No --config, so using %s: the task is %s.", name, task)
        return name
    tokenizer = RegexTokenizer(TokenizerConfig(chinese="characters"))
    texts = splits.train.texts
    length = median(len(tokenizer(text)) for text in texts[:: len(texts) // SAMPLE + 1])
    if length >= LONG_TEXT:
        name = "best.yaml"
        why = "long"
    elif length >= MIDDLING_TEXT and length * len(texts) >= MUCH_TEXT:
        name = "best.yaml"
        why = "many, and not short"
    else:
        name = "short_text.yaml"
        why = "short"
    log.info("No --config, so using %s: the training texts are %s.", name, why)
    return name
