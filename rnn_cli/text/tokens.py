"""Many texts split at once. Later stages work on each distinct token, not each occurrence."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np

from rnn_cli.text.ragged import Ragged

# The breaks before a token. 0 is none.
ENTITY_BOUNDARY = 1
NEW_SENTENCE = 2


@dataclass(frozen=True)
class TokenAlignment:
    """Each token's character offsets and original case, which a tagger needs."""

    offsets: Ragged  # each token's [start, end] in its text, and any break before it
    cased: "TokenizedTexts"  # before lower-casing


@dataclass(frozen=True)
class TokenizedTexts:
    unique_tokens: list[str]  # distinct tokens, after "" for padding
    token_indices: Ragged  # each text as indices into `unique_tokens`
    alignment: TokenAlignment | None = None
    # (texts, 2) for pairs: each is one sequence, of the first text's tokens and then the second's.
    pair_lengths: np.ndarray | None = None
    cells: Mapping[str, list[Any]] = field(default_factory=dict)  # of each column beside the text

    @property
    def sides(self) -> Ragged:
        """The texts as twice as many sequences: each pair's first text, and then its second."""
        if self.pair_lengths is not None:
            return Ragged(self.token_indices.values, self.pair_lengths.ravel())
        lengths = self.token_indices.lengths
        return Ragged(self.token_indices.values, np.column_stack([lengths, 0 * lengths]).ravel())

    def with_sides(self, sides: Ragged) -> "TokenizedTexts":
        lengths = sides.lengths.reshape(-1, 2)
        return replace(
            self, token_indices=Ragged(sides.values, lengths.sum(axis=1)), pair_lengths=lengths
        )

    def filter_positions(self, function: Callable[[Ragged], Ragged]) -> "TokenizedTexts":
        """Apply a function that drops positions to each text, or to each side of a pair."""
        if self.pair_lengths is None:
            return replace(self, token_indices=function(self.token_indices))
        return self.with_sides(function(self.sides))

    @property
    def offsets(self) -> Ragged:
        assert self.alignment is not None
        return self.alignment.offsets

    @property
    def cased(self) -> "TokenizedTexts":
        return self.alignment.cased if self.alignment else self

    @cached_property
    def hashes(self) -> np.ndarray:
        return stable_hashes(self.unique_tokens)

    def counts(self) -> dict[str, int]:
        """Count each token, the commonest first."""
        counts = np.zeros(len(self.unique_tokens), np.int64)
        np.add.at(
            counts, self.token_indices.values, 1
        )  # `bincount` would copy them all into 64 bits
        counts = counts[1:]
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {self.unique_tokens[index + 1]: int(counts[index]) for index in order.tolist()}

    def __len__(self) -> int:
        return len(self.token_indices.lengths)

    def __add__(self, other: "TokenizedTexts") -> "TokenizedTexts":
        """Concatenate two sets of texts, merging their unique tokens."""
        if not len(other):
            return self
        indices = {token: index for index, token in enumerate(self.unique_tokens)}
        renumbered = [indices.setdefault(token, len(indices)) for token in other.unique_tokens]
        values = np.array(renumbered, np.int32)[other.token_indices.values]
        token_indices = self.token_indices + Ragged(values, other.token_indices.lengths)
        alignment = self.alignment and TokenAlignment(
            self.offsets + other.offsets, self.cased + other.cased
        )
        cells = {name: column + other.cells[name] for name, column in self.cells.items()}
        both = TokenizedTexts(list(indices), token_indices, alignment, cells=cells)
        if self.pair_lengths is None:
            return both
        return both.with_sides(
            Ragged(token_indices.values, np.append(self.sides.lengths, other.sides.lengths))
        )

    def take(self, rows: np.ndarray) -> "TokenizedTexts":
        """Return the texts at these indices, with the same unique tokens."""
        return replace(
            self.map_positions(lambda ragged: ragged.take(rows)),
            pair_lengths=None if self.pair_lengths is None else self.pair_lengths[rows],
            cells={name: [column[row] for row in rows] for name, column in self.cells.items()},
        )

    def map_positions(self, function: Callable[[Ragged], Ragged]) -> "TokenizedTexts":
        """Apply a function that selects or reorders positions to the tokens and their alignment."""
        alignment = self.alignment and TokenAlignment(
            function(self.offsets), self.cased.map_positions(function)
        )
        return TokenizedTexts(self.unique_tokens, function(self.token_indices), alignment)

    def map_tokens(self, function: Callable[[str], str]) -> "TokenizedTexts":
        """Apply a function to each unique token, and merge those that become equal."""
        changed = from_token_lists([list(map(function, self.unique_tokens[1:]))])
        values = np.append(np.int32(0), changed.token_indices.values)[self.token_indices.values]
        return TokenizedTexts(changed.unique_tokens, Ragged(values, self.token_indices.lengths))

    def compact(self) -> "TokenizedTexts":
        """Drop the unique tokens that no text uses."""
        used = np.zeros(len(self.unique_tokens), bool)
        used[0] = True
        used[self.token_indices.values] = True
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[self.token_indices.values]
        alignment = self.alignment and TokenAlignment(self.offsets, self.cased.compact())
        token_indices = Ragged(renumbered, self.token_indices.lengths)
        unique_tokens = list(compress(self.unique_tokens, used))
        return replace(
            self, unique_tokens=unique_tokens, token_indices=token_indices, alignment=alignment
        )

    def tolist(self) -> list[list[str]]:
        return [
            [self.unique_tokens[index] for index in text] for text in self.token_indices.tolist()
        ]


def from_token_lists(token_lists: Iterable[list[str]]) -> TokenizedTexts:
    """Build `TokenizedTexts` from a list of tokens for each text."""
    unique_tokens: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    token_indices = array("i")
    lengths = []
    for tokens in token_lists:
        token_indices.fromlist(list(map(unique_tokens.__getitem__, tokens)))
        lengths.append(len(tokens))
    return TokenizedTexts(
        list(unique_tokens),
        Ragged(np.asarray(token_indices, np.int32), np.array(lengths, np.int64)),
    )


def stable_hashes(tokens: Iterable[str]) -> np.ndarray:
    """Hash each token to 64 bits, alike in every process, which `hash()` does not."""
    digests = (hashlib.blake2b(token.encode(), digest_size=8).digest() for token in tokens)
    return np.frombuffer(b"".join(digests), "<u8")
