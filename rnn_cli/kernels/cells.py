"""One step of each cell, forward and backward, for 16 units of one text.

`forward(sums, h, c)` gets the affine sums `x W + h U + b`, a vector for each gate, and the
previous state. It returns what `backward` will need of the gates, and the new `h` and `c`.

`backward(gates, h_before, c_before, c, dh, dc)` returns the gradients of the sums, the part of
`h_before`'s gradient that does not pass through `U`, and the gradient of `c_before`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from rnn_cli.kernels.simd import Vector, inlined, sigmoid, tanh, zeros

Gates = tuple[Vector, ...]
Step = tuple[Gates, Vector, Vector]


@inlined
def simple_rnn_forward(sums: Gates, h: Vector, c: Vector) -> Step:
    h = tanh(sums[0])
    return (h,), h, c


@inlined
def simple_rnn_backward(
    gates: Gates, h_before: Vector, c_before: Vector, c: Vector, dh: Vector, dc: Vector
) -> Step:
    (h,) = gates
    return (dh * (1 - h * h),), zeros(), dc


@inlined
def lstm_forward(sums: Gates, h: Vector, c: Vector) -> Step:
    i = sigmoid(sums[0])
    f = sigmoid(sums[1])
    g = tanh(sums[2])
    o = sigmoid(sums[3])
    c = f * c + i * g
    h = o * tanh(c)
    return (i, f, g, o), h, c


@inlined
def lstm_backward(
    gates: Gates, h_before: Vector, c_before: Vector, c: Vector, dh: Vector, dc: Vector
) -> Step:
    i, f, g, o = gates
    tanh_c = tanh(c)
    dc = dc + dh * o * (1 - tanh_c * tanh_c)
    di = dc * g * i * (1 - i)
    df = dc * c_before * f * (1 - f)
    dg = dc * i * (1 - g * g)
    do = dh * tanh_c * o * (1 - o)
    return (di, df, dg, do), zeros(), dc * f


@inlined
def gru_forward(sums: Gates, h: Vector, c: Vector) -> Step:
    # The reset gate scales only the state's term of the candidate, so the terms are kept apart.
    from_input = sums[0]
    from_state = sums[3]
    z = sigmoid(sums[1])
    r = sigmoid(sums[2])
    n = tanh(from_input + r * from_state)
    h = z * h + (1 - z) * n
    return (n, z, r, from_state), h, c


@inlined
def gru_backward(
    gates: Gates, h_before: Vector, c_before: Vector, c: Vector, dh: Vector, dc: Vector
) -> Step:
    n, z, r, from_state = gates
    dn = dh * (1 - z) * (1 - n * n)
    dz = dh * (h_before - n) * z * (1 - z)
    dr = dn * from_state * r * (1 - r)
    return (dn, dz, dr, dn * r), dh * z, dc


@dataclass(frozen=True)
class CellKernel:
    forward: Callable[..., Step]
    backward: Callable[..., Step]
    # For each gate in Keras's order, the sum that its block of `W`, and of `U`, feeds.
    # `W` feeds a run of sums from the first, and `U` a run up to the last.
    input_slots: tuple[int, ...]
    state_slots: tuple[int, ...]
    has_memory: bool = False  # whether `c` is used

    @property
    def slots(self) -> int:
        return max(self.state_slots) + 1


CELLS = {
    "simple_rnn": CellKernel(simple_rnn_forward, simple_rnn_backward, (0,), (0,)),
    "lstm": CellKernel(lstm_forward, lstm_backward, (0, 1, 2, 3), (0, 1, 2, 3), has_memory=True),
    "gru": CellKernel(gru_forward, gru_backward, (1, 2, 0), (1, 2, 3)),
}
