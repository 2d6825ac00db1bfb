"""A frozen pretrained encoder gives each token a vector that depends on its context."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rnn_cli.encoders.alignment import PAIR_CHANNELS, AlignedVectors
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.encoders.reading import Standardizer, TokenVectors, read_vectors
from rnn_cli.features.base import (
    ExportGraph,
    FeatureContext,
    LabelledTokens,
    PortableFeature,
    SavedFeature,
)
from rnn_cli.system.storage import FileReader, mapped_array
from rnn_cli.text.pieces import is_unknown
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.unspaced import encode_unspaced_runs

if TYPE_CHECKING:
    from rnn_cli.system.onnx_builder import Graph

REFERENCE_FILE = "landmarks.npy"
MAX_REFERENCE_VECTORS = 6_000
STANDARD_TEXTS = 500
TEXTS_PER_CHUNK = 1_000


@dataclass(frozen=True)
class EncoderVectors(PortableFeature):
    encoder: PretrainedEncoder
    by_word: bool  # if the tokens are words, each has its first piece's vector
    # (some training texts, width): their mean vectors, to tell how strange a new text is.
    reference_vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    # Some channels of a masked language model dwarf the others, and would drown them.
    standard: Standardizer | None = None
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
    def from_context(cls, context: FeatureContext) -> Self | None:
        if not context.encoder:
            return None
        of_pairs = context.tokens.pair_lengths is not None
        return cls(context.encoder, by_word=bool(context.tokens.alignment), of_pairs=of_pairs)

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, TokenVectors | AlignedVectors]:
        """Encode the training texts, and fit the standardizer and the reference vectors on them."""
        encoded = self._encode(texts.tokens, cache=True)
        if not self.encoder.gives_sentence_vectors:
            lengths = (texts.tokens.sides if self.of_pairs else texts.tokens.token_indices).lengths
            sample = _sample_evenly(np.flatnonzero(lengths), STANDARD_TEXTS)
            tokens = np.concatenate(list(map(encoded.of_text, sample)), dtype=np.float32)
            encoded = replace(encoded, standard=Standardizer.of(tokens))
        fitted = replace(self, standard=encoded.standard)
        vectors = AlignedVectors(encoded) if self.of_pairs else encoded
        if self.by_word:
            return fitted, vectors
        rows = _sample_evenly(np.flatnonzero(texts.is_supervised), MAX_REFERENCE_VECTORS)
        return replace(fitted, reference_vectors=vectors.means[rows].astype(np.float16)), vectors

    def transform(self, tokens: TokenizedTexts, cache: bool) -> TokenVectors | AlignedVectors:
        vectors = self._encode(tokens, cache)
        return AlignedVectors(vectors) if self.of_pairs else vectors

    def _encode(self, tokens: TokenizedTexts, cache: bool) -> TokenVectors:
        """Run the encoder, and keep a vector for each token."""
        hf_tokenizer = self.encoder.pieces
        if self.of_pairs:
            tokens = TokenizedTexts(tokens.unique_tokens, tokens.sides)
        if not self.by_word:
            vectors = read_vectors(self.encoder, hf_tokenizer.token_ids(tokens), cache)
            return replace(vectors, standard=self.standard)
        words = tokens.cased.token_indices
        ids = hf_tokenizer.encode_words(tokens.cased.unique_tokens).take(
            words.values
        )  # each position's
        first_pieces = ids.starts
        if self.joins_unspaced and tokens.alignment:
            ids, first_pieces = encode_unspaced_runs(hf_tokenizer, tokens, ids)
        sizes = Ragged(ids.lengths, words.lengths)
        firsts = first_pieces - np.repeat(np.cumsum(sizes.sums()) - sizes.sums(), words.lengths)
        vectors = read_vectors(self.encoder, Ragged(ids.values, sizes.sums()), cache)
        return replace(vectors, kept=Ragged(firsts, words.lengths), standard=self.standard)

    def save(self) -> SavedFeature:
        files = {REFERENCE_FILE: self.reference_vectors, **self.encoder.files()}
        standard = self.standard and [part.tolist() for part in self.standard]
        entry = {
            "by_word": self.by_word,
            "standard": standard,
            "joins_unspaced": self.joins_unspaced,
            "of_pairs": self.of_pairs,
        }
        return SavedFeature(self.encoder.entry() | entry, files)

    @classmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self:
        return cls(
            PretrainedEncoder.load(entry, read),
            entry["by_word"],
            read(REFERENCE_FILE, mapped_array),
            entry["standard"] and Standardizer(*np.array(entry["standard"], np.float32)),
            entry["joins_unspaced"],
            entry["of_pairs"],
        )

    def add_to_graph(self, export: ExportGraph) -> str:
        """Add the encoder's own graph to an export's, with the rounding that training had."""
        from rnn_cli.system.onnx_builder import FLOAT, FLOAT16
        from rnn_cli.system.tracing import Traced

        graph = export.graph
        vectors = graph.include(self.encoder.model.graph, {"ids": export.ids}) + "vectors"
        rounded = graph("Cast", graph("Cast", vectors, to=FLOAT16), to=FLOAT)  # as in training
        if self.standard:
            rounded = self.standard.transform(Traced(graph, rounded)).name
        return graph("Mul", rounded, graph.mask)

    def known_mask(self, unique_tokens: list[str]) -> np.ndarray | None:
        """Return which pieces the encoder knows, even if the training texts lack them."""
        return None if self.by_word else ~np.array(list(map(is_unknown, unique_tokens)))

    def similarity(self, channels: TokenVectors) -> np.ndarray | None:
        if self.by_word:
            return None
        parts = np.array_split(channels.means, len(channels.means) // TEXTS_PER_CHUNK + 1)
        return np.concatenate([self._nearest_cosine(means) for means in parts])

    def similarity_in_graph(self, graph: "Graph", channels: str) -> str:
        from rnn_cli.system.tracing import Traced

        return self._nearest_cosine(Traced(graph, graph.unit_mean(channels))).name

    def _nearest_cosine(self, means: Any) -> Any:
        return np.clip((means @ self.reference_vectors.T).max(axis=1), 0, 1)


def _sample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(max_count, len(rows))).astype(int)]
