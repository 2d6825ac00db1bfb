"""The files that turn a text into a prediction, beside `model.onnx`. None of them holds code."""

from pathlib import Path

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import FEATURES, Featurizer
from rnn_cli.runs.run import FAMILIARITY, GUESSED_TEXTS, VALIDATION_SCORES, Run
from rnn_cli.system.storage import write_files, write_json
from rnn_cli.tasks import load_task
from rnn_cli.tasks.base import Task
from rnn_cli.text.pieces import PIECES_FILE

TOKENIZER = "tokenizer.json"
LABELS = "labels.json"
ONNX = "model.onnx"
KERAS = "model.keras"
FOR_PREDICTION = (
    *(TOKENIZER, LABELS, ONNX, PIECES_FILE, VALIDATION_SCORES, FAMILIARITY, GUESSED_TEXTS),
    *(name for kind in FEATURES for name in kind.file_names),
)


def save_featurizer(folder: Path, featurizer: Featurizer) -> None:
    document, files = featurizer.save()
    write_files(folder, files)
    write_json(folder / TOKENIZER, document)


def load_featurizer(run: Run, task: Task) -> Featurizer:
    document = run.document(TOKENIZER)
    with run.blaming(TOKENIZER):
        settings = TokenizerConfig.model_validate(document["settings"])
        return task.featurizer_type.load(document, settings, run.read)


def save_task(folder: Path, task: Task) -> None:
    write_files(folder, task.files())
    write_json(folder / LABELS, {"task": task.name, **task.save()})


def task_of(run: Run) -> Task:
    document = run.document(LABELS)
    with run.blaming(LABELS):
        return load_task(document)
