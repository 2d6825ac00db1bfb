"""A language model's output layer, its softmax and their gradients, a few positions at a time.

The logits of a block stay in the cache from their product to their gradient, and are never stored.
"""

import math
from functools import cache, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.simd import (
    LANES,
    add_panel_product,
    add_product,
    aligned_empty,
    aligned_zeros,
    exp_of_negative,
    if_less,
    in_panels,
    load,
    spread_out,
    store,
    whole_vectors,
    zeros,
)
from rnn_cli.system.threads import run_in_threads

BLOCK = 64  # positions
CHUNKS = 4  # whose gradients are added in order, so that the threads change no bit
NEVER = -1e30  # a logit


class Gradients(NamedTuple):
    """The gradients of the summed loss."""

    states: np.ndarray
    table: np.ndarray
    bias: np.ndarray


def softmax_losses(
    states: np.ndarray, table: np.ndarray, bias: np.ndarray, targets: np.ndarray, training: bool
) -> tuple[np.ndarray, Gradients | None]:
    """Return each position's cross-entropy under `states @ table.T + bias`, and any gradients.

    states: (positions, size). table: (tokens, size). targets: (positions,), rows of the table.
    """
    if not 0 <= targets.min() <= targets.max() < len(table):
        raise ValueError(f"Expected targets from 0 to {len(table) - 1}.")
    positions, size = states.shape
    tokens = len(table)
    blocks = -(-positions // BLOCK)
    states = _padded(states, blocks * BLOCK)
    table = _padded(table, whole_vectors(tokens))
    biases = np.pad(bias, (0, len(table) - tokens), constant_values=NEVER)[None]
    targets = np.pad(targets.astype(np.int64), (0, len(states) - positions), constant_values=-1)
    weights = (in_panels(table.T), in_panels(table if training else table[:0]), biases)

    losses = np.empty(len(states), np.float32)
    chunks = np.array_split(np.arange(blocks), min(CHUNKS, blocks))
    d_states = aligned_zeros(len(states) if training else 0, states.shape[1])
    # The table's gradient, transposed, and below it that of the bias.
    d_weights = aligned_empty(
        len(chunks), states.shape[1] + 1 if training else 0, spread_out(len(table))
    )
    kernel = _kernel()

    def work(chunk: int) -> None:
        d_weights[chunk] = 0
        scratch = (aligned_empty(BLOCK, spread_out(len(table))), aligned_empty(1, LANES))
        kernel(
            chunks[chunk], states, *weights, targets, losses, d_states, d_weights[chunk], *scratch
        )

    run_in_threads(work, len(chunks))
    if not training:
        return losses[:positions], None
    total = reduce(iadd, d_weights)[:, :tokens]
    return losses[:positions], Gradients(d_states[:positions, :size], total[:size].T, total[-1])


def _padded(matrix: np.ndarray, rows: int) -> np.ndarray:
    padded = aligned_zeros(rows, whole_vectors(matrix.shape[1]))
    padded[: len(matrix), : matrix.shape[1]] = matrix
    return padded


@cache
def _kernel() -> Kernel:
    return compiled("softmax", _softmax)[0]


def _softmax(
    blocks: np.ndarray,
    states: np.ndarray,
    transposed_table: np.ndarray,  # in panels, as the table is
    table: np.ndarray,
    bias: np.ndarray,
    targets: np.ndarray,  # -1 for padding
    losses: np.ndarray,
    d_states: np.ndarray,  # with no rows if no gradient is wanted
    d_weights: np.ndarray,
    scratch: np.ndarray,
    lanes: np.ndarray,
) -> None:
    """Compute the logits, the losses and, if wanted, the gradients for some blocks of positions."""
    tokens = bias.shape[1]
    logits = scratch[:, :tokens]
    for block in blocks:
        block_rows = slice(block * BLOCK, (block + 1) * BLOCK)
        for row in range(BLOCK):
            for index in range(0, tokens, LANES):
                store(logits, row, index, load(bias, 0, index))
        add_panel_product(logits, states[block_rows], transposed_table)

        for row in range(BLOCK):
            position = block * BLOCK + row
            target = targets[position]
            largest = load(logits, row, 0)
            for index in range(LANES, tokens, LANES):
                value = load(logits, row, index)
                largest = if_less(largest, value, value, largest)
            store(lanes, 0, 0, largest)
            peak = lanes[0, 0]
            for lane in range(LANES):
                peak = max(peak, lanes[0, lane])
            below_peak = peak - logits[row, max(target, 0)]

            totals = zeros()
            for index in range(0, tokens, LANES):
                odds = exp_of_negative(load(logits, row, index) - peak)
                store(logits, row, index, odds)
                totals = totals + odds
            store(lanes, 0, 0, totals)
            total = 0.0
            for lane in range(LANES):
                total += lanes[0, lane]
            losses[position] = math.log(total) + below_peak
            if not len(d_states):
                continue

            # From here on, they are the gradient by the logits.
            scale = 1 / total if target >= 0 else 0
            for index in range(0, tokens, LANES):
                store(logits, row, index, load(logits, row, index) * scale)
            if target >= 0:
                logits[row, target] -= 1
            last = len(d_weights) - 1
            for index in range(0, tokens, LANES):
                store(
                    d_weights, last, index, load(d_weights, last, index) + load(logits, row, index)
                )
        if len(d_states):
            add_panel_product(d_states[block_rows], logits, table)
            add_product(d_weights[:-1, :tokens], states[block_rows].T, logits)
