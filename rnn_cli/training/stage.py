"""The second half of the way from rows to arrays: all that learns from labels, but the network.

A training has a stage for each choice of rows to learn and rows to hold out.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnn_cli.config.plan import Plan
from rnn_cli.data.examples import Examples
from rnn_cli.data.splits import folds
from rnn_cli.features.base import LabelledTokens
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import Familiarity, ModelInputs
from rnn_cli.linear.base import Blend, LinearData, LinearPath
from rnn_cli.linear.fitting import fit_paths
from rnn_cli.tasks.base import Encoded, HeldOut, Task
from rnn_cli.tasks.capabilities import HasEvidence, HasLinearPaths
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.train_set import TrainSet
from rnn_cli.training.preparation import Part, Prepared

FOLDS_FOR_TREES = 5


@dataclass(frozen=True)
class ValidationSet:
    """It may have no rows."""

    rows: Examples
    featurizer: Featurizer  # whose vocabulary has only the words of the other rows
    inputs: ModelInputs
    chooses_epoch: bool


@dataclass(frozen=True)
class Stage:
    featurizer: Featurizer
    linear: list[LinearPath]
    learnt: Encoded
    train: TrainSet
    validation: ValidationSet

    def held_out(self, raw: Any) -> HeldOut:
        """From what the network makes of the validation rows."""
        inputs = self.validation.inputs
        linear = {path.name: path.logits(inputs) for path in self.linear}
        return HeldOut(self.validation.rows, raw, inputs.familiarity, linear)

    def layers(self, plan: Plan) -> list[dict[str, Any]]:
        """For a table of the model."""
        paths = [
            plan.head.describe() | {"layer": path.title, "parameters": path.parameters}
            for path in self.linear
        ]
        return plan.describe() + paths


def learn_labels(prepared: Prepared, train: Part, validation: Part) -> Stage:
    task = prepared.task
    config = prepared.config
    weights = task.row_weights(train.rows, config.training) if len(train) else np.ones(0)
    taught = train
    known = train
    if prepared.extra_rows:
        extra = prepared.extra_rows.label(train.rows)
        taught = train + Part(extra.rows, prepared.extra_tokens)
        weights = np.append(weights, extra.weights).astype(np.float32)
        known = taught if prepared.extra_rows.is_supervised else train
    is_true = np.arange(len(taught)) < len(known)
    fold_numbers = folds(taught.rows, config.data.seed)
    tallies = np.broadcast_to(0.0, len(taught.tokens.entries.values))  # which no feature counts
    if isinstance(task, HasEvidence):
        tallies = task.tallies(taught.rows, taught.tokens)
    labelled = LabelledTokens(taught.tokens, tallies, is_true, fold_numbers)
    if isinstance(task, HasLinearPaths) and taught.tokens.cells:
        labelled = replace(labelled, targets=task.plain_targets(taught.rows))
    featurizer, inputs = prepared.featurizer.learn(labelled)

    linear: list[LinearPath] = []
    has_paths = prepared.has_linear_paths or prepared.has_trees
    if isinstance(task, HasLinearPaths) and has_paths and len(known):
        own_inputs = inputs if is_true.all() else featurizer.transform(known.tokens, cache=True)
        data = LinearData(task, featurizer.sizes, own_inputs, known.rows, weights[is_true])
        if prepared.has_trees:
            data = replace(data, folds=fold_numbers % FOLDS_FOR_TREES)
        linear = fit_paths(data, prepared.has_linear_paths)

    train_set = task.train_set(config, taught.rows, inputs, weights)
    held_out = _validation_set(prepared, featurizer, train, validation)
    return Stage(featurizer, linear, Encoded(taught.rows, featurizer, inputs), train_set, held_out)


def _validation_set(
    prepared: Prepared, featurizer: Featurizer, train: Part, validation: Part
) -> ValidationSet:
    """A word that only these rows brought into the vocabulary must look as new as a test word."""
    made_the_vocabulary = train is prepared.train and prepared.config.training.refit != "briefly"
    if len(validation) and not made_the_vocabulary:
        counts = Counter(train.tokens.counts()) + Counter(prepared.unlabelled_counts)
        featurizer = replace(featurizer, vocabulary=featurizer.vocabulary.knowing_only(counts))
    inputs = featurizer.transform(validation.tokens, cache=True)
    return ValidationSet(validation.rows, featurizer, inputs, prepared.validation_is_independent)


@dataclass(frozen=True)
class Calibration:
    """What held-out rows settle beside the epoch: each path's share, and how the task decides."""

    task: Task
    blend: Blend
    rows: Examples  # that were held out; there may be none
    answers: Any  # the task's, for those rows
    familiarity: Familiarity

    @property
    def metrics(self) -> Metrics | None:
        return self.task.score(self.rows, self.answers) if len(self.rows) else None


def calibrate(prepared: Prepared, task: Task, held_out: HeldOut) -> Calibration:
    blend = task.expected_blend(list(held_out.linear), len(prepared.train))
    if prepared.config.training.calibrate and len(held_out.rows):
        task, blend = task.calibrated(held_out, blend, prepared.validation_is_independent)
    answers = task.decode(task.blended(held_out, blend))
    return Calibration(task, blend, held_out.rows, answers, held_out.familiarity)
