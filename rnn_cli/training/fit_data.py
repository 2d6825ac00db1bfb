"""Fits the supervised features and linear models for one train/validation split."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnn_cli.config.model_spec import ModelSpec
from rnn_cli.data.examples import Examples
from rnn_cli.data.sampling import folds
from rnn_cli.features.base import LabelledTokens
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import ModelInputs, OODSignals
from rnn_cli.linear.base import EnsembleMember, EnsembleWeights, MemberData
from rnn_cli.linear.fitting import fit_members
from rnn_cli.tasks.base import EncodedExamples, HeldOutOutputs, Task
from rnn_cli.tasks.capabilities import HasLinearMembers, HasTargetEncoding
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.train_set import TrainSet
from rnn_cli.training.preprocessing import PreprocessedJob, TokenizedExamples

FOLDS_FOR_TREES = 5


@dataclass(frozen=True)
class ValidationSet:
    """The validation rows and their inputs. It may have no rows."""

    rows: Examples
    featurizer: Featurizer  # whose vocabulary has only the words of the other rows
    inputs: ModelInputs
    chooses_epoch: bool


@dataclass(frozen=True)
class FitData:
    featurizer: Featurizer
    members: list[EnsembleMember]
    encoded_train: EncodedExamples
    train: TrainSet
    validation: ValidationSet

    def held_out_outputs(self, raw: Any) -> HeldOutOutputs:
        """Combine the network's output on the validation rows with the other members' logits."""
        inputs = self.validation.inputs
        linear = {member.name: member.logits(inputs) for member in self.members}
        return HeldOutOutputs(self.validation.rows, raw, inputs.ood_signals, linear)

    def layers(self, model_spec: ModelSpec) -> list[dict[str, Any]]:
        """Describe each layer and each ensemble member, for the model's table."""
        member_layers = [
            model_spec.head.describe() | {"layer": member.title, "parameters": member.parameters}
            for member in self.members
        ]
        return model_spec.describe() + member_layers


def build_fit_data(
    preprocessed: PreprocessedJob, train: TokenizedExamples, validation: TokenizedExamples
) -> FitData:
    """Fit the features and the linear members on `train`, and encode both sets of rows."""
    task = preprocessed.task
    config = preprocessed.config
    weights = task.row_weights(train.rows, config.training) if len(train) else np.ones(0)
    all_train = train
    supervised = train
    if preprocessed.extra_rows:
        extra = preprocessed.extra_rows.label(train.rows)
        all_train = train + TokenizedExamples(extra.rows, preprocessed.extra_tokens)
        weights = np.append(weights, extra.weights).astype(np.float32)
        supervised = all_train if preprocessed.extra_rows.is_supervised else train
    is_supervised = np.arange(len(all_train)) < len(supervised)
    fold_ids = folds(all_train.rows, config.data.seed)
    encoded_labels = np.broadcast_to(
        0.0, len(all_train.tokens.token_indices.values)
    )  # which no feature counts
    if isinstance(task, HasTargetEncoding):
        encoded_labels = task.encode_labels(all_train.rows, all_train.tokens)
    labelled = LabelledTokens(all_train.tokens, encoded_labels, is_supervised, fold_ids)
    if isinstance(task, HasLinearMembers) and all_train.tokens.cells:
        labelled = replace(labelled, targets=task.hard_targets(all_train.rows))
    featurizer, inputs = preprocessed.featurizer.fit_transform(labelled)

    members: list[EnsembleMember] = []
    has_members = preprocessed.has_linear_members or preprocessed.has_trees
    if isinstance(task, HasLinearMembers) and has_members and len(supervised):
        member_inputs = (
            inputs if is_supervised.all() else featurizer.transform(supervised.tokens, cache=True)
        )
        data = MemberData(
            task, featurizer.sizes, member_inputs, supervised.rows, weights[is_supervised]
        )
        if preprocessed.has_trees:
            data = replace(data, folds=fold_ids % FOLDS_FOR_TREES)
        members = fit_members(data, preprocessed.has_linear_members)

    train_set = task.train_set(config, all_train.rows, inputs, weights)
    validation_set = _validation_set(preprocessed, featurizer, train, validation)
    return FitData(
        featurizer,
        members,
        EncodedExamples(all_train.rows, featurizer, inputs),
        train_set,
        validation_set,
    )


def _validation_set(
    preprocessed: PreprocessedJob,
    featurizer: Featurizer,
    train: TokenizedExamples,
    validation: TokenizedExamples,
) -> ValidationSet:
    """Encode the validation rows, hiding words that only they brought into the vocabulary."""
    made_the_vocabulary = (
        train is preprocessed.train and preprocessed.config.training.refit != "briefly"
    )
    if len(validation) and not made_the_vocabulary:
        counts = Counter(train.tokens.counts()) + Counter(preprocessed.unlabelled_counts)
        featurizer = replace(featurizer, vocabulary=featurizer.vocabulary.hide_rare_tokens(counts))
    inputs = featurizer.transform(validation.tokens, cache=True)
    return ValidationSet(
        validation.rows, featurizer, inputs, preprocessed.validation_is_independent
    )


@dataclass(frozen=True)
class Calibration:
    """What is fitted on held-out rows: the ensemble weights, and the task's thresholds."""

    task: Task
    ensemble_weights: EnsembleWeights
    rows: Examples  # that were held out; there may be none
    decoded: Any  # the task's, for those rows
    ood_signals: OODSignals

    @property
    def metrics(self) -> Metrics | None:
        return self.task.score(self.rows, self.decoded) if len(self.rows) else None


def calibrate(preprocessed: PreprocessedJob, task: Task, held_out: HeldOutOutputs) -> Calibration:
    """Fit the ensemble weights and the task's calibration on held-out outputs."""
    ensemble_weights = task.prior_ensemble_weights(
        list(held_out.member_logits), len(preprocessed.train)
    )
    if preprocessed.config.training.calibrate and len(held_out.rows):
        task, ensemble_weights = task.calibrate(
            held_out, ensemble_weights, preprocessed.validation_is_independent
        )
    decoded = task.decode(task.ensemble_output(held_out, ensemble_weights))
    return Calibration(task, ensemble_weights, held_out.rows, decoded, held_out.ood_signals)
