"""Several runs that predict as one: each row gets a prediction for every target."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import Column, Schema
from rnn_cli.errors import RnnError, format_list
from rnn_cli.inference.input_warnings import InputWarnings
from rnn_cli.inference.joint import JointModel
from rnn_cli.inference.joint_target import JointTargetPredictor, own_inputs
from rnn_cli.inference.predictor import PredictOptions, SavedPredictor
from rnn_cli.readers.memory import to_inputs
from rnn_cli.runs.folder import NamedRuns
from rnn_cli.runs.run import TARGETS, Run, wrap_damage_errors
from rnn_cli.runs.targets import TargetsFolder
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.capabilities import ConfidenceOutcomes
from rnn_cli.tasks.formatter import ResultFormatter

log = logging.getLogger(__name__)

One = TypeVar("One", bound=SavedPredictor)


class MultiTargetOptions(NamedTuple):
    by_target: dict[str, PredictOptions]

    @property
    def formatter(self) -> dict[str, ResultFormatter]:
        return {name: options.formatter for name, options in self.by_target.items()}

    @property
    def thresholds(self) -> dict[str, float | None]:
        return {name: options.confidence_threshold for name, options in self.by_target.items()}

    @property
    def relative_cost(self) -> float:
        return sum(options.relative_cost for options in self.by_target.values())

    @property
    def has_threshold(self) -> bool:
        return any(options.has_threshold for options in self.by_target.values())


class MultiTargetPredictor(Generic[One]):
    """A meta-estimator over plain runs, which know nothing of each other."""

    def __init__(
        self,
        targets: dict[str, One],
        joint: JointModel,
        outcomes: Mapping[str, ConfidenceOutcomes],
        folder: TargetsFolder | None = None,
    ) -> None:
        """Wrap the runs. `folder` is None if they were trained apart."""
        self.targets = targets
        self.joint = joint
        self.folder = folder
        # What predicts each target: its run, or that run's share of the joint prediction.
        self.predictors: dict[str, SavedPredictor] = {**targets} | {
            name: JointTargetPredictor(name, joint, targets, outcomes.get(name))
            for name in joint.classes
        }
        self.schema = _schema_for_all({name: model.schema for name, model in targets.items()})
        dialects = [model.dialect for model in targets.values()]
        self.dialect = replace(
            dialects[0],
            decimal_marks={k: v for each in dialects for k, v in each.decimal_marks.items()},
            date_orders={k: v for each in dialects for k, v in each.date_orders.items()},
        )
        self.texts_per_chunk = min(model.texts_per_chunk for model in targets.values())

    @classmethod
    def from_runs(cls, named: NamedRuns, model_type: type[One]) -> Self:
        """Load each run, and the joint model of the folder that they were trained in."""
        runs, folder = named
        models = {name: model_type(run) for name, run in runs.items()}
        if not folder:
            return cls(models, JointModel(), {})
        with wrap_damage_errors(folder.path / TARGETS):
            joint = JointModel(**folder.joint_model(runs))
        return cls(models, joint, folder.validation_outcomes(), folder)

    @property
    def runs(self) -> list[Run]:
        return [model.run for model in self.targets.values()]

    @property
    def paths(self) -> list[Path]:
        """The folders that name this model."""
        return [self.folder.path] if self.folder else [run.path for run in self.runs]

    @property
    def has_slow_features(self) -> bool:
        return any(model.has_slow_features for model in self.targets.values())

    def predict(self, texts: Any, explain: bool | str = False, **options: Any) -> list[Prediction]:
        """Predict every target for each text.

        Args:
            texts: A list of texts, of pairs or of dicts, a DataFrame, or a Hugging Face dataset.
            explain: Whether to add each word's weight, or the name of a label to explain.
            **options: Those of `rnn predict`. Each goes to the targets that it applies to.

        Returns:
            A dict for each text, with each target's prediction under "targets".

        Example:
            >>> model.predict(["My bag is lost"])[0]["targets"]["reason"]["label"]
        """
        input_warnings = InputWarnings()
        inputs = to_inputs(texts, self.schema, self.dialect)
        predict_options = self.resolve_options(explain, **options)
        predictions = self.predict_inputs(inputs, predict_options, input_warnings)
        input_warnings.warn_about_cells()
        return predictions

    def resolve_options(
        self, explain: bool | str | Mapping[str, str] = False, **options: Any
    ) -> MultiTargetOptions:
        """Give each option to the targets that take it. `explain` may name a label by target."""
        labels = explain if isinstance(explain, Mapping) else {}
        if unknown := labels.keys() - self.targets.keys():
            raise RnnError(f"Cannot explain {format_list(unknown)}: the model has no such target.")
        given = {"explain": bool(labels) or explain or None} | options
        by_target: dict[str, dict[str, Any]] = {name: {} for name in self.targets}
        for option, value in given.items():
            if value is None:
                continue
            takers = [
                n for n, model in self.predictors.items() if model.supports_option(option, value)
            ]
            for name in takers or self.targets:  # or else each refuses it, and says why
                by_target[name][option] = value
        resolved = {}
        for name, model in self.predictors.items():
            # A label to explain is one target's alone. The others explain their predictions.
            explains = bool(explain) and model.supports_option("explain", True)
            arguments = {"explain": explains} | by_target[name]
            if name in labels:
                arguments["explain"] = labels[name]
            if "precision" in arguments:  # heads the notice of its threshold
                log.info("Target %r", name)
            resolved[name] = model.resolve_options(**arguments)
        return MultiTargetOptions(resolved)

    def predict_inputs(
        self, inputs: Inputs, options: MultiTargetOptions, input_warnings: InputWarnings
    ) -> list[Prediction]:
        """Predict typed inputs with each run, join the predictions, and then explain them."""
        predictions: list[Prediction] = []
        for chunk in inputs.in_chunks(self.texts_per_chunk):
            by_target = self._predict_apart(chunk, options, input_warnings)
            self.joint.update_predictions(by_target, options.thresholds)
            for name in self.joint.classes:
                explain = options.by_target[name].explain
                self.predictors[name].add_explanations(chunk, by_target[name], explain)
            predictions += _nest(chunk, by_target)
        return predictions

    def _predict_apart(
        self, inputs: Inputs, options: MultiTargetOptions, input_warnings: InputWarnings
    ) -> dict[str, list[Prediction]]:
        """Return each run's own predictions, without explanations where they may still change."""
        by_target = {}
        for name, model in self.targets.items():
            own = (
                PredictOptions(model.task)
                if name in self.joint.classes
                else options.by_target[name]
            )
            by_target[name] = model.predict_inputs(own_inputs(model, inputs), own, input_warnings)
            input_warnings = InputWarnings()  # or each row would count once for every target
        return by_target

    def expect_bytes(self, size: int) -> None:
        for model in self.targets.values():
            model.expect_bytes(size)


