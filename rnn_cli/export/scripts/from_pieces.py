"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another"

Needs numpy, onnxruntime and tokenizers.
"""

import json
import os
import sys  # noqa: F401  (for `main`)
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from rnn_cli.export.scripts.answers import as_prediction, main


class Model:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.labels = json.loads((folder / "labels.json").read_bytes())
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")

    def predict(self, text: str) -> dict:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(None, {"input_ids": ids}), strict=True))
        return as_prediction(text, outputs, self.labels)


if __name__ == "__main__":
    main(Model, __doc__)
