"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another"

First: pip install "numpy>=2" "onnxruntime>=1.32" "regex>=2024.11" "rjieba>=0.2.2" "tokenizers>=1"
(regex only with a runtime.zip, rjieba only if Chinese is segmented into words, and tokenizers only
for word pieces or an encoder. A column of dates also needs python-dateutil.)

For a model of pairs or columns, each argument is a row: '{"text": "...", "pair": "...", "age": 3}'
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class Model:
    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder)
        self.labels = json.loads((folder / "labels.json").read_bytes())
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # or it warns that a language model's `state` is optional
        self.network = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.takes_pieces = self.network.get_inputs()[0].name == "input_ids"
        self.takes_rows = False
        if self.takes_pieces:
            from tokenizers import Tokenizer

            self.tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
            if hasattr(self.tokenizer, "compile"):  # from tokenizers 1.0
                self.tokenizer = self.tokenizer.compile()
            return
        sys.path.append(str(folder.absolute() / "runtime.zip"))
        from rnn_cli.features.saving import featurizer_from

        document = json.loads((folder / "tokenizer.json").read_bytes())
        settings: Any = SimpleNamespace(**document["settings"])
        self.featurizer = featurizer_from(
            document, settings, lambda name, parse: parse(folder / name)
        )
        self.takes_rows = len(self.featurizer.input_names) > 1
        self.decision = onnxruntime.InferenceSession(folder / "decision.onnx")

    def predict(self, row: str | dict) -> dict:
        """For a text, or a row of named inputs: what `rnn predict --json` prints."""
        row = {"text": row} if isinstance(row, str) else row
        if not self.takes_pieces:
            return row | self.from_words(row)
        ids = np.array([self.tokenizer.encode(row["text"]).ids], np.int64)
        return row | self.answer(run(self.network, input_ids=ids))

    def from_words(self, row: dict) -> dict:
        from rnn_cli.data.inputs import Inputs
        from rnn_cli.features.familiarity import measure_familiarity

        names = self.featurizer.input_names
        if missing := [name for name in names if name not in row]:
            raise ValueError(f"The row lacks {missing}. This model reads the keys {names}.")
        if self.featurizer.reads_running_text and not self.featurizer.split(row["text"]):
            return {"loss": None, "perplexity": None}
        cells = {name: "" if cell is None else str(cell) for name, cell in row.items()}
        inputs = self.featurizer.encode(Inputs.of_rows([cells]))
        windows = np.arange(len(inputs))  # a tagger reads a long text in several
        output = "log_probabilities" if self.featurizer.reads_running_text else "logits"
        logits = self.network.run([output], {"tokens": inputs.batch(windows)})[0]
        logits = inputs.gathered([windows], [logits], logits.shape[-1])
        if not len(logits):  # a tagger's, of a text without a token
            logits = np.zeros((1, logits.shape[1]), np.float32)
        elif inputs.offsets is not None:  # no entity goes on past the end of a sentence
            logits[inputs.offsets.values[:, 2] > 0, 2 : len(self.labels["tags"]) : 2] -= 10_000
        familiarity = measure_familiarity(self.featurizer, inputs)._asdict()
        signs = {name: sign.astype(np.float32) for name, sign in familiarity.items()}
        outputs = run(self.decision, logits=logits, **signs)
        if inputs.offsets is None:
            return self.answer(outputs)
        tags = outputs.pop("tags"), outputs.pop("tag_confidence").tolist()
        entities = self.entities(row["text"], inputs.offsets.values.tolist(), *tags)
        return {"entities": entities} | self.answer(outputs)

    def generate(self, prompt: str = "", **sampling: Any) -> str:
        """For a language model. It takes the options of `rnn generate`, as `top_p=0.9`."""
        from rnn_cli.text.generation import Sampling, continuation

        split: Any = self.featurizer.split
        asked = Sampling(**sampling)
        return "".join(
            continuation(self.network.run, split, self.featurizer.vocabulary, prompt, asked)
        )

    def entities(self, text: str, offsets: list, tags: Any, confidences: list) -> list[dict]:
        entities: list[dict] = []
        for (start, end, _), tag, confidence in zip(offsets, tags, confidences, strict=False):
            prefix, _, label = self.labels["tags"][tag].partition("-")
            if prefix == "B":
                entities.append({"start": start, "label": label, "confidence": confidence})
            if prefix != "O":
                entity = entities[-1]
                entity |= {"end": end, "text": text[entity["start"] : end]}
                entity["confidence"] = min(entity["confidence"], confidence)
        return [entity | self.verdict(entity) for entity in entities]

    def answer(self, outputs: dict[str, np.ndarray]) -> dict:
        """From a graph's outputs for one text."""
        labels = self.labels
        result = {name: output[0].tolist() for name, output in outputs.items()}
        if scores := result.get("probabilities"):
            by_name = result["probabilities"] = dict(zip(labels["names"], scores, strict=True))
            if labels["task"] == "multi-label":
                least = dict.fromkeys(by_name, labels["threshold"]) | labels["own_thresholds"]
                result["labels"] = [name for name in by_name if by_name[name] >= least[name]]
            else:
                result["label"] = labels["names"][np.argmax(scores)]
        reason = result.pop("reason", 0)
        result |= self.verdict(result)
        if result.get("unsure"):
            result["reason"] = labels["reasons"][int(reason)]
        return result

    def verdict(self, answer: dict) -> dict:
        if "min_confidence" not in self.labels or "confidence" not in answer:
            return {}
        return {"unsure": answer["confidence"] < self.labels["min_confidence"]}


def run(session: Any, **inputs: np.ndarray) -> dict[str, np.ndarray]:
    names = [output.name for output in session.get_outputs()]
    wanted = {each.name: inputs[each.name] for each in session.get_inputs()}
    return dict(zip(names, session.run(None, wanted), strict=True))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    for text in sys.argv[2:]:
        try:
            is_row = model.takes_rows and text.lstrip().startswith("{")
            answer = model.predict(json.loads(text) if is_row else text)
        except ValueError as error:
            sys.exit(f"{text}: {error}")
        line = json.dumps(answer, ensure_ascii=False) + "\n"
        sys.stdout.buffer.write(line.encode("utf-8", "backslashreplace"))  # whatever the code page
