"""The embedding look-up before a recurrence, and its gradient."""

from functools import cache

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.kernels.simd import aligned_empty
from rnn_cli.system.threads import run_in_threads, thread_count


def check_ids(ids: np.ndarray, table: np.ndarray) -> None:
    """Raise if an id is outside the table, since the kernels check no bounds."""
    if not 0 <= ids.min() <= ids.max() < len(table):
        raise ValueError(f"Expected ids from 0 to {len(table) - 1}.")


class Lookup:
    def forward(
        self, tokens: np.ndarray, lengths: np.ndarray, keep: np.ndarray, table: np.ndarray
    ) -> np.ndarray:
        """Look up the embeddings, with word dropout, and append each token's other channels.

        The result is (batch, time, [vector, channels]), left unwritten past each text's end.

        tokens: ids (batch, time), or (batch, time, [id, evidence]).
        keep: (batch, time), the whole-word dropout mask.
        """
        tokens = tokens.reshape(*tokens.shape[:2], -1).astype(np.float32)
        check_ids(tokens[..., 0], table)
        self.inputs = (tokens, lengths, np.array(keep))
        self.table_shape = table.shape
        x = aligned_empty(*keep.shape, table.shape[1] + tokens.shape[2] - 1)
        gather = _kernels()[0]
        table = np.require(table, requirements=["C", "W"])
        threads = thread_count()
        run_in_threads(lambda thread: gather(thread, threads, *self.inputs, table, x), threads)
        return x

    def backward(self, d_x: np.ndarray) -> np.ndarray:
        """Return the embedding table's gradient."""
        d_table = aligned_empty(*self.table_shape)
        scatter = _kernels()[1]
        d_x = np.ascontiguousarray(d_x)
        threads = thread_count()
        run_in_threads(lambda thread: scatter(thread, threads, *self.inputs, d_x, d_table), threads)
        return d_table


@cache
def _kernels() -> list[Kernel]:
    return compiled("embedding", _gather, _scatter)


def _gather(
    thread: int,
    threads: int,
    tokens: np.ndarray,
    lengths: np.ndarray,
    keep: np.ndarray,
    table: np.ndarray,
    x: np.ndarray,
) -> None:
    """Write one thread's texts' embeddings, scaled by `keep`, and their other channels into `x`."""
    size = table.shape[1]
    for text in range(thread, len(lengths), threads):
        for step in range(lengths[text]):
            token = tokens[text, step]
            scale = keep[text, step]
            out = x[text, step]
            vector = table[int(token[0])]
            for index in range(size):
                out[index] = vector[index] * scale
            for index in range(1, len(token)):
                out[size + index - 1] = token[index]


def _scatter(
    thread: int,
    threads: int,
    tokens: np.ndarray,
    lengths: np.ndarray,
    keep: np.ndarray,
    d_x: np.ndarray,
    d_table: np.ndarray,
) -> None:
    """Accumulate the table's gradient for one thread's rows, in batch order so sums never vary."""
    rows, size = d_table.shape
    first = rows * thread // threads
    stop = rows * (thread + 1) // threads
    for row in range(first, stop):
        for index in range(size):
            d_table[row, index] = 0
    for text in range(len(lengths)):
        for step in range(lengths[text]):
            row = int(tokens[text, step, 0])
            scale = keep[text, step]
            if first <= row < stop and scale != 0:
                total = d_table[row]
                gradient = d_x[text, step]
                for index in range(size):
                    total[index] += gradient[index] * scale
