"""`rnn inspect`: what a run's network did with one text."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from rnn_cli.config.schema import ModelConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError
from rnn_cli.features.model_inputs import ModelInputs, OODSignals
from rnn_cli.inference.neighbours import unit_vectors
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.tasks.capabilities import Explains
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.text.ragged import CUT_PARTS
from rnn_cli.text.vocabulary import OOV_ID

if TYPE_CHECKING:
    from rnn_cli.model.unrolled import CellTrace, Trace

MAX_TOKENS = 5_000
COMMON_WORDS = 300
PREFIXES_PER_CHUNK = 50


def encode_for_inspection(model: SavedPredictor, row: Inputs) -> ModelInputs:
    """Encode one row, and refuse an empty or overlong text before TensorFlow loads."""
    inputs = model.featurizer.encode(row)
    if not inputs.full_tokens.token_indices.lengths.any():
        raise RnnError(f"For {model.run.path}, this text has no token, so there is nothing to see.")
    if model.featurizer.truncated_lengths(inputs.full_tokens).sum() > MAX_TOKENS:
        raise RnnError(f"This text is over the limit of {MAX_TOKENS:,} tokens. Give a part of it.")
    return inputs


def inspect_text(model: SavedPredictor, keras_model: Any, row: Inputs) -> dict[str, Any]:
    """Trace one row through a network, as one entry of "runs" in `rnn inspect --json`."""
    inputs = encode_for_inspection(model, row)
    (prediction,) = model.predict(row)
    title, weights = model.task.gradient_target(model.raw_output(row), prediction)

    # A tagger reads a long text in windows, and each token is shown from the one that tags it.
    network = model.task.training_module_type().unrolled_type(keras_model)
    is_shown = inputs.windows.output_mask if inputs.windows else None
    by_row: Sequence[np.ndarray] = list(weights)
    if inputs.windows:
        in_windows = inputs.windows.gather(weights)
        in_windows.values[~inputs.windows.output_mask] = 0
        by_row = in_windows.arrays()
    traces = [network.trace(inputs.batch(np.array([n])), by_row[n]) for n in range(len(inputs))]

    def joined(parts: Sequence[np.ndarray]) -> list[Any]:
        whole = np.concatenate(parts)
        return (whole if is_shown is None else whole[is_shown]).tolist()

    tokens = [
        inputs.tokens.unique_tokens[entry] for entry in joined([inputs.tokens.token_indices.values])
    ]
    ids = joined([inputs.ids.values])
    has_oov = model.featurizer.vocabulary.has_oov
    cells = zip(*(trace.cells for trace in traces), strict=True)
    return {
        "run": str(model.run.path),
        "prediction": prediction,
        "tokens": tokens,
        "ids": ids,
        "unknown": [has_oov and number == OOV_ID for number in ids],
        "cut_tokens": int(inputs.full_tokens.token_indices.lengths.sum() - inputs.dropped.sum())
        - len(tokens),
        "cut_from": CUT_PARTS[model.featurizer.settings.truncating],
        "vectors": joined([trace.vectors for trace in traces]),
        "restarts": _restarts(inputs),
        "step_tokens": _receptive_fields(model.run.config.model, len(tokens)),
        "layers": [_layer_json(by_window, joined) for by_window in cells],
        "gradient_of": title,
        "logits": joined([trace.logits for trace in traces]),
        "network_share": _network_fraction(traces[0], by_row[0]),
        "answer_so_far": _prefix_predictions(model, inputs, prediction),
        "word_map": _word_map(model, tokens),
        **model.task.inspection_extras(model.network, inputs),
    }


def _layer_json(by_window: Sequence["CellTrace"], joined: Any) -> dict[str, Any]:
    """Join one recurrent layer's traces over the windows, for JSON."""
    first = by_window[0]
    return {
        "cell": first.cell,
        "layer": first.layer,
        "direction": first.direction,
        "gates": {name: joined([each.gates[name] for each in by_window]) for name in first.gates},
        "state": joined([each.state for each in by_window]),
        "memory": None if first.memory is None else joined([each.memory for each in by_window]),
        "gradient": joined([each.gradient for each in by_window]),
    }


def _restarts(inputs: ModelInputs) -> list[int]:
    """Return the tokens at which a tagger starts on another line, sentence or window."""
    if not inputs.windows:
        return []
    window_of_token = inputs.windows.positions.row_ids[inputs.windows.output_mask]
    return (np.flatnonzero(np.diff(window_of_token)) + 1).tolist()


def _receptive_fields(model: ModelConfig, tokens: int) -> list[tuple[int, int]]:
    """Return the range of tokens that each recurrent step sees through the convolutions."""
    steps = [(index, index + 1) for index in range(tokens)]
    for block in model.conv:
        before = (block.kernel_size - 1) // 2
        reach = block.pool_size + block.kernel_size // 2
        seen = (
            steps[max(index - before, 0) : index + reach]
            for index in range(0, len(steps), block.pool_size)
        )
        steps = [(window[0][0], window[-1][1]) for window in seen]
    return steps


def _network_fraction(trace: "Trace", weights: np.ndarray) -> float:
    """Return the network's fraction of the whole ensemble's contribution to the score."""
    network, linear = (
        abs((part * weights).sum()) for part in (trace.network_logits, trace.member_logits)
    )
    return float(network / (network + linear)) if linear else 1.0


def _prefix_predictions(
    model: SavedPredictor, inputs: ModelInputs, prediction: dict[str, Any]
) -> list[float] | None:
    """Return what the model would predict if the text ended after each token."""
    task = model.task
    if model.run.config.model.bidirectional or not isinstance(task, Explains):
        return None
    (whole,) = inputs.batch(np.arange(1))
    logits = []
    for start in range(0, len(whole), PREFIXES_PER_CHUNK):
        stop = min(start + PREFIXES_PER_CHUNK, len(whole))
        prefixes = np.repeat(whole[None, :stop], stop - start, axis=0)
        prefixes[np.arange(stop) > np.arange(start, stop)[:, None]] = 0
        logits.append(model.output("logits", prefixes))
    decoded = task.decode(RawOutput(np.vstack(logits), OODSignals.in_distribution(len(whole))))
    return task.shown_score(decoded, task.label_to_explain(prediction)).tolist()


def _word_map(model: SavedPredictor, tokens: list[str]) -> list[dict[str, Any]]:
    """Project the commonest words and this text's onto their first two principal components."""
    vocabulary = model.featurizer.vocabulary
    text_words = [token for token in tokens if token in vocabulary.ids or not vocabulary.ids]
    common = (token for token in vocabulary.ids if token != vocabulary.settings.oov_token)
    words = list(dict.fromkeys([*text_words, *islice(common, COMMON_WORDS)]))
    if len(words) < 3:
        return []
    vectors = unit_vectors(model, words)
    vectors = np.pad(
        vectors - vectors.mean(axis=0), [(0, 0), (0, 1)]
    )  # in case they have one number
    points = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:2].T
    in_text = set(text_words)
    return [
        {"token": word, "x": x, "y": y, "in_text": word in in_text}
        for word, (x, y) in zip(words, points.tolist(), strict=True)
    ]
