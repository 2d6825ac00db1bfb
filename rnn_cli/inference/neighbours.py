"""Find the words whose embeddings are nearest to each other."""

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import Predictor
from rnn_cli.text.tokens import from_token_lists

WORDS_PER_CHUNK = 2_000


def nearest_words(predictor: Predictor, word: str, count: int) -> list[tuple[str, float]]:
    """Return the tokens nearest to `word` in the embedding, with their cosine similarity."""
    featurizer = predictor.featurizer
    if not featurizer.vocabulary.ids:
        raise RnnError("This run hashes its tokens, so it has no vocabulary to search.")
    tokens = featurizer.tokenizer(word)
    if len(tokens) != 1:
        raise RnnError(f"For this run {word!r} is not one token but {tokens}. Name one of those.")
    if tokens[0] not in featurizer.vocabulary.ids and not featurizer.sizes.subwords:
        raise RnnError(f"{word!r} is not in this run's vocabulary, so it has no vector of its own.")
    others = [
        t for t in featurizer.vocabulary.ids if t not in (*tokens, featurizer.settings.oov_token)
    ]
    vectors = unit_vectors(predictor, tokens + others)
    cosines = vectors[1:] @ vectors[0]
    return [(others[n], float(cosines[n])) for n in np.argsort(-cosines, kind="stable")[:count]]


def unit_vectors(predictor: Predictor, tokens: list[str]) -> np.ndarray:
    encoded = predictor.featurizer.transform(from_token_lists([token] for token in tokens))
    parts = np.array_split(np.arange(len(tokens)), len(tokens) // WORDS_PER_CHUNK + 1)
    vectors = np.vstack([predictor.output("embedding", encoded.batch(p))[:, -1] for p in parts])
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
