"""What a feature must do. Each adds channels to the network's input, beside a token's id."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from rnn_cli.data.inputs import Cell
from rnn_cli.data.schema import Column
from rnn_cli.encoders.encoder import PretrainedEncoder
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.tokens import TokenizedTexts

if TYPE_CHECKING:
    from rnn_cli.config.schema import Config, Side
    from rnn_cli.system.onnx_builder import Graph


class Channels(Protocol):
    """One feature's numbers for some texts."""

    def padded(self, rows: np.ndarray, side: Side, at_least: int) -> np.ndarray:
        """Return these rows as a zero-padded array of (rows, time, channels)."""


@dataclass(frozen=True)
class RowFeatures:
    """Channels that are constant along a row, followed by any that vary by position."""

    values: np.ndarray  # (rows, channels)
    lengths: np.ndarray
    by_position: Channels | None = None

    def padded(self, rows: np.ndarray, side: Side, at_least: int) -> np.ndarray:
        """Repeat each row's values at its positions, as (rows, time, channels)."""
        lengths = np.maximum(self.lengths[rows], min(at_least, 1))  # an empty text has a position
        is_token = np.arange(max([at_least, *lengths])) < lengths[:, None]
        if side == "pre":
            is_token = is_token[:, ::-1]
        repeated = self.values[rows, None] * is_token[..., None]
        if self.by_position is None:
            return repeated
        return np.concatenate([repeated, self.by_position.padded(rows, side, at_least)], axis=2)


@dataclass(frozen=True)
class FeatureContext:
    """What a feature may be built from before any label is seen."""

    config: Config
    tokens: TokenizedTexts  # of the texts that make the vocabulary
    positions: int  # in the training texts
    num_labels: int  # as in `LabelledTokens`
    encoder: PretrainedEncoder | None = None
    outputs: int = 0  # of the model
    columns: Sequence[Column] = ()  # beside the text
    cells: Mapping[str, list[Cell]] = field(default_factory=dict)  # theirs, in the training rows
    table_rows: int = 0  # that the features before it have taken


@dataclass(frozen=True)
class LabelledTokens:
    tokens: TokenizedTexts
    # (texts, width) of 0 or 1: the classes that each text has. For a tagger, each position's tag.
    encoded_labels: np.ndarray
    is_supervised: np.ndarray  # (texts,): False where the labels are a model's guess
    folds: np.ndarray  # (texts,): a text may be shown the labels of the other folds only
    targets: np.ndarray | None = None  # (texts, outputs), where a whole text has one answer


@dataclass(frozen=True)
class SavedFeature:
    entry: dict[str, Any]  # for tokenizer.json
    files: Files = field(default_factory=dict)


@dataclass(frozen=True)
class ExportGraph:
    """An export's graph as far as it is built. Its input is the ids of a tokenizer's pieces."""

    graph: Graph
    pieces: TokenizedTexts  # its unique tokens: "" for padding, then every piece by id
    ids: str  # (batch, time), -1 for padding
    token_indices: str  # (batch, time): indices into those unique tokens


class Feature(ABC):
    key: ClassVar[str]  # in tokenizer.json
    file_names: ClassVar[tuple[str, ...]] = ()
    reads_unknown_words: ClassVar[bool] = False
    cost: ClassVar[int] = 0  # of a position, in passes through a small network

    @property
    @abstractmethod
    def width(self) -> int:
        """Its number of channels."""

    @property
    def table_rows(self) -> int:
        """The rows that it needs in the subword embedding table, if its channels are ids."""
        return 0

    @property
    def row_width(self) -> int:
        """How many of its first channels are constant along a row."""
        return 0

    @property
    def floats_per_position(self) -> int:
        """How many numbers `transform` keeps in memory for each position."""
        return 0

    @classmethod
    @abstractmethod
    def from_context(cls, context: FeatureContext) -> Self | None:
        """Build the feature without labels, or return None if the config does not ask for it."""

    def fit_transform(self, texts: LabelledTokens) -> tuple[Self, Channels]:
        """Fit the feature on labelled texts, and return it with their training channels."""
        return self, self.transform(texts.tokens, cache=True)

    @abstractmethod
    def transform(self, tokens: TokenizedTexts, cache: bool) -> Channels:
        """Compute the channels of these texts. With `cache`, slow results are kept on disk."""

    @abstractmethod
    def save(self) -> SavedFeature: ...

    @classmethod
    @abstractmethod
    def load(cls, entry: dict[str, Any], read: FileReader) -> Self: ...

    def known_mask(self, unique_tokens: list[str]) -> np.ndarray | None:
        """Return which tokens it knows, or None if the vocabulary decides that."""
        return None

    def similarity(self, channels: Any) -> np.ndarray | None:
        """Return each text's similarity to the training texts, from 0 to 1, if it can tell."""
        return None


class PortableFeature(Feature):
    """A feature that works on word pieces, and so can be part of an export's one graph."""

    @abstractmethod
    def add_to_graph(self, export: ExportGraph) -> str:
        """Add `transform` as ONNX nodes, and return their (batch, time, width) output."""

    def similarity_in_graph(self, graph: Graph, channels: str) -> str | None:
        return None
