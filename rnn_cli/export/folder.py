"""What another program needs to run a model, and a card that describes it."""

import json
import re
from pathlib import Path

from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.reporting.rendering import render
from rnn_cli.runs.files import LABELS, ONNX, TOKENIZER
from rnn_cli.system.storage import write_bytes
from rnn_cli.text.locating import LocatingSplitter
from rnn_cli.text.pieces import PieceSplitter

SCRIPTS = Path(__file__).parent / "scripts"
OWN_IMPORT = re.compile(r"^from rnn_cli\.export\.scripts\.(\w+) import (?:\([^)]*\)|.*)\n", re.M)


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
    card = render("model_card.md", tokenizer=featurizer.settings, **values)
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
    from rnn_cli.export.portable import decision_graph, portable_graph

    run = predictor.run
    split = predictor.featurizer.split
    document = run.document(LABELS) | predictor.task.save()
    labels = {LABELS: json.dumps(document, ensure_ascii=False, indent=1).encode()}
    if isinstance(split, PieceSplitter):
        return {
            TOKENIZER: split.definition.encode(),
            **labels,
            ONNX: portable_graph(predictor, split),
            "predict.py": _script("from_pieces.py"),
        }
    tables = [name for feature in predictor.featurizer.features for name in feature.file_names]
    copied = {name: run.read(name, Path.read_bytes) for name in (TOKENIZER, ONNX, *tables)}
    decision = {"decision.onnx": decision_graph(predictor.task)}
    script = "for_tagging.py" if isinstance(split, LocatingSplitter) else "from_words.py"
    return copied | labels | decision | {"predict.py": _script(script)}


def _script(name: str) -> bytes:
    """With the code that it imports from this package pasted in, so that it stands alone."""
    script = (SCRIPTS / name).read_text("utf-8")
    shared_code = []
    for module in OWN_IMPORT.findall(script):
        top, _, code = (SCRIPTS / f"{module}.py").read_text("utf-8").partition("# Shared\n")
        imports = re.findall(r"^(?:import|from) .*\n", top, re.M)
        missing = "".join(line for line in imports if line not in script)
        script = script.replace("import json\n", f"import json\n{missing}", 1)
        shared_code.append(code.strip())
    pasted = "\n\n\n".join([*shared_code, "class Model:"])
    return OWN_IMPORT.sub("", script).replace("class Model:", pasted).encode()
