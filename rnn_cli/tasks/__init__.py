"""The tasks. Each is a folder with a `Target`, a `Setup`, a `Task` and its `Display`."""

from typing import Any

from rnn_cli.config.checks import IdleSetting, idle_settings
from rnn_cli.config.schema import TASK_NAMES, Config
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.classification.setup import ClassificationSetup
from rnn_cli.tasks.language_model.setup import LanguageModelSetup
from rnn_cli.tasks.regression.setup import RegressionSetup
from rnn_cli.tasks.setup import Setup
from rnn_cli.tasks.tagging.setup import TaggingSetup
from rnn_cli.tasks.text_to_text.setup import TextToTextSetup

SETUPS: dict[str, Setup] = {}


def register(setup: Setup) -> None:
    """Of several tasks with one kind of label, the first is chosen where none is named."""
    SETUPS[setup.target.task] = setup
    if setup.target.task not in TASK_NAMES:
        TASK_NAMES.append(setup.target.task)


register(ClassificationSetup())
register(RegressionSetup())
register(TaggingSetup())
register(LanguageModelSetup())
register(TextToTextSetup())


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
    kinds = {kind.name: kind for setup in SETUPS.values() for kind in setup.kinds}
    return kinds[document["task"]].load(document)
