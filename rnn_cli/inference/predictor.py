"""The one inference path: `predict`, `evaluate`, explanations and the server all come here."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.schema import TEXT, Dialect, Schema
from rnn_cli.errors import RnnError
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import OnnxNetwork, wrap_onnx_errors
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.inference.explanation import BUDGET, explain_row
from rnn_cli.inference.input_warnings import InputWarnings, OODThresholds
from rnn_cli.inference.pseudo_labels import PseudoLabelCalibrator
from rnn_cli.inference.thresholds import threshold_for_precision
from rnn_cli.readers.memory import to_inputs
from rnn_cli.runs.files import FOR_PREDICTION, ONNX, load_featurizer, load_run_task
from rnn_cli.runs.run import OOD_THRESHOLDS_FILE, PSEUDO_LABELS_FILE, Run
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import read_array, read_arrays
from rnn_cli.tasks.base import Prediction, Task, concatenate_outputs
from rnn_cli.tasks.capabilities import (
    ConfidenceOutcomes,
    Explains,
    HasConfidence,
    require,
)
from rnn_cli.tasks.formatter import ResultFormatter
from rnn_cli.tasks.logits import RawOutput

if TYPE_CHECKING:
    from rnn_cli.inference.fused_graph import FusedGraph

OPTION_PURPOSES = {
    "explain": Explains.purpose,
    "threshold": "It is for multi-label models, which decide each label alone.",
    "top": "It is for text to text. A classifier gives every probability.",
}
TEXTS_PER_CHUNK = 10_000
OUTPUTS_PER_CHUNK = 1_000_000
# Memory follows positions times channels, and evidence can have thousands of those.
FLOATS_PER_CHUNK = 30_000_000
FLOATS_FOR_IDS = 8  # what the work on a position takes, beside its features
BYTES_PER_POSITION = 5
MIN_POSITIONS_FOR_KERNELS = 100_000  # positions at once
# Positions times the recurrent state's size. Loading the kernels takes about a second, which
# they win back on this much work.
MIN_WORK_TO_LOAD_KERNELS = 120_000_000


class PredictOptions(NamedTuple):
    """The options of a prediction, once they are checked against the model."""

    task: Task  # as it decides under them
    explain: bool | str = False
    confidence_threshold: float | None = None  # the confidence below which a prediction is unsure

    @property
    def formatter(self) -> ResultFormatter:
        return self.task.formatter

    @property
    def relative_cost(self) -> float:
        return self.task.relative_cost

    @property
    def has_threshold(self) -> bool:
        return self.confidence_threshold is not None


@dataclass
class Predictor:
    """A trained model. It pickles, and is safe to call from several threads."""

    task: Task
    featurizer: Featurizer
    model: OnnxModel
    state_size: int  # of the last recurrent layer, in both directions
    schema: Schema
    dialect: Dialect
    pseudo_label_calibrator: PseudoLabelCalibrator | None = None
    ood_thresholds: OODThresholds | None = None
    _thresholds: dict[float, float] = field(default_factory=dict, init=False, repr=False)
    _work_requested: int = field(default=0, init=False, repr=False, compare=False)

    def predict(self, texts: Any, explain: bool | str = False, **options: Any) -> list[Prediction]:
        """Predict each text.

        Args:
            texts: A list of texts, of pairs or of dicts, a DataFrame, or a Hugging Face dataset.
            explain: Whether to add each word's weight, or the name of the label to explain.
            **options: Those of `rnn predict`: `precision`, `min_confidence`, `threshold`, `top`.

        Returns:
            A dict for each text, as `rnn predict --json` prints it.

        Example:
            >>> model.predict(["A wonderful film"], precision=0.95)[0]["label"]
        """
        predict_options = self.resolve_options(explain, **options)
        input_warnings = InputWarnings()
        predictions = self.predict_inputs(self.to_inputs(texts), predict_options, input_warnings)
        input_warnings.warn_about_cells()
        return predictions

    def to_inputs(self, data: Any) -> Inputs:
        return to_inputs(data, self.schema, self.dialect)

    def supports_option(self, option: str, value: Any) -> bool:
        """Return whether a prediction option applies to this model."""
        if option == "explain" and isinstance(value, str):
            return value in self.task.names and isinstance(self.task, Explains)
        if option in OPTION_PURPOSES:
            return option in self.task.options
        return isinstance(self.task, HasConfidence)

    def resolve_options(
        self,
        explain: bool | str = False,
        precision: float | None = None,
        min_confidence: float | None = None,
        threshold: float | None = None,
        top: int | None = None,
    ) -> PredictOptions:
        """Check the options of a prediction against the model, and resolve the threshold."""
        task = self.task
        given = {"explain": explain or None, "threshold": threshold, "top": top}
        for name, value in given.items():
            if value is not None and name not in task.options:
                noun = task.formatter.model_noun
                raise RnnError(f"--{name} does not apply to this {noun}. {OPTION_PURPOSES[name]}")
            if value is not None and name != "explain":
                task = task.with_option(name, value)
        if isinstance(explain, str) and explain not in task.names:
            raise RnnError(f"Cannot explain {explain!r}: the model has no such label.")
        return PredictOptions(task, explain, self.resolve_threshold(precision, min_confidence))

    def resolve_threshold(
        self, precision: float | None, min_confidence: float | None
    ) -> float | None:
        """Return the confidence below which a prediction is unsure, from either option."""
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
                self.validation_outcomes(), precision
            )
        return self._thresholds[precision]

    def validation_outcomes(self) -> ConfidenceOutcomes:
        raise RnnError("This model keeps no validation scores. Use a minimum confidence.")

    def predict_inputs(
        self, inputs: Inputs, options: PredictOptions, input_warnings: InputWarnings
    ) -> list[Prediction]:
        """Predict typed inputs in chunks, and return a dict for each row."""
        predictions: list[Prediction] = []
        for chunk in inputs.in_chunks(self.texts_per_chunk):
            decoded = self._forward_and_decode(options.task, chunk, False, input_warnings)
            predictions += self.to_predictions(chunk, decoded, options, input_warnings)
        return predictions

    def to_predictions(
        self, inputs: Inputs, decoded: Any, options: PredictOptions, input_warnings: InputWarnings
    ) -> list[Prediction]:
        """Turn decoded outputs into prediction dicts, with their inputs and any explanations."""
        task_predictions = options.task.to_predictions(
            inputs.texts, decoded, options.confidence_threshold
        )
        predictions = list(map(or_, inputs.as_written().rows(), task_predictions))
        unread = self.featurizer.unusable_cells(inputs)
        input_warnings.count_cells(inputs, unread)
        for prediction, keys in zip(predictions, unread, strict=True):
            if keys:
                prediction["unread"] = keys
        self.add_explanations(inputs, predictions, options.explain)
        return predictions

    def add_explanations(
        self, inputs: Inputs, predictions: list[Prediction], explain: bool | str
    ) -> None:
        if explain:
            for row, prediction in zip(inputs.rows(), predictions, strict=True):
                prediction |= self._explanation(row, prediction, explain)

    def _explanation(
        self, row: dict[str, Any], prediction: Prediction, explain: bool | str
    ) -> dict[str, Any]:
        """Return the keys that `--explain` adds to one prediction."""
        if not isinstance(self.task, Explains):
            return self.task.explanation(self.network, self.featurizer, row[TEXT])
        label = explain if isinstance(explain, str) else self.task.label_to_explain(prediction)
        return {"explained_label": label} | self.explain(row, label)

    def explain(self, row: dict[str, Any], label: str, budget: int = BUDGET) -> dict[str, Any]:
        """Weigh each word and each column of a row, positively where it supports `label`."""
        task: Explains = require(self.task, Explains, "--explain")

        def score(key: str, variants: list[Any]) -> np.ndarray:
            raw = self.raw_output(Inputs.from_rows([row | {key: variant} for variant in variants]))
            return task.explained_score(raw.logits, label)

        return explain_row(row, self.featurizer, score, budget)

    def encode(self, texts: Any) -> np.ndarray:
        """Encode texts as the input of `keras_model()`.

        Args:
            texts: Texts or a table, as `predict` takes them.

        Returns:
            One right-padded batch of token ids, with any features as further channels.

        Example:
            >>> model.encode(["A wonderful film"]).shape
        """
        inputs = self.featurizer.encode(self.to_inputs(texts))
        return inputs.batch(np.arange(len(inputs)))

    def predict_decoded(self, inputs: Inputs, cache: bool = False) -> Any:
        """Return the task's decoded outputs. With `cache`, slow features are kept on disk."""
        input_warnings = InputWarnings()
        decoded = self._forward_and_decode(self.task, inputs, cache, input_warnings)
        input_warnings.warn_about_skipped()
        return decoded

    def warn_about_unusable_cells(self, inputs: Inputs) -> None:
        input_warnings = InputWarnings()
        input_warnings.count_cells(inputs, self.featurizer.unusable_cells(inputs))
        input_warnings.warn_about_cells()

    def _forward_and_decode(
        self, task: Task, inputs: Inputs, cache: bool, input_warnings: InputWarnings
    ) -> Any:
        """Run the network and decode its output, counting unusual texts on the way."""
        outputs = []
        for chunk in self._encode_in_chunks(inputs, cache):
            outputs.append(task.forward(self._network_for(chunk), chunk))
            input_warnings.rows["too long"] += task.count_skipped(outputs[-1])
            if isinstance(outputs[-1], RawOutput):
                input_warnings.count_unknown(chunk.ood_signals)
            if self.ood_thresholds:
                input_warnings.count_ood(chunk.ood_signals, self.ood_thresholds)
        decoded = task.decode(concatenate_outputs(outputs))
        if self.pseudo_label_calibrator and isinstance(task, HasConfidence):
            return self.pseudo_label_calibrator.transform(task, inputs.texts, decoded)
        return decoded

    def raw_output(self, inputs: Inputs) -> Any:
        parts = self._encode_in_chunks(inputs, cache=False)
        return concatenate_outputs(
            [self.task.forward(self._network_for(part), part) for part in parts]
        )

    def _encode_in_chunks(self, inputs: Inputs, cache: bool) -> Iterator[ModelInputs]:
        """Yield the encoded inputs in chunks of equal size that fit in memory."""
        featurizer = self.featurizer
        tokens = featurizer.tokenize(inputs)
        lengths = featurizer.truncated_lengths(tokens)
        self._work_requested += int(lengths.sum()) * self.state_size
        numbers = lengths * (
            FLOATS_FOR_IDS + sum(feature.floats_per_position for feature in featurizer.features)
        )
        total = int(numbers.sum())
        if total < FLOATS_PER_CHUNK:
            yield featurizer.transform(tokens, cache)
            return
        # Chunks of one size, since a small last one would not be worth the kernels.
        num_chunks = total // FLOATS_PER_CHUNK + 1
        chunk_ids = np.cumsum(numbers) * num_chunks // (total + 1)
        for chunk_id in np.unique(chunk_ids):
            yield featurizer.transform(
                tokens.take(np.flatnonzero(chunk_ids == chunk_id)).compact(), cache
            )

    @property
    def network(self) -> OnnxNetwork:
        return OnnxNetwork(self.model, self.task.head.units)

    def _network_for(self, inputs: ModelInputs) -> OnnxNetwork:
        """Return the network on the fused kernels if the input is large enough, or else on ONNX."""
        is_large = inputs.lengths.sum() >= MIN_POSITIONS_FOR_KERNELS
        if is_large and self._work_requested >= MIN_WORK_TO_LOAD_KERNELS and self._fused_graph:
            return OnnxNetwork(self.model, self.task.head.units, self._fused_graph.logits)
        return self.network

    def output(self, name: str, batch: np.ndarray) -> np.ndarray:
        with wrap_onnx_errors():
            return self.model(name, tokens=batch)

    def expect_bytes(self, size: int) -> None:
        """Note that this much text is coming, so that kernels that will pay serve all of it."""
        self._work_requested += size // BYTES_PER_POSITION * self.state_size

    def note_kernels_loaded(self) -> None:
        """Note that training has loaded the kernels, so they pay for any large input."""
        self._work_requested += MIN_WORK_TO_LOAD_KERNELS

    @cached_property
    def _fused_graph(self) -> "FusedGraph | None":
        if self.task.head.per_token:
            return None
        from rnn_cli.inference.fused_graph import fuse_graph

        with wrap_onnx_errors():
            return fuse_graph(self.model.graph, self.featurizer.sizes)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the fused graph out of a pickle, since it is compiled for this machine."""
        return {name: value for name, value in vars(self).items() if name != "_fused_graph"}

    @property
    def has_slow_features(self) -> bool:
        return any(feature.cost for feature in self.featurizer.features)

    @property
    def texts_per_chunk(self) -> int:
        return min(TEXTS_PER_CHUNK, OUTPUTS_PER_CHUNK // max(len(self.task.names), 1))


class SavedPredictor(Predictor):
    """The model in a run folder."""

    def __init__(self, run: Run) -> None:
        """Load a run's task, featurizer, ONNX graph and validation scores."""
        task = load_run_task(run).with_files(run.read)
        featurizer = load_featurizer(run, task)
        model = run.read(ONNX, lambda path: OnnxModel(path.read_bytes()))
        state_size = run.config.model.state_size
        super().__init__(task, featurizer, model, state_size, run.data.schema, run.data.dialect)
        self.run = run
        self._validation_outcomes = run.validation_outcomes()
        if run.has(PSEUDO_LABELS_FILE):
            self.pseudo_label_calibrator = run.read(
                PSEUDO_LABELS_FILE, lambda p: PseudoLabelCalibrator(**read_arrays(p))
            )
        if run.has(OOD_THRESHOLDS_FILE):
            self.ood_thresholds = run.read(
                OOD_THRESHOLDS_FILE, lambda p: OODThresholds(*read_array(p))
            )
        run.warn_of_damage(unless_read=FOR_PREDICTION)

    @property
    def runs(self) -> list[Run]:
        return [self.run]

    def overlap_mask(self, rows: Examples) -> np.ndarray | None:
        """Return which of the rows the model was trained on, or None if that is not known."""
        return self.run.overlap_mask(rows)

    def validation_outcomes(self) -> ConfidenceOutcomes:
        if self._validation_outcomes is None:
            raise RnnError(
                f"{self.run.path} lacks the validation scores that --precision needs. "
                "Use --min-confidence, or train again with validation rows."
            )
        return self._validation_outcomes

    def __repr__(self) -> str:
        return f"<{self.task.name} {self.task.formatter.model_noun} in {self.run.path}>"
