"""Several runs that answer as one: each row gets an answer for every target."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import Column, Schema
from rnn_cli.errors import RnnError, listing
from rnn_cli.inference.agreement import Agreement, lowered
from rnn_cli.inference.notices import Notices
from rnn_cli.inference.predictor import Asked, SavedPredictor
from rnn_cli.readers.memory import inputs_in
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.display import Display

log = logging.getLogger(__name__)

One = TypeVar("One", bound=SavedPredictor)


class AskedOfEach(NamedTuple):
    by_target: dict[str, Asked]

    @property
    def displays(self) -> dict[str, Display]:
        return {name: own.task.display for name, own in self.by_target.items()}

    @property
    def sure_from(self) -> float | None:
        """Any target's."""
        thresholds = (own.sure_from for own in self.by_target.values())
        return next((each for each in thresholds if each is not None), None)


class SeveralPredictors(Generic[One]):
    def __init__(self, targets: dict[str, One], agreement: Mapping[str, Any]) -> None:
        self.targets = targets
        self.agreement = Agreement(**agreement)
        self.schema = _schema_for_all({name: own.schema for name, own in targets.items()})
        dialects = [own.dialect for own in targets.values()]
        self.dialect = replace(
            dialects[0],
            decimal_marks={k: v for own in dialects for k, v in own.decimal_marks.items()},
            date_orders={k: v for own in dialects for k, v in own.date_orders.items()},
        )
        self.texts_at_once = min(own.texts_at_once for own in targets.values())

    def predict(self, texts: Any, explain: bool | str = False, **options: Any) -> list[Prediction]:
        """As one model's, but the answers are under "targets"."""
        notices = Notices()
        inputs = inputs_in(texts, self.schema, self.dialect)
        predictions = self.predictions(inputs, self.asked(explain, **options), notices)
        notices.warn_of_cells()
        return predictions

    def asked(self, explain: bool | str = False, **options: Any) -> AskedOfEach:
        """Each option goes to the targets that it applies to, which must be at least one."""
        given = {"explain": explain or None} | options
        own: dict[str, dict[str, Any]] = {name: {} for name in self.targets}
        for option in (option for option, value in given.items() if value is not None):
            takers = [
                name for name, model in self.targets.items() if model.takes(option, given[option])
            ]
            for name in takers or self.targets:  # or else each refuses it, and says why
                own[name][option] = given[option]
        asked = {}
        for name, model in self.targets.items():
            # A label to explain is one target's alone.
            own[name].setdefault("explain", bool(explain) and model.takes("explain", True))
            if "precision" in own[name]:  # heads the notice of its threshold
                log.info("Target %r", name)
            asked[name] = model.asked(**own[name])
        return AskedOfEach(asked)

    def predictions(self, inputs: Inputs, asked: AskedOfEach, notices: Notices) -> list[Prediction]:
        predictions: list[Prediction] = [
            row | {"targets": {}} for row in inputs.as_written().rows()
        ]
        for number, (name, model) in enumerate(self.targets.items()):
            own = Notices() if number else notices  # or each row would count several times
            answers = model.predictions(_only_for(model, inputs), asked.by_target[name], own)
            for prediction, answer in zip(predictions, answers, strict=True):
                own_keys = (key for key in answer if key not in inputs.columns)
                prediction["targets"][name] = {key: answer[key] for key in own_keys}
                if unread := {*prediction.get("unread", ()), *answer.get("unread", ())}:
                    prediction["unread"] = sorted(unread)
        sure_from = {name: own.sure_from for name, own in asked.by_target.items()}
        for prediction in predictions:
            self.agreement.settle(prediction["targets"], sure_from)
        return predictions

    def expect(self, size: int) -> None:
        for model in self.targets.values():
            model.expect(size)

    def agreed_answers(self, target: str, inputs: Inputs) -> Any:
        """One target's, for scoring. Those of the targets that limit it may change them."""
        groups = (group["targets"] for group in self.agreement.linked if target in group["targets"])
        linked = {name: self.targets[name] for name in next(groups, [target])}
        if not all(
            {*model.schema.input_keys} <= inputs.columns.keys() for model in linked.values()
        ):
            linked = {target: self.targets[target]}  # one of them left a column out as a leak
        answers = {name: own.answer(_only_for(own, inputs), True) for name, own in linked.items()}
        for row in range(len(inputs)) if len(linked) > 1 else ():
            before = {
                name: dict(
                    zip(model.task.names, answers[name].probabilities[row].tolist(), strict=True)
                )
                for name, model in linked.items()
            }
            if after := self.agreement.corrected(before).get(target):
                own = answers[target]
                own.confidence[row] = lowered(own.confidence[row], before[target], after)
                own.probabilities[row] = list(after.values())
        return answers[target]

    def all_right(self, rows: Mapping[str, Examples], answers: Mapping[str, Any]) -> float | None:
        """The share of the rows on which every class is right, of those that lack no label."""
        labels: dict[Any, dict[str, Any]] = {}
        wrong = set()
        classes = [name for name in rows if rows[name].target.kind == "class"]
        for name in classes:
            is_right = self.targets[name].task.row_results(rows[name], answers[name])
            copies = Counter[int]()
            for row, key in enumerate(rows[name].text_hashes.tolist()):
                copies[key] += 1
                labels.setdefault((key, copies[key]), {})[name] = rows[name].answer(row)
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
                    f"{name!r} takes its texts from {listing(texts)}, and {other!r} from "
                    f"{listing(others.names('text'))}. Use these runs one at a time."
                )
        for column in schema.with_role("pair", "input"):
            if columns.setdefault(column.key, column) != column:
                raise RnnError(
                    f"These runs read {column.name!r} in different ways. Use them apart."
                )
    labels = [column for schema in schemas.values() for column in schema.with_role("label")]
    return Schema(first.task, (*first.with_role("text"), *columns.values(), *labels))
