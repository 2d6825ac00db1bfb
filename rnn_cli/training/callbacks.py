"""Forwards the events of a fit to a `Progress` and to the caller's Keras callbacks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from rnn_cli.errors import RnnError
from rnn_cli.training.progress import Epoch, Progress


class CallbackRelay(keras.callbacks.Callback):
    """Makes one `model.fit` for each epoch look like a single training to the caller's callbacks.

    Their model is the network of standard Keras layers, which they can save.
    """

    def __init__(self, progress: Progress, callbacks: Sequence[Any] = ()) -> None:
        super().__init__()
        self.progress = progress
        self.callbacks = list(callbacks)
        self.training_scores: dict[str, float | None] = {}
        self.logs: dict[str, float] = {}

    @contextmanager
    def training(
        self, unfused_model: keras.Model, optimizer: Any, steps: list[int]
    ) -> Iterator[None]:
        """Begin and end the callbacks' training. `steps` has the length of each planned epoch."""
        self.unfused_model = unfused_model
        self.steps = steps
        # Set past Keras's tracking, which would save the optimizer with the network.
        vars(unfused_model).update(optimizer=optimizer, stop_training=False)
        self.relay = keras.callbacks.CallbackList(
            self.callbacks, model=unfused_model, epochs=len(steps), steps=steps[0], verbose=0
        )
        try:
            self.relay.on_train_begin()
            yield
            self.relay.on_train_end(self.logs)
        finally:
            del vars(unfused_model)["optimizer"]

    @property
    def stop_requested(self) -> bool:
        return bool(self.unfused_model.stop_training and self.logs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch + 1
        self.relay.on_epoch_begin(epoch)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.relay.on_train_batch_begin(batch)

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        """Record the batch's logs, stop on a non-finite loss, and forward the event."""
        loss = float(logs["loss"])
        self.training_scores["loss"] = loss
        self.training_scores.update((key, float(value)) for key, value in logs.items())
        if not math.isfinite(loss):
            raise divergence_error(self.epoch)
        steps = self.steps[self.epoch - 1]
        done = min(batch + 1, steps)  # Keras counts the last call's steps as if it were full
        self.progress.on_step_end(self.epoch, len(self.steps), done, steps, loss)
        self.relay.on_train_batch_end(done - 1, logs)
        self.model.stop_training = self.unfused_model.stop_training

    def report_epoch(self, epoch: Epoch) -> None:
        self.logs = {key: value for key, value in epoch.scores.items() if value is not None}
        self.relay.on_epoch_end(epoch.number - 1, self.logs)
        self.progress.on_epoch_end(epoch, len(self.steps))


def divergence_error(epoch: int) -> RnnError:
    return RnnError(
        f"The loss turned NaN or infinite in epoch {epoch}. Train again with a lower "
        "training.learning_rate, or with training.clip_norm=1."
    )
