"""A recurrence on an embedding table, which computes `x W + b` once per distinct token.

A chunk of reviews repeats each of its tokens about three times, and `x W` is most of a small
layer's arithmetic. The driver sees a layer with no input, and a bias that depends on the token.
Dropout on the inputs rules this out, since it makes each occurrence differ.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.driver import GROUP, Layout, Weights
from rnn_cli.kernels.lookup import check_ids
from rnn_cli.kernels.recurrence import Recurrence
from rnn_cli.kernels.simd import (
    LANES,
    add_panel_product,
    add_product,
    aligned_empty,
    aligned_zeros,
    load,
    pad_columns,
    store,
)
from rnn_cli.system.threads import run_in_threads


class TokenRecurrence(Recurrence):
    def forward_ids(
        self, ids: np.ndarray, lengths: np.ndarray, table: np.ndarray, weights: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Run `forward` on `table[ids]`. `backward` then returns the table's gradient first."""
        check_ids(ids, table)
        self.kernels = _kernels()  # before the threads start, or each would compile its own
        self.ids = np.require(ids, np.int32, ["C", "W"])
        self.table = pad_columns(table)
        self.bias_rows = np.empty(ids.size, np.int32)
        # For each chunk: its distinct tokens, and their vectors with zeros up to whole groups.
        self.tokens: dict[int, np.ndarray] = {}
        self.vectors: dict[int, np.ndarray] = {}
        no_input = np.empty((*ids.shape, 0), np.float32)
        no_dropout = np.empty((len(weights) // 3, len(ids), 0), np.float32)
        return self.forward(no_input, lengths, no_dropout, weights)

    def backward(self, d_out: np.ndarray, wanted: int) -> list[np.ndarray]:
        """Return the gradient of the embedding table, and then that of each weight."""
        self.d_vectors: dict[tuple[int, int], np.ndarray] = {}
        _, *d_weights = super().backward(d_out, wanted)
        d_table = aligned_zeros(len(self.table), self.wanted)
        for chunk, d in sorted(self.d_vectors):  # in order, so that sums never vary
            self.kernels[_add_rows](d_table, self.tokens[chunk], self.d_vectors[chunk, d])
        return [d_table[:, :wanted], *d_weights]

    def _run_forward(self, x: np.ndarray, out: np.ndarray) -> None:
        run_in_threads(lambda chunk: self._forward_chunk(chunk, x, out), len(self.chunks))

    def _forward_chunk(self, chunk: int, x: np.ndarray, out: np.ndarray) -> None:
        """Project a chunk's distinct tokens to per-token biases, then run each direction."""
        groups = self.chunks[chunk]
        capacity = min(len(self.table), len(groups) * GROUP * self.layout.time) + GROUP
        tokens = np.empty(capacity, np.int32)
        vectors = aligned_empty(capacity, self.padded_features)
        row_of = np.full(len(self.table), -1, np.int32)
        count = self.kernels[_collect](
            groups, self.layout, self.ids, self.table, row_of, tokens, vectors
        )
        vectors = vectors[: (count // GROUP + 1) * GROUP]
        vectors[count:] = 0
        self.tokens[chunk] = tokens[:count]
        self.vectors[chunk] = vectors
        biases = aligned_empty(len(vectors), self.sums)
        for d, (packed, tape) in enumerate(zip(self.weights, self.tapes, strict=True)):
            self.kernels[_project](vectors, packed, self.fed_by_input.stop, biases)
            with_biases = packed._replace(bias=biases)
            self.run_forward(groups, self.layout, d, with_biases, tape, x, self.keep[d], out)

    def _backward_chunk(
        self, chunk: int, d: int, d_out: np.ndarray, d_x: np.ndarray, d_weights: Weights
    ) -> None:
        vectors = self.vectors[chunk]
        d_biases = aligned_zeros(len(vectors), self.sums)
        super()._backward_chunk(chunk, d, d_out, d_x, d_weights._replace(bias=d_biases))
        self.d_vectors[chunk, d] = d_vectors = aligned_zeros(len(vectors), self.wanted)
        self.kernels[_unproject](vectors, self.transposed[d], d_biases, d_weights, d_vectors)


@cache
def _kernels() -> dict[Kernel, Kernel]:
    functions: list[Kernel] = [_collect, _project, _unproject, _add_rows]
    return dict(zip(functions, compiled("token", *functions), strict=True))


def _collect(
    groups: np.ndarray,
    layout: Layout,
    ids: np.ndarray,
    table: np.ndarray,
    row_of: np.ndarray,  # (ids,): -1 for a token not met yet
    tokens: np.ndarray,
    vectors: np.ndarray,
) -> int:
    """Gather the distinct tokens of these groups, and their vectors, and return their count."""
    count = 0
    for group in groups:
        for member in range(GROUP):
            text = layout.texts[group, member]
            for step in range(layout.lengths[group, member]):
                token = ids[text, step]
                if row_of[token] < 0:
                    row_of[token] = count
                    tokens[count] = token
                    for index in range(0, table.shape[1], LANES):
                        store(vectors, count, index, load(table, token, index))
                    count += 1
                layout.bias_rows[text * layout.time + step] = row_of[token]
    return count


def _project(vectors: np.ndarray, weights: Weights, fed: int, biases: np.ndarray) -> None:
    """Compute `vectors @ W + b` into `biases`. The input feeds the first `fed` columns."""
    for row in range(len(biases)):
        for index in range(0, biases.shape[1], LANES):
            store(biases, row, index, load(weights.bias, 0, index))
    add_panel_product(biases[:, :fed], vectors, weights.input)


def _unproject(
    vectors: np.ndarray,
    transposed: Weights,
    d_biases: np.ndarray,
    d_weights: Weights,
    d_vectors: np.ndarray,
) -> None:
    """Backpropagate through `_project`, adding to the gradients of `W`, `b` and the vectors."""
    for row in range(len(d_biases)):
        for index in range(0, d_biases.shape[1], LANES):
            store(
                d_weights.bias,
                0,
                index,
                load(d_weights.bias, 0, index) + load(d_biases, row, index),
            )
    fed = transposed.input.shape[1]
    add_product(d_weights.input[:, :fed], vectors.T, d_biases[:, :fed])
    add_panel_product(d_vectors, d_biases[:, :fed], transposed.input)


def _add_rows(d_table: np.ndarray, tokens: np.ndarray, d_vectors: np.ndarray) -> None:
    for row, token in enumerate(tokens):
        for index in range(0, d_table.shape[1], LANES):
            store(d_table, token, index, load(d_table, token, index) + load(d_vectors, row, index))
