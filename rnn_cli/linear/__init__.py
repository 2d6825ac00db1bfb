"""The linear paths beside the network. With few rows of a class they beat it."""

from rnn_cli.linear.base import LinearPath
from rnn_cli.linear.mean_vector import MeanVectorPath
from rnn_cli.linear.tfidf import TfidfPath

PATHS: tuple[type[LinearPath], ...] = (TfidfPath, MeanVectorPath)
