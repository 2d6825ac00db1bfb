"""What a search may vary."""

import json
from collections.abc import Collection
from typing import Any

import optuna
from optuna.trial import TrialState

from rnn_cli.config.loading import load_config
from rnn_cli.config.messages import suggest_key
from rnn_cli.config.schema import KEYS, Config, SearchRange
from rnn_cli.errors import RnnError
from rnn_cli.tasks import task_factory

Space = dict[str, list[Any] | SearchRange]
NO_EFFECT_ON_A_TRIAL = ("training.refit", "training.calibrate", "training.teacher")
DRAWS_PER_TRIED = 12  # the last untried choice is then missed once in 160,000 searches

DEFAULT_SPACE: Space = {
    "embedding.size": [32, 64, 128],
    "embedding.word_dropout": SearchRange(low=0.0, high=0.4),
    "model.cell": ["lstm", "gru"],
    "model.units": [32, 64, 128],
    "model.bidirectional": [False, True],
    "model.pooling": ["last", "max", "max_mean"],
    "model.dropout": SearchRange(low=0.0, high=0.5),
    "training.epochs": [3, 6, 10],
    "training.batch_size": [32, 64, 128],
    "training.learning_rate": SearchRange(low=0.001, high=0.02, log=True),
    "training.schedule": ["constant", "cosine"],
}


def search_space(config: Config, fixed: Collection[str]) -> Space:
    """Return the config's `search` section or the default, checked, without the `fixed` keys."""
    if config.embedding.kind in ("pretrained", "one_hot") and not config.search:
        fixed = [*fixed, "embedding.size"]
    if not config.search:
        fixed = [*fixed, *task_factory(config).not_searched]
    space = {
        key: value for key, value in (config.search or DEFAULT_SPACE).items() if key not in fixed
    }
    if not space:
        raise RnnError("--set has fixed every key of the search, so nothing is left to vary.")
    for key, options in space.items():
        if key not in KEYS:
            raise RnnError(f"search: unknown key '{key}'.{suggest_key(key)}")
        if key.startswith("data.") or key in NO_EFFECT_ON_A_TRIAL:
            raise RnnError(
                f"search: {key} cannot vary; all trials share their rows and final steps."
            )
        if isinstance(options, SearchRange):
            if options.low > options.high or (options.log and options.low <= 0):
                raise RnnError(f"search: {key}: expected low below high, and above 0 with log.")
            options = [options.low, options.high]
        for value in options:
            load_config(config, {key: value}, origin="search", check_together=False)
    return space


def untried_params(
    study: optuna.Study, space: Space, config: Config, tried: list[Config]
) -> dict[str, Any] | None:
    """Return Optuna's next proposal, a random one if that was tried, or None if none is left.

    It is drawn from a copy of the study, so that a repeat leaves no trace.
    """
    scratch = optuna.create_study(direction="maximize", sampler=study.sampler)
    scratch.add_trials(study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED]))
    at_random = optuna.samplers.RandomSampler(config.training.seed + len(study.trials))
    for _ in range(DRAWS_PER_TRIED * (len(tried) + 1)):
        trial = scratch.ask()
        if varied(config, suggest(trial, space, config)) not in tried:
            return trial.params
        scratch.sampler = at_random
    return None


def varied(config: Config, settings: dict[str, Any]) -> Config:
    return load_config(config, settings, check_together=False)


def suggest(trial: optuna.Trial, space: Space, config: Config) -> dict[str, Any]:
    """Sample a value for each key of the space, in the schema's types."""
    values = {}
    for key, options in space.items():
        if isinstance(options, list):  # as JSON, since Optuna stores no lists or objects
            values[key] = json.loads(trial.suggest_categorical(key, [*map(json.dumps, options)]))
        elif isinstance(_typed(config, {key: options.low})[key], float):
            value = trial.suggest_float(key, options.low, options.high, log=options.log)
            values[key] = min(max(float(f"{value:.3g}"), options.low), options.high)
        else:
            values[key] = trial.suggest_int(
                key, int(options.low), int(options.high), log=options.log
            )
    return _typed(config, values)


def _typed(config: Config, values: dict[str, Any]) -> dict[str, Any]:
    flat = varied(config, values).flat()
    return {key: flat[key] for key in values}
