"""What every script ends with. An export's `predict.py` has all below the mark pasted into it."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


# Shared
def named_outputs(session: Any, inputs: dict) -> dict[str, np.ndarray]:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def as_prediction(text: str, outputs: dict[str, np.ndarray], labels: dict) -> dict:
    """The graph's outputs for one text, as `rnn predict --json` prints them."""
    result: dict = {"text": text}
    values = {name: output[0].tolist() for name, output in outputs.items()}
    if scores := values.pop("probabilities", None):
        names = labels["names"]
        if labels["task"] == "multi-label":
            least = [labels["own_thresholds"].get(name, labels["threshold"]) for name in names]
            result["labels"] = [n for n, p, at in zip(names, scores, least, strict=True) if p >= at]
        else:
            result["label"] = names[np.argmax(scores)]
        result["probabilities"] = dict(zip(names, scores, strict=True))
    reason = values.pop("reason", 0)
    result |= values
    if "min_confidence" in labels and "confidence" in result:
        result["unsure"] = result["confidence"] < labels["min_confidence"]
    if result.get("unsure"):
        result["reason"] = labels["reasons"][int(reason)]
    return result


def main(model_class: type, usage: str | None) -> None:
    if len(sys.argv) < 3:
        sys.exit(usage)
    model = model_class(Path(sys.argv[1]))
    for text in sys.argv[2:]:
        line = json.dumps(model.predict(text), ensure_ascii=False) + "\n"
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace"))  # whatever the code page
