"""Initial embeddings for the vocabulary, from a file, a Hugging Face model or the texts."""

import logging
from pathlib import Path

import numpy as np

from rnn_cli.config.schema import EmbeddingConfig
from rnn_cli.embeddings.cooccurrence import cooccurrence_vectors
from rnn_cli.embeddings.huggingface import huggingface_vectors
from rnn_cli.errors import RnnError
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.system.decoding import read_lines
from rnn_cli.system.unpacking import inner_name
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

log = logging.getLogger(__name__)

MAX_VECTOR_BYTES = 10_000_000_000
# The standard deviation given to vectors with no scale of their own. Frozen ones cannot grow.
TRAINABLE_SPREAD = 0.2
FROZEN_SPREAD = 0.5


def initial_embeddings(
    config: EmbeddingConfig, featurizer: Featurizer, tokens: TokenizedTexts, seed: int
) -> np.ndarray | None:
    """Return the initial embedding table, (rows, size), or None for Keras's random initializer."""
    vocabulary = featurizer.vocabulary
    path = config.path or ""
    if config.kind in ("learned", "one_hot"):
        return None
    ids = featurizer.to_ids(tokens).ids
    if config.kind == "cooccurrence":
        vectors = cooccurrence_vectors(ids, vocabulary.table_rows, config.size, seed)
    elif config.kind == "huggingface":
        vectors = huggingface_vectors(path, vocabulary.ids, vocabulary.table_rows, config.size)
    else:
        vectors = _read_vectors(Path(path).expanduser(), featurizer)
        if vectors.shape[1] != config.size:
            log.info(
                "embedding.size has no effect: %s has %d numbers a word.", path, vectors.shape[1]
            )

    covered = np.count_nonzero(vectors, axis=1) > 0
    if config.kind != "cooccurrence":
        _report_coverage(path, covered, featurizer, ids)
    spread = TRAINABLE_SPREAD if config.trainable else FROZEN_SPREAD
    if config.kind == "pretrained":
        spread = vectors[covered].std()
    elif covered.any():
        vectors *= spread / np.sqrt(np.mean(vectors[covered] ** 2))
    noise = np.random.default_rng(seed).normal(0, spread / 2, vectors.shape)
    return np.where(covered[:, None], vectors, noise).astype(np.float32)


def _report_coverage(path: str, covered: np.ndarray, featurizer: Featurizer, ids: Ragged) -> None:
    """Log how much of the vocabulary the vectors cover. Raise if they cover none."""
    if not covered.any():
        raise RnnError(f"{path} has none of the training texts' tokens. Is it for their language?")
    tokens = len(featurizer.vocabulary.ids)
    log.info(
        "%s covers %s of %s tokens (%.1f%%), and %.1f%% of the training text.",
        path,
        f"{covered.sum():,}",
        f"{tokens:,}",
        100 * covered.sum() / tokens,
        100 * covered[ids.values].mean(),
    )


def _read_vectors(path: Path, featurizer: Featurizer) -> np.ndarray:
    """Read the vocabulary's vectors from a GloVe, word2vec or fastText text file."""
    if inner_name(path).suffix.lower() == ".bin":
        raise RnnError(f"{path}: expected vectors as text (.txt or .vec), which may be compressed.")
    ids = featurizer.vocabulary.ids
    table = np.zeros((0, 0), np.float32)
    exact = set()
    read = 0
    # word2vec cuts long words in the middle of a character. Such a word just matches no token.
    for number, line in enumerate(read_lines(path, "utf-8", lossy=True), 1):
        if (read := read + len(line)) > MAX_VECTOR_BYTES:
            raise RnnError(f"{path}: over the limit of {MAX_VECTOR_BYTES:,} bytes, unpacked.")
        line = line.strip(" \t\n").replace("\t", " ")
        word, _, numbers = line.partition(" ")
        if not line or (not table.size and word.isdecimal() and numbers.isdecimal()):
            continue
        if not table.size:
            if not 0 < len(numbers.split()) <= 4096:
                raise RnnError(f"{path}, line {number}: expected a word and up to 4,096 numbers.")
            table = np.zeros((featurizer.vocabulary.table_rows, len(numbers.split())), np.float32)
        # "Paris" serves for "paris" until the file has the very word.
        token = word.lower() if featurizer.settings.lowercase else word
        if token not in ids or token in exact or (token != word and table[ids[token]].any()):
            continue
        fields = numbers.split()
        if len(fields) > table.shape[1] and not fields[0].lstrip("-")[:1].isdecimal():
            continue  # a phrase with spaces in it, as GloVe has a few
        try:
            table[ids[token]] = np.asarray_chkfinite(fields, np.float32).reshape(table.shape[1])
        except ValueError:
            raise RnnError(
                f"{path}, line {number}: expected a word and {table.shape[1]} numbers."
            ) from None
        if token == word:
            exact.add(token)
    return table
