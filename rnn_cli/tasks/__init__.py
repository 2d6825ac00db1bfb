"""The tasks: one folder each, with a `Target`, `TaskFactory`, `Task` and `ResultFormatter`."""

from typing import Any

from rnn_cli.config.checks import IgnoredSetting, ignored_settings
from rnn_cli.config.schema import TASK_NAMES, Config
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.classification.factory import ClassificationFactory
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.language_model.factory import LanguageModelFactory
from rnn_cli.tasks.regression.factory import RegressionFactory
from rnn_cli.tasks.tagging.factory import TaggingFactory
from rnn_cli.tasks.text_to_text.factory import TextToTextFactory
from rnn_cli.tasks.text_to_text.target import TargetTexts

TASK_FACTORIES: dict[str, TaskFactory] = {}


def register(factory: TaskFactory) -> None:
    """Register a task. Of several with one kind of label, the first is the default."""
    TASK_FACTORIES[factory.target.task] = factory
    if factory.target.task not in TASK_NAMES:
        TASK_NAMES.append(factory.target.task)


register(ClassificationFactory())
register(RegressionFactory())
register(TaggingFactory())
register(LanguageModelFactory())
register(TextToTextFactory())


def task_factory(config: Config) -> TaskFactory:
    return TASK_FACTORIES[config.data.task or "classification"].for_config(config)


def settings_without_effect(config: Config) -> list[IgnoredSetting]:
    """Return the settings that differ from their defaults, and yet are ignored."""
    values = config.flat()
    defaults = Config().flat()
    ignored = [*ignored_settings(config), *task_factory(config).ignored_settings(config)]
    if config.data.task != TargetTexts.task:
        ignored.append(IgnoredSetting("model.decoder", "it is for text to text"))
    return [each for each in ignored if values[each.key] not in (defaults[each.key], None)]


def load_task(document: dict[str, Any]) -> Task:
    """Load a task from the content of labels.json."""
    kinds = (kind for factory in TASK_FACTORIES.values() for kind in factory.task_types)
    return next(kind for kind in kinds if kind.reads(document)).load(document)
