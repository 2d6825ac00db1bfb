"""What a network learns from, as the batches of each epoch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.features.featurizer import ModelInputs
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.ragged import Ragged

FEWEST_WINDOWS_IN_A_STREAM = 8


@dataclass(frozen=True)
class TrainSet:
    inputs: ModelInputs
    targets: np.ndarray | Ragged  # for each row, or for each of its positions
    weights: np.ndarray  # (rows,)
    new_rows: np.ndarray | None = None  # if set, an epoch is these and as many of the others

    @property
    def target_shape(self) -> tuple[int | None, ...]:
        if isinstance(self.targets, Ragged):
            return None, None, self.targets.values.shape[1]
        return None, self.targets.shape[1]

    def epoch(self, settings: TrainingConfig, number: int) -> list[np.ndarray]:
        """What `batch` takes, for each step. Seeded, so that a resumed run gets the same."""
        rng = np.random.default_rng([settings.seed, number])
        lengths = self.inputs.lengths
        if self.new_rows is None:
            return like_length_batches(lengths, settings.batch_size, rng)
        known_rows = rng.permutation(np.setdiff1d(np.arange(len(lengths)), self.new_rows))
        rows = np.concatenate([self.new_rows, known_rows[: len(self.new_rows)]])
        return [rows[own] for own in like_length_batches(lengths[rows], settings.batch_size, rng)]

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """The inputs, the targets and the weights."""
        targets = self.targets
        wanted = targets.padded(rows, at_least=1) if isinstance(targets, Ragged) else targets[rows]
        return self.inputs.batch(rows), wanted, self.weights[rows]


@dataclass(frozen=True, kw_only=True)
class Streams(TrainSet):
    """One long text, joined into a ring and read from several places at once.

    Each row of a batch goes on where the same row of the last batch ended.
    """

    window: int

    @property
    def target_shape(self) -> tuple[int | None, ...]:
        return None, None, 1

    @cached_property
    def _entries(self) -> np.ndarray:
        return self.inputs.tokens.entries.values

    def epoch(self, settings: TrainingConfig, number: int) -> list[np.ndarray]:
        rng = np.random.default_rng([settings.seed, number])
        length = len(self._entries)
        streams, steps = stream_shape(length, self.window, settings.batch_size)
        starts = rng.integers(length) + np.arange(streams) * length // streams
        return list(starts + self.window * np.arange(steps)[:, None])

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """`rows` are the places in the ring where they start."""
        places = rows[:, None] + np.arange(self.window + 1)
        ids = self.inputs.entry_ids[self._entries[places % len(self._entries)]]
        return ids[:, :-1], ids[:, 1:, None].astype(np.float32), np.ones(len(rows), np.float32)


def stream_shape(tokens: int, window: int, batch_size: int) -> tuple[int, int]:
    """The streams that such a text is read in, and the steps that it then takes."""
    streams = min(max(tokens // (FEWEST_WINDOWS_IN_A_STREAM * window), 1), batch_size)
    return streams, -(-tokens // (streams * window))
