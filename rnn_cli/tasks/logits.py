"""The usual kind of task: one pass through a Sequential gives the logits of a prediction."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs, OODSignals
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.tasks.base import Decoded, HeldOutOutputs, Prediction, Task
from rnn_cli.tasks.train_set import Batches, TrainSet
from rnn_cli.text.ragged import Ragged

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


class RawOutput(NamedTuple):
    logits: np.ndarray  # (texts, outputs)
    ood_signals: OODSignals
    offsets: Any = None  # where the logits are for each token: a `Ragged` of their places


class LogitTask(Task[RawOutput, Decoded]):
    @property
    def outputs(self) -> int:
        """The width of the logits."""
        return self.head.units

    @abstractmethod
    def targets(self, rows: Examples, inputs: ModelInputs) -> np.ndarray | Ragged:
        """Return the training targets of the head."""

    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> TrainSet:
        return Batches(inputs, self.targets(rows, inputs), weights[inputs.row_ids])

    def forward(self, network: Network, inputs: ModelInputs) -> RawOutput:
        logits = network.forward(inputs, "logits", self.outputs)
        return RawOutput(logits, inputs.ood_signals, inputs.offsets)

    def ensemble_output(
        self, held_out: HeldOutOutputs[RawOutput], ensemble_weights: EnsembleWeights
    ) -> RawOutput:
        logits = (
            np.tensordot(ensemble_weights.weights, all_logits(held_out), 1) + ensemble_weights.bias
        )
        return held_out.raw._replace(logits=logits)

    def gradient_target(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        return "the largest logit", 1.0 * (raw.logits == raw.logits.max())

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        """Trace `decode` into an export's graph, and return its outputs by name."""
        decoded: Any = self.decode(raw)
        return decoded._asdict()

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        widths = {"logits": [self.outputs], "probabilities": [len(self.names)]}
        return ("batch", *widths.get(output, []))

    def add_decoding(self, graph: "Graph", raw: RawOutput) -> list[Any]:
        """Add the decoding nodes to a graph, and return the declarations of its outputs."""
        from rnn_cli.system.onnx_builder import value_info

        outputs = []
        for name, tensor in self.graph_outputs(raw).items():
            graph("Identity", tensor.name, name=name)
            outputs.append(value_info(name, *self.graph_shape(name), kind=tensor.kind))
        return outputs

    def decision_graph(self, takes_similarity: bool) -> bytes:
        """Return `decode` as an ONNX graph of `logits`, `words` and `known_words`.

        With `takes_similarity`, also from each row's `similarity` to the training rows.
        """
        from rnn_cli.system.onnx_builder import Graph, value_info
        from rnn_cli.system.tracing import Traced

        graph = Graph()
        names = OODSignals._fields[: 3 if takes_similarity else 2]
        signals: dict[str, Any] = {"similarity": 1} | {name: Traced(graph, name) for name in names}
        logits: Any = Traced(graph, "logits")
        outputs = self.add_decoding(graph, RawOutput(logits, OODSignals(**signals)))
        counts = [value_info(name, "batch") for name in names]
        return graph.serialize(
            [value_info("logits", *self.graph_shape("logits")), *counts], outputs
        )


def all_logits(held_out: HeldOutOutputs[RawOutput]) -> list[np.ndarray]:
    """Return the logits of each member of the ensemble, the network's first."""
    return [held_out.raw.logits, *held_out.member_logits.values()]
