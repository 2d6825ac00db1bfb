"""Batched forward passes through a network."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.features.model_inputs import ModelInputs, input_sizes
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.threads import run_in_threads
from rnn_cli.text.batching import bucket_by_length

BATCH_SIZE = 256
BATCH_POSITIONS = 16_000
BATCH_NUMBERS = (
    8_000_000  # memory follows positions times channels, of which there may be thousands
)


class Network(Protocol):
    """A saved graph, or a Keras model as far as it is trained."""

    @property
    def graph(self) -> OnnxModel: ...

    def forward(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        """Run the network, and return the output of that name in the texts' order."""


@dataclass(frozen=True)
class OnnxNetwork:
    graph: OnnxModel
    head_units: int
    fast_forward: Callable[[np.ndarray], np.ndarray] | None = (
        None  # from a batch to the same output
    )

    def forward(self, inputs: ModelInputs, name: str, width: int) -> np.ndarray:
        """Run the graph in batches of similar length, on all cores."""
        sizes = input_sizes(inputs.vocabulary, inputs.features)
        widest = sizes.channels + self.head_units * (2 + sizes.subword_slots // 2)
        positions = min(BATCH_POSITIONS, BATCH_NUMBERS // widest)
        batches = bucket_by_length(inputs.lengths, BATCH_SIZE, max_positions=positions)
        outputs = [np.empty(0)] * len(batches)

        def work(number: int) -> None:
            batch = inputs.batch(batches[number])
            with wrap_onnx_errors():
                outputs[number] = (
                    self.fast_forward(batch)
                    if self.fast_forward
                    else self.graph(name, tokens=batch)
                )

        run_in_threads(work, len(batches))
        return inputs.reorder_outputs(batches, outputs, width)


@contextmanager
def wrap_onnx_errors() -> Iterator[None]:
    """Turn any failure of onnxruntime into an `RnnError` that names model.onnx."""
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        problem = f"model.onnx failed on this input. Is it from another run? {error}"
        raise RnnError(problem) from error
