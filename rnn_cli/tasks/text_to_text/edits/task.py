"""The edit tagger. It has no decoder, so nothing is dropped or repeated, and new words stay."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, InputSizes, ModelSpec
from rnn_cli.data.examples import Examples
from rnn_cli.features.forward import BATCH_POSITIONS, BATCH_SIZE, Network, wrap_onnx_errors
from rnn_cli.system.storage import FileReader, Files, mapped_array
from rnn_cli.system.threads import run_in_threads
from rnn_cli.tasks.base import EncodedExamples, Prediction
from rnn_cli.tasks.capabilities import HasTargetEncoding
from rnn_cli.tasks.text_to_text.base import Candidates, DecodedTexts, TextToText
from rnn_cli.tasks.text_to_text.edits.alignment import align
from rnn_cli.tasks.text_to_text.edits.featurizer import (
    EDIT_ROWS,
    EditFeaturizer,
    EditInputs,
)
from rnn_cli.tasks.text_to_text.scores import exact_matches, token_error_rate
from rnn_cli.tasks.train_set import Batches
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

if TYPE_CHECKING:
    from rnn_cli.config.schema import Config

VECTORS_FILE = "edit-vectors.npy"
EDIT_SIZE = 32
TOKEN_BUDGET = 2e6
MAX_EPOCHS = 12
MIN_STEPS = 300
KEEP_BIASES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)


class EditBatches(Batches):
    inputs: EditInputs

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        tokens, targets, weights = super().batch(rows)
        return tokens, *self.inputs.padded_candidates(rows), targets, weights


@dataclass(frozen=True, eq=False)
class EditTagger(TextToText, HasTargetEncoding[DecodedTexts]):
    keep_bias: float = 0.0  # added to the logit of leaving a token alone
    count_weights: Any = ()
    vectors: Any = None  # (EDIT_ROWS, EDIT_SIZE)

    decoder = "edits"
    featurizer_type = EditFeaturizer
    saved_fields = ("confidence", "usual_unknown", "keep_bias", "count_weights")

    def files(self) -> Files:
        return {VECTORS_FILE: self.vectors}

    def with_files(self, read: FileReader) -> Self:
        return replace(self, vectors=read(VECTORS_FILE, mapped_array))

    # Training

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(EDIT_SIZE, per_token=True)

    @property
    def num_labels(self) -> int:
        return EDIT_ROWS

    def encode_labels(self, rows: Examples, tokens: TokenizedTexts) -> np.ndarray:
        """Return each token's `Edit`."""
        return np.fromiter(chain.from_iterable(align(rows.texts, rows.target.labels)), object)

    def build_spec(
        self, config: "Config", sizes: InputSizes, vector_size: int | None = None
    ) -> ModelSpec:
        spec = super().build_spec(config, sizes, vector_size)
        parameters = spec.head.parameters + EDIT_ROWS * EDIT_SIZE
        return replace(spec, head=replace(spec.head, kind="EditScorer", parameters=parameters))

    def auto_epochs(self, config: "Config", rows: int, tokens: TokenizedTexts) -> float:
        steps = -(-rows // config.training.batch_size_for(rows))
        return min(
            TOKEN_BUDGET / len(tokens.token_indices.values), max(MAX_EPOCHS, MIN_STEPS / steps)
        )

    def training_module_type(self) -> Any:
        from rnn_cli.tasks.text_to_text.edits.network import EditModule

        return EditModule

    def train_set(
        self, config: "Config", rows: Examples, inputs: Any, weights: np.ndarray
    ) -> EditBatches:
        targets = (inputs.true_slots[:, None] + 1).astype(np.float32)
        return EditBatches(inputs, Ragged(targets, inputs.lengths), weights)

    def with_weights(self, training_module: Any) -> Self:
        vectors, count_weights = training_module.head.get_weights()
        return replace(self, vectors=vectors, count_weights=count_weights.tolist())

    def validate(self, network: Network, rows: Examples, inputs: Any) -> dict[str, Any]:
        """Return an epoch's exact matches and token error rate."""
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_token_error_rate", "val_accuracy"))
        outputs = self.decode(self.forward(network, inputs)).outputs
        return {
            "val_loss": None,
            "val_token_error_rate": token_error_rate(rows, outputs),
            "val_accuracy": float(exact_matches(rows, outputs).mean()),
        }

    def epoch_score(self, scores: dict[str, float | None]) -> float:
        return -(scores["val_token_error_rate"] or 0)

    def after_fit(
        self, network: Network, train: EncodedExamples, validation: EncodedExamples
    ) -> Self:
        """Choose on validation how sure of an edit the model must be."""
        tried = [replace(self, keep_bias=bias) for bias in KEEP_BIASES]
        return max(
            tried,
            key=lambda task: task.epoch_score(
                task.validate(network, validation.rows, validation.inputs)
            ),
        )

    # Predicting

    def _log_probabilities(self, network: Network, inputs: EditInputs) -> list[np.ndarray]:
        """Return each text's (tokens, slots) log-probabilities of the candidates."""
        batches = bucket_by_length(inputs.lengths, BATCH_SIZE, None, BATCH_POSITIONS // 4)
        graph = network.graph
        by_text = [np.empty(0)] * len(inputs)

        def work(index: int) -> None:
            rows = batches[index]
            with wrap_onnx_errors():
                queries = graph("queries", tokens=inputs.batch(rows))
            candidates, log_counts = inputs.padded_candidates(rows)
            logits = (self.vectors[candidates] @ queries[..., None])[..., 0]
            logits = np.where(candidates > 0, logits + log_counts @ self.count_weights, -1e4)
            logits[..., 0] += self.keep_bias
            logits -= logits.max(axis=2, keepdims=True)
            logits -= np.log(np.exp(logits).sum(axis=2, keepdims=True))
            for row, text_logits in zip(rows, logits, strict=True):
                by_text[row] = text_logits[: inputs.lengths[row]]

        run_in_threads(work, len(batches))
        return by_text

    def forward(self, network: Network, inputs: Any) -> Candidates:
        """Apply each token's likeliest edit. Alternatives change one of those edits."""
        texts = []
        odds = []
        margins = []
        log_probabilities = []
        ids = []
        candidates = Ragged(inputs.candidates, inputs.lengths).arrays()
        edit_rows = Ragged(inputs.edit_rows, inputs.lengths).arrays()
        written = inputs.full_tokens.cased.tolist()
        for row, scores in enumerate(self._log_probabilities(network, inputs)):
            outputs = _outputs(written[row], candidates[row], inputs, scores, self.alternatives)
            best, *others = outputs
            texts.append(list(outputs))
            odds.append(np.exp([outputs[text] - outputs[best] for text in others]))
            margins.append(np.min(np.diff(np.sort(scores)[:, -2:]), initial=10))
            log_probabilities.append(outputs[best])
            ids.append(edit_rows[row][np.arange(len(scores)), scores.argmax(axis=1)].tolist())
        return self.candidates(inputs, texts, odds, margins, log_probabilities, ids)

    def gradient_target(self, raw: Candidates, prediction: Prediction) -> tuple[str, np.ndarray]:
        return "the summed scores of the chosen edits", self.vectors[np.array(raw.ids[:1], int)]


def _outputs(
    tokens: list[str], candidates: np.ndarray, inputs: EditInputs, scores: np.ndarray, count: int
) -> dict[str, float]:
    """Return one text's best outputs with their log-probabilities, the best first."""
    slots = scores.argmax(axis=1)
    chosen = candidates[np.arange(len(slots)), slots].tolist()
    pieces = [
        inputs.edits[index].apply(token) for index, token in zip(chosen, tokens, strict=False)
    ]
    total = float(scores.max(axis=1, initial=-np.inf).sum())
    outputs = {"".join(pieces).strip(): total}
    losses = scores - scores.max(axis=1, keepdims=True, initial=-np.inf)
    for index in np.argsort(-losses, axis=None, kind="stable").tolist() if count > 1 else ():
        position, slot = divmod(index, scores.shape[1])
        if len(outputs) == count or candidates[position, slot] < 0:  # those come last
            break
        changed = inputs.edits[candidates[position, slot]].apply(tokens[position])
        text = "".join([*pieces[:position], changed, *pieces[position + 1 :]]).strip()
        outputs.setdefault(text, total + float(losses[position, slot]))
    return outputs
