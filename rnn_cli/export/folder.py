"""What another program needs to run a model, and a card that describes it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rnn_cli.errors import RnnError
from rnn_cli.export.runtime import runtime_files, script, with_runtime_name
from rnn_cli.inference import joint
from rnn_cli.inference.multi_target import MultiTargetOptions, MultiTargetPredictor
from rnn_cli.inference.multi_target_evaluation import runs_with_joint_metrics
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting.rendering import render
from rnn_cli.runs.files import LABELS, ONNX, TOKENIZER
from rnn_cli.runs.folder import NamedRuns, folder_names
from rnn_cli.runs.run import TARGETS
from rnn_cli.system.storage import write_new_folder
from rnn_cli.text.pieces import PieceTokenizer


def export_model(
    predictor: SavedPredictor | MultiTargetPredictor,
    out: Path,
    min_confidence: float | None = None,
    precision: float | None = None,
) -> list[str]:
    """Write a model's export folder, and return the names of its files."""
    options: Any = predictor.resolve_options(precision=precision, min_confidence=min_confidence)
    if isinstance(predictor, MultiTargetPredictor):
        files = _multi_target_files(predictor, options)
    else:
        files = _files_with_card(predictor, options.confidence_threshold)
    write_new_folder(out, files)
    return list(files)


def _multi_target_files(
    several: MultiTargetPredictor, options: MultiTargetOptions
) -> dict[str, bytes]:
    """Return the files of a multi-target export, which has a whole export for each target."""
    folders = folder_names(list(several.targets))
    document = {
        "targets": folders,
        "joint": asdict(several.joint),
        "thresholds": options.thresholds,
    }
    runs, all_right = runs_with_joint_metrics(
        NamedRuns({name: model.run for name, model in several.targets.items()}, several.folder)
    )
    values = {"folders": folders, "runs": runs, "all_right": all_right, "models": several.targets}
    files = {
        "predict.py": script(),
        "joint.py": Path(joint.__file__).read_bytes(),
        TARGETS: _as_json(document),
        "README.md": render("several.md", None, **values).encode(errors="backslashreplace"),
    }
    for target, model in several.targets.items():
        # A threshold on the joint confidence would not hold for the run alone.
        threshold = None if target in several.joint.classes else options.thresholds[target]
        target_files = _files_with_card(model, threshold)
        files |= {f"{folders[target]}/{name}": content for name, content in target_files.items()}
    return files


def _files_with_card(predictor: SavedPredictor, threshold: float | None) -> dict[str, bytes]:
    """Return an export's files, with its confidence threshold and its model card."""
    run = predictor.run
    featurizer = predictor.featurizer
    files = exported_files(predictor)
    if threshold is not None:
        labels = json.loads(files[LABELS]) | {"min_confidence": threshold}
        files[LABELS] = json.dumps(labels, indent=1).encode()
    values = {"run": run, "task": predictor.task, "featurizer": featurizer, "threshold": threshold}
    values |= {"tokenizer": featurizer.settings, "takes_rows": predictor.schema.input_keys[1:]}
    card = render("model_card.md", predictor.task.formatter.templates, **values)
    return files | {"README.md": card.encode(errors="backslashreplace")}


def exported_files(predictor: SavedPredictor) -> dict[str, bytes]:
    """Return the files that run a model: one ONNX graph if possible, or else with runtime.zip."""
    from rnn_cli.export.portable import portable_graph

    run = predictor.run
    tokenizer = predictor.featurizer.tokenizer
    task = predictor.task
    if not type(task).__module__.startswith("rnn_cli.tasks."):
        raise RnnError(f"An export carries only the tasks in rnn_cli/tasks, and not {task.name!r}.")
    labels = {"task": task.name, **task.save(), "dialect": asdict(predictor.dialect)}
    labels["schema"] = predictor.schema.as_json()
    labels["decoder"] = [with_runtime_name(type(task).__module__), type(task).__name__]
    files = {LABELS: _as_json(labels), "predict.py": script()}
    if isinstance(tokenizer, PieceTokenizer) and not predictor.schema.input_keys[1:]:
        return files | {
            TOKENIZER: tokenizer.definition.encode(),
            ONNX: portable_graph(predictor, tokenizer),
        }
    tables = predictor.featurizer.file_names
    files |= {name: run.read(name, Path.read_bytes) for name in (ONNX, *tables, *task.files())}
    files[TOKENIZER] = _as_json(run.read_document(TOKENIZER))
    if decision := task.decision_graph(takes_similarity=isinstance(tokenizer, PieceTokenizer)):
        files["decision.onnx"] = decision
    return files | runtime_files()


def _as_json(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, indent=1).encode(errors="backslashreplace")
