"""The maximum and the mean over time after a recurrence, and their gradient."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.simd import LANES, aligned_empty, if_less, load, pad_columns, store, zeros

MAX = 0
MEAN = 1
PARTS = {"max": MAX, "mean": MEAN}


class PoolingKernel:
    """Global max and mean pooling. Both are computed, since reading the states is the cost."""

    def __init__(self, parts: Sequence[str]) -> None:
        self.parts = [PARTS[name] for name in parts]

    def forward(self, states: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Pool (batch, time, units) to (batch, parts × units)."""
        self.states = pad_columns(states)
        self.lengths = lengths
        self.units = states.shape[2]
        self.pooled = aligned_empty(len(states), 2, self.states.shape[2])
        _kernels()[0](self.states, lengths, self.pooled)
        return self.pooled[:, self.parts, : self.units].reshape(len(states), -1)

    def backward(self, d_out: np.ndarray) -> np.ndarray:
        """Return the states' gradient, left unwritten past each text's end."""
        d_pooled = np.zeros_like(self.pooled)
        d_states = aligned_empty(*self.states.shape)
        d_pooled[:, self.parts, : self.units] = d_out.reshape(len(d_out), -1, self.units)
        _kernels()[1](self.states, self.lengths, self.pooled, d_pooled, d_states)
        return d_states[..., : self.units]


@cache
def _kernels() -> list[Kernel]:
    return compiled("pooling", _pool, _unpool)


def _pool(states: np.ndarray, lengths: np.ndarray, pooled: np.ndarray) -> None:
    """Write each text's maximum and mean over time into `pooled`."""
    for text in range(len(lengths)):
        text_states = states[text]
        for index in range(0, text_states.shape[1], LANES):
            largest = load(text_states, 0, index)
            total = zeros()
            for step in range(lengths[text]):
                state = load(text_states, step, index)
                largest = if_less(largest, state, state, largest)
                total = total + state
            store(pooled[text], MAX, index, largest)
            store(pooled[text], MEAN, index, total / max(lengths[text], 1))


def _unpool(
    states: np.ndarray,
    lengths: np.ndarray,
    pooled: np.ndarray,
    d_pooled: np.ndarray,
    d_states: np.ndarray,
) -> None:
    """Backpropagate max and mean pooling into `d_states`."""
    for text in range(len(lengths)):
        text_states = states[text]
        d_text_states = d_states[text]
        for index in range(0, text_states.shape[1], LANES):
            # Steps that tie for the maximum share its gradient, as in TensorFlow.
            largest = load(pooled[text], MAX, index)
            ties = zeros()
            for step in range(lengths[text]):
                ties = ties + if_less(load(text_states, step, index), largest, 0.0, 1.0)
            d_largest = load(d_pooled[text], MAX, index) / ties
            d_each = load(d_pooled[text], MEAN, index) / lengths[text]
            for step in range(lengths[text]):
                d_max = if_less(load(text_states, step, index), largest, 0.0, d_largest)
                store(d_text_states, step, index, d_each + d_max)
