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
NO_ENTITY_GOES_ON = 1
NEW_SENTENCE = 2


@dataclass(frozen=True)
class Located:
    """What a tagger needs to know of its tokens besides."""

    offsets: Ragged  # each token's [start, end] in its text, and any break before it
    written: "Tokens"  # before lower-casing


@dataclass(frozen=True)
class Tokens:
    lexicon: list[str]  # distinct tokens, after "" for padding
    entries: Ragged  # each text as indices into the lexicon
    located: Located | None = None
    # (texts, 2) for pairs: each is one sequence, of the first text's tokens and then the second's.
    side_lengths: np.ndarray | None = None
    cells: Mapping[str, list[Any]] = field(default_factory=dict)  # of each column beside the text

    @property
    def sides(self) -> Ragged:
        """Twice as many sequences, in which a single text is a pair with an empty second side."""
        if self.side_lengths is not None:
            return Ragged(self.entries.values, self.side_lengths.ravel())
        lengths = self.entries.lengths
        return Ragged(self.entries.values, np.column_stack([lengths, 0 * lengths]).ravel())

    def with_sides(self, sides: Ragged) -> "Tokens":
        lengths = sides.lengths.reshape(-1, 2)
        return replace(
            self, entries=Ragged(sides.values, lengths.sum(axis=1)), side_lengths=lengths
        )

    def shortened(self, change: Callable[[Ragged], Ragged]) -> "Tokens":
        """`change` drops entries from each text, and from each side of a pair on its own."""
        if self.side_lengths is None:
            return replace(self, entries=change(self.entries))
        return self.with_sides(change(self.sides))

    @property
    def offsets(self) -> Ragged:
        assert self.located is not None
        return self.located.offsets

    @property
    def written(self) -> "Tokens":
        return self.located.written if self.located else self

    @cached_property
    def hashes(self) -> np.ndarray:
        return stable_hashes(self.lexicon)

    def counts(self) -> dict[str, int]:
        """The commonest first; ties in the order of the lexicon."""
        counts = np.zeros(len(self.lexicon), np.int64)
        np.add.at(counts, self.entries.values, 1)  # `bincount` would copy them all into 64 bits
        counts = counts[1:]
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return {self.lexicon[entry + 1]: int(counts[entry]) for entry in order.tolist()}

    def __len__(self) -> int:
        return len(self.entries.lengths)

    def __add__(self, other: "Tokens") -> "Tokens":
        """The texts of both. The lexicon is this one's, and then what is new in the other's."""
        if not len(other):
            return self
        places = {token: place for place, token in enumerate(self.lexicon)}
        renumbered = [places.setdefault(token, len(places)) for token in other.lexicon]
        values = np.array(renumbered, np.int32)[other.entries.values]
        entries = self.entries + Ragged(values, other.entries.lengths)
        located = self.located and Located(
            self.offsets + other.offsets, self.written + other.written
        )
        cells = {name: own + other.cells[name] for name, own in self.cells.items()}
        both = Tokens(list(places), entries, located, cells=cells)
        if self.side_lengths is None:
            return both
        return both.with_sides(
            Ragged(entries.values, np.append(self.sides.lengths, other.sides.lengths))
        )

    def take(self, rows: np.ndarray) -> "Tokens":
        """Those texts, with the same lexicon."""
        return replace(
            self.rearranged(lambda ragged: ragged.take(rows)),
            side_lengths=None if self.side_lengths is None else self.side_lengths[rows],
            cells={name: [own[row] for row in rows] for name, own in self.cells.items()},
        )

    def rearranged(self, change: Callable[[Ragged], Ragged]) -> "Tokens":
        """`change` chooses and orders positions, whatever stands at them."""
        located = self.located and Located(change(self.offsets), self.written.rearranged(change))
        return Tokens(self.lexicon, change(self.entries), located)

    def mapped(self, change: Callable[[str], str]) -> "Tokens":
        """With each distinct token changed. Those that become the same are one."""
        changed = collect([list(map(change, self.lexicon[1:]))])
        values = np.append(np.int32(0), changed.entries.values)[self.entries.values]
        return Tokens(changed.lexicon, Ragged(values, self.entries.lengths))

    def compact(self) -> "Tokens":
        """Without the entries that no text uses."""
        used = np.zeros(len(self.lexicon), bool)
        used[0] = True
        used[self.entries.values] = True
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[self.entries.values]
        located = self.located and Located(self.offsets, self.written.compact())
        entries = Ragged(renumbered, self.entries.lengths)
        lexicon = list(compress(self.lexicon, used))
        return replace(self, lexicon=lexicon, entries=entries, located=located)

    def tolist(self) -> list[list[str]]:
        return [[self.lexicon[entry] for entry in text] for text in self.entries.tolist()]


def collect(token_lists: Iterable[list[str]]) -> Tokens:
    lexicon: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    entries = array("i")
    lengths = []
    for tokens in token_lists:
        entries.fromlist(list(map(lexicon.__getitem__, tokens)))
        lengths.append(len(tokens))
    return Tokens(list(lexicon), Ragged(np.asarray(entries, np.int32), np.array(lengths, np.int64)))


def stable_hashes(tokens: Iterable[str]) -> np.ndarray:
    """64 bits for each token, the same in every process, which `hash()` is not."""
    digests = (hashlib.blake2b(token.encode(), digest_size=8).digest() for token in tokens)
    return np.frombuffer(b"".join(digests), "<u8")
