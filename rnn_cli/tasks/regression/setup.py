"""What a rating model makes of a config."""

from collections.abc import Iterator

from rnn_cli.config.checks import IdleSetting
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.regression.task import Regression
from rnn_cli.tasks.setup import Setup


class RegressionSetup(Setup):
    def task_for(self, rows: Examples) -> Task:
        return Regression.from_rows(rows)

    def idle_settings(self, config: Config) -> Iterator[IdleSetting]:
        yield from super().idle_settings(config)
        for key in ("training.class_weights", "training.label_smoothing"):
            yield IdleSetting(key, "it does not apply to numbers")