def _nest(inputs: Inputs, by_target: Mapping[str, list[Prediction]]) -> list[Prediction]:
    """Put each row's predictions under "targets", with its inputs given only once."""
    nested = []
    for index, row in enumerate(inputs.as_written().rows()):
        predictions = {name: rows[index] for name, rows in by_target.items()}
        row["targets"] = {
            name: {key: value for key, value in prediction.items() if key not in inputs.columns}
            for name, prediction in predictions.items()
        }
        if unread := {key for each in predictions.values() for key in each.get("unread", ())}:
            row["unread"] = sorted(unread)
        nested.append(row)
    return nested


def _schema_for_all(schemas: Mapping[str, Schema]) -> Schema:
    """Merge the runs' schemas, and refuse runs that read one column in different ways."""
    first, *_ = schemas.values()
    columns: dict[str, Column] = {}
    for name, schema in schemas.items():
        texts = schema.names("text")
        for other, others in schemas.items():
            other_columns = others.names("unused", "input", "pair", "text")
            if texts != others.names("text") and {*texts} & {*other_columns}:
                raise RnnError(
                    f"{name!r} takes its texts from {format_list(texts)}, and {other!r} from "
                    f"{format_list(others.names('text'))}. Use these runs one at a time."
                )
        for column in schema.with_role("pair", "input"):
            if columns.setdefault(column.key, column) != column:
                raise RnnError(
                    f"These runs read {column.name!r} in different ways. Use them apart."
                )
    labels = [column for schema in schemas.values() for column in schema.with_role("label")]
    return Schema(first.task, (*first.with_role("text"), *columns.values(), *labels))
