"""How a language model's text is cut into batches."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.features.model_inputs import ModelInputs

MIN_WINDOWS_PER_STREAM = 8


@dataclass(frozen=True)
class Streams:
    """One long text, joined into a ring and read from several places at once.

    Each row of a batch goes on where the same row of the last batch ended.
    """

    inputs: ModelInputs
    window: int  # the tokens that a step takes from each place

    @property
    def target_shape(self) -> tuple[int | None, ...]:
        return None, None, 1

    @cached_property
    def _token_indices(self) -> np.ndarray:
        return self.inputs.tokens.token_indices.values

    def epoch(self, settings: TrainingConfig, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([settings.seed, epoch])
        length = len(self._token_indices)
        streams, steps = stream_shape(length, self.window, max_streams(settings))
        starts = rng.integers(length) + np.arange(streams) * length // streams
        return list(starts + self.window * np.arange(steps)[:, None])

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the inputs and next-token targets of the windows that start at `rows`."""
        indices = rows[:, None] + np.arange(self.window + 1)
        ids = self.inputs.unique_token_ids[self._token_indices[indices % len(self._token_indices)]]
        return ids[:, :-1], ids[:, 1:, None].astype(np.float32), np.ones(len(rows), np.float32)


def max_streams(settings: TrainingConfig) -> int:
    """Return the batch size for a long text. `stream_shape` lowers it for a short one."""
    return settings.batch_size_for(math.inf)


def stream_shape(tokens: int, window: int, batch_size: int) -> tuple[int, int]:
    """Return how many parallel streams such a text is read in, and the steps of an epoch."""
    streams = min(max(tokens // (MIN_WINDOWS_PER_STREAM * window), 1), batch_size)
    return streams, -(-tokens // (streams * window))
