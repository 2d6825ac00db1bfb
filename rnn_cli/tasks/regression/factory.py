"""What a rating model makes of a config."""

from collections.abc import Iterator

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.regression.target import Numbers
from rnn_cli.tasks.regression.task import Regression


class RegressionFactory(TaskFactory):
    target = Numbers
    task_types = (Regression,)

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        yield from super().ignored_settings(config)
        for key in ("training.class_weights", "training.label_smoothing"):
            yield IgnoredSetting(key, "it does not apply to numbers")
