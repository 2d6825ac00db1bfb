"""A training set as the batches of each epoch."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.text.ragged import Ragged


class TrainSet(Protocol):
    @property
    def target_shape(self) -> tuple[int | None, ...]: ...

    def epoch(self, settings: TrainingConfig, epoch: int) -> list[np.ndarray]:
        """Return the row indices of each batch. They are seeded, so a resumed run gets the same."""

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each of the model's inputs, then the targets, and then the sample weights."""


@dataclass(frozen=True)
class Batches:
    """Batches of rows of similar length."""

    inputs: ModelInputs
    targets: np.ndarray | Ragged  # for each row, or for each of its positions
    weights: np.ndarray  # (rows,)
    new_rows: np.ndarray | None = None  # if set, an epoch is these and as many of the others

    @property
    def target_shape(self) -> tuple[int | None, ...]:
        if isinstance(self.targets, Ragged):
            return None, None, self.targets.values.shape[1]
        return None, self.targets.shape[1]

    def epoch(self, settings: TrainingConfig, epoch: int) -> list[np.ndarray]:
        """Return the row indices of each batch, bucketed by length and shuffled."""
        rng = np.random.default_rng([settings.seed, epoch])
        lengths = self.inputs.lengths
        batch_size = settings.batch_size_for(len(lengths))
        if self.new_rows is None:
            return bucket_by_length(lengths, batch_size, rng)
        old_rows = rng.permutation(np.setdiff1d(np.arange(len(lengths)), self.new_rows))
        rows = np.concatenate([self.new_rows, old_rows[: len(self.new_rows)]])
        return [rows[batch] for batch in bucket_by_length(lengths[rows], batch_size, rng)]

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        targets = self.targets
        batch_targets = (
            targets.padded(rows, at_least=1) if isinstance(targets, Ragged) else targets[rows]
        )
        return self.inputs.batch(rows), batch_targets, self.weights[rows]
