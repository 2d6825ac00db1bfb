"""A frozen pretrained encoder gives each token a vector that depends on its context."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn_cli.encoders.alignment import PAIR_CHANNELS, AlignedVectors
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.encoders.reading import Standard, TokenVectors, read_vectors
from rnn_cli.features.base import FeatureSetup, LabelledTokens, PieceGraph, PortableFeature, Saved
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.pieces import is_unknown
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.unspaced import with_runs_joined

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph

REFERENCE_FILE = "landmarks.npy"
MOST_REFERENCE_VECTORS = 6_000
STANDARD_TEXTS = 500
TEXTS_AT_ONCE = 1_000


@dataclass(frozen=True)
class EncoderVectors(PortableFeature):
    encoder: PretrainedEncoder
    by_word: bool  # if the tokens are words, each has its first piece's vector
    # (some training texts, width): their mean vectors, to tell how strange a new text is.
    reference_vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    # Some channels of a masked language model dwarf the others, and would drown them.
    standard: Standard | None = None
    joins_unspaced: bool = True  # whether Thai and the like reach the encoder as they were written
    of_pairs: bool = False
    key = "encoder"
    file_names = (REFERENCE_FILE, *PretrainedEncoder.file_names)
    reads_unknown_words = True
    cost = 24

    @property
    def width(self) -> int:
        return AlignedVectors.channels(self.encoder.width) if self.of_pairs else self.encoder.width

    @property
    def row_width(self) -> int:
        return PAIR_CHANNELS if self.of_pairs else 0

    @classmethod
    def fit(cls, setup: FeatureSetup) -> Self | None:
        if not setup.encoder:
            return None
        of_pairs = setup.tokens.side_lengths is not None
        return cls(setup.encoder, by_word=bool(setup.tokens.located), of_pairs=of_pairs)

    def learn(self, texts: LabelledTokens) -> tuple[Self, TokenVectors | AlignedVectors]:
        read = self._read(texts.tokens, cache=True)
        if not self.encoder.gives_sentence_vectors:
            lengths = (texts.tokens.sides if self.of_pairs else texts.tokens.entries).lengths
            sample = _evenly(np.flatnonzero(lengths), STANDARD_TEXTS)
            tokens = np.concatenate(list(map(read.of_text, sample)), dtype=np.float32)
            read = replace(read, standard=Standard.of(tokens))
        learnt = replace(self, standard=read.standard)
        vectors = AlignedVectors(read) if self.of_pairs else read
        if self.by_word:
            return learnt, vectors
        rows = _evenly(np.flatnonzero(texts.is_true), MOST_REFERENCE_VECTORS)
        return replace(learnt, reference_vectors=vectors.means[rows].astype(np.float16)), vectors

    def transform(self, tokens: Tokens, cache: bool) -> TokenVectors | AlignedVectors:
        vectors = self._read(tokens, cache)
        return AlignedVectors(vectors) if self.of_pairs else vectors

    def _read(self, tokens: Tokens, cache: bool) -> TokenVectors:
        pieces = self.encoder.pieces
        if self.of_pairs:
            tokens = Tokens(tokens.lexicon, tokens.sides)
        if not self.by_word:
            vectors = read_vectors(self.encoder, pieces.ids(tokens), cache)
            return replace(vectors, standard=self.standard)
        words = tokens.written.entries
        ids = pieces.of_words(tokens.written.lexicon).take(words.values)  # each position's
        own_pieces = ids.starts
        if self.joins_unspaced and tokens.located:
            ids, own_pieces = with_runs_joined(pieces, tokens, ids)
        sizes = Ragged(ids.lengths, words.lengths)
        firsts = own_pieces - np.repeat(np.cumsum(sizes.sums()) - sizes.sums(), words.lengths)
        vectors = read_vectors(self.encoder, Ragged(ids.values, sizes.sums()), cache)
        return replace(vectors, kept=Ragged(firsts, words.lengths), standard=self.standard)

    def save(self) -> Saved:
        files = {REFERENCE_FILE: self.reference_vectors, **self.encoder.files()}
        standard = self.standard and [part.tolist() for part in self.standard]
        entry = {
            "by_word": self.by_word,
            "standard": standard,
            "joins_unspaced": self.joins_unspaced,
            "of_pairs": self.of_pairs,
        }
        return Saved(self.encoder.entry() | entry, files)

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(
            PretrainedEncoder.load(entry, read),
            entry["by_word"],
            read(REFERENCE_FILE, mapped_array),
            entry["standard"] and Standard(*np.array(entry["standard"], np.float32)),
            entry["joins_unspaced"],
            entry["of_pairs"],
        )

    def add_to_graph(self, into: PieceGraph) -> str:
        from rnn_cli.system.onnx_builder import FLOAT, FLOAT16
        from rnn_cli.system.tracing import Traced

        graph = into.graph
        vectors = graph.include(self.encoder.model.graph, {"ids": into.ids}) + "vectors"
        rounded = graph("Cast", graph("Cast", vectors, to=FLOAT16), to=FLOAT)  # as in training
        if self.standard:
            rounded = self.standard.applied_to(Traced(graph, rounded)).name
        return graph("Mul", rounded, graph.mask)

    def knows(self, lexicon: list[str]) -> np.ndarray | None:
        """Also the pieces that the training texts lack."""
        return None if self.by_word else ~np.array(list(map(is_unknown, lexicon)))

    def similarity(self, channels: TokenVectors) -> np.ndarray | None:
        if self.by_word:
            return None
        parts = np.array_split(channels.means, len(channels.means) // TEXTS_AT_ONCE + 1)
        return np.concatenate([self._nearest_cosine(means) for means in parts])

    def similarity_in_graph(self, graph: "Graph", channels: str) -> str:
        from rnn_cli.system.tracing import Traced

        return self._nearest_cosine(Traced(graph, graph.unit_mean(channels))).name

    def _nearest_cosine(self, means: Any) -> Any:
        return np.clip((means @ self.reference_vectors.T).max(axis=1), 0, 1)


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
