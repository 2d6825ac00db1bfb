"""Everything that fitting needs, as arrays. It comes before TensorFlow, so mistakes show early."""

import math
from dataclasses import dataclass

import numpy as np

from rnn_cli.config.checks import check_model_size
from rnn_cli.config.schema import Config, TrainingConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import Labels
from rnn_cli.data.splits import folds
from rnn_cli.errors import RnnError
from rnn_cli.text.encoder import Encoded, Encoder
from rnn_cli.text.evidence import affordable_length
from rnn_cli.text.splitter import Splitter
from rnn_cli.text.tokens import split_cached
from rnn_cli.text.vectors import starting_vectors


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    labels: Labels
    vectors: np.ndarray | None  # to start the embedding table
    inputs: Encoded
    targets: np.ndarray  # (rows, outputs) bool
    weights: np.ndarray  # (rows,)
    full_lengths: np.ndarray  # (rows,): tokens before any were dropped or cut
    validation_inputs: Encoded
    validation_truth: np.ndarray  # (rows, classes) bool


def prepare(config: Config, labels: Labels, train: Examples, validation: Examples) -> Prepared:
    split = Splitter(config.tokenizer)
    tokens = split_cached(train.texts, split)
    if len(tokens.lexicon) == 1:
        raise RnnError("No training text has a token. Check data.text and the tokenizer settings.")
    encoder = Encoder.fit(config.tokenizer, config.features, tokens, for_training=True)
    subwords = len(encoder.subwords.ids) if encoder.subwords else 0
    check_model_size(config, encoder.vocabulary.table_rows + subwords, labels.outputs)

    inputs, targets = encoder.encode_tokens(tokens), labels.targets(train)
    vectors = starting_vectors(config.embedding, encoder, inputs, config.training.seed)
    longest = config.features.evidence
    if longest == "auto":
        longest = affordable_length(int(inputs.lengths.sum()), labels.outputs)
    if longest:
        own_folds = folds(train, config.data.seed)
        encoder, inputs = encoder.with_evidence(inputs, targets, own_folds, longest)
    return Prepared(
        encoder=encoder,
        labels=labels,
        vectors=vectors,
        inputs=inputs,
        targets=targets,
        weights=_row_weights(config.training, labels.indicators(train)),
        full_lengths=tokens.entries.lengths,
        validation_inputs=encoder.encode_tokens(split_cached(validation.texts, split)),
        validation_truth=labels.indicators(validation),
    )


def planned_epochs(training: TrainingConfig, labels: Labels, rows: int) -> int:
    """`auto` aims at a number of steps: more classes need more, and multi-label data more yet."""
    if training.epochs != "auto":
        return training.epochs
    steps = 1_200 if labels.multi_label else min(300 + 18 * len(labels.names), 3_000)
    return min(max(round(steps / math.ceil(rows / training.batch_size)), 3), 100)


def _row_weights(training: TrainingConfig, indicators: np.ndarray) -> np.ndarray:
    """With class weights, a row weighs as its rarest label; one with no label, as the commonest."""
    if not training.class_weights:
        return np.ones(len(indicators), np.float32)
    rarity = 1 / np.maximum(indicators.sum(axis=0), 1).astype(np.float32)
    weights = np.maximum((indicators * rarity).max(axis=1), rarity.min())
    return weights / weights.mean()
