"""Opens a saved network, which may have come from anyone."""

import io
import json
import tempfile
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
from packaging.version import Version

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
        with zipfile.ZipFile(io.BytesIO(saved)) as archive, zipfile.ZipFile(path, "w") as copy:
            check = partial(_checked_entry, custom_layers)
            config = json.loads(archive.read("config.json"), object_hook=check)
            copy.writestr("config.json", json.dumps(config))
            for name in ("metadata.json", "model.weights.h5"):
                copy.writestr(name, archive.read(name))
            saved_with = json.loads(archive.read("metadata.json"))["keras_version"]
        try:
            return keras.saving.load_model(path, compile=False, safe_mode=True)
        except (TypeError, ValueError) as error:
            if Version(saved_with) <= Version(keras.__version__):
                raise
            raise RnnError(
                f"This run's model.keras needs Keras {saved_with}, and this is "
                f"{keras.__version__}. Upgrade Keras, or train again. Predicting and evaluating "
                "work without it."
            ) from error


def _checked_entry(custom_layers: Sequence[str], entry: dict[str, Any]) -> dict[str, Any]:
    """Refuse an unknown class, and drop the arguments of Glorot's initializer.

    The saved weights replace what it draws, and an older Keras lacks some of those arguments.
    """
    if "class_name" in entry and entry["class_name"] not in {*LAYERS, *PARTS, *custom_layers}:
        raise RnnError(f"model.keras names {entry['class_name']!r}, which rnn does not write.")
    return entry | {"config": {}} if entry.get("class_name") == "GlorotUniform" else entry
