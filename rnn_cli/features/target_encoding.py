"""Target encoding of the n-grams that end at each position (`features.evidence`).

For each n-gram length a position gets, for each output of the model, the smoothed log-odds of that
output among the training texts that hold the n-gram, and then how many such texts there are.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.features.base import (
    ExportGraph,
    FeatureContext,
    LabelledTokens,
    PortableFeature,
    SavedFeature,
)
from rnn_cli.features.matching import marked_by_side
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.system.threads import run_in_threads, thread_count
from rnn_cli.text.ngrams import KEY_MULTIPLIER
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts

KEYS_FILE = "evidence-keys.npy"
COUNTS_FILE = "evidence-counts.npy"
NUMBERS_PER_CHUNK = 100_000  # so that the arithmetic stays in the CPU's cache
POSITIONS_PER_CHUNK = 1_000_000  # of training texts; counting takes some 100 bytes for each
LOOKUPS_PER_CHUNK = 600_000
MAX_NUMBERS = 1_500_000_000
# What `auto` allows. Past a hundred channels, longer n-grams add more noise than evidence.
AUTO_CHANNELS = 100
AUTO_NUMBERS = 400_000_000
AUTO_MAX_NGRAM = 3


@dataclass(frozen=True)
class NgramTargetEncoder(PortableFeature):
    max_ngram: int
    priors: np.ndarray  # (outputs,): each output's fraction of the training texts
    keys: np.ndarray  # (n-grams,) uint64, sorted
    counts: np.ndarray  # (n-grams, outputs + 1): texts with each output, then all texts

    key = "evidence"
    file_names = (KEYS_FILE, COUNTS_FILE)

    @property
    def width(self) -> int:
        return self.max_ngram * self.counts.shape[1]

    @property
    def floats_per_position(self) -> int:
        return self.width

    @classmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Choose the longest n-gram, and return an empty table for `fit_transform` to fill."""
        outputs = context.num_labels
        max_ngram = context.config.features.evidence
        if max_ngram == "auto":
            channels = min(AUTO_CHANNELS, AUTO_NUMBERS // max(context.positions, 1))
            max_ngram = min(AUTO_MAX_NGRAM, channels // (outputs + 1))
        if not max_ngram:
            return None
        if context.positions * max_ngram * (outputs + 1) > MAX_NUMBERS:
            raise RnnError(
                f"Evidence for {outputs} classes at {context.positions:,} positions is over the "
                f"limit of {MAX_NUMBERS:,} numbers. Lower features.evidence or "
                "tokenizer.max_length."
            )
        return cls(max_ngram, np.zeros(outputs), np.zeros(0, np.uint64), np.zeros((0, outputs + 1)))

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, Ragged]:
        """Count the labels of each n-gram, and encode the training texts out of fold.

        With its own label among the counts, the model would learn to read that label back, and be
        lost on new texts.
        """
        from rnn_cli.kernels.counting import count_out_of_fold

        texts = replace(texts, tokens=marked_by_side(texts.tokens))
        lengths = texts.tokens.token_indices.lengths
        encoded_labels = (
            np.column_stack([texts.encoded_labels, np.ones(len(lengths))])
            * texts.is_supervised[:, None]
        )
        totals = encoded_labels.sum(axis=0)
        priors = (totals[:-1] + 1) / (totals[-1] + 2)
        features = np.empty((lengths.sum(), self.max_ngram, len(totals)), np.float16)
        tables: list[tuple[np.ndarray, np.ndarray]] = []
        # N-grams that end in different tokens differ, so each set of last tokens is counted alone.
        sets = max(thread_count(), len(features) // POSITIONS_PER_CHUNK)
        set_of_token = (np.arange(len(texts.tokens.unique_tokens)) % sets).astype(np.uint16)
        set_of_position = set_of_token[texts.tokens.token_indices.values]

        def work(number: int) -> None:
            """Count and encode the n-grams that end in one set of tokens."""
            indices = np.flatnonzero(set_of_position == number)
            sizes = np.diff(np.searchsorted(indices, np.cumsum(lengths)), prepend=0)
            set_features = np.empty((len(indices), *features.shape[1:]), np.float16)
            for order, keys in enumerate(ngram_keys(texts.tokens, indices, sizes, self.max_ngram)):
                distinct, sums, in_other_folds = count_out_of_fold(
                    keys, sizes, encoded_labels, texts.folds
                )
                set_features[:, order] = smoothed_log_odds(in_other_folds, priors)
                tables.append((distinct, sums))
            features[indices] = set_features

        run_in_threads(work, sets)
        all_keys = np.concatenate([distinct for distinct, _ in tables])
        all_counts = np.concatenate([sums for _, sums in tables])
        tables.clear()
        kept = np.argsort(all_keys)
        if not texts.is_supervised.all():
            kept = kept[all_counts[kept, -1] > 0]
        table = replace(self, priors=priors, keys=all_keys[kept], counts=all_counts.take(kept, 0))
        return table, Ragged(features.reshape(-1, self.width), lengths)

    def transform(self, tokens: TokenizedTexts, cache: bool) -> Ragged:
        return Ragged(self.encode(marked_by_side(tokens)), tokens.token_indices.lengths)

    def save(self) -> SavedFeature:
        priors = self.priors.tolist()
        entry = {"longest": self.max_ngram, "priors": priors, "key_multiplier": KEY_MULTIPLIER}
        return SavedFeature(entry, {KEYS_FILE: self.keys, COUNTS_FILE: self.counts})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        keys = read(KEYS_FILE, mapped_array)
        counts = read(COUNTS_FILE, mapped_array)
        return cls(entry["longest"], np.array(entry["priors"]), keys, counts)

    def add_to_graph(self, export: ExportGraph) -> str:
        """Add ONNX nodes that hash each n-gram and look up its features."""
        from rnn_cli.system.onnx_builder import END, INT64
        from rnn_cli.system.tracing import Traced

        graph = export.graph
        token_hashes = graph("Gather", export.pieces.hashes.view(np.int64), export.token_indices)
        hashes = []
        for back in range(self.max_ngram):
            moved = graph("Pad", token_hashes, [0, back, 0, 0])
            hashes.append(Traced(graph, graph("Slice", moved, [0], [-back or END], [1]), INT64))
        tokens_before = Traced(graph, graph.arange(graph.axis_length(token_hashes, 1)), INT64)
        keys = [key.name for key in combine_hashes(hashes, tokens_before)]
        # The place of an unseen n-gram is -1: the last row, of zeros.
        table = np.pad(smoothed_log_odds(self.counts, self.priors), [(0, 1), (0, 0)])
        stacked = graph("Concat", *(graph("Unsqueeze", key, [2]) for key in keys), axis=2)
        features = graph("Gather", table, graph.index_of(self.keys.view(np.int64), stacked))
        return graph("Mul", graph.to_float(graph("Reshape", features, [0, 0, -1])), graph.mask)

    def encode(self, tokens: TokenizedTexts) -> np.ndarray:
        """Return (positions, channels) for texts that were not counted."""
        token_indices = tokens.token_indices
        features = np.zeros(
            (len(token_indices.values), self.max_ngram, self.counts.shape[1]), np.float16
        )
        by_token = self._lookup(tokens.hashes)  # a single token's are the same anywhere
        ends = np.cumsum(token_indices.lengths)

        def work(number: int) -> None:
            start = number * LOOKUPS_PER_CHUNK
            stop = min(start + LOOKUPS_PER_CHUNK, len(features))
            sizes = np.diff(ends.clip(start, stop), prepend=start)
            features[start:stop, 0] = by_token.take(token_indices.values[start:stop], axis=0)
            keys = ngram_keys(tokens, np.arange(start, stop), sizes, self.max_ngram)
            for order in range(1, self.max_ngram):
                features[start:stop, order] = self._lookup(keys[order])

        run_in_threads(work, -(-len(features) // LOOKUPS_PER_CHUNK))
        return features.reshape(len(features), self.width)

    def _lookup(self, keys: np.ndarray) -> np.ndarray:
        """Return the features of each n-gram key, with zeros for an unseen one."""
        # In order, the keys walk through the large table once, and do not jump about in it.
        distinct, inverse = np.unique(keys, return_inverse=True)
        indices = np.minimum(np.searchsorted(self.keys, distinct), len(self.keys) - 1)
        seen = np.flatnonzero(self.keys.take(indices) == distinct)
        features = np.zeros((len(distinct), self.counts.shape[1]), np.float16)
        features[seen] = smoothed_log_odds(self.counts.take(indices[seen], axis=0), self.priors)
        return features.take(inverse, axis=0)


def ngram_keys(
    tokens: TokenizedTexts, indices: np.ndarray, sizes: np.ndarray, max_ngram: int
) -> list[np.ndarray]:
    """Return, for each length, a 64-bit hash of the n-gram that ends at each of these positions.

    `indices` rise, and `sizes` says how many of them lie in each text.
    """
    token_indices = tokens.token_indices
    tokens_before = indices - np.repeat(token_indices.starts, sizes)
    hashes = [
        tokens.hashes.take(token_indices.values.take(indices - back, mode="clip"))
        for back in range(max_ngram)
    ]
    return combine_hashes(hashes, tokens_before)


def combine_hashes(hashes: list[Any], tokens_before: Any) -> list[Any]:
    """Combine the hashes of the tokens 0, 1, ... steps back into a key for each n-gram length."""
    all_keys = []
    for length in range(1, len(hashes) + 1):
        keys = hashes[length - 1]
        for back in reversed(range(length - 1)):
            # A small number stands for whatever lies before a text.
            keys = np.where(tokens_before > back, keys, np.uint64(length - back))
            keys = keys * np.uint64(KEY_MULTIPLIER) + hashes[back]
        all_keys.append(keys)
    return all_keys


def smoothed_log_odds(counts: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Turn label counts into smoothed log-odds and a log count. An unseen n-gram gives zeros."""
    features = np.empty(counts.shape, np.float16)
    step = NUMBERS_PER_CHUNK // counts.shape[1] + 1
    for start in range(0, len(counts), step):
        chunk = counts[start : start + step].astype(float)
        out = features[start : start + step]
        hits = chunk[:, :-1]
        texts = chunk[:, -1:]
        out[:, :-1] = np.log1p(hits / (2 * priors)) - np.log1p((texts - hits) / (2 * (1 - priors)))
        out[:, -1:] = np.log1p(texts) / 8
    return features
