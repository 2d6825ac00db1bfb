"""Train recurrent text models: `train(config, ...)`, then `load(run).predict(texts)`."""

from typing import TYPE_CHECKING, Any

from rnn_cli.errors import RnnError

if TYPE_CHECKING:
    from rnn_cli.api import audit, compare, distill, load, train
    from rnn_cli.estimator import RnnClassifier, RnnRegressor

__all__ = [
    "RnnClassifier",
    "RnnError",
    "RnnRegressor",
    "audit",
    "compare",
    "distill",
    "load",
    "train",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rnn --help` does not wait for NumPy.
    if name in ("RnnClassifier", "RnnRegressor"):
        from rnn_cli import estimator

        return getattr(estimator, name)
    if name in __all__:
        from rnn_cli import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
