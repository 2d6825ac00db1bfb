"""The optimizer, its schedule and the loss."""

from typing import Any

import keras
import tensorflow as tf

from rnn_cli.config.schema import TrainingConfig
from rnn_cli.model.training_module import TrainingModule

# Keras spends milliseconds of Python between calls, as long as a whole fused step takes. Stock
# steps go one by one, since Ctrl-C and the progress bar wait for a call to end.
FUSED_STEPS_PER_EXECUTION = 16
MUON_MOMENTUM = 0.9
ORTHOGONALISING_STEPS = 3


class LearningRateSchedule:
    """The learning rate over a fit. It rests on variables, so one compiled step serves any fit."""

    def __init__(self, settings: TrainingConfig) -> None:
        self.settings = settings
        self.is_constant = not settings.warmup and settings.schedule == "constant"
        self._first_rate = tf.Variable(0.0)
        self._peak_rate = tf.Variable(0.0)
        self._warmup_steps = tf.Variable(0.0)
        self._decay_steps = tf.Variable(1.0)

    def for_keras(self) -> Any:
        """Return a Keras schedule that reads these variables, or a number for a constant rate."""
        if self.is_constant:  # a plain number, which a callback may change
            return self.settings.learning_rate
        return keras.optimizers.schedules.CosineDecay(
            initial_learning_rate=self._first_rate,
            warmup_target=self._peak_rate if self.settings.warmup else None,
            warmup_steps=self._warmup_steps,
            decay_steps=self._decay_steps,
            alpha=0.0 if self.settings.schedule == "cosine" else 1.0,
        )

    def restart(
        self, optimizer: keras.optimizers.Optimizer, steps: int, rate_factor: float
    ) -> None:
        """Reset the optimizer and the schedule for a fit of so many steps."""
        for variable in optimizer.variables:
            variable.assign(tf.zeros(variable.shape, variable.dtype))
        rate = rate_factor * self.settings.learning_rate
        if self.is_constant:
            optimizer.learning_rate = rate
        warmup = max(round(self.settings.warmup * steps), 1) if self.settings.warmup else 0
        self._first_rate.assign(rate / (warmup + 1))
        self._peak_rate.assign(rate)
        self._warmup_steps.assign(warmup)
        self._decay_steps.assign(max(steps - warmup, 1))


def compile_model(training_module: TrainingModule, schedule: LearningRateSchedule) -> None:
    """Compile the Keras model with the configured optimizer, and the task's loss and metrics."""
    settings = schedule.settings
    model = training_module.model
    metrics = training_module.metrics()
    optimizer = OPTIMIZERS[settings.optimizer](
        schedule.for_keras(),
        global_clipnorm=settings.clip_norm,
        weight_decay=settings.weight_decay or None,
    )
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    model.compile(
        optimizer,
        training_module.loss(),
        metrics=[keras.metrics.MeanMetricWrapper(f, name=name) for name, f in metrics.items()],
        steps_per_execution=FUSED_STEPS_PER_EXECUTION if training_module.fused_layers else 1,
        jit_compile=False,  # XLA would compile again for every length of batch
    )
    model.optimizer.build(model.trainable_variables)


class _DenseGradients(keras.optimizers.Optimizer):
    """Adds up an embedding's gradient, which comes as a row for each token, before any use.

    Keras would square and clip those rows one by one, which is slower and, where a word occurs
    twice, not the same.
    """

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        super().apply([tf.convert_to_tensor(grad) for grad in grads], trainable_variables)

    def _apply_weight_decay(self, variables: list[Any]) -> None:
        """Decay the weights in one pass over each variable, where Keras takes three."""
        for variable in filter(self._use_weight_decay, variables if self.weight_decay else ()):
            variable.assign(variable * (1 - self.weight_decay * self.learning_rate))

    def _clip_gradients(self, grads: list[tf.Tensor]) -> list[tf.Tensor]:
        """Clip by the global norm, without the squared copy of the embedding that Keras makes."""
        if self.global_clipnorm is None:
            return grads
        return tf.clip_by_global_norm(grads, self.global_clipnorm)[0]


