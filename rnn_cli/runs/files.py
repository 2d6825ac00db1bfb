"""The files that turn a text into a prediction, beside `model.onnx`. None of them holds code."""

from pathlib import Path
from typing import Any

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import FEATURES, AnySplitter, Featurizer
from rnn_cli.runs.folder import Run
from rnn_cli.system.storage import Files, read_array, write_files, write_json
from rnn_cli.tasks import Task, load_task
from rnn_cli.tasks.base import Blend, Claims
from rnn_cli.text.locating import LocatingSplitter
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter
from rnn_cli.text.splitter import Patterns, Splitter
from rnn_cli.text.vocabulary import Vocabulary

TOKENIZER = "tokenizer.json"
LABELS = "labels.json"
ONNX = "model.onnx"
KERAS = "model.keras"
VALIDATION_SCORES = "validation-scores.npy"
VALIDATION_TEXTS = "validation-texts.npy"  # their hashes, in the same order
FOR_PREDICTION = (
    *(TOKENIZER, LABELS, ONNX, PIECES_FILE, VALIDATION_SCORES),
    *(name for kind in FEATURES for name in kind.file_names),
)


def featurizer_files(featurizer: Featurizer) -> tuple[dict[str, Any], Files]:
    """tokenizer.json and the files beside it. It also has constants that other programs need."""
    split = featurizer.split
    document: dict[str, Any] = {
        "settings": featurizer.settings.model_dump(mode="json"),
        "patterns": split.patterns._asdict() if isinstance(split, Splitter) else None,
        "located_tokens": split.pattern if isinstance(split, LocatingSplitter) else None,
        "max_length": featurizer.max_length,
        "blank_id": featurizer.vocabulary.blank_id,
        "vocabulary": featurizer.vocabulary.ids,
        **dict.fromkeys(kind.key for kind in FEATURES),
    }
    files: dict[str, Any] = {}
    for feature in featurizer.features:
        saved = feature.save()
        document[feature.key] = saved.entry
        files |= saved.files
    if isinstance(split, PieceSplitter):
        files[PIECES_FILE] = split.definition.encode()
    return document, files


def save_featurizer(folder: Path, featurizer: Featurizer) -> None:
    document, files = featurizer_files(featurizer)
    write_files(folder, files)
    write_json(folder / TOKENIZER, document)


def load_featurizer(run: Run) -> Featurizer:
    document = run.document(TOKENIZER)
    with run.blaming(TOKENIZER):
        settings = TokenizerConfig.model_validate(document["settings"])
        split: AnySplitter
        if pattern := document.get("located_tokens"):
            split = LocatingSplitter(settings, pattern)
        elif settings.level == "piece":
            split = PieceSplitter.load(settings, run.read)
        else:
            split = Splitter(settings, Patterns(**document["patterns"]))
        features = [
            kind.load(entry, run.read) for kind in FEATURES if (entry := document.get(kind.key))
        ]
        return Featurizer(
            split, Vocabulary(settings, dict(document["vocabulary"])), tuple(features)
        )


def save_task(folder: Path, task: Task, blend: Blend) -> None:
    # For the record only: the shares are in the model's weights already.
    shares = {"temperature": 1 / blend.shares[0], "linear_shares": blend.shares[1:]}
    write_json(folder / LABELS, {"task": task.name, **task.save(), **shares})


def task_of(run: Run) -> Task:
    document = run.document(LABELS)
    with run.blaming(LABELS):
        return load_task(document)


def validation_claims(run: Run) -> Claims | None:
    if not run.has(VALIDATION_SCORES):
        return None
    with run.blaming(VALIDATION_SCORES):
        confidence, right = run.read(VALIDATION_SCORES, read_array)
    return Claims(confidence, right > 0)
