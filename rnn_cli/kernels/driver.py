"""The loops over time that every cell shares.

A *group* is eight texts of like length, longest first. It goes through all its steps before the
next group starts, so that its state stays in cache, and it stops at its own longest text.
Features and units are padded to whole vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rnn_cli.kernels.cells import CellKernel
from rnn_cli.kernels.simd import (
    LANES,
    add_panel_product,
    add_product,
    clear,
    flush,
    load,
    load_each,
    prefetch,
    store,
    store_each,
    zeros,
)

GROUP = 8
AHEAD = 2  # steps by which the tape is fetched before its use


class Layout(NamedTuple):
    """Where each group's texts lie, in the batch and on the tape."""

    texts: np.ndarray  # (groups, GROUP): the batch index of each member
    lengths: np.ndarray  # (groups, GROUP): 0 for a filler
    starts: np.ndarray  # (groups,): the group's first row on the tape
    time: int  # the batch's padded length
    all_states: bool  # whether every step is output, or only each text's last
    bias_rows: np.ndarray  # (batch × time,): each position's bias; empty if all share one
    stride: int = GROUP  # tape rows from a step to the next; with 0, each writes over the last
    has_first_states: bool = False  # on the tape already, as against starting from zeros


class Weights(NamedTuple):
    """One direction's weights or their gradients. `sums` is slots × units, spread out.

    For a product, the first two are `in_panels`, and have only the columns that they feed.
    """

    input: np.ndarray  # (features, sums)
    state: np.ndarray  # (units, sums)
    bias: np.ndarray  # (1, sums), or a row for each token


class Tape(NamedTuple):
    """What one direction's forward pass keeps, a row for each step of each text.

    Step t reads the state in its own rows, and writes the new one into the rows of step t + 1.
    """

    x: np.ndarray  # (rows, features), after dropout
    gates: np.ndarray  # (rows, sums)
    h: np.ndarray  # (rows, units)
    c: np.ndarray  # (rows, units)


class Scratch(NamedTuple):
    """One thread's gradients in flight."""

    # A span is the steps whose weight gradients are taken in one product.
    sums: np.ndarray  # (span × GROUP, sums)
    x: np.ndarray  # (span × GROUP, features)
    h: np.ndarray  # (GROUP, units)
    c: np.ndarray  # (GROUP, units)


def make_forward(cell: CellKernel) -> Callable[..., None]:
    """Build the kernel that runs a cell forward over groups of texts, recording the tape."""
    step_forward = cell.forward
    slots = cell.slots
    has_memory = cell.has_memory
    gates = len(cell.input_slots)

    def forward(
        groups: np.ndarray,
        layout: Layout,
        direction: int,  # 1 reads each text backwards
        weights: Weights,
        tape: Tape,
        x: np.ndarray,  # (batch × time, features)
        keep: np.ndarray,  # (batch, features): the input dropout mask
        out: np.ndarray,  # (batch × time or batch, directions × units)
    ) -> None:
        """Run one direction over these groups, writing the states to `out` and to the tape."""
        features = x.shape[1]
        units = tape.h.shape[1]
        by_token = len(layout.bias_rows) > 0
        fed_by_input = slice(0, gates * units)
        fed_by_state = slice((slots - gates) * units, slots * units)
        for group in groups:
            texts = layout.texts[group]
            lengths = layout.lengths[group]
            start = layout.starts[group]
            if not layout.has_first_states:
                clear(tape.h[start : start + GROUP])
                clear(tape.c[start : start + GROUP])
            for step in range(lengths[0]):
                first = start + step * layout.stride
                now = slice(first, first + GROUP)

                for member in range(GROUP):
                    text = texts[member]
                    length = lengths[member]
                    position = text * layout.time + (length - 1 - step if direction else step)
                    for index in range(0, features, LANES):
                        value = zeros()
                        if step < length:
                            value = load(x, position, index) * load(keep, text, index)
                        store(tape.x, first + member, index, value)
                    bias_row = layout.bias_rows[position] if by_token and step < length else 0
                    if by_token and step + 1 < length:  # the next token's row is far from this one
                        next_position = position - 1 if direction else position + 1
                        prefetch(weights.bias, layout.bias_rows[next_position])
                    for index in range(0, slots * units, LANES):
                        store(
                            tape.gates, first + member, index, load(weights.bias, bias_row, index)
                        )
                if features:
                    add_panel_product(tape.gates[now, fed_by_input], tape.x[now], weights.input)
                add_panel_product(tape.gates[now, fed_by_state], tape.h[now], weights.state)

                for member in range(GROUP):
                    row = first + member
                    next_row = row + layout.stride
                    text = texts[member]
                    length = lengths[member]
                    if step >= length:
                        clear(tape.h[next_row : next_row + 1])
                        continue
                    position = text * layout.time + (length - 1 - step if direction else step)
                    for index in range(0, units, LANES):
                        sums = load_each(tape.gates, row, index, units, slots)
                        c = load(tape.c, row, index) if has_memory else zeros()
                        activations, h, c = step_forward(sums, load(tape.h, row, index), c)
                        store_each(tape.gates, row, index, units, activations)
                        store(tape.h, next_row, index, h)
                        if has_memory:
                            store(tape.c, next_row, index, c)
                        if layout.all_states:
                            store(out, position, direction * units + index, h)
                        elif step == length - 1:
                            store(out, text, direction * units + index, h)

    return forward


