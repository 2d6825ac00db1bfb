"""One target of a joint model, as a classifier like any other, for scoring and explaining."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.target_table import TargetTable
from rnn_cli.inference.explanation import BUDGET, explain_row
from rnn_cli.inference.joint import NOT_APPLICABLE, JointModel, JointOutput
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.tasks.base import BaselineData, Prediction
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.classification.single_label import MultiClass, single_label_type
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.scores import Metrics

MARGIN = 1e-12  # keeps the log-odds of a probability of 0 or 1 finite


class JointClasses(MultiClass):
    """Classes that are decoded from a `JointOutput`, which names the predicted one."""

    def y_pred(self, decoded: Any) -> np.ndarray:
        return np.arange(len(self.names)) == decoded.predicted[:, None]

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        names = data.splits.labelled.target.names  # in a plain run's order
        return single_label_type(names)(names).baselines(data)

    def label_to_explain(self, prediction: Prediction) -> str:
        return prediction["label"] or NOT_APPLICABLE


def own_inputs(model: SavedPredictor, inputs: Inputs) -> Inputs:
    """Drop the columns that only other targets read."""
    return inputs.without(inputs.columns.keys() - model.schema.input_keys)


def predict_jointly(
    joint: JointModel, models: Mapping[str, SavedPredictor], inputs: Inputs, cache: bool
) -> dict[str, JointOutput]:
    """Run the models that a joint model involves, and join their outputs."""
    decoded = {
        name: models[name].predict_decoded(own_inputs(models[name], inputs), cache)
        for name in joint.classes
    }
    probabilities = {name: output.probabilities for name, output in decoded.items()}
    return joint.predict(probabilities, {name: out.confidence for name, out in decoded.items()})


def joint_examples(
    table: TargetTable, joint: JointModel, target: str
) -> tuple[Examples, np.ndarray]:
    """Return the rows that have a target's label or where it does not apply, and their indices."""
    labels = table.labels(target)
    for row in np.flatnonzero(table.is_ruled_out(joint.blank.get(target, {}))).tolist():
        labels[row] = labels[row] or NOT_APPLICABLE
    row_ids = [row for row, label in enumerate(labels) if label]
    classes = Classes([(str(labels[row]),) for row in row_ids])
    rows = Examples(table.inputs.take(row_ids), classes, [table.info[row] for row in row_ids])
    return rows, np.array(row_ids, int)


class JointTargetPredictor(SavedPredictor):
    """A run whose outputs are those of the joint prediction. It takes every run's columns."""

    def __init__(
        self,
        target: str,
        joint: JointModel,
        models: Mapping[str, SavedPredictor],
        outcomes: ConfidenceOutcomes | None,
    ) -> None:
        """Share the target's loaded run. `outcomes` are the joint prediction's on held-out rows."""
        vars(self).update(vars(copy(models[target])))
        self.target = target
        self.joint = joint
        self.models = models
        self.task = JointClasses(tuple(joint.names(target)))
        self._validation_outcomes = outcomes
        self._thresholds = {}

    def predict_decoded(self, inputs: Inputs, cache: bool = False) -> JointOutput:
        return predict_jointly(self.joint, self.models, inputs, cache)[self.target]

    def explain(self, row: dict[str, Any], label: str, budget: int = BUDGET) -> dict[str, Any]:
        """Weigh each word and column by the change in the log-odds of a label's marginal."""
        column = self.task.names.index(label)

        def score(key: str, variants: list[Any]) -> np.ndarray:
            inputs = Inputs.from_rows([row | {key: variant} for variant in variants])
            marginals = self.predict_decoded(inputs).probabilities
            others = np.delete(marginals, column, axis=1).sum(axis=1)
            return np.log(marginals[:, column] + MARGIN) - np.log(others + MARGIN)

        return explain_row(row, self.featurizer, score, budget // len(self.joint.classes))

    def resolve_threshold(
        self, precision: float | None, min_confidence: float | None
    ) -> float | None:
        """Return the threshold. Without held-out joint predictions, trust the calibration."""
        if precision is None or self._validation_outcomes is not None:
            return super().resolve_threshold(precision, min_confidence)
        alone = self.models[self.target].resolve_threshold(precision, min_confidence)
        return max(alone or 0, precision)

    def overlap_mask(self, rows: Examples) -> np.ndarray | None:
        masks = [self.models[name].run.overlap_mask(rows) for name in self.joint.classes]
        return np.any([mask for mask in masks if mask is not None], axis=0)
