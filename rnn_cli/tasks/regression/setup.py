"""What a rating model makes of a config."""

from collections.abc import Iterator

from rnn_cli.config.checks import IdleSetting
from rnn_cli.config.schema import Config
from rnn_cli.tasks.regression.target import Numbers
from rnn_cli.tasks.regression.task import Regression
from rnn_cli.tasks.setup import Setup


class RegressionSetup(Setup):
    target = Numbers
    kinds = (Regression,)

    def idle_settings(self, config: Config) -> Iterator[IdleSetting]:
        yield from super().idle_settings(config)
        for key in ("training.class_weights", "training.label_smoothing"):
            yield IdleSetting(key, "it does not apply to numbers")
