"""The usual kind of task: one pass through a Sequential gives the logits of an answer."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.features.model_inputs import Familiarity, ModelInputs
from rnn_cli.features.running import Network
from rnn_cli.linear.base import Blend
from rnn_cli.tasks.base import Answers, HeldOut, Prediction, Task
from rnn_cli.tasks.train_set import Batches, TrainSet
from rnn_cli.text.ragged import Ragged

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph


class RawOutput(NamedTuple):
    logits: np.ndarray  # (texts, outputs)
    familiarity: Familiarity
    offsets: Any = None  # where the logits are for each token: a `Ragged` of their places


class LogitTask(Task[RawOutput, Answers]):
    @property
    def outputs(self) -> int:
        """The width of the logits."""
        return self.head.units

    @abstractmethod
    def targets(self, rows: Examples, inputs: ModelInputs) -> np.ndarray | Ragged:
        """What the head should give."""

    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> TrainSet:
        return Batches(inputs, self.targets(rows, inputs), weights[inputs.owners])

    def run(self, network: Network, inputs: ModelInputs) -> RawOutput:
        logits = network.output_for(inputs, "logits", self.outputs)
        return RawOutput(logits, inputs.familiarity, inputs.offsets)

    def blended(self, held_out: HeldOut[RawOutput], blend: Blend) -> RawOutput:
        logits = np.tensordot(blend.shares, paths_of(held_out), 1) + blend.bias
        return held_out.raw._replace(logits=logits)

    def answer_weights(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        return "the largest logit", 1.0 * (raw.logits == raw.logits.max())

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        """For an export: `decode` on `Traced` tensors, which is the same code where it can be."""
        answers: Any = self.decode(raw)
        return answers._asdict()

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        widths = {"logits": [self.outputs], "probabilities": [len(self.names)]}
        return ("batch", *widths.get(output, []))

    def add_decoding(self, graph: "Graph", raw: RawOutput) -> list[Any]:
        """Returns the graph's outputs."""
        from rnn_cli.system.onnx_builder import declare

        outputs = []
        for name, tensor in self.graph_outputs(raw).items():
            graph("Identity", tensor.name, name=name)
            outputs.append(declare(name, *self.graph_shape(name), kind=tensor.kind))
        return outputs

    def decision_graph(self, takes_similarity: bool) -> bytes:
        """From the network's `logits`, and each text's count of `words` and `known_words`.

        With `takes_similarity`, also from each row's `similarity` to the training rows.
        """
        from rnn_cli.system.onnx_builder import Graph, declare
        from rnn_cli.system.tracing import Traced

        graph = Graph()
        names = Familiarity._fields[: 3 if takes_similarity else 2]
        signs: dict[str, Any] = {"similarity": 1} | {name: Traced(graph, name) for name in names}
        logits: Any = Traced(graph, "logits")
        outputs = self.add_decoding(graph, RawOutput(logits, Familiarity(**signs)))
        counts = [declare(name, "batch") for name in names]
        return graph.serialised([declare("logits", *self.graph_shape("logits")), *counts], outputs)


def paths_of(held_out: HeldOut[RawOutput]) -> list[np.ndarray]:
    """Each path's logits, the network's first."""
    return [held_out.raw.logits, *held_out.linear.values()]
