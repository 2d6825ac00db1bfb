"""The one inference path: `predict`, `evaluate`, explanations and the server all come here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import TEXT, Dialect, Schema
from rnn_cli.errors import RnnError
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import SavedNetwork, blaming_the_graph
from rnn_cli.inference.explanation import BUDGET, explain_row
from rnn_cli.inference.learnt_guesses import LearntGuesses
from rnn_cli.inference.notices import FamiliarityFloor, Notices
from rnn_cli.inference.thresholds import threshold_for_precision
from rnn_cli.readers.memory import inputs_in
from rnn_cli.runs.files import FOR_PREDICTION, ONNX, load_featurizer, task_of
from rnn_cli.runs.run import FAMILIARITY, GUESSED_TEXTS, Run
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import read_array, read_arrays
from rnn_cli.tasks.base import Prediction, Task, joined
from rnn_cli.tasks.capabilities import (
    Claims,
    Explains,
    HasConfidence,
    require,
)
from rnn_cli.tasks.display import Display
from rnn_cli.tasks.logits import RawOutput

if TYPE_CHECKING:
    from rnn_cli.inference.fused_graph import FusedGraph

OPTION_PURPOSES = {
    "explain": Explains.purpose,
    "threshold": "It is for multi-label models, which decide each label alone.",
    "top": "It is for text to text. A classifier gives every probability.",
}
TEXTS_AT_ONCE = 10_000
OUTPUTS_AT_ONCE = 1_000_000
# Memory follows positions times channels, and evidence can have thousands of those.
PART_NUMBERS = 30_000_000
NUMBERS_FOR_IDS = 8  # what the work on a position takes, beside its features
BYTES_PER_POSITION = 5
WORTH_THE_KERNELS = 100_000  # positions at once
# Positions times the recurrent state's size. Loading the kernels takes about a second, which
# they win back on this much work.
WORTH_LOADING_THEM = 120_000_000


class Asked(NamedTuple):
    """The options of a prediction, once they are checked against the model."""

    task: Task  # as it decides under them
    explain: bool | str = False
    sure_from: float | None = None  # the confidence below which an answer is unsure

    @property
    def displays(self) -> dict[str, Display]:
        """By target. A lone one has no name."""
        return {"": self.task.display}


@dataclass
class Predictor:
    """A trained model. It pickles, and is safe to call from several threads."""

    task: Task
    featurizer: Featurizer
    model: OnnxModel
    state_size: int  # of the last recurrent layer, in both directions
    schema: Schema
    dialect: Dialect
    learnt_guesses: LearntGuesses | None = None
    familiarity_floor: FamiliarityFloor | None = None
    _thresholds: dict[float, float] = field(default_factory=dict, init=False, repr=False)
    _work_asked_for: int = field(default=0, init=False, repr=False, compare=False)

    def predict(self, texts: Any, explain: bool | str = False, **options: Any) -> list[Prediction]:
        """For each text, the object that `rnn predict --json` prints.

        `explain` may name the label to explain, in place of the likeliest. The `options` are those
        of `rnn predict`: `precision`, `min_confidence`, `threshold` and `top`.
        """
        asked = self.asked(explain, **options)
        notices = Notices()
        predictions = self.predictions(self.inputs_in(texts), asked, notices)
        notices.warn_of_cells()
        return predictions

    def inputs_in(self, data: Any) -> Inputs:
        return inputs_in(data, self.schema, self.dialect)

    def takes(self, option: str, value: Any) -> bool:
        """Whether that option of `asked` applies to this model."""
        if option == "explain" and isinstance(value, str):
            return value in self.task.names and isinstance(self.task, Explains)
        if option in OPTION_PURPOSES:
            return option in self.task.options
        return isinstance(self.task, HasConfidence)

    def asked(
        self,
        explain: bool | str = False,
        precision: float | None = None,
        min_confidence: float | None = None,
        threshold: float | None = None,
        top: int | None = None,
    ) -> Asked:
        task = self.task
        given = {"explain": explain or None, "threshold": threshold, "top": top}
        for name, value in given.items():
            if value is not None and name not in task.options:
                noun = task.display.model_noun
                raise RnnError(f"--{name} does not apply to this {noun}. {OPTION_PURPOSES[name]}")
            if value is not None and name != "explain":
                task = task.with_option(name, value)
        if isinstance(explain, str) and explain not in task.names:
            raise RnnError(f"Cannot explain {explain!r}: the model has no such label.")
        return Asked(task, explain, self.threshold(precision, min_confidence))

    def threshold(self, precision: float | None, min_confidence: float | None) -> float | None:
        """The confidence below which a prediction is unsure."""
        if precision is None and min_confidence is None:
            return None
        require(
            self.task, HasConfidence, "--min-confidence" if precision is None else "--precision"
        )
        if precision is None:
            return min_confidence
        if min_confidence is not None:
            raise RnnError("Give either --precision or --min-confidence.")
        if precision not in self._thresholds:  # a server is asked for one again and again
            self._thresholds[precision] = threshold_for_precision(
                self.validation_claims(), precision
            )
        return self._thresholds[precision]

    def validation_claims(self) -> Claims:
        raise RnnError("This model keeps no validation scores. Use a minimum confidence.")

    def predictions(self, inputs: Inputs, asked: Asked, notices: Notices) -> list[Prediction]:
        self.task.check_inputs(self.featurizer, inputs)
        predictions: list[Prediction] = []
        for chunk in inputs.in_chunks(self.texts_at_once):
            answers = self._decoded(asked.task, chunk, False, notices)
            predictions += self.as_json(chunk, answers, asked, notices)
        return predictions

    def as_json(
        self, inputs: Inputs, answers: Any, asked: Asked, notices: Notices
    ) -> list[Prediction]:
        found = asked.task.as_json(inputs.texts, answers, asked.sure_from)
        predictions = list(map(or_, inputs.as_written().rows(), found))
        unread = self.featurizer.unread(inputs)
        notices.count_cells(inputs, unread)
        for prediction, keys in zip(predictions, unread, strict=True):
            if keys:
                prediction["unread"] = keys
        for row, prediction in (
            zip(inputs.rows(), predictions, strict=True) if asked.explain else ()
        ):
            prediction |= self._explanation(row, prediction, asked.explain)
        return predictions

    def _explanation(
        self, row: dict[str, Any], prediction: Prediction, asked: bool | str
    ) -> dict[str, Any]:
        if not isinstance(self.task, Explains):
            return self.task.explanation(self.network, self.featurizer, row[TEXT])
        label = asked if isinstance(asked, str) else self.task.label_to_explain(prediction)
        return {"explained_label": label} | self.explain(row, label)

    def explain(self, row: dict[str, Any], label: str, budget: int = BUDGET) -> dict[str, Any]:
        """A weight for each word and each column, positive where it speaks for `label`."""
        task: Explains = require(self.task, Explains, "--explain")

        def score(key: str, variants: list[Any]) -> np.ndarray:
            raw = self.raw_output(Inputs.of_rows([row | {key: variant} for variant in variants]))
            return task.explained_score(raw.logits, label)

        return explain_row(row, self.featurizer, score, budget)

    def encode(self, texts: Any) -> np.ndarray:
        """The network's input for these texts, as one batch."""
        inputs = self.featurizer.encode(self.inputs_in(texts))
        return inputs.batch(np.arange(len(inputs)))

    def answer(self, inputs: Inputs, cache: bool = False) -> Any:
        """The task's answers. With `cache`, as for a test set, slow features are kept on disk."""
        self.task.check_inputs(self.featurizer, inputs)
        return self._decoded(self.task, inputs, cache, Notices())

    def warn_of_unread(self, inputs: Inputs) -> None:
        notices = Notices()
        notices.count_cells(inputs, self.featurizer.unread(inputs))
        notices.warn_of_cells()

    def _decoded(self, task: Task, inputs: Inputs, cache: bool, notices: Notices) -> Any:
        outputs = []
        for part in self._parts(inputs, cache):
            outputs.append(task.run(self._network_for(part), part))
            if isinstance(outputs[-1], RawOutput):
                notices.count_unknown(part.familiarity)
            if self.familiarity_floor:
                notices.count_strange(part.familiarity, self.familiarity_floor)
        answers = task.decode(joined(outputs))
        if self.learnt_guesses and isinstance(task, HasConfidence):
            return self.learnt_guesses.corrected(task, inputs.texts, answers)
        return answers

    def raw_output(self, inputs: Inputs) -> Any:
        parts = self._parts(inputs, cache=False)
        return joined([self.task.run(self._network_for(part), part) for part in parts])

    def _parts(self, inputs: Inputs, cache: bool) -> Iterator[ModelInputs]:
        featurizer = self.featurizer
        tokens = featurizer.tokens_of(inputs)
        lengths = featurizer.lengths_read(tokens)
        self._work_asked_for += int(lengths.sum()) * self.state_size
        numbers = lengths * (
            NUMBERS_FOR_IDS + sum(feature.numbers_held for feature in featurizer.features)
        )
        total = int(numbers.sum())
        if total < PART_NUMBERS:
            yield featurizer.transform(tokens, cache)
            return
        # Parts of one size, since a small last one would not be worth the kernels.
        parts = total // PART_NUMBERS + 1
        part_of = np.cumsum(numbers) * parts // (total + 1)
        for part in np.unique(part_of):
            yield featurizer.transform(
                tokens.take(np.flatnonzero(part_of == part)).compact(), cache
            )

    @property
    def network(self) -> SavedNetwork:
        return SavedNetwork(self.model, self.task.head.units)

    def _network_for(self, inputs: ModelInputs) -> SavedNetwork:
        """On the fused kernels, where they pay."""
        is_large = inputs.lengths.sum() >= WORTH_THE_KERNELS
        if is_large and self._work_asked_for >= WORTH_LOADING_THEM and self._fused_graph:
            return SavedNetwork(self.model, self.task.head.units, self._fused_graph.logits)
        return self.network

    def output(self, name: str, batch: np.ndarray) -> np.ndarray:
        with blaming_the_graph():
            return self.model(name, tokens=batch)

    def expect(self, size: int) -> None:
        """Text of this many bytes is coming, so any kernels that will pay can serve it all."""
        self._work_asked_for += size // BYTES_PER_POSITION * self.state_size

    def kernels_are_loaded(self) -> None:
        """As after a training. They then pay for any large input."""
        self._work_asked_for += WORTH_LOADING_THEM

    @cached_property
    def _fused_graph(self) -> "FusedGraph | None":
        if self.task.head.for_each_token:
            return None
        from rnn_cli.inference.fused_graph import fuse_graph

        with blaming_the_graph():
            return fuse_graph(self.model.graph, self.featurizer.sizes)

    def __getstate__(self) -> dict[str, Any]:
        """The kernels are compiled for this machine."""
        return {name: value for name, value in vars(self).items() if name != "_fused_graph"}

    @property
    def texts_at_once(self) -> int:
        return min(TEXTS_AT_ONCE, OUTPUTS_AT_ONCE // max(len(self.task.names), 1))


class SavedPredictor(Predictor):
    """The model in a run folder."""

    def __init__(self, run: Run) -> None:
        task = task_of(run).with_files(run.read)
        featurizer = load_featurizer(run, task)
        model = run.read(ONNX, lambda path: OnnxModel(path.read_bytes()))
        state_size = run.config.model.state_size
        super().__init__(task, featurizer, model, state_size, run.data.schema, run.data.dialect)
        self.run = run
        self._validation_claims = run.validation_claims()
        if run.has(GUESSED_TEXTS):
            self.learnt_guesses = run.read(GUESSED_TEXTS, lambda p: LearntGuesses(**read_arrays(p)))
        if run.has(FAMILIARITY):
            self.familiarity_floor = run.read(
                FAMILIARITY, lambda p: FamiliarityFloor(*read_array(p))
            )
        run.warn_of_damage(unless_read=FOR_PREDICTION)

    @property
    def targets(self) -> dict[str, "SavedPredictor"]:
        """As `SeveralPredictors` has them. A lone one has no name."""
        return {"": self}

    def validation_claims(self) -> Claims:
        if self._validation_claims is None:
            raise RnnError(
                f"{self.run.path} lacks the validation scores that --precision needs. "
                "Use --min-confidence, or train again with validation rows."
            )
        return self._validation_claims

    def __repr__(self) -> str:
        return f"<{self.task.name} {self.task.display.model_noun} in {self.run.path}>"
