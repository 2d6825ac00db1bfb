"""How far a training has come: its history, its best epoch, and a checkpoint of both."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.system.storage import pack_strings, read_arrays, unpack_strings, write_arrays
from rnn_cli.training.progress import Epoch

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKPOINTS = 3


@dataclass
class TrainingState:
    score: Callable[[Any], float] | None  # of an epoch's scores. None: the last epoch is taken
    history: list[Epoch] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)
    saved_epochs: int = 0  # in the last checkpoint that this process wrote

    @property
    def needs_checkpoint(self) -> bool:
        """Whether enough time has passed, since on few rows saving takes much of an epoch."""
        unsaved_seconds = sum(epoch.seconds for epoch in self.history[self.saved_epochs :])
        return not self.saved_epochs or unsaved_seconds >= SECONDS_BETWEEN_CHECKPOINTS

    @property
    def best(self) -> Epoch:
        """The best epoch. A tie goes to the lower loss, and then to the later epoch."""
        if (score := self.score) is None:
            return self.history[-1]
        return max(self.history, key=lambda e: (score(e.scores), -_loss(e), e.number))

    def add(self, epoch: Epoch, weights: list[np.ndarray]) -> None:
        self.history.append(epoch)
        if self.best is epoch:
            self.best_weights = weights

    def should_stop_early(self, patience: int | None) -> bool:
        if patience is None or not self.history or self.history[-1].scores["val_loss"] is None:
            return False
        last_gain = max(self.best.number, min(self.history, key=_loss).number)
        return len(self.history) - last_gain >= patience

    def save(self, path: Path, variables: Sequence[Any]) -> None:
        """Write a checkpoint: the history, the best weights, the model and the optimizer."""
        arrays = {"history": pack_strings(json.dumps(epoch.as_json()) for epoch in self.history)}
        arrays |= {f"variable_{n}": variable.numpy() for n, variable in enumerate(variables)}
        if self.best is not self.history[-1]:
            arrays |= {f"best_{n}": weight for n, weight in enumerate(self.best_weights)}
        write_arrays(path, arrays)
        self.saved_epochs = len(self.history)

    def restore(self, path: Path, model: Any, variables: Sequence[Any]) -> None:
        """Load a checkpoint into this state and into the model's and optimizer's variables."""
        try:
            arrays = read_arrays(path)
            lines = unpack_strings(arrays["history"])
            self.history = [Epoch.from_json(json.loads(line)) for line in lines]
            saved = [array for name, array in arrays.items() if name.startswith("variable_")]
            for variable, value in zip(variables, saved, strict=True):
                variable.assign(value)
        except Exception as error:  # whatever is wrong with the file, the remedy is the same
            raise RnnError(
                f"{path} is damaged, or is for other settings. Delete it to start this run over."
            ) from error
        weights = model.get_weights()
        self.best_weights = [arrays.get(f"best_{n}", weight) for n, weight in enumerate(weights)]
        log.info("Going on after epoch %d.", len(self.history))


def _loss(epoch: Epoch) -> float:
    return epoch.scores["val_loss"] or 0
