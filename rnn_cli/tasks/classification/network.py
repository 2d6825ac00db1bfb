"""A classifier's Keras side."""

from typing import Any

from rnn_cli.model.training_module import (
    SequentialModule,  # first, as it chooses how TensorFlow starts
)

# isort: split
import keras
from keras import ops


class ClassifierModule(SequentialModule):
    def loss(self) -> Any:
        return getattr(keras.losses, self.loss_name)(label_smoothing=self.settings.label_smoothing)

    def metrics(self) -> dict[str, Any]:
        def is_right(targets: Any, outputs: Any) -> Any:
            if self.loss_name == "CategoricalCrossentropy":
                return ops.equal(ops.argmax(targets, axis=-1), ops.argmax(outputs, axis=-1))
            return ops.all(ops.equal(targets > 0.5, outputs > 0.5), axis=-1)

        return {"accuracy": is_right}
