"""The kinds of task. What differs between them is in a `Setup`, a `Task` and its `Display`."""

from typing import Any

from rnn_cli.config.checks import IdleSetting, idle_settings
from rnn_cli.config.schema import Config
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.classification.multi_label import MultiLabel
from rnn_cli.tasks.classification.setup import ClassificationSetup
from rnn_cli.tasks.classification.single_label import Binary, MultiClass
from rnn_cli.tasks.language_model.setup import LanguageModelSetup
from rnn_cli.tasks.language_model.task import LanguageModel
from rnn_cli.tasks.regression.setup import RegressionSetup
from rnn_cli.tasks.regression.task import Regression
from rnn_cli.tasks.setup import Setup
from rnn_cli.tasks.tagging.setup import TaggingSetup
from rnn_cli.tasks.tagging.task import Tagging

SETUPS: dict[str, Setup] = {
    "classification": ClassificationSetup(),
    "regression": RegressionSetup(),
    "tagging": TaggingSetup(),
    "language_model": LanguageModelSetup(),
}
KINDS: tuple[type[Task], ...] = (Binary, MultiClass, MultiLabel, Regression, Tagging, LanguageModel)


def setup_for(config: Config) -> Setup:
    return SETUPS[config.data.task or "classification"]


def settings_without_effect(config: Config) -> list[IdleSetting]:
    """Each that is off its default, and yet changes nothing."""
    values = config.flat()
    defaults = Config().flat()
    idle = (*idle_settings(config), *setup_for(config).idle_settings(config))
    return [each for each in idle if values[each.key] not in (defaults[each.key], None)]


def load_task(document: dict[str, Any]) -> Task:
    """From labels.json."""
    return {kind.name: kind for kind in KINDS}[document["task"]].load(document)
