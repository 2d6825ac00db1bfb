"""A recurrence, with the look-up before it and the pooling after it where it has them.

Run as one call, the large (batch, time, channels) arrays between them never leave this package.
"""

from dataclasses import dataclass

import numpy as np

from rnn_cli.kernels.by_token import TokenRecurrence
from rnn_cli.kernels.lookup import Lookup
from rnn_cli.kernels.pooling import PoolingKernel
from rnn_cli.kernels.recurrence import Recurrence


@dataclass
class Stack:
    lookup: Lookup | None
    recurrence: Recurrence
    pool: PoolingKernel | None
    adds_directions: bool = False  # as against putting them side by side
    frozen_table: np.ndarray | None = None  # held here: no copy in, and no gradient out
    ticket: int = 0  # names the forward pass whose tape is held
    trainable_inputs: int = 0  # the leading channels; the other features need no gradient
    carried: np.ndarray | None = None  # the states in which `forward_stateful` ended

    def forward(
        self,
        mask: np.ndarray,
        tokens: np.ndarray,
        keep_words: np.ndarray,
        keep_inputs: np.ndarray,
        *variables: np.ndarray,
    ) -> tuple[np.ndarray, np.int64]:
        """Run look-up, recurrence and pooling, and return the output and a ticket for `backward`.

        `variables` are the input or the table, unless that is frozen, and then the weights.
        """
        source, *weights = (
            variables if self.frozen_table is None else (self.frozen_table, *variables)
        )
        if (mask[:, 1:] > mask[:, :-1]).any():
            raise ValueError(
                "The fused kernels need padding on the right; found it before a token."
            )
        self.ticket += 1
        self.trainable_inputs = source.shape[-1] * (self.frozen_table is None)
        lengths = mask.sum(axis=1)
        if isinstance(self.recurrence, TokenRecurrence):
            out = self.recurrence.forward_ids(tokens, lengths, source, weights)
        else:
            if self.lookup:
                x = self.lookup.forward(tokens, lengths, keep_words, source)
            elif fixed := self.recurrence.features - source.shape[-1]:
                x = np.concatenate([source, tokens[..., -fixed:]], axis=-1)
            else:
                x = source
            out = self.recurrence.forward(x, lengths, keep_inputs, weights)
        if self.adds_directions:
            out = np.add(*np.split(out, 2, axis=-1))
        return self.pool.forward(out, lengths) if self.pool else out, np.int64(self.ticket)

    def forward_stateful(self, *arguments: np.ndarray) -> tuple[np.ndarray, np.int64]:
        """Run `forward`, with each text starting from the state in which the last batch's ended."""
        self.recurrence.first_states = self.carried
        result = self.forward(*arguments)
        self.recurrence.first_states = None
        self.carried = self.recurrence.last_states()
        return result

    def backward(self, ticket: np.ndarray, d_out: np.ndarray) -> list[np.ndarray]:
        """Return the gradient of each of `forward`'s `variables`."""
        if ticket != self.ticket:
            raise RuntimeError("A fused layer was called again before its gradient was taken.")
        d_states = self.pool.backward(d_out) if self.pool else d_out
        if self.adds_directions:
            d_states = np.concatenate([d_states, d_states], axis=-1)
        d_x, *d_weights = self.recurrence.backward(d_states, self.trainable_inputs)
        if self.frozen_table is not None:
            return d_weights
        return [self.lookup.backward(d_x) if self.lookup else d_x, *d_weights]
