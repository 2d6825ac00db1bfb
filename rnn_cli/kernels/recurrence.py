"""One recurrent layer, in one or both directions, on arrays in Keras's layout."""

import threading
from collections.abc import Sequence
from functools import cache, reduce
from operator import iadd

import numpy as np

from rnn_cli.kernels.cells import CELLS
from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.driver import (
    GROUP,
    Layout,
    Scratch,
    Tape,
    Weights,
    make_backward,
    make_forward,
)
from rnn_cli.kernels.simd import (
    aligned_empty,
    aligned_zeros,
    in_panels,
    pad_columns,
    spread_out,
    whole_vectors,
)
from rnn_cli.system.threads import run_in_threads

# Groups are dealt into chunks, whose gradients are added in order. Their number follows the batch
# and not the threads, so the threads change no bit. Each has a copy of the weights' gradient to
# clear and to add, which a chunk of fewer positions would not repay.
CHUNK_POSITIONS = 256
MAX_CHUNKS = 64
# The steps of a span. Wide weights' gradients outgrow the cache, so they are visited less often.
NARROW_SPAN = 8
WIDE_SPAN = 16
WIDE_UNITS = 192


class Recurrence:
    """A recurrent layer. `backward` uses the tape that the latest `forward` recorded."""

    def __init__(self, cell: str, features: int, units: int, *, all_states: bool) -> None:
        """Load the cell's kernels, and compute the padded sizes that they work in."""
        self.cell = CELLS[cell]
        self.run_forward, self.run_backward = _kernels(cell)
        self.features = features
        self.units = units
        self.all_states = all_states
        self.padded_features = whole_vectors(features)
        self.padded_units = whole_vectors(units)
        self.sums = spread_out(self.cell.slots * self.padded_units)
        gates = len(self.cell.input_slots) * self.padded_units
        self.fed_by_input = slice(0, gates)
        self.fed_by_state = slice(
            self.cell.slots * self.padded_units - gates, self.cell.slots * self.padded_units
        )
        # If set, (batch, [h, c], units): where `forward` starts from, in one direction.
        self.first_states: np.ndarray | None = None
        self.tapes: list[Tape] = []
        self.bias_rows = np.empty(0, np.int32)
        self.per_thread = threading.local()

    def forward(
        self, x: np.ndarray, lengths: np.ndarray, keep: np.ndarray, weights: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return the states, (batch, time, directions × units), or without `all_states` the last.

        x: (batch, time, features), padded on the right.
        keep: (directions, batch, features), the input dropout masks.
        weights: kernel, recurrent kernel and bias for each direction.
        """
        (batch, time, _) = x.shape
        directions = len(keep)
        self.layout, tape_rows = lay_out(lengths, time, self.all_states, self.bias_rows)
        groups = len(self.layout.starts)
        chunks = min(groups, -(-tape_rows // CHUNK_POSITIONS), MAX_CHUNKS)
        self.chunks = [np.arange(first, groups, chunks) for first in range(chunks)]
        self.padding = np.arange(time) >= lengths[:, None]
        self.packed = [self._pack(*weights[3 * d : 3 * d + 3]) for d in range(directions)]
        self.weights = list(map(self._in_panels, self.packed))
        self.keep = pad_columns(keep)
        x = pad_columns(x).reshape(batch * time, self.keep.shape[2])
        self._reserve_tapes(directions, tape_rows, x.shape[1])
        if self.first_states is not None:
            self._start_from(self.first_states)
        leading = (batch, time) if self.all_states else (batch,)
        out = aligned_zeros(int(np.prod(leading)), directions * self.padded_units)
        self._run_forward(x, out)
        return self._unpadded(out, leading)

    def backward(self, d_out: np.ndarray, wanted: int) -> list[np.ndarray]:
        """Return the gradient of the first `wanted` features of `x`, then that of each weight."""
        (directions, batch, _) = self.keep.shape
        time = self.layout.time
        d_out = pad_columns(d_out.reshape(-1, directions, self.units))
        d_out = d_out.reshape(-1, directions * self.padded_units)
        self.wanted = whole_vectors(wanted)
        d_x = aligned_empty(directions, batch * time, 0 if len(self.bias_rows) else self.wanted)
        d_x[:, self.padding.ravel()] = 0
        self.transposed = [
            Weights(
                in_panels(packed.input[: self.wanted, self.fed_by_input].T),
                in_panels(packed.state[:, self.fed_by_state].T),
                packed.bias,
            )
            for packed in self.packed
        ]
        d_packed = aligned_empty(len(self.chunks), directions, *self._packed_shape)

        def work(job: int) -> None:
            chunk, d = divmod(job, directions)
            d_packed[chunk, d] = 0
            self._backward_chunk(chunk, d, d_out, d_x[d], self._parts(d_packed[chunk, d]))

        run_in_threads(work, len(self.chunks) * directions)
        gradients = [reduce(iadd, d_x).reshape(batch, time, -1)[..., :wanted]]
        for total in reduce(iadd, d_packed):
            gradients += self._unpack(self._parts(total))
        return gradients

    def last_states(self) -> np.ndarray:
        """Return the final states of the latest `forward`, in the shape of `first_states`."""
        tape = self.tapes[0]
        rows = self._first_rows() + GROUP * (~self.padding).sum(axis=1)
        memory = tape.c if self.cell.has_memory else tape.h
        return np.stack([tape.h[rows], memory[rows]], axis=1)[..., : self.units]

    def _start_from(self, states: np.ndarray) -> None:
        self.layout = self.layout._replace(has_first_states=True)
        tape = self.tapes[0]
        every_member = self.layout.starts[:, None] + np.arange(GROUP)
        for part, on_tape in enumerate((tape.h, tape.c) if self.cell.has_memory else (tape.h,)):
            on_tape[every_member] = 0
            on_tape[self._first_rows(), : self.units] = states[:, part]

    def _first_rows(self) -> np.ndarray:
        """Return each text's first row on the tape, as (batch,)."""
        members = np.argsort(self.layout.texts.ravel()[: len(self.padding)])
        return self.layout.starts[members // GROUP] + members % GROUP

    def _in_panels(self, packed: Weights) -> Weights:
        return Weights(
            in_panels(packed.input[:, self.fed_by_input]),
            in_panels(packed.state[:, self.fed_by_state]),
            packed.bias,
        )

    def _by_slot(self, matrix: np.ndarray) -> np.ndarray:
        """View packed weights as (rows, slots, units)."""
        used = matrix[:, : self.cell.slots * self.padded_units]
        return used.reshape(len(matrix), self.cell.slots, self.padded_units)

    def _by_gate(self, weights: np.ndarray) -> np.ndarray:
        """View Keras's weights as (rows, gates, units)."""
        return weights.reshape(len(weights), weights.shape[1] // self.units, self.units)

    def _run_forward(self, x: np.ndarray, out: np.ndarray) -> None:
        def work(job: int) -> None:
            chunk, d = divmod(job, len(self.weights))
            inputs = (self.layout, d, self.weights[d], self.tapes[d], x, self.keep[d])
            self.run_forward(self.chunks[chunk], *inputs, out)

        run_in_threads(work, len(self.chunks) * len(self.weights))

    def _backward_chunk(
        self, chunk: int, d: int, d_out: np.ndarray, d_x: np.ndarray, d_weights: Weights
    ) -> None:
        inputs = (self.layout, d, self.transposed[d], self.tapes[d], self.keep[d])
        self.run_backward(self.chunks[chunk], *inputs, d_out, d_x, d_weights, self._scratch())

    def _reserve_tapes(self, directions: int, rows: int, features: int) -> None:
        """Allocate tapes unless the last batch's suffice. Fresh memory costs page faults."""
        if len(self.tapes) == directions and len(self.tapes[0].x) >= rows:
            return
        self.tapes = [self._new_tape(rows * 5 // 4, features) for _ in range(directions)]

    def _new_tape(self, rows: int, features: int) -> Tape:
        memory = self.padded_units if self.cell.has_memory else 0
        widths = (features, self.sums, self.padded_units, memory)
        return Tape(*(aligned_empty(rows, width) for width in widths))

    def _unpadded(self, out: np.ndarray, leading: tuple[int, ...]) -> np.ndarray:
        by_direction = out.reshape(*leading, -1, self.padded_units)
        return by_direction[..., : self.units].reshape(*leading, -1)

    def _scratch(self) -> Scratch:
        """Return the calling thread's scratch buffers, allocating them on first use."""
        if not hasattr(self.per_thread, "scratch"):
            span = WIDE_SPAN if self.units >= WIDE_UNITS else NARROW_SPAN
            self.per_thread.scratch = Scratch(
                sums=aligned_empty(span * GROUP, self.sums),
                x=aligned_empty(span * GROUP, self.wanted),
                h=aligned_empty(GROUP, self.padded_units),
                c=aligned_empty(GROUP, self.padded_units),
            )
        return self.per_thread.scratch

    @property
    def _packed_shape(self) -> tuple[int, int]:
        return self.padded_features + self.padded_units + 1, self.sums

    def _parts(self, packed: np.ndarray) -> Weights:
        return Weights(
            packed[: self.padded_features], packed[self.padded_features : -1], packed[-1:]
        )

    def _pack(self, kernel: np.ndarray, recurrent_kernel: np.ndarray, bias: np.ndarray) -> Weights:
        """Rearrange one direction's Keras weights into the kernels' padded layout."""
        packed = self._parts(aligned_zeros(*self._packed_shape))
        slots = (self.cell.input_slots, self.cell.state_slots)
        for target, source, indices in zip(packed, (kernel, recurrent_kernel), slots, strict=False):
            self._by_slot(target)[: len(source), indices, : self.units] = self._by_gate(source)
        # A GRU has two rows of biases: one added to `x W`, one to `h U`.
        for row, indices in zip(np.atleast_2d(bias), slots, strict=False):
            self._by_slot(packed.bias)[:, indices, : self.units] += self._by_gate(row[None])
        return packed

    def _unpack(self, packed: Weights) -> list[np.ndarray]:
        """Rearrange packed weights or gradients into Keras's kernel, recurrent kernel and bias."""

        def gates(source: np.ndarray, indices: tuple[int, ...]) -> np.ndarray:
            by_slot = self._by_slot(source)
            return np.hstack([by_slot[:, slot, : self.units] for slot in indices])

        inputs = self.cell.input_slots
        states = self.cell.state_slots
        biases = np.concatenate([gates(packed.bias, inputs), gates(packed.bias, states)])
        return [
            gates(packed.input[: self.features], inputs),
            gates(packed.state[: self.units], states),
            biases[0] if inputs == states else biases,
        ]


@cache
def _kernels(cell: str) -> list[Kernel]:
    return compiled(cell, make_forward(CELLS[cell]), make_backward(CELLS[cell]))


def lay_out(
    lengths: np.ndarray, time: int, all_states: bool, bias_rows: np.ndarray
) -> tuple[Layout, int]:
    """Group the texts, longest first, and return the layout and the rows that a tape needs."""
    order = np.argsort(-lengths, kind="stable")
    members = np.zeros((2, -(-len(order) // GROUP), GROUP), np.intp)
    members.reshape(2, -1)[:, : len(order)] = order, lengths[order]
    rows = (members[1, :, 0] + 1) * GROUP
    starts = np.cumsum(rows) - rows
    return Layout(members[0], members[1], starts, time, all_states, bias_rows), int(rows.sum())
