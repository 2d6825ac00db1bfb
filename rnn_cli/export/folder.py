"""What another program needs to run a model, and a card that describes it."""

import json
from dataclasses import asdict
from pathlib import Path

from rnn_cli.errors import RnnError
from rnn_cli.export.runtime import renamed, runtime_files, script
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting.rendering import render
from rnn_cli.runs.files import LABELS, ONNX, TOKENIZER
from rnn_cli.system.storage import write_bytes
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter


def export_model(predictor: SavedPredictor, out: Path, threshold: float | None) -> list[str]:
    """Returns the names of the files written. A failure leaves none of them."""
    if out.is_dir() and any(not entry.name.startswith(".partial-") for entry in out.iterdir()):
        raise RnnError(f"{out} is not empty, and nothing is overwritten. Name another with --out.")
    run = predictor.run
    featurizer = predictor.featurizer
    files = exported_files(predictor)
    if threshold is not None:
        labels = json.loads(files[LABELS]) | {"min_confidence": threshold}
        files[LABELS] = json.dumps(labels, indent=1).encode()
    values = {"run": run, "task": predictor.task, "featurizer": featurizer, "threshold": threshold}
    values |= {"tokenizer": featurizer.settings, "takes_rows": predictor.schema.input_keys[1:]}
    card = render("model_card.md", predictor.task.display.templates, **values)
    files["README.md"] = card.encode(errors="backslashreplace")
    out.mkdir(parents=True, exist_ok=True)
    try:
        for name, content in files.items():
            write_bytes(out / name, content)
    except BaseException:
        for name in files:
            (out / name).unlink(missing_ok=True)
        raise
    return list(files)


def exported_files(predictor: SavedPredictor) -> dict[str, bytes]:
    from rnn_cli.export.portable import portable_graph

    run = predictor.run
    split = predictor.featurizer.split
    task = predictor.task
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
    files |= {name: run.read(name, Path.read_bytes) for name in (ONNX, *tables)}
    files[TOKENIZER] = _as_json(run.document(TOKENIZER))
    if decision := task.decision_graph(takes_similarity=isinstance(split, PieceSplitter)):
        files["decision.onnx"] = decision
    return files | runtime_files()


def _as_json(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, indent=1).encode(errors="backslashreplace")