def make_backward(cell: CellKernel) -> Callable[..., None]:
    """Build the kernel that backpropagates a cell through time, from the tape."""
    step_backward = cell.backward
    slots = cell.slots
    has_memory = cell.has_memory
    gates = len(cell.input_slots)

    def backward(
        groups: np.ndarray,
        layout: Layout,
        direction: int,
        transposed: Weights,  # (sums, features) and (sums, units)
        tape: Tape,
        keep: np.ndarray,
        d_out: np.ndarray,
        d_x: np.ndarray,  # this direction's, for as many leading features as are wanted
        d_weights: Weights,  # added to
        d: Scratch,
    ) -> None:
        """Backpropagate one direction over these groups, into `d_x` and `d_weights`."""
        features = d_x.shape[1]
        units = tape.h.shape[1]
        span_steps = len(d.sums) // GROUP
        d_bias = d_weights.bias
        by_token = len(layout.bias_rows) > 0
        fed_by_input = slice(0, gates * units)
        fed_by_state = slice((slots - gates) * units, slots * units)
        for group in groups:
            texts = layout.texts[group]
            lengths = layout.lengths[group]
            start = layout.starts[group]
            clear(d.h)
            clear(d.c)
            for stop in range(lengths[0], 0, -span_steps):
                begin = max(stop - span_steps, 0)

                for step in range(stop - 1, begin - 1, -1):
                    slot = (step - begin) * GROUP
                    for member in range(GROUP):
                        row = start + step * GROUP + member
                        text = texts[member]
                        length = lengths[member]
                        if step >= AHEAD:  # the CPU does not foresee a walk backwards
                            prefetch(tape.gates, row - AHEAD * GROUP)
                            prefetch(tape.h, row - AHEAD * GROUP)
                            prefetch(tape.c, row - AHEAD * GROUP)
                        prefetch(tape.x, row)
                        if step >= length:
                            clear(d.sums[slot + member : slot + member + 1])
                            continue
                        position = text * layout.time + (length - 1 - step if direction else step)
                        for index in range(0, units, LANES):
                            dh = load(d.h, member, index)
                            if layout.all_states:
                                dh = dh + load(d_out, position, direction * units + index)
                            elif step == length - 1:
                                dh = dh + load(d_out, text, direction * units + index)
                            d_sums, dh, dc = step_backward(
                                load_each(tape.gates, row, index, units, slots),
                                load(tape.h, row, index),
                                load(tape.c, row, index) if has_memory else zeros(),
                                load(tape.c, row + GROUP, index) if has_memory else zeros(),
                                flush(dh),
                                flush(load(d.c, member, index)),
                            )
                            store_each(d.sums, slot + member, index, units, d_sums)
                            store(d.h, member, index, dh)
                            store(d.c, member, index, dc)
                        if by_token:
                            bias_row = layout.bias_rows[position]
                            for index in range(0, slots * units, LANES):
                                d_sum = load(d.sums, slot + member, index)
                                store(
                                    d_bias, bias_row, index, load(d_bias, bias_row, index) + d_sum
                                )
                    add_panel_product(
                        d.h, d.sums[slot : slot + GROUP, fed_by_state], transposed.state
                    )

                # What does not feed the next step back is taken for the whole span at once.
                span = slice(start + begin * GROUP, start + stop * GROUP)
                rows = (stop - begin) * GROUP
                by_input = d.sums[:rows, fed_by_input]
                by_state = d.sums[:rows, fed_by_state]
                add_product(d_weights.state[:, fed_by_state], tape.h[span].T, by_state)
                if by_token:
                    continue
                add_product(d_weights.input[:, fed_by_input], tape.x[span].T, by_input)
                for index in range(0, slots * units, LANES):
                    total = zeros()
                    for row in range(rows):
                        total = total + load(d.sums, row, index)
                    store(d_bias, 0, index, load(d_bias, 0, index) + total)
                if not features:
                    continue
                clear(d.x[:rows])
                add_panel_product(d.x[:rows], by_input, transposed.input)
                for row in range(rows):
                    step = begin + row // GROUP
                    member = row % GROUP
                    text = texts[member]
                    length = lengths[member]
                    if step < length:
                        position = text * layout.time + (length - 1 - step if direction else step)
                        for index in range(0, features, LANES):
                            store(
                                d_x,
                                position,
                                index,
                                load(d.x, row, index) * load(keep, text, index),
                            )

    return backward
