"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another" rows.csv

First: pip install "numpy>=2" "onnxruntime>=1.32" "regex>=2024.11" "rjieba>=0.2.2" "tokenizers<1"
(regex only with a runtime.zip, rjieba only if Chinese is segmented into words, and tokenizers only
for word pieces or an encoder. A column of dates also needs python-dateutil.)

For a model of pairs or columns, each argument is a row: '{"text": "...", "pair": "...", "age": 3}'
A CSV file is in UTF-8, and has a header with the columns that the model was trained on.
"""

import csv
import json
import os
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Model:
    def __init__(self, folder: str | Path) -> None:
        """Load an exported folder, whichever of the three kinds it is."""
        folder = Path(folder)
        self.model: Any
        if (folder / "targets.json").exists():
            self.model = Several(folder)
            self.takes_rows = any(model.takes_rows for model in self.model.targets.values())
            return
        labels = json.loads((folder / "labels.json").read_bytes())
        self.inputs = [
            each for each in labels["schema"]["columns"] if each["role"] in ("pair", "input")
        ]
        self.takes_rows = bool(self.inputs)
        if (folder / "runtime.zip").exists():
            sys.path.append(str(folder.absolute() / "runtime.zip"))
            from rnn_cli.export.exported import ExportedModel

            self.model = ExportedModel(folder, labels)
        else:
            self.model = OneGraph(folder, labels)

    def predict(self, row: str | dict) -> dict:
        """Return what `rnn predict --json` prints, for a text or a row of named inputs."""
        return self.model.predict({"text": row} if isinstance(row, str) else row)

    def generate(self, prompt: str = "", **sampling: Any) -> str:
        """Continue a prompt. It takes the options of `rnn generate`, such as `top_p=0.9`."""
        from rnn_cli.tasks.language_model.generation import Sampling, generate_text

        graph = self.model.network.graph
        return "".join(generate_text(graph, self.model.featurizer, prompt, Sampling(**sampling)))


class Several:
    """A folder with an export for each target."""

    def __init__(self, folder: Path) -> None:
        document = json.loads((folder / "targets.json").read_bytes())
        self.targets = {name: Model(folder / path) for name, path in document["targets"].items()}
        self.joint = runpy.run_path(str(folder / "joint.py"))["JointModel"](**document["joint"])
        self.thresholds = document["thresholds"]

    def predict(self, row: dict) -> dict:
        """Predict a row with each target's export, and join the predictions."""
        targets = {name: model.predict(row) for name, model in self.targets.items()}
        inputs: dict = {}
        for name, model in self.targets.items():
            keys = ["text", *(each["input_key"] or "pair" for each in model.inputs)]
            inputs |= {key: targets[name].pop(key) for key in keys}
        self.joint.update_predictions({n: [each] for n, each in targets.items()}, self.thresholds)
        unread = sorted({key for each in targets.values() for key in each.get("unread", ())})
        return inputs | {"targets": targets} | ({"unread": unread} if unread else {})


class OneGraph:
    """A model of word pieces, whose graph goes all the way from their ids to its prediction."""

    def __init__(self, folder: Path, labels: dict) -> None:
        from tokenizers import Tokenizer

        self.labels = labels
        self.graph = onnxruntime.InferenceSession(folder / "model.onnx")
        self.tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def predict(self, row: dict) -> dict:
        """Tokenize a row's text, run the graph, and return the prediction."""
        labels = self.labels
        text = self.text_of(row)
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        outputs = zip(
            self.graph.get_outputs(), self.graph.run(None, {"input_ids": ids}), strict=True
        )
        prediction = {"text": text} | {
            output.name: values[0].tolist() for output, values in outputs
        }
        if scores := prediction.get("probabilities"):
            by_name = prediction["probabilities"] = dict(zip(labels["names"], scores, strict=True))
            if labels["task"] == "multi-label":
                thresholds = dict.fromkeys(by_name, labels["threshold"]) | labels["own_thresholds"]
                prediction["labels"] = [
                    name for name in by_name if by_name[name] >= thresholds[name]
                ]
            else:
                prediction["label"] = labels["names"][np.argmax(scores)]
        reason = prediction.pop("reason", 0)
        if "min_confidence" in labels:
            prediction["unsure"] = prediction["confidence"] < labels["min_confidence"]
        if prediction.get("unsure"):
            prediction["reason"] = labels["reasons"][int(reason)]
        return prediction

    def text_of(self, row: dict) -> str:
        """Return a row's text, joining its cells if the model reads several text columns."""
        text_columns = [
            each["name"] for each in self.labels["schema"]["columns"] if each["role"] == "text"
        ]
        by_name = {name.casefold(): cell for name, cell in row.items()}
        for names in (text_columns, ["text"]):
            if names and all(name.casefold() in by_name for name in names):
                cells = [by_name[name.casefold()] for name in names]
                texts = [cell if isinstance(cell, str) else "" for cell in cells]  # as for NaN
                return "\n".join(filter(None, map(str.strip, texts))) if names[1:] else texts[0]
        raise ValueError(f"The row lacks {text_columns or ['text']}, which the model reads.")


def parse_argument(argument: str, takes_rows: bool) -> Iterator[str | dict]:
    """Yield the rows that an argument gives: a JSON object, a CSV file or a plain text."""
    if takes_rows and argument.lstrip().startswith("{"):
        yield json.loads(argument)
    elif re.fullmatch(r"(\S+|.*[/\\].*)\.[ct]sv", argument, re.IGNORECASE):  # and no sentence
        with Path(argument).open(encoding="utf-8-sig", newline="") as file:
            separator = max(",;\t", key=file.readline().count)
            file.seek(0)
            csv.field_size_limit(2**30)
            for row in csv.DictReader(file, delimiter=separator, restval="", strict=True):
                if None in row:
                    raise ValueError(f"A row has more cells than the header: {row[None]}.")
                yield row
    else:
        yield argument


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    for argument in sys.argv[2:]:
        try:
            for row in parse_argument(argument, model.takes_rows):
                line = json.dumps(model.predict(row), ensure_ascii=False) + "\n"
                sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace"))  # in any locale
        except UnicodeDecodeError:
            sys.exit(f"{argument} is not in UTF-8. Save it as CSV UTF-8.")
        except (ValueError, OSError, csv.Error) as error:
            sys.exit(f"{argument}: {error}")
