"""The kinds of task. What differs between them is in a `Task`, and in its `Display`."""

from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.classification.multi_label import MultiLabel
from rnn_cli.tasks.classification.single_label import Binary, MultiClass
from rnn_cli.tasks.regression.task import Regression
from rnn_cli.tasks.tagging.task import Tagging

# The first that `suits` the rows is their task.
KINDS: tuple[type[Task], ...] = (Tagging, Regression, MultiLabel, Binary, MultiClass)
TASKS = {kind.name: kind for kind in KINDS}


def task_for(rows: Examples) -> Task:
    return next(kind for kind in KINDS if kind.suits(rows)).from_rows(rows)


def load_task(document: dict[str, Any]) -> Task:
    """From labels.json."""
    return TASKS[document["task"]].load(document)
