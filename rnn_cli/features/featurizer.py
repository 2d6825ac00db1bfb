"""The whole way from texts to the network's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from rnn_cli.config.plan import InputSizes
from rnn_cli.data.inputs import PAIR, TEXT, Inputs
from rnn_cli.encoders.alignment import AlignedVectors
from rnn_cli.errors import RnnError, listing
from rnn_cli.features.base import ByRow, Channels, Feature, FeatureSetup, LabelledTokens
from rnn_cli.features.bigrams import Bigrams
from rnn_cli.features.columns import Columns
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.evidence import Evidence
from rnn_cli.features.letter_case import LetterCase
from rnn_cli.features.matching import Matching
from rnn_cli.features.subwords import Subwords
from rnn_cli.features.tag_evidence import TagEvidence
from rnn_cli.text.locating import LocatingSplitter
from rnn_cli.text.pieces import PieceSplitter
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.running import START, RunningSplitter
from rnn_cli.text.splitter import Splitter
from rnn_cli.text.tokens import Tokens, collect
from rnn_cli.text.vocabulary import Vocabulary
from rnn_cli.text.windows import Windows

if TYPE_CHECKING:
    from rnn_cli.config.schema import Side, TokenizerConfig

# In the order of their channels: ids first, since the embedding layer looks those up.
FEATURES: tuple[type[Feature], ...] = (
    Subwords,
    Bigrams,
    LetterCase,
    Evidence,
    TagEvidence,
    Matching,
    Columns,
    EncoderVectors,
)
MAX_TOKENS = 100_000  # of one text, where `max_length` is null
# A language model scores so many tokens at once, after so many of those before them.
SCORED_AT_ONCE = 768
CONTEXT = 256
AnySplitter = Splitter | PieceSplitter | LocatingSplitter | RunningSplitter
SomeFeature = TypeVar("SomeFeature", bound=Feature)


@dataclass(frozen=True)
class ModelInputs:
    """Texts, ready to be cut into batches."""

    tokens: Tokens  # those that the model sees
    whole: Tokens  # of the texts as they were split
    entry_ids: np.ndarray  # (lexicon,)
    blank_id: int
    dropped: np.ndarray  # (texts,): unknown tokens, where they have no id
    windows: Windows | None = None  # if the rows are those, and not the texts themselves
    channels: dict[str, Channels] = field(default_factory=dict)  # by each feature's key

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def lengths(self) -> np.ndarray:
        return self.tokens.entries.lengths

    @property
    def ids(self) -> Ragged:
        return Ragged(self.entry_ids[self.tokens.entries.values], self.lengths)

    @property
    def offsets(self) -> Ragged | None:
        return self.whole.offsets if self.whole.located else None

    @property
    def owners(self) -> np.ndarray:
        """The text of each row."""
        return self.windows.owners if self.windows else np.arange(len(self))

    def gathered(
        self, batches: Sequence[np.ndarray], outputs: Sequence[np.ndarray], width: int
    ) -> np.ndarray:
        """A network's outputs for these batches of rows, in the texts' order.

        That is (texts, width), or for a tagger (the texts' positions, width).
        """
        if self.windows is None:
            by_text = np.zeros((len(self), width), np.float32)
            for rows, output in zip(batches, outputs, strict=True):
                by_text[rows] = output
            return by_text
        by_position = np.zeros((self.lengths.sum(), width), np.float32)
        for rows, output in zip(batches, outputs, strict=True):
            steps = np.arange(output.shape[1])
            is_token = steps < self.lengths[rows, None]
            by_position[(self.tokens.entries.starts[rows, None] + steps)[is_token]] = output[
                is_token
            ]
        return by_position[self.windows.is_own]

    @property
    def row_values(self) -> np.ndarray:
        """(rows, channels): those that are the same all along a row."""
        kinds = (ByRow, AlignedVectors)
        return np.hstack(
            [each.values for each in self.channels.values() if isinstance(each, kinds)]
        )

    def batch(self, rows: np.ndarray) -> np.ndarray:
        """The network's input: padded on the right, with one token for an empty text."""
        batch = self.padded(rows, "post", at_least=1)
        ids = batch if batch.ndim == 2 else batch[..., 0]
        ids[self.lengths[rows] == 0, 0] = self.blank_id
        return batch

    def padded(self, rows: np.ndarray, side: Side, at_least: int = 0) -> np.ndarray:
        """int32 (batch, time), or with features float32 (batch, time, [id, their channels])."""
        ids = self.entry_ids.take(self.tokens.entries.padded(rows, side, at_least))
        if not self.channels:
            return ids
        extras = [channels.padded(rows, side, at_least) for channels in self.channels.values()]
        # float32 holds every id exactly: `num_words` stops well short of 2**24.
        return np.concatenate([ids[..., None], *extras], 2, dtype=np.float32)


@dataclass(frozen=True)
class Featurizer:
    split: AnySplitter
    vocabulary: Vocabulary
    features: tuple[Feature, ...] = ()

    @property
    def settings(self) -> TokenizerConfig:
        return self.vocabulary.settings

    @property
    def max_length(self) -> int:
        return self.settings.max_length or MAX_TOKENS

    @cached_property
    def sizes(self) -> InputSizes:
        row_channels: list[int] = []
        start = 1
        for feature in self.features:
            row_channels += range(start, start + feature.row_width)
            start += feature.width
        return InputSizes(
            words=self.vocabulary.table_rows,
            subwords=max((feature.table_rows for feature in self.features), default=0),
            subword_slots=sum(feature.width for feature in self.features if feature.table_rows),
            numbers=sum(feature.width for feature in self.features if not feature.table_rows),
            row_channels=tuple(row_channels),
        )

    @property
    def reads_running_text(self) -> bool:
        return isinstance(self.split, RunningSplitter)

    def find(self, kind: type[SomeFeature]) -> SomeFeature | None:
        return next((feature for feature in self.features if isinstance(feature, kind)), None)

    def with_features(self, kinds: Sequence[type[Feature]], setup: FeatureSetup) -> Featurizer:
        featurizer = self
        for kind in kinds:
            if feature := kind.fit(replace(setup, table_rows=featurizer.sizes.subwords)):
                featurizer = replace(featurizer, features=(*featurizer.features, feature))
        return featurizer

    def learn(self, texts: LabelledTokens) -> tuple[Featurizer, ModelInputs]:
        """The featurizer once it has seen the labels, and these texts as inputs to train on."""
        inputs = self.ids_only(texts.tokens)
        tallies = inputs.windows.of(texts.tallies).values if inputs.windows else texts.tallies
        owners = inputs.owners
        seen = LabelledTokens(
            inputs.tokens, tallies, texts.is_true[owners], texts.folds[owners], texts.targets
        )
        features = []
        for feature in self.features:
            learnt, channels = feature.learn(seen)
            features.append(learnt)
            inputs.channels[feature.key] = channels
        return replace(self, features=tuple(features)), inputs

    @property
    def input_names(self) -> list[str]:
        """What a row must have."""
        names = [TEXT, PAIR] if self.find(Matching) else [TEXT]
        columns = self.find(Columns)
        return names + columns.names if columns else names

    def tokens_of(self, inputs: Inputs) -> Tokens:
        if missing := [name for name in self.input_names if name not in inputs.columns]:
            raise RnnError(f"A row lacks {listing(missing)}, which the model reads.")
        return split_rows(self.split, Inputs({n: inputs.columns[n] for n in self.input_names}))

    def encode(self, inputs: Inputs, cache: bool = False) -> ModelInputs:
        return self.transform(self.tokens_of(inputs), cache)

    def lengths_read(self, tokens: Tokens) -> np.ndarray:
        """Located tokens and running text are all read, in windows. Any other long text is cut."""
        lengths = tokens.entries.lengths
        if tokens.side_lengths is not None:
            return np.minimum(tokens.side_lengths, self.max_length).sum(axis=1)
        return (
            lengths
            if tokens.located or self.reads_running_text
            else np.minimum(lengths, self.max_length)
        )

    def transform(self, tokens: Tokens, cache: bool = False) -> ModelInputs:
        """With `cache`, these texts will come again, so slow work is worth keeping."""
        if self.reads_running_text:
            return self._in_windows_looking_back(tokens)
        inputs = self.ids_only(tokens)
        for feature in self.features:
            inputs.channels[feature.key] = feature.transform(inputs.tokens, cache)
        return inputs

    def ids_only(self, tokens: Tokens) -> ModelInputs:
        """Drops the tokens that have no id, and cuts long texts. A tagger gets windows instead."""
        ids = self.vocabulary.look_up(tokens.lexicon)
        if tokens.located:
            windows = Windows.by_sentence(tokens.offsets, self.max_length)
            seen = tokens.rearranged(lambda ragged: windows.of(ragged.values))
            return ModelInputs(
                seen, tokens, ids, self.vocabulary.blank_id, np.zeros(len(tokens), int), windows
            )
        if self.reads_running_text:
            return ModelInputs(
                tokens, tokens, ids, self.vocabulary.blank_id, np.zeros(len(tokens), int)
            )
        seen = tokens
        if not ids[1:].all():
            seen = seen.shortened(lambda entries: entries.where((ids > 0)[entries.values]))
        dropped = tokens.entries.lengths - seen.entries.lengths
        seen = seen.shortened(lambda own: own.truncated(self.max_length, self.settings.truncating))
        return ModelInputs(seen, tokens, ids, self.vocabulary.blank_id, dropped)

    def _in_windows_looking_back(self, tokens: Tokens) -> ModelInputs:
        windows = Windows.looking_back(tokens.entries, SCORED_AT_ONCE, CONTEXT)
        with_start = tokens + collect([[START]])  # which is then the last, and so at -1
        seen = Tokens(with_start.lexicon, windows.of(with_start.entries.values))
        return replace(
            self.ids_only(seen), whole=tokens, dropped=np.zeros(len(tokens), int), windows=windows
        )

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        """How many the model would see of each."""
        return self.ids_only(self.split.all(texts)).lengths


def split_rows(split: AnySplitter, inputs: Inputs) -> Tokens:
    if inputs.pairs is None:
        tokens = split.all(inputs.texts)
    else:
        tokens = split.all(list(chain.from_iterable(zip(inputs.texts, inputs.pairs, strict=True))))
        tokens = tokens.with_sides(tokens.entries)
    cells = {name: np.array(own, object) for name, own in inputs.side_columns.items()}
    return replace(tokens, cells=cells)
