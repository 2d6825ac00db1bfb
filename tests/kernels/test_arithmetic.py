"""The kernels against plain NumPy. They need nothing else, so scripts/test-aarch64 runs them."""

import numpy as np
import pytest

from rnn_cli.kernels.by_token import TokenRecurrence
from rnn_cli.kernels.lookup import Lookup
from rnn_cli.kernels.pooling import PoolingKernel
from rnn_cli.kernels.recurrence import Recurrence
from rnn_cli.kernels.stack import Stack

UNITS = 19
SIZE = 5


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def states(cell, x, kernel, recurrent, bias):
    h = c = np.zeros(UNITS)
    for row in x @ kernel:
        if cell == "gru":
            (z, r, n) = np.split(row + bias[0], 3)
            (hz, hr, hn) = np.split(h @ recurrent + bias[1], 3)
            h = sigmoid(z + hz) * h + (1 - sigmoid(z + hz)) * np.tanh(n + sigmoid(r + hr) * hn)
        elif cell == "lstm":
            i, f, g, o = np.split(row + h @ recurrent + bias, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        else:
            h = np.tanh(row + h @ recurrent + bias)
        yield h


@pytest.mark.parametrize(
    ("cell", "gates", "by_token"), [("simple_rnn", 1, True), ("gru", 3, False), ("lstm", 4, False)]
)
def test_outputs_and_gradients(cell, gates, by_token):
    rng = np.random.default_rng(0)
    width = gates * UNITS
    shapes = [
        (30, SIZE),
        *[(SIZE, width), (UNITS, width), (2, width) if gates == 3 else (width,)] * 2,
    ]
    variables = [rng.normal(0, 0.3, shape).astype("f") for shape in shapes]
    ids = rng.integers(1, 30, (11, 12))
    lengths = rng.integers(1, 13, 11)

    def plain(table, *weights):
        texts = [table[row[:length]] for row, length in zip(ids, lengths, strict=True)]
        both = [
            ([*states(cell, x, *weights[:3])], [*states(cell, x[::-1], *weights[3:])])
            for x in texts
        ]
        return np.array([np.hstack(pair).mean(axis=0) for pair in both])

    recurrence = (TokenRecurrence if by_token else Recurrence)(cell, SIZE, UNITS, all_states=True)
    stack = Stack(None if by_token else Lookup(), recurrence, PoolingKernel(["mean"]))
    mask = np.arange(12) < lengths[:, None]
    out, ticket = stack.forward(
        mask, ids, mask.astype("f"), np.ones((2, 11, SIZE), "f"), *variables
    )
    assert out == pytest.approx(plain(*variables), abs=1e-5)

    d_out = rng.normal(size=out.shape).astype("f")
    for number, gradient in enumerate(stack.backward(ticket, d_out)):
        step = 1e-6 * rng.normal(size=gradient.shape)
        start = [variable.astype(float) for variable in variables]
        moved = [variable + step if n == number else variable for n, variable in enumerate(start)]
        change = ((plain(*moved) - plain(*start)) * d_out).sum()
        assert (gradient * step).sum() == pytest.approx(change, rel=1e-3)
