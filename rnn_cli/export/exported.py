"""An exported folder as a model. This runs inside the export, from its runtime.zip."""

import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rnn_cli.data.schema import Dialect, Schema
from rnn_cli.errors import RnnError
from rnn_cli.features.forward import OnnxNetwork
from rnn_cli.readers.applying import parse_keyed_rows
from rnn_cli.system.onnx_model import OnnxModel


class ExportedModel:
    def __init__(self, folder: Path, labels: dict[str, Any]) -> None:
        """Load the task, the featurizer and the graphs from an exported folder."""
        module, name = labels["decoder"]
        if not module.startswith(f"{__name__.partition('.')[0]}.tasks."):
            raise ValueError(f"labels.json names {module}, which is no task of this export.")

        def read(name: str, parse: Callable[[Path], Any]) -> Any:
            return parse(folder / name)

        self.task = getattr(import_module(module), name).load(labels).with_files(read)
        self.schema = Schema.from_json(labels["schema"])
        self.dialect = Dialect(**labels["dialect"])
        self.confidence_threshold = labels.get("min_confidence")

        document = json.loads((folder / "tokenizer.json").read_bytes())
        settings = SimpleNamespace(**document["settings"])
        self.featurizer = self.task.featurizer_type.load(document, settings, read)
        graph = OnnxModel((folder / "model.onnx").read_bytes())
        self.network = OnnxNetwork(graph, self.task.head.units)
        decision = folder / "decision.onnx"
        self.decision = OnnxModel(decision.read_bytes()) if decision.exists() else None

    def predict(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the prediction for one row, as `rnn predict --json` prints it."""
        try:
            inputs = parse_keyed_rows([row], self.dialect, self.schema)
        except RnnError as error:
            raise ValueError(str(error).replace("Row 1", "The row", 1)) from None
        raw = self.task.forward(self.network, self.featurizer.encode(inputs))
        decoded = self.task.decode_in_export(raw, self.decision)
        (prediction,) = self.task.to_predictions(inputs.texts, decoded, self.confidence_threshold)
        (written,) = inputs.as_written().rows()
        (unread,) = self.featurizer.unusable_cells(inputs)
        return written | prediction | ({"unread": unread} if unread else {})
