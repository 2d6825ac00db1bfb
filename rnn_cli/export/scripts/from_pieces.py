"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another"

First: pip install "numpy>=2" "onnxruntime>=1.32" "tokenizers>=0.20"
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from rnn_cli.export.scripts.answers import as_prediction, main, named_outputs


class Model:
    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
        if hasattr(self.tokenizer, "compile"):  # from tokenizers 1.0
            self.tokenizer = self.tokenizer.compile()
        self.labels = json.loads((folder / "labels.json").read_bytes())
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")

    def predict(self, text: str) -> dict:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        return as_prediction(text, named_outputs(self.session, {"input_ids": ids}), self.labels)


if __name__ == "__main__":
    main(Model, __doc__)
