from rnn_cli.tasks.setup import Setup

from .task import Counting, Counts


class CountingSetup(Setup):
    target = Counts
    kinds = (Counting,)
    features = ()
    default_config = "gru.yaml"
