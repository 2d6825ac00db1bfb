from rnn_cli.tasks.factory import TaskFactory

from .task import Counting, Counts


class CountingFactory(TaskFactory):
    target = Counts
    task_types = (Counting,)
    features = ()
    default_config = "gru.yaml"
