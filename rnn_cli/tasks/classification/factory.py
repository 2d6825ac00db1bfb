"""Which kind of classifier some rows call for."""

from rnn_cli.data.examples import Examples
from rnn_cli.encoders.choice import CHOICES, SMALL_MULTILINGUAL, ModelsByLanguage
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.classification.multi_label import MultiLabel
from rnn_cli.tasks.classification.single_label import Binary, MultiClass, single_label_type
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.factory import TaskFactory


class ClassificationFactory(TaskFactory):
    target = Classes
    task_types = (MultiClass, Binary, MultiLabel)

    def build_task(self, rows: Examples[Classes]) -> Task:
        kind = MultiLabel if rows.target.multi_label else single_label_type(rows.target.names)
        return kind.from_rows(rows)

    def encoders(self, rows: Examples | None) -> dict[str, ModelsByLanguage]:
        if not (rows and rows.target.is_few_shot):
            return CHOICES
        # They teach too little to read XLM-R, which is no sentence model.
        return CHOICES | {"auto_large": CHOICES["auto_large"] | {None: SMALL_MULTILINGUAL}}