class Adam(_DenseGradients, keras.optimizers.Adam):
    """Keras's Adam in one pass over each variable instead of ten."""

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        """Apply Adam to one variable with TensorFlow's fused operation."""
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )


class SparseAdam(Adam):
    """Adam, but a step touches only the embedding rows that its batch used.

    Adam spreads a rare word's gradient over the steps after it, and divides it by the root of its
    mean square over all steps. Here the same move is made at once, so idle rows need no work.
    """

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        keras.optimizers.Adam.apply(
            self, list(map(_deduplicate_indices, grads)), trainable_variables
        )

    def update_step(self, gradient: Any, variable: tf.Variable, learning_rate: Any) -> None:
        """Update only the embedding rows in the gradient, and other variables as Adam does."""
        index = self._get_variable_index(variable)
        if self._trainable_variables[index].name != "embeddings":
            return super().update_step(gradient, variable, learning_rate)
        root = tf.sqrt(tf.cast(self.iterations + 1, tf.float32))
        state = {"var": variable.handle, "accum": self._velocities[index].handle}
        state |= {"lr": learning_rate * root, "epsilon": self.epsilon * root}
        if isinstance(gradient, tf.IndexedSlices):
            rows = {"grad": gradient.values, "indices": gradient.indices}
            return tf.raw_ops.ResourceSparseApplyAdagradV2(**state, **rows)
        return tf.raw_ops.ResourceApplyAdagradV2(**state, grad=gradient)


class Muon(Adam):
    """Adam, but a kernel moves along its momentum made orthogonal (Jordan et al. 2024).

    So the directions that few rows use are learned as quickly as the common ones.
    """

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        """Update a kernel along its orthogonalized momentum, and other variables as Adam does."""
        index = self._get_variable_index(variable)
        if not self._trainable_variables[index].name.endswith("kernel") or len(variable.shape) != 2:
            return super().update_step(gradient, variable, learning_rate)
        momentum = MUON_MOMENTUM * self._momentums[index] + gradient
        self._momentums[index].assign(momentum)
        step = _orthogonalize(gradient + MUON_MOMENTUM * momentum)
        # To the size that Adam's steps have, so that one learning rate serves both.
        return variable.assign_sub(step * (learning_rate * 0.2 * max(variable.shape) ** 0.5))


def _orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """Bring a matrix's singular values near 1, by a few Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(_orthogonalize(tf.transpose(matrix)))
    largest = tf.reduce_max(tf.abs(matrix))
    matrix = tf.math.divide_no_nan(matrix, largest)  # or its square underflows
    square = tf.matmul(matrix, matrix, transpose_b=True)
    size = tf.norm(square) + 1e-20  # at least its largest eigenvalue
    square /= size
    whole = None
    for step in range(ORTHOGONALISING_STEPS):
        factor = 3.4445 * tf.eye(matrix.shape[0]) - 4.775 * square + 2.0315 * (square @ square)
        whole = factor if whole is None else factor @ whole
        if step < ORTHOGONALISING_STEPS - 1:
            square = factor @ square @ factor
    return (whole * tf.math.rsqrt(size)) @ matrix


def _deduplicate_indices(gradient: Any) -> Any:
    """Sum a sparse gradient's slices that have the same row index."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    source = getattr(gradient.indices, "op", None)  # an eager tensor has none
    if source and source.type == "Reshape":
        source = source.inputs[0].op
    if source and source.type == "Unique":  # which names each row once
        return gradient
    rows, indices = tf.unique(gradient.indices)
    sums = tf.math.unsorted_segment_sum(gradient.values, indices, tf.size(rows))
    return tf.IndexedSlices(sums, rows, gradient.dense_shape)


class RMSprop(_DenseGradients, keras.optimizers.RMSprop):
    pass


class SGD(_DenseGradients, keras.optimizers.SGD):
    pass


OPTIMIZERS = {"adam": Adam, "sparse_adam": SparseAdam, "muon": Muon, "rmsprop": RMSprop, "sgd": SGD}
