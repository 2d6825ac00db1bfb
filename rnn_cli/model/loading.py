"""Opens a saved network, which may have come from anyone."""

import json
import tempfile
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras

from rnn_cli.errors import RnnError
from rnn_cli.model.linear_layers import LINEAR_LAYERS
from rnn_cli.model.onnx_graph import CONVERTERS
from rnn_cli.model.recurrent import suppress_mask_warning

LAYERS = {
    *(kind.__name__ for kind in CONVERTERS),
    *LINEAR_LAYERS,
    *("Sequential", "InputLayer", "KeepMask", "SummedPaths", "Activation"),
}
PARTS = {"DTypePolicy", "GlorotUniform", "Orthogonal", "RandomUniform", "Zeros", "__tuple__"}


def load_network(saved: bytes, custom_layers: Sequence[str] = ()) -> keras.Model:
    """Load model.keras from bytes, first refusing any class name that rnn never writes."""
    with tempfile.TemporaryDirectory() as folder, suppress_mask_warning():
        path = Path(folder, "model.keras")
        path.write_bytes(saved)
        with zipfile.ZipFile(path) as archive:
            json.loads(
                archive.read("config.json"), object_hook=partial(_check_class, custom_layers)
            )
        return keras.saving.load_model(path, compile=False, safe_mode=True)


def _check_class(custom_layers: Sequence[str], entry: dict[str, Any]) -> None:
    if "class_name" in entry and entry["class_name"] not in {*LAYERS, *PARTS, *custom_layers}:
        raise RnnError(f"model.keras names {entry['class_name']!r}, which rnn does not write.")
