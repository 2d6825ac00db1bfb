"""Which paths a stage has."""

from rnn_cli.linear.base import LinearData, LinearPath
from rnn_cli.linear.mean_vector import MeanVectorPath
from rnn_cli.linear.tfidf import TfidfPath
from rnn_cli.linear.trees import TreesPath

PATHS: tuple[type[LinearPath], ...] = (TfidfPath, MeanVectorPath)


def fit_paths(data: LinearData, with_linear: bool) -> list[LinearPath]:
    linear = [path for kind in PATHS if with_linear and (path := kind.fit(data))]
    return linear if data.folds is None else [TreesPath.fit(data, linear)]
