"""The second half of the way from rows to arrays: all that learns from labels, but the network.

A training has a stage for each choice of rows to learn and rows to hold out.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rnn_cli.config.plan import Plan
from rnn_cli.data.examples import Examples
from rnn_cli.data.splits import folds
from rnn_cli.features.base import LabelledTokens
from rnn_cli.features.familiarity import Familiarity, measure_familiarity
from rnn_cli.features.featurizer import Featurizer, ModelInputs
from rnn_cli.linear import LinearPath, fit_paths
from rnn_cli.linear.base import LinearData
from rnn_cli.tasks.base import HeldOut, RawOutput
from rnn_cli.tasks.capabilities import HasEvidence, HasLinearPaths
from rnn_cli.training.preparation import Part, Prepared
from rnn_cli.training.train_sets import Streams, TrainSet

FOLDS_FOR_TREES = 5
NETWORK = "network"  # the name of its path


@dataclass(frozen=True)
class ValidationSet:
    """It may have no rows."""

    rows: Examples
    inputs: ModelInputs
    featurizer: Featurizer  # that knows only the words of the other rows
    chooses_epoch: bool

    @cached_property
    def familiarity(self) -> Familiarity:
        return measure_familiarity(self.featurizer, self.inputs)

    def raw(self, logits: np.ndarray) -> RawOutput:
        return RawOutput(logits, self.familiarity, self.inputs.offsets)


@dataclass(frozen=True)
class Stage:
    featurizer: Featurizer
    linear: list[LinearPath]
    train: TrainSet
    validation: ValidationSet

    def held_out(self, network_logits: np.ndarray) -> HeldOut:
        logits = {NETWORK: network_logits}
        logits |= {path.name: path.logits(self.validation.inputs) for path in self.linear}
        return HeldOut(
            self.validation.rows,
            logits,
            self.validation.familiarity,
            self.validation.inputs.offsets,
        )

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
    row_weights = task.row_weights(train.rows, config.training) if len(train) else np.ones(0)
    known = train
    if prepared.weak_labels:
        weak = prepared.weak_labels.given(train.rows)
        known = train + Part(weak.rows, prepared.weak_tokens)
        row_weights = np.append(row_weights, weak.weights).astype(np.float32)
    taught = known + prepared.guessed
    is_true = np.repeat([True, False], [len(known), len(prepared.guessed)])  # weak labels too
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
        data = LinearData(task, featurizer.sizes, own_inputs, known.rows, row_weights)
        if prepared.has_trees:
            data = replace(data, folds=fold_numbers % FOLDS_FOR_TREES)
        linear = fit_paths(data, prepared.has_linear_paths)

    weights = np.ones(len(taught), np.float32)
    weights[is_true] = row_weights
    targets = task.targets(taught.rows, inputs)
    if task.head.carries_state:
        train_set: TrainSet = Streams(inputs, targets, weights, window=prepared.window)
    else:
        train_set = TrainSet(inputs, targets, weights[inputs.owners])
    return Stage(
        featurizer, linear, train_set, _validation_set(prepared, featurizer, train, validation)
    )


def _validation_set(
    prepared: Prepared, featurizer: Featurizer, train: Part, validation: Part
) -> ValidationSet:
    """A word that only these rows brought into the vocabulary must look as new as a test word."""
    if len(validation) and not featurizer.reads_running_text:
        counts = Counter(train.tokens.counts()) + Counter(prepared.unlabelled_counts)
        featurizer = replace(featurizer, vocabulary=featurizer.vocabulary.knowing_only(counts))
    inputs = featurizer.transform(validation.tokens, cache=True)
    return ValidationSet(validation.rows, inputs, featurizer, prepared.validation_is_independent)
