"""The one inference path: `predict`, `evaluate`, explanations and the server all come here."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add, or_
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn_cli.data.inputs import TEXT, Inputs
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError
from rnn_cli.features.familiarity import Familiarity, measure_familiarity
from rnn_cli.features.featurizer import Featurizer, ModelInputs
from rnn_cli.inference.explanation import BUDGET, explain_row
from rnn_cli.inference.learnt_guesses import LearntGuesses
from rnn_cli.inference.strangeness import FamiliarityFloor
from rnn_cli.inference.thresholds import threshold_for_precision
from rnn_cli.readers.memory import inputs_in
from rnn_cli.runs.files import FOR_PREDICTION, ONNX, load_featurizer, task_of
from rnn_cli.runs.run import FAMILIARITY, GUESSED_TEXTS, Run
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import read_array, read_arrays
from rnn_cli.system.threads import run_shared
from rnn_cli.tasks import Task
from rnn_cli.tasks.base import Prediction, RawOutput
from rnn_cli.tasks.capabilities import (
    Claims,
    Explains,
    Generates,
    HasConfidence,
    HasThreshold,
    require,
)
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.generation import Sampling

if TYPE_CHECKING:
    from rnn_cli.inference.fused_graph import FusedGraph

TEXTS_AT_ONCE = 10_000
OUTPUTS_AT_ONCE = 1_000_000
BATCH_SIZE = 256
BATCH_POSITIONS = 16_000
# Memory follows positions times channels, and evidence can have thousands of those.
PART_NUMBERS = 30_000_000
NUMBERS_FOR_IDS = 8  # what the work on a position takes, beside its features
BATCH_NUMBERS = 8_000_000
BYTES_PER_POSITION = 5
WORTH_THE_KERNELS = 100_000  # positions at once
# Positions times the recurrent state's size. Loading the kernels takes about a second, which
# they win back on this much work.
WORTH_LOADING_THEM = 120_000_000
KERNELS_MODULE = "rnn_cli.kernels.recurrence"


@contextmanager
def _blaming_the_graph() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class
        raise RnnError(f"{ONNX} failed on this input. Is it from another run? {error}") from error


@dataclass
class Predictor:
    """A trained model. It pickles, and is safe to call from several threads."""

    task: Task
    featurizer: Featurizer
    model: OnnxModel
    state_size: int = 0  # of the last recurrent layer, in both directions
    schema: ColumnSchema = field(default_factory=ColumnSchema)  # where a table has its inputs
    learnt_guesses: LearntGuesses | None = None
    familiarity_floor: FamiliarityFloor | None = None
    _positions_asked_for: int = field(default=0, init=False, repr=False, compare=False)

    def predict(
        self,
        texts: Any,
        explain: bool | str = False,
        *,
        precision: float | None = None,
        min_confidence: float | None = None,
        threshold: float | None = None,
    ) -> list[Prediction]:
        """For each text, the object that `rnn predict --json` prints.

        `explain` may name the label to explain, in place of the likeliest. `threshold` is the
        probability from which a multi-label model gives a label, in place of its own.
        """
        if explain and not isinstance(self.task, Generates):
            require(self.task, Explains, "--explain")
        if isinstance(explain, str) and explain not in self.task.names:
            raise RnnError(f"Cannot explain {explain!r}: the model has no such label.")
        sure_from = self.threshold(precision, min_confidence)
        task = self.task_deciding_from(threshold)
        predictions: list[Prediction] = []
        for chunk in inputs_in(texts, self.schema).in_chunks(self.texts_at_once):
            found = task.as_json(chunk.texts, self._decoded(task, chunk, cache=False), sure_from)
            predictions += map(or_, chunk.rows(), found)
            if not explain:
                continue
            for row, prediction in zip(chunk.rows(), predictions[-len(chunk) :], strict=True):
                prediction |= self._explanation(row, prediction, explain)
        return predictions

    def _explanation(
        self, row: dict[str, str], prediction: Prediction, asked: bool | str
    ) -> dict[str, Any]:
        if isinstance(self.task, Generates):
            raw = self.raw_output(Inputs.of_rows([row]))
            return self.task.surprises(self.featurizer, row[TEXT], raw)
        task: Explains = require(self.task, Explains, "--explain")
        label = asked if isinstance(asked, str) else task.label_to_explain(prediction)
        return {"explained_label": label} | self.explain(row, label)

    def generate(self, prompt: str = "", **sampling: Any) -> str:
        """What follows the prompt. It takes the options of `rnn generate`, as `top_p=0.9`."""
        return "".join(self.continuation(prompt, Sampling(**sampling)))

    def continuation(self, prompt: str, asked: Sampling) -> Iterator[str]:
        task: Generates = require(self.task, Generates, "Generating")
        return task.continuation(self.model, self.featurizer, prompt, asked)

    def task_deciding_from(self, threshold: float | None) -> Task:
        if threshold is None:
            return self.task
        return require(self.task, HasThreshold, "--threshold").deciding_from(threshold)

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
        return threshold_for_precision(self.validation_claims(), precision)

    def validation_claims(self) -> Claims:
        raise RnnError("This model keeps no validation scores. Use a minimum confidence.")

    def explain(self, row: dict[str, str], label: str, budget: int = BUDGET) -> dict[str, Any]:
        """A weight for each word and each column, positive where it speaks for `label`."""
        task: Explains = require(self.task, Explains, "--explain")

        def score(name: str, variants: list[str]) -> np.ndarray:
            parts = self._parts(Inputs.of_rows([row | {name: v} for v in variants]), cache=False)
            return task.explained_score(np.vstack(list(map(self.logits, parts))), label)

        return explain_row(row, self.featurizer, score, budget)

    def encode(self, texts: Any) -> np.ndarray:
        """The network's input for these texts, as one batch."""
        inputs = self.featurizer.encode(inputs_in(texts, self.schema))
        return inputs.batch(np.arange(len(inputs)))

    def answer(self, inputs: Inputs, cache: bool = False) -> Any:
        """The task's answers. With `cache`, as for a test set, slow features are kept on disk."""
        return self._decoded(self.task, inputs, cache)

    def _decoded(self, task: Task, inputs: Inputs, cache: bool) -> Any:
        raw = self.raw_output(inputs, cache)
        if self.familiarity_floor:
            self.familiarity_floor.count(raw.familiarity)
        answers = task.decode(raw)
        if self.learnt_guesses and isinstance(task, HasConfidence):
            return self.learnt_guesses.corrected(task, inputs.texts, answers)
        return answers

    def raw_output(self, inputs: Inputs, cache: bool = False) -> RawOutput:
        logits = []
        familiarity = []
        offsets: list[Any] = []
        for part in self._parts(inputs, cache):
            logits.append(self.logits(part))
            familiarity.append(measure_familiarity(self.featurizer, part))
            offsets.append(part.offsets)
        places = offsets[0] and reduce(add, offsets)
        return RawOutput(np.concatenate(logits), Familiarity.joined(familiarity), places)

    def _parts(self, inputs: Inputs, cache: bool) -> Iterator[ModelInputs]:
        featurizer = self.featurizer
        tokens = featurizer.tokens_of(inputs)
        lengths = featurizer.lengths_read(tokens)
        self._positions_asked_for += int(lengths.sum())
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

    def logits(self, inputs: ModelInputs) -> np.ndarray:
        """(rows, outputs)"""
        sizes = self.featurizer.sizes
        outputs = self.task.outputs
        head = self.task.head
        width = sizes.channels + head.units * (2 + sizes.subword_slots // 2)  # the graph's widest
        positions = min(BATCH_POSITIONS, BATCH_NUMBERS // width)
        batches = like_length_batches(inputs.lengths, BATCH_SIZE, max_positions=positions)
        logits = [np.empty(0)] * len(batches)
        fused = self._fused_graph if self._kernels_pay(inputs) else None

        def work(number: int) -> None:
            batch = inputs.batch(batches[number])
            with _blaming_the_graph():
                logits[number] = (
                    fused.logits(batch) if fused else self.model(head.decoded_output, tokens=batch)
                )

        run_shared(work, len(batches))
        return inputs.gathered(batches, logits, outputs)

    def output(self, name: str, batch: np.ndarray) -> np.ndarray:
        with _blaming_the_graph():
            return self.model(name, tokens=batch)

    def expect(self, size: int) -> None:
        """Text of this many bytes is coming, so any kernels that will pay can serve it all."""
        self._positions_asked_for += size // BYTES_PER_POSITION

    def _kernels_pay(self, inputs: ModelInputs) -> bool:
        if inputs.lengths.sum() < WORTH_THE_KERNELS:
            return False
        work = self._positions_asked_for * self.state_size
        return KERNELS_MODULE in sys.modules or work >= WORTH_LOADING_THEM

    @cached_property
    def _fused_graph(self) -> "FusedGraph | None":
        if self.task.head.for_each_token:
            return None
        from rnn_cli.inference.fused_graph import fuse_graph

        with _blaming_the_graph():
            return fuse_graph(self.model.graph, self.featurizer.sizes)

    def __getstate__(self) -> dict[str, Any]:
        """The kernels are compiled for this machine."""
        return {name: value for name, value in vars(self).items() if name != "_fused_graph"}

    @property
    def texts_at_once(self) -> int:
        return min(TEXTS_AT_ONCE, OUTPUTS_AT_ONCE // self.task.outputs)


class SavedPredictor(Predictor):
    """The model in a run folder."""

    def __init__(self, run: Run) -> None:
        task = task_of(run)
        featurizer = load_featurizer(run)
        model = run.read(ONNX, lambda path: OnnxModel(path.read_bytes()))
        super().__init__(task, featurizer, model, run.config.model.state_size, run.data.schema)
        self.run = run
        self._validation_claims = run.validation_claims()
        if run.has(GUESSED_TEXTS):
            self.learnt_guesses = run.read(GUESSED_TEXTS, lambda p: LearntGuesses(**read_arrays(p)))
        if run.has(FAMILIARITY):
            self.familiarity_floor = run.read(
                FAMILIARITY, lambda p: FamiliarityFloor(*read_array(p))
            )
        run.warn_of_damage(unless_read=FOR_PREDICTION)

    def validation_claims(self) -> Claims:
        if self._validation_claims is None:
            raise RnnError(
                f"{self.run.path} lacks the validation scores that --precision needs. "
                "Use --min-confidence, or train again with validation rows."
            )
        return self._validation_claims

    def __repr__(self) -> str:
        return f"<{self.task.name} {self.task.display.model_noun} in {self.run.path}>"
