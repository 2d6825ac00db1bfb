"""N-gram evidence: what the training labels say about the n-grams that end at each position.

For each n-gram length a position gets, for each output of the model, the smoothed log-odds of
that output among the training texts that hold the n-gram, and then how many such texts there are.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.features.base import FeatureSetup, LabelledTokens, PieceGraph, PortableFeature, Saved
from rnn_cli.features.matching import marked_by_side
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.system.threads import run_shared, thread_count
from rnn_cli.text.ngrams import KEY_MULTIPLIER
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens

KEYS_FILE = "evidence-keys.npy"
COUNTS_FILE = "evidence-counts.npy"
NUMBERS_AT_ONCE = 100_000  # so that the arithmetic stays in the CPU's cache
POSITIONS_AT_ONCE = 1_000_000  # of training texts; counting takes some 100 bytes for each
LOOKED_UP_AT_ONCE = 600_000
MAX_NUMBERS = 1_500_000_000
# What `auto` allows. Past a hundred channels, longer n-grams add more noise than evidence.
AUTO_CHANNELS = 100
AUTO_NUMBERS = 400_000_000
AUTO_LONGEST = 3


@dataclass(frozen=True)
class Evidence(PortableFeature):
    longest: int
    priors: np.ndarray  # (outputs,): each output's share of the training texts
    keys: np.ndarray  # (n-grams,) uint64, sorted
    counts: np.ndarray  # (n-grams, outputs + 1): texts with each output, then all texts

    key = "evidence"
    file_names = (KEYS_FILE, COUNTS_FILE)

    @property
    def width(self) -> int:
        return self.longest * self.counts.shape[1]

    @property
    def numbers_held(self) -> int:
        return self.width

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        """An empty table, which `learn` fills."""
        outputs = setup.tally_width
        longest = setup.config.features.evidence
        if longest == "auto":
            channels = min(AUTO_CHANNELS, AUTO_NUMBERS // max(setup.positions, 1))
            longest = min(AUTO_LONGEST, channels // (outputs + 1))
        if not longest:
            return None
        if setup.positions * longest * (outputs + 1) > MAX_NUMBERS:
            raise RnnError(
                f"Evidence for {outputs} classes at {setup.positions:,} positions is over the "
                f"limit of {MAX_NUMBERS:,} numbers. Lower features.evidence or "
                "tokenizer.max_length."
            )
        return cls(longest, np.zeros(outputs), np.zeros(0, np.uint64), np.zeros((0, outputs + 1)))

    def learn(self, texts: LabelledTokens) -> tuple[Self, Ragged]:
        """A training text takes its counts from the other folds alone.

        With its own label among them, the model would learn to read that label back, and be lost
        on new texts.
        """
        from rnn_cli.kernels.counting import count_out_of_fold

        texts = replace(texts, tokens=marked_by_side(texts.tokens))
        lengths = texts.tokens.entries.lengths
        tallies = np.column_stack([texts.tallies, np.ones(len(lengths))]) * texts.is_true[:, None]
        totals = tallies.sum(axis=0)
        priors = (totals[:-1] + 1) / (totals[-1] + 2)
        features = np.empty((lengths.sum(), self.longest, len(totals)), np.float16)
        counted: list[tuple[np.ndarray, np.ndarray]] = []
        # N-grams that end in different tokens differ, so each set of last tokens is counted alone.
        sets = max(thread_count(), len(features) // POSITIONS_AT_ONCE)
        set_of_entry = (np.arange(len(texts.tokens.lexicon)) % sets).astype(np.uint16)
        set_of_position = set_of_entry[texts.tokens.entries.values]

        def work(number: int) -> None:
            places = np.flatnonzero(set_of_position == number)
            sizes = np.diff(np.searchsorted(places, np.cumsum(lengths)), prepend=0)
            found = np.empty((len(places), *features.shape[1:]), np.float16)
            for order, own in enumerate(ngram_keys(texts.tokens, places, sizes, self.longest)):
                distinct, sums, in_other_folds = count_out_of_fold(own, sizes, tallies, texts.folds)
                found[:, order] = count_features(in_other_folds, priors)
                counted.append((distinct, sums))
            features[places] = found

        run_shared(work, sets)
        all_keys = np.concatenate([distinct for distinct, _ in counted])
        all_counts = np.concatenate([sums for _, sums in counted])
        counted.clear()
        kept = np.argsort(all_keys)
        if not texts.is_true.all():
            kept = kept[all_counts[kept, -1] > 0]
        table = replace(self, priors=priors, keys=all_keys[kept], counts=all_counts.take(kept, 0))
        return table, Ragged(features.reshape(-1, self.width), lengths)

    def transform(self, tokens: Tokens, cache: bool) -> Ragged:
        return Ragged(self.features(marked_by_side(tokens)), tokens.entries.lengths)

    def save(self) -> Saved:
        priors = self.priors.tolist()
        entry = {"longest": self.longest, "priors": priors, "key_multiplier": KEY_MULTIPLIER}
        return Saved(entry, {KEYS_FILE: self.keys, COUNTS_FILE: self.counts})

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        keys = read(KEYS_FILE, mapped_array)
        counts = read(COUNTS_FILE, mapped_array)
        return cls(entry["longest"], np.array(entry["priors"]), keys, counts)

    def add_to_graph(self, into: PieceGraph) -> str:
        from rnn_cli.system.onnx_builder import END, INT64
        from rnn_cli.system.tracing import Traced

        graph = into.graph
        own_hashes = graph("Gather", into.pieces.hashes.view(np.int64), into.entries)
        hashes = []
        for back in range(self.longest):
            moved = graph("Pad", own_hashes, [0, back, 0, 0])
            hashes.append(Traced(graph, graph("Slice", moved, [0], [-back or END], [1]), INT64))
        tokens_before = Traced(graph, graph.count_to(graph.size(own_hashes, 1)), INT64)
        keys = [key.name for key in keys_of_ngrams(hashes, tokens_before)]
        # The place of an unseen n-gram is -1: the last row, of zeros.
        table = np.pad(count_features(self.counts, self.priors), [(0, 1), (0, 0)])
        stacked = graph("Concat", *(graph("Unsqueeze", key, [2]) for key in keys), axis=2)
        features = graph("Gather", table, graph.places(self.keys.view(np.int64), stacked))
        return graph("Mul", graph.to_float(graph("Reshape", features, [0, 0, -1])), graph.mask)

    def features(self, tokens: Tokens) -> np.ndarray:
        """(positions, channels) for texts that were not counted."""
        entries = tokens.entries
        features = np.zeros((len(entries.values), self.longest, self.counts.shape[1]), np.float16)
        by_entry = self._features_of(tokens.hashes)  # a single token's are the same anywhere
        ends = np.cumsum(entries.lengths)

        def work(number: int) -> None:
            start = number * LOOKED_UP_AT_ONCE
            stop = min(start + LOOKED_UP_AT_ONCE, len(features))
            sizes = np.diff(ends.clip(start, stop), prepend=start)
            features[start:stop, 0] = by_entry.take(entries.values[start:stop], axis=0)
            keys = ngram_keys(tokens, np.arange(start, stop), sizes, self.longest)
            for order in range(1, self.longest):
                features[start:stop, order] = self._features_of(keys[order])

        run_shared(work, -(-len(features) // LOOKED_UP_AT_ONCE))
        return features.reshape(len(features), self.width)

    def _features_of(self, keys: np.ndarray) -> np.ndarray:
        # In order, the keys walk through the large table once, and do not jump about in it.
        distinct, numbers = np.unique(keys, return_inverse=True)
        places = np.minimum(np.searchsorted(self.keys, distinct), len(self.keys) - 1)
        seen = np.flatnonzero(self.keys.take(places) == distinct)
        features = np.zeros((len(distinct), self.counts.shape[1]), np.float16)
        features[seen] = count_features(self.counts.take(places[seen], axis=0), self.priors)
        return features.take(numbers, axis=0)


def ngram_keys(
    tokens: Tokens, places: np.ndarray, sizes: np.ndarray, longest: int
) -> list[np.ndarray]:
    """For each length, a 64-bit hash of the n-gram that ends at each of these positions.

    `places` rise, and `sizes` says how many of them lie in each text.
    """
    entries = tokens.entries
    tokens_before = places - np.repeat(entries.starts, sizes)
    hashes = [
        tokens.hashes.take(entries.values.take(places - back, mode="clip"))
        for back in range(longest)
    ]
    return keys_of_ngrams(hashes, tokens_before)


def keys_of_ngrams(hashes: list[Any], tokens_before: Any) -> list[Any]:
    """From the hashes of the tokens 0, 1, ... steps back. Also traced into an export's graph."""
    all_keys = []
    for length in range(1, len(hashes) + 1):
        keys = hashes[length - 1]
        for back in reversed(range(length - 1)):
            # A small number stands for whatever lies before a text.
            keys = np.where(tokens_before > back, keys, np.uint64(length - back))
            keys = keys * np.uint64(KEY_MULTIPLIER) + hashes[back]
        all_keys.append(keys)
    return all_keys


def count_features(counts: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """With two balanced classes the log-odds are log((p + 1) / (q + 1)). Unseen gives zeros."""
    features = np.empty(counts.shape, np.float16)
    step = NUMBERS_AT_ONCE // counts.shape[1] + 1
    for start in range(0, len(counts), step):
        part = counts[start : start + step].astype(float)
        out = features[start : start + step]
        hits = part[:, :-1]
        texts = part[:, -1:]
        out[:, :-1] = np.log1p(hits / (2 * priors)) - np.log1p((texts - hits) / (2 * (1 - priors)))
        out[:, -1:] = np.log1p(texts) / 8
    return features
