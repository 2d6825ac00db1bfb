"""Pairs of a source and its target, as ids, in batches of like length."""

from dataclasses import dataclass

import numpy as np

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.vocabulary import OOV_ID

COPY = OOV_ID  # among the targets' ids: the unknown source token that is attended to
END = 2  # of an output. The decoder also starts from it
HIDDEN_FRACTION = 0.05  # of the rows
LENGTH_WEIGHT = 4  # against the noise that mixes the batches


@dataclass(frozen=True)
class PairBatches:
    """In some rows one token is hidden as unknown. If the target has it, that becomes a `COPY`."""

    sources: Ragged
    targets: Ragged  # each closed by `END`
    same_target: np.ndarray  # for each source id, the id of the same token as a target, or -1

    target_shape = (None, None, 1)

    def epoch(self, settings: TrainingConfig, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([settings.seed, epoch])
        lengths = LENGTH_WEIGHT * (self.sources.lengths + self.targets.lengths)
        return bucket_by_length(lengths, settings.batch_size_for(len(lengths)), rng)

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return padded sources, decoder inputs, targets and weights, with some tokens hidden."""
        sources = self.sources.padded(rows, at_least=1)
        sources[:, 0] = np.maximum(sources[:, 0], OOV_ID)  # for an empty one
        targets = self.targets.padded(rows)
        rng = np.random.default_rng(rows[:8])  # so that a resumed run draws the same
        for row in np.flatnonzero(rng.random(len(rows)) < HIDDEN_FRACTION):
            ids = sources[row][sources[row] > 0]
            hidden = rng.choice(ids, 2).max()  # the rarer of two
            sources[row][sources[row] == hidden] = OOV_ID
            targets[row][targets[row] == self.same_target[hidden]] = COPY
        weights = np.ones(len(rows), np.float32)
        return sources, shift_right(targets), targets[..., None].astype(np.float32), weights


def shift_right(targets: np.ndarray) -> np.ndarray:
    """Return the token before each target, as (batch, time), which is the decoder's input."""
    before = np.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=END)
    return np.where(targets > 0, before, 0)
