"""What another program needs to run a model, and a card that describes it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rnn_cli.errors import RnnError
from rnn_cli.export.runtime import renamed, runtime_files, script
from rnn_cli.inference import agreement
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.inference.several import AskedOfEach, SeveralPredictors
from rnn_cli.reporting.rendering import render
from rnn_cli.runs.files import LABELS, ONNX, TOKENIZER
from rnn_cli.runs.folder import folder_names
from rnn_cli.runs.run import TARGETS
from rnn_cli.system.storage import write_new_folder
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter


def export_model(
    predictor: SavedPredictor | SeveralPredictors,
    out: Path,
    min_confidence: float | None = None,
    precision: float | None = None,
) -> list[str]:
    """Returns the names of the files written."""
    asked: Any = predictor.asked(precision=precision, min_confidence=min_confidence)
    if isinstance(predictor, SeveralPredictors):
        files = _files_of_several(predictor, asked)
    else:
        files = _files_with_card(predictor, asked.sure_from)
    write_new_folder(out, files)
    return list(files)


def _files_of_several(several: SeveralPredictors, asked: AskedOfEach) -> dict[str, bytes]:
    """Each target's folder is an export of its own."""
    folders = folder_names(list(several.targets))
    files = {
        "predict.py": script(),
        "agreement.py": Path(agreement.__file__).read_bytes(),
        TARGETS: _as_json({"targets": folders, "agreement": asdict(several.agreement)}),
        "README.md": render("several.md", folders=folders).encode(errors="backslashreplace"),
    }
    for target, model in several.targets.items():
        own = _files_with_card(model, asked.by_target[target].sure_from)
        files |= {f"{folders[target]}/{name}": content for name, content in own.items()}
    return files


def _files_with_card(predictor: SavedPredictor, threshold: float | None) -> dict[str, bytes]:
    run = predictor.run
    featurizer = predictor.featurizer
    files = exported_files(predictor)
    if threshold is not None:
        labels = json.loads(files[LABELS]) | {"min_confidence": threshold}
        files[LABELS] = json.dumps(labels, indent=1).encode()
    values = {"run": run, "task": predictor.task, "featurizer": featurizer, "threshold": threshold}
    values |= {"tokenizer": featurizer.settings, "takes_rows": predictor.schema.input_keys[1:]}
    card = render("model_card.md", predictor.task.display.templates, **values)
    return files | {"README.md": card.encode(errors="backslashreplace")}


def exported_files(predictor: SavedPredictor) -> dict[str, bytes]:
    from rnn_cli.export.portable import portable_graph

    run = predictor.run
    split = predictor.featurizer.split
    task = predictor.task
    if not type(task).__module__.startswith("rnn_cli.tasks."):
        raise RnnError(f"An export carries only the tasks in rnn_cli/tasks, and not {task.name!r}.")
    labels = {"task": task.name, **task.save(), "dialect": asdict(predictor.dialect)}
    labels["schema"] = predictor.schema.as_json()
    labels["decoder"] = [renamed(type(task).__module__), type(task).__name__]
    files = {LABELS: _as_json(labels), "predict.py": script()}
    if isinstance(split, PieceSplitter) and not predictor.schema.input_keys[1:]:
        return files | {
            TOKENIZER: split.definition.encode(),
            ONNX: portable_graph(predictor, split),
        }
    tables = [name for feature in predictor.featurizer.features for name in feature.file_names]
    if isinstance(split, PieceSplitter):
        tables.append(PIECES_FILE)
    files |= {name: run.read(name, Path.read_bytes) for name in (ONNX, *tables, *task.files())}
    files[TOKENIZER] = _as_json(run.document(TOKENIZER))
    if decision := task.decision_graph(takes_similarity=isinstance(split, PieceSplitter)):
        files["decision.onnx"] = decision
    return files | runtime_files()


def _as_json(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, indent=1).encode(errors="backslashreplace")
