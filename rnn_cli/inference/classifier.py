"""The one inference path: `predict`, `evaluate`, explanations and the server all come here."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from rnn_cli.data.examples import Examples
from rnn_cli.errors import RnnError
from rnn_cli.inference.explanation import explain_text
from rnn_cli.inference.metrics import Metrics, score
from rnn_cli.runs.files import FOR_PREDICTION, ONNX, load_encoder, load_labels
from rnn_cli.runs.folder import Run
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.encoder import Encoded
from rnn_cli.text.tokens import split_cached
from rnn_cli.threads import run_shared

Prediction = dict[str, Any]
BATCH_SIZE, BATCH_POSITIONS = 256, 16_000
TEXTS_AT_ONCE = 5_000


class Classifier:
    """A trained run. Safe to call from several threads."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.labels, self.encoder = load_labels(run), load_encoder(run)
        self._session = run.read(ONNX, _start_session)
        run.warn_of_damage(unless_read=FOR_PREDICTION)

    def predict(self, texts: Iterable[str], explain: bool = False) -> list[Prediction]:
        """For each text, the object that `rnn predict --json` prints."""
        if isinstance(texts, str):
            raise TypeError("predict() takes a list of texts; put a single one in brackets.")
        predictions: list[Prediction] = []
        remaining = iter(texts)
        while chunk := list(islice(remaining, TEXTS_AT_ONCE)):
            if others := [text for text in chunk if not isinstance(text, str)]:
                raise TypeError(f"predict() takes strings; found {others[0]!r}.")
            probabilities = self.labels.probabilities(self.logits(self.encoder.encode(chunk)))
            for text, row in zip(chunk, probabilities.tolist(), strict=True):
                predictions.append(self._prediction(text, row, explain))
        return predictions

    def _prediction(self, text: str, probabilities: list[float], explain: bool) -> Prediction:
        names, top = self.labels.names, probabilities.index(max(probabilities))
        by_name = dict(zip(names, probabilities, strict=True))
        prediction: Prediction = {"text": text}
        if self.labels.multi_label:
            prediction["labels"] = [n for n, p in by_name.items() if p >= self.labels.threshold]
        else:
            prediction["label"] = names[top]
        prediction["probabilities"] = by_name
        if explain:
            prediction["explained_label"] = names[top]
            prediction["explanation"] = explain_text(self, text, top)
        return prediction

    def probabilities(self, examples: Examples) -> np.ndarray:
        """(rows, classes) for a test set, whose tokens are worth keeping in the cache."""
        tokens = split_cached(examples.texts, self.encoder.split)
        return self.labels.probabilities(self.logits(self.encoder.encode_tokens(tokens)))

    def evaluate(self, examples: Examples) -> Metrics:
        return score(self.labels, examples, self.probabilities(examples))

    def logits(self, encoded: Encoded) -> np.ndarray:
        """(rows, outputs)"""
        logits = np.zeros((len(encoded.lengths), self.labels.outputs), np.float32)
        batches = like_length_batches(encoded.lengths, BATCH_SIZE, max_positions=BATCH_POSITIONS)

        def work(number: int) -> None:
            logits[batches[number]] = self.output("logits", encoded.batch(batches[number]))

        run_shared(work, len(batches))
        return logits

    def output(self, name: str, batch: np.ndarray) -> np.ndarray:
        try:
            return self._session.run([name], {"tokens": batch})[0]
        except Exception as error:  # onnxruntime's errors share no base class
            raise RnnError(
                f"{self.run.path / ONNX} failed on this input. Is it from another run? {error}"
            ) from error


def _start_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # whole batches go to the cores, which wastes less
    options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
