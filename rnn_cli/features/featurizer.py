"""The whole way from texts to the network's input."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import numpy as np

from rnn_cli.config.plan import InputSizes
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.base import Feature, FeatureSetup, LabelledTokens
from rnn_cli.features.bigrams import Bigrams
from rnn_cli.features.columns import Columns
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.evidence import Evidence
from rnn_cli.features.letter_case import LetterCase
from rnn_cli.features.matching import Matching
from rnn_cli.features.model_inputs import ModelInputs, input_sizes
from rnn_cli.features.subwords import Subwords
from rnn_cli.features.tag_evidence import TagEvidence
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.pieces import PIECES_FILE, PieceSplitter, saved_definition
from rnn_cli.text.splitter import Patterns, Splitter
from rnn_cli.text.tokens import Tokens
from rnn_cli.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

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
SomeFeature = TypeVar("SomeFeature", bound=Feature)


class AnySplitter(Protocol):
    @property
    def settings(self) -> TokenizerConfig: ...

    def __call__(self, text: str) -> list[str]: ...

    def all(self, texts: Sequence[str]) -> Tokens: ...


@dataclass(frozen=True)
class Featurizer:
    """As it stands, for a model that reads each text at once, and cuts a long one."""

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
        return input_sizes(self.vocabulary, self.features)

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

    def tokens_of(self, inputs: Inputs) -> Tokens:
        return split_rows(self.split, inputs)

    def encode(self, inputs: Inputs, cache: bool = False) -> ModelInputs:
        return self.transform(self.tokens_of(inputs), cache)

    def lengths_read(self, tokens: Tokens) -> np.ndarray:
        if tokens.side_lengths is not None:
            return np.minimum(tokens.side_lengths, self.max_length).sum(axis=1)
        return np.minimum(tokens.entries.lengths, self.max_length)

    def transform(self, tokens: Tokens, cache: bool = False) -> ModelInputs:
        """With `cache`, these texts will come again, so slow work is worth keeping."""
        inputs = self.ids_only(tokens)
        for feature in self.features:
            inputs.channels[feature.key] = feature.transform(inputs.tokens, cache)
        return inputs

    def ids_only(self, tokens: Tokens) -> ModelInputs:
        """Drops the tokens that have no id, and cuts long texts."""
        ids = self.vocabulary.look_up(tokens.lexicon)
        seen = tokens
        if not ids[1:].all():
            seen = seen.shortened(lambda entries: entries.where((ids > 0)[entries.values]))
        dropped = tokens.entries.lengths - seen.entries.lengths
        seen = seen.shortened(lambda own: own.truncated(self.max_length, self.settings.truncating))
        return ModelInputs(self.vocabulary, self.features, seen, tokens, ids, dropped)

    def unread(self, inputs: Inputs) -> list[list[str]]:
        """For each row, the keys of the cells that tell the model nothing."""
        columns = self.find(Columns)
        found: list[list[str]] = [[] for _ in range(len(inputs))]
        for encoding in columns.encodings if columns else ():
            for own, cell in zip(found, inputs.columns[encoding.key], strict=True):
                if not encoding.can_use(cell):
                    own.append(encoding.key)
        return found

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        """How many the model would see of each."""
        return self.ids_only(self.split.all(texts)).lengths

    # As tokenizer.json, which also has constants that other programs need, and other files

    def save(self) -> tuple[dict[str, Any], Files]:
        document: dict[str, Any] = {
            "settings": self.settings.model_dump(mode="json"),
            **self.saved_splitter(),
            "max_length": self.max_length,
            "blank_id": self.vocabulary.blank_id,
            "vocabulary": self.vocabulary.ids,
            **dict.fromkeys(kind.key for kind in FEATURES),
        }
        files: dict[str, Any] = {}
        for feature in self.features:
            saved = feature.save()
            document[feature.key] = saved.entry
            files |= saved.files
        if isinstance(self.split, PieceSplitter):
            files[PIECES_FILE] = self.split.definition.encode()
        return document, files

    @classmethod
    def load(cls, document: dict[str, Any], settings: TokenizerConfig, read: FileReader) -> Self:
        features = [kind.load(own, read) for kind in FEATURES if (own := document.get(kind.key))]
        vocabulary = Vocabulary(settings, dict(document["vocabulary"]))
        return cls(cls.load_splitter(document, settings, read), vocabulary, tuple(features))

    def saved_splitter(self) -> dict[str, Any]:
        split = self.split
        return {"patterns": split.patterns._asdict() if isinstance(split, Splitter) else None}

    @staticmethod
    def load_splitter(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> AnySplitter:
        if settings.level == "piece":
            return PieceSplitter(settings, saved_definition(read))
        return Splitter(settings, Patterns(**document["patterns"]))


def split_rows(split: AnySplitter, inputs: Inputs) -> Tokens:
    if inputs.pairs is None:
        tokens = split.all(inputs.texts)
    else:
        tokens = split.all(list(chain.from_iterable(zip(inputs.texts, inputs.pairs, strict=True))))
        tokens = tokens.with_sides(tokens.entries)
    return replace(tokens, cells=inputs.side_columns)
