"""Several runs that predict as one: each row gets a prediction for every target."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import Column, Schema
from rnn_cli.errors import RnnError, format_list
from rnn_cli.inference.agreement import TargetConstraints, lowered
from rnn_cli.inference.input_warnings import InputWarnings
from rnn_cli.inference.predictor import PredictOptions, SavedPredictor
from rnn_cli.readers.memory import to_inputs
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.formatter import ResultFormatter

log = logging.getLogger(__name__)

One = TypeVar("One", bound=SavedPredictor)


class MultiTargetOptions(NamedTuple):
    by_target: dict[str, PredictOptions]

    @property
    def formatters(self) -> dict[str, ResultFormatter]:
        return {name: own.task.formatter for name, own in self.by_target.items()}

    @property
    def confidence_threshold(self) -> float | None:
        """Any target's."""
        thresholds = (own.confidence_threshold for own in self.by_target.values())
        return next((each for each in thresholds if each is not None), None)


class MultiTargetPredictor(Generic[One]):
    def __init__(self, targets: dict[str, One], agreement: Mapping[str, Any]) -> None:
        self.targets = targets
        self.agreement = TargetConstraints(**agreement)
        self.schema = _schema_for_all({name: own.schema for name, own in targets.items()})
        dialects = [own.dialect for own in targets.values()]
        self.dialect = replace(
            dialects[0],
            decimal_marks={k: v for own in dialects for k, v in own.decimal_marks.items()},
            date_orders={k: v for own in dialects for k, v in own.date_orders.items()},
        )
        self.texts_per_chunk = min(own.texts_per_chunk for own in targets.values())

    def predict(self, texts: Any, explain: bool | str = False, **options: Any) -> list[Prediction]:
        """Predict each target, with the results under "targets"."""
        input_warnings = InputWarnings()
        inputs = to_inputs(texts, self.schema, self.dialect)
        predictions = self.predict_inputs(
            inputs, self.resolve_options(explain, **options), input_warnings
        )
        input_warnings.warn_about_cells()
        return predictions

    def resolve_options(self, explain: bool | str = False, **options: Any) -> MultiTargetOptions:
        """Each option goes to the targets that it applies to, which must be at least one."""
        given = {"explain": explain or None} | options
        own: dict[str, dict[str, Any]] = {name: {} for name in self.targets}
        for option in (option for option, value in given.items() if value is not None):
            takers = [
                name
                for name, model in self.targets.items()
                if model.supports_option(option, given[option])
            ]
            for name in takers or self.targets:  # or else each refuses it, and says why
                own[name][option] = given[option]
        predict_options = {}
        for name, model in self.targets.items():
            # A label to explain is one target's alone.
            own[name].setdefault(
                "explain", bool(explain) and model.supports_option("explain", True)
            )
            if "precision" in own[name]:  # heads the notice of its threshold
                log.info("Target %r", name)
            predict_options[name] = model.resolve_options(**own[name])
        return MultiTargetOptions(predict_options)

    def predict_inputs(
        self, inputs: Inputs, options: MultiTargetOptions, input_warnings: InputWarnings
    ) -> list[Prediction]:
        predictions: list[Prediction] = [
            row | {"targets": {}} for row in inputs.as_written().rows()
        ]
        for number, (name, model) in enumerate(self.targets.items()):
            own = (
                InputWarnings() if number else input_warnings
            )  # or each row would count several times
            decoded = model.predict_inputs(_only_for(model, inputs), options.by_target[name], own)
            for prediction, answer in zip(predictions, decoded, strict=True):
                own_keys = (key for key in answer if key not in inputs.columns)
                prediction["targets"][name] = {key: answer[key] for key in own_keys}
                if unread := {*prediction.get("unread", ()), *answer.get("unread", ())}:
                    prediction["unread"] = sorted(unread)
        confidence_threshold = {
            name: own.confidence_threshold for name, own in options.by_target.items()
        }
        for prediction in predictions:
            self.agreement.settle(prediction["targets"], confidence_threshold)
        return predictions

    def expect_bytes(self, size: int) -> None:
        for model in self.targets.values():
            model.expect_bytes(size)

    def agreed_answers(self, target: str, inputs: Inputs) -> Any:
        """One target's, for scoring. Those of the targets that limit it may change them."""
        groups = (group["targets"] for group in self.agreement.linked if target in group["targets"])
        linked = {name: self.targets[name] for name in next(groups, [target])}
        if not all(
            {*model.schema.input_keys} <= inputs.columns.keys() for model in linked.values()
        ):
            linked = {target: self.targets[target]}  # one of them left a column out as a leak
        decoded = {
            name: own.predict_decoded(_only_for(own, inputs), True) for name, own in linked.items()
        }
        for row in range(len(inputs)) if len(linked) > 1 else ():
            before = {
                name: dict(
                    zip(model.task.names, decoded[name].probabilities[row].tolist(), strict=True)
                )
                for name, model in linked.items()
            }
            if after := self.agreement.corrected(before).get(target):
                own = decoded[target]
                own.confidence[row] = lowered(own.confidence[row], before[target], after)
                own.probabilities[row] = list(after.values())
        return decoded[target]

    def all_right(self, rows: Mapping[str, Examples], decoded: Mapping[str, Any]) -> float | None:
        """Return the fraction of fully labelled rows on which every class is right."""
        labels: dict[Any, dict[str, Any]] = {}
        wrong = set()
        classes = [name for name in rows if rows[name].target.kind == "class"]
        for name in classes:
            is_right = self.targets[name].task.row_results(rows[name], decoded[name])
            copies = Counter[int]()
            for row, key in enumerate(rows[name].text_hashes.tolist()):
                copies[key] += 1
                labels.setdefault((key, copies[key]), {})[name] = rows[name].get_label(row)
                if not is_right[row]:
                    wrong.add((key, copies[key]))
        are_right = [
            key not in wrong
            for key, own in labels.items()
            if not any(self.agreement.lacks(own, name) for name in classes)
        ]
        return float(np.mean(are_right)) if are_right else None


def _only_for(model: SavedPredictor, inputs: Inputs) -> Inputs:
    return inputs.without(inputs.columns.keys() - model.schema.input_keys)


def _schema_for_all(schemas: Mapping[str, Schema]) -> Schema:
    first, *_ = schemas.values()
    columns: dict[str, Column] = {}
    for name, schema in schemas.items():
        texts = schema.names("text")
        for other, others in schemas.items():
            known = others.names("unused", "input", "pair", "text")
            if texts != others.names("text") and {*texts} & {*known}:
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
