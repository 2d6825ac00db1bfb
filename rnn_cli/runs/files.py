"""The files that turn a text into a prediction, beside `model.onnx`. None of them holds code."""

from pathlib import Path

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import FEATURES, Featurizer
from rnn_cli.runs.run import OOD_THRESHOLDS_FILE, PSEUDO_LABELS_FILE, VALIDATION_SCORES, Run
from rnn_cli.system.storage import write_files, write_json
from rnn_cli.tasks import load_task
from rnn_cli.tasks.base import Task
from rnn_cli.text.pieces import PIECES_FILE

TOKENIZER = "tokenizer.json"
LABELS = "labels.json"
ONNX = "model.onnx"
KERAS = "model.keras"
FOR_PREDICTION = (
    *(
        TOKENIZER,
        LABELS,
        ONNX,
        PIECES_FILE,
        VALIDATION_SCORES,
        OOD_THRESHOLDS_FILE,
        PSEUDO_LABELS_FILE,
    ),
    *(name for kind in FEATURES for name in kind.file_names),
)


def save_featurizer(folder: Path, featurizer: Featurizer) -> None:
    document, files = featurizer.save()
    write_files(folder, files)
    write_json(folder / TOKENIZER, document)


def load_featurizer(run: Run, task: Task) -> Featurizer:
    document = run.read_document(TOKENIZER)
    with run.wrap_file_errors(TOKENIZER):
        settings = TokenizerConfig.model_validate(document["settings"])
        return task.featurizer_type.load(document, settings, run.read)


def save_task(folder: Path, task: Task) -> None:
    write_files(folder, task.files())
    write_json(folder / LABELS, {"task": task.name, **task.save()})


def load_run_task(run: Run) -> Task:
    document = run.read_document(LABELS)
    with run.wrap_file_errors(LABELS):
        return load_task(document)
