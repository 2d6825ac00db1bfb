"""A recurrent layer for inference, which keeps no tape for a gradient."""

from collections.abc import Sequence

import numpy as np

from rnn_cli.kernels.driver import GROUP, Weights
from rnn_cli.kernels.lookup import check_ids
from rnn_cli.kernels.recurrence import Recurrence, lay_out
from rnn_cli.kernels.simd import aligned_empty, pad_columns, whole_vectors


class FrozenRecurrence(Recurrence):
    """A recurrence with fixed weights. Several threads may call it at once.

    With an embedding `table`, the inputs begin with its vectors. Their part of `x W + b` is then
    worked out here, once for each id, and `states` takes the ids in their place.
    """

    def __init__(
        self,
        cell: str,
        weights: Sequence[np.ndarray],
        *,
        all_states: bool,
        table: np.ndarray | None = None,
    ) -> None:
        """Pack the weights for the kernels, folding in the embedding `table` if there is one."""
        super().__init__(cell, len(weights[0]), len(weights[1]), all_states=all_states)
        self.weights = [
            self._pack(*weights[index : index + 3]) for index in range(0, len(weights), 3)
        ]
        self.takes_ids = table is not None
        if table is not None:
            self.weights = [self._with_bias_for_each_id(packed, table) for packed in self.weights]
            self.features -= table.shape[1]
            self.padded_features = whole_vectors(self.features)
        self.weights = list(map(self._in_panels, self.weights))

    def states(
        self, x: np.ndarray, lengths: np.ndarray, ids: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the layer's output, unwritten past each text's end. `ids` is (batch, time)."""
        (batch, time, _) = x.shape
        bias_rows = self.bias_rows
        if ids is not None:
            check_ids(ids, self.weights[0].bias)
            bias_rows = ids.astype(np.int32).reshape(batch * time)
        layout, _ = lay_out(lengths, time, self.all_states, bias_rows)
        # No gradient will need the tape, so it is one step long, and stays in the CPU's cache.
        layout = layout._replace(starts=np.zeros_like(layout.starts), stride=0)
        tape = self._new_tape(GROUP, self.padded_features)
        x = pad_columns(x).reshape(batch * time, self.padded_features)
        keep = pad_columns(np.ones((batch, self.features), np.float32))
        leading = (batch, time) if self.all_states else (batch,)
        out = aligned_empty(int(np.prod(leading)), len(self.weights) * self.padded_units)
        groups = np.arange(len(layout.starts))
        for direction, weights in enumerate(self.weights):
            self.run_forward(groups, layout, direction, weights, tape, x, keep, out)
        return self._unpadded(out, leading)

    def _with_bias_for_each_id(self, packed: Weights, table: np.ndarray) -> Weights:
        size = table.shape[1]
        biases = aligned_empty(len(table), self.sums)
        np.matmul(table, packed.input[:size], out=biases)
        biases += packed.bias
        return Weights(packed.input[size : self.features], packed.state, biases)
