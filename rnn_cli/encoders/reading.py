"""Encode texts in batches, each only once, through a cache."""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnn_cli.encoders.cache import VectorCache, persistent_cache
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.system.progress_bar import progress_bar
from rnn_cli.system.threads import run_in_threads, thread_count
from rnn_cli.text.ragged import Ragged

if TYPE_CHECKING:
    from rnn_cli.config.schema import Side

log = logging.getLogger(__name__)

BATCH_POSITIONS = 384
BATCHES_PER_THREAD = 12
LONG_JOB_SECONDS = 20

IdsByKey = dict[bytes, np.ndarray]  # piece ids by key


class Standardizer(NamedTuple):
    """Centres and scales vectors: `(vector - centre) * factor`, each of shape (width,)."""

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> Standardizer:
        variances = vectors.var(axis=0)
        floor = 0.1 * np.median(variances) + 1e-6  # some channels never vary
        return cls(vectors.mean(axis=0), 1 / np.sqrt(variances + floor))

    def transform(self, vectors: Any) -> Any:
        return (vectors - self.centre) * self.factor


@dataclass(frozen=True)
class TokenVectors:
    """The token vectors of some texts, in float16. They live in a cache, and may exceed memory."""

    encoder: PretrainedEncoder
    cache: VectorCache
    keys: list[bytes]  # of each text
    texts: IdsByKey
    kept: Ragged | None = None  # the indices of the pieces that are wanted, if not all are

    standard: Standardizer | None = None

    def of_text(self, row: int) -> np.ndarray:
        """Return one text's vectors, as (tokens, width)."""
        vectors = self._of_pieces(row)
        if self.kept is not None:
            start = self.kept.starts[row]
            vectors = vectors[self.kept.values[start : start + self.kept.lengths[row]]]
        return self.standard.transform(vectors) if self.standard else vectors

    def _of_pieces(self, row: int) -> np.ndarray:
        """Return one text's raw vectors from the cache, encoding it again if it was evicted."""
        key = self.keys[row]
        value = self.cache.get(key) if len(self.texts[key]) else b""
        if value is None:  # another command has pushed it out
            vectors = _encode_batches(self.encoder, [[key]], self.texts)
            self.cache.put(vectors)
            value = vectors[key]
        return np.frombuffer(value, np.float16).reshape(-1, self.encoder.width)

    def padded(self, rows: np.ndarray, side: Side, at_least: int) -> np.ndarray:
        texts = [self.of_text(row) for row in rows]
        values = np.concatenate([np.empty((0, self.encoder.width), np.float16), *texts])
        lengths = np.array([len(text) for text in texts], int)
        return Ragged(values, lengths).padded(np.arange(len(rows)), side, at_least)

    @cached_property
    def means(self) -> np.ndarray:
        """Return each text's normalized mean vector, as (texts, width). An empty text has zeros."""
        sums = np.zeros((len(self.keys), self.encoder.width), np.float32)
        for row, total in enumerate(sums):
            total += self.of_text(row).astype(np.float32).sum(axis=0)
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the vectors themselves, since a worker on another machine has no cache of them."""
        values = {key: self._of_pieces(row).tobytes() for row, key in enumerate(self.keys)}
        return vars(self) | {"cache": values}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, cache=VectorCache(persistent=False))
        self.cache.put(state["cache"])


def read_vectors(encoder: PretrainedEncoder, ids: Ragged, cache: bool) -> TokenVectors:
    """Encode the texts that are not cached yet, and return the vectors of all.

    `ids` are the tokenizer's own. With `cache`, the vectors are kept on disk and a progress bar
    shows.
    """
    store = persistent_cache() if cache else VectorCache(persistent=False)
    salt = encoder.model.digest if cache else b""
    arrays = Ragged(ids.values.astype(np.int64), ids.lengths).arrays()
    keys = [hashlib.sha256(salt + text.tobytes()).digest()[:16] for text in arrays]
    texts = dict(zip(keys, arrays, strict=True))
    missing = {key: text for key, text in texts.items() if len(text) and store.get(key) is None}
    with _encoding_progress(missing if cache else {}) as advance:
        for vectors in _encode(encoder, missing):
            store.put(vectors)
            advance(sum(len(missing[key]) for key in vectors))
    return TokenVectors(encoder, store, keys, texts)


def _encode(encoder: PretrainedEncoder, texts: IdsByKey) -> Iterator[dict[bytes, bytes]]:
    """Yield the texts' vectors in rounds. A batch has one length, so no text affects another."""
    batches = []
    by_length = sorted(texts, key=lambda key: len(texts[key]))
    for length, group in groupby(by_length, lambda key: len(texts[key])):
        keys = list(group)
        size = max(BATCH_POSITIONS // length, 1)
        batches += [keys[start : start + size] for start in range(0, len(keys), size)]
    rounds = -(-len(batches) // (BATCHES_PER_THREAD * thread_count()))
    for first in range(rounds):  # each has all lengths, so the first foretells the others
        yield _encode_batches(encoder, batches[first::rounds], texts)


def _encode_batches(
    encoder: PretrainedEncoder, batches: list[list[bytes]], texts: IdsByKey
) -> dict[bytes, bytes]:
    """Run batches through the encoder in threads, and return float16 bytes by key."""
    vectors: dict[bytes, bytes] = {}

    def work(index: int) -> None:
        keys = batches[index]
        batch = encoder.model("vectors", ids=np.stack([texts[key] for key in keys]))
        for key, text in zip(keys, batch.astype(np.float16), strict=True):
            vectors[key] = text.tobytes()

    run_in_threads(work, len(batches))
    return vectors


@contextmanager
def _encoding_progress(texts: IdsByKey) -> Iterator[Callable[[int], None]]:
    """Show a progress bar and a time estimate. Yields a function that takes the positions done."""
    positions = sum(map(len, texts.values()))
    started = time.perf_counter()
    is_first = True
    with progress_bar(f"Encoding {len(texts):,} texts", positions) as advance_bar:

        def advance(count: int) -> None:
            nonlocal is_first
            seconds = (time.perf_counter() - started) * positions / count
            if is_first and seconds > LONG_JOB_SECONDS:
                log.info(
                    "Encoding %s texts will take about %s, once. If you stop, the same command "
                    "goes on from where it was.",
                    f"{len(texts):,}",
                    f"{seconds / 60:.0f} minutes" if seconds > 100 else f"{seconds:.0f} seconds",
                )
            is_first = False
            advance_bar(count)

        yield advance
