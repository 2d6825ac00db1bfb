"""Turns texts into the network's input: tokenizer, vocabulary and features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import numpy as np

from rnn_cli.config.model_spec import InputSizes
from rnn_cli.data.inputs import Inputs
from rnn_cli.features.base import Feature, FeatureContext, LabelledTokens
from rnn_cli.features.bigrams import Bigrams
from rnn_cli.features.columns import TabularFeatures
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.letter_case import LetterCase
from rnn_cli.features.matching import PairOverlap
from rnn_cli.features.model_inputs import ModelInputs, input_sizes
from rnn_cli.features.subwords import Subwords
from rnn_cli.features.tag_target_encoding import TagTargetEncoder
from rnn_cli.features.target_encoding import NgramTargetEncoder
from rnn_cli.system.storage import FileReader, Files
from rnn_cli.text.pieces import PIECES_FILE, PieceTokenizer, load_definition
from rnn_cli.text.tokenizer import Patterns, RegexTokenizer
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

# In the order of their channels: ids first, since the embedding layer looks those up.
FEATURES: tuple[type[Feature], ...] = (
    Subwords,
    Bigrams,
    LetterCase,
    NgramTargetEncoder,
    TagTargetEncoder,
    PairOverlap,
    TabularFeatures,
    EncoderVectors,
)
MAX_TOKENS = 100_000  # of one text, where `max_length` is null
SomeFeature = TypeVar("SomeFeature", bound=Feature)


class TokenizerProtocol(Protocol):
    @property
    def settings(self) -> TokenizerConfig: ...

    def __call__(self, text: str) -> list[str]: ...

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts: ...


@dataclass(frozen=True)
class Featurizer:
    """The default featurizer, for a model that reads each text at once and truncates a long one."""

    tokenizer: TokenizerProtocol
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

    def get_feature(self, kind: type[SomeFeature]) -> SomeFeature | None:
        return next((feature for feature in self.features if isinstance(feature, kind)), None)

    def with_features(self, kinds: Sequence[type[Feature]], context: FeatureContext) -> Featurizer:
        featurizer = self
        for kind in kinds:
            if feature := kind.from_context(replace(context, table_rows=featurizer.sizes.subwords)):
                featurizer = replace(featurizer, features=(*featurizer.features, feature))
        return featurizer

    def fit_transform(self, texts: LabelledTokens) -> tuple[Featurizer, ModelInputs]:
        """Fit the features on labelled texts, and return the featurizer and the training inputs."""
        inputs = self.to_ids(texts.tokens)
        encoded_labels = (
            inputs.windows.gather(texts.encoded_labels).values
            if inputs.windows
            else texts.encoded_labels
        )
        row_ids = inputs.row_ids
        labelled = LabelledTokens(
            inputs.tokens,
            encoded_labels,
            texts.is_supervised[row_ids],
            texts.folds[row_ids],
            texts.targets,
        )
        features = []
        for feature in self.features:
            fitted, channels = feature.fit_transform(labelled)
            features.append(fitted)
            inputs.channels[feature.key] = channels
        return replace(self, features=tuple(features)), inputs

    def tokenize(self, inputs: Inputs) -> TokenizedTexts:
        return tokenize_inputs(self.tokenizer, inputs)

    def encode(self, inputs: Inputs, cache: bool = False) -> ModelInputs:
        return self.transform(self.tokenize(inputs), cache)

    def truncated_lengths(self, tokens: TokenizedTexts) -> np.ndarray:
        if tokens.pair_lengths is not None:
            return np.minimum(tokens.pair_lengths, self.max_length).sum(axis=1)
        return np.minimum(tokens.token_indices.lengths, self.max_length)

    def transform(self, tokens: TokenizedTexts, cache: bool = False) -> ModelInputs:
        """Look up ids and compute features. With `cache`, slow results are kept on disk."""
        inputs = self.to_ids(tokens)
        for feature in self.features:
            inputs.channels[feature.key] = feature.transform(inputs.tokens, cache)
        return inputs

    def to_ids(self, tokens: TokenizedTexts) -> ModelInputs:
        """Look up ids without computing features. This drops tokens with no id, and truncates."""
        ids = self.vocabulary.lookup(tokens.unique_tokens)
        kept = tokens
        if not ids[1:].all():
            kept = kept.filter_positions(
                lambda token_indices: token_indices.where((ids > 0)[token_indices.values])
            )
        dropped = tokens.token_indices.lengths - kept.token_indices.lengths
        kept = kept.filter_positions(
            lambda sequences: sequences.truncated(self.max_length, self.settings.truncating)
        )
        return ModelInputs(self.vocabulary, self.features, kept, tokens, ids, dropped)

    def unusable_cells(self, inputs: Inputs) -> list[list[str]]:
        """Return, for each row, the keys of the cells that tell the model nothing."""
        columns = self.get_feature(TabularFeatures)
        keys_by_row: list[list[str]] = [[] for _ in range(len(inputs))]
        for encoding in columns.encodings if columns else ():
            for keys, cell in zip(keys_by_row, inputs.columns[encoding.key], strict=True):
                if not encoding.can_use(cell):
                    keys.append(encoding.key)
        return keys_by_row

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        """Return how many tokens the model would see of each text."""
        return self.to_ids(self.tokenizer.tokenize_batch(texts)).lengths

    # As tokenizer.json, which also has constants that other programs need, and other files

    @property
    def file_names(self) -> list[str]:
        """The files that `save` writes beside tokenizer.json."""
        names = [name for feature in self.features for name in feature.file_names]
        return [*names, PIECES_FILE] if isinstance(self.tokenizer, PieceTokenizer) else names

    def save(self) -> tuple[dict[str, Any], Files]:
        """Return the content of tokenizer.json, and the features' other files."""
        document: dict[str, Any] = {
            "settings": self.settings.model_dump(mode="json"),
            **self.tokenizer_config(),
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
        if isinstance(self.tokenizer, PieceTokenizer):
            files[PIECES_FILE] = self.tokenizer.definition.encode()
        return document, files

    @classmethod
    def load(cls, document: dict[str, Any], settings: TokenizerConfig, read: FileReader) -> Self:
        features = [
            kind.load(entry, read) for kind in FEATURES if (entry := document.get(kind.key))
        ]
        vocabulary = Vocabulary(settings, dict(document["vocabulary"]))
        return cls(cls.load_tokenizer(document, settings, read), vocabulary, tuple(features))

    def tokenizer_config(self) -> dict[str, Any]:
        tokenizer = self.tokenizer
        return {
            "patterns": tokenizer.patterns._asdict()
            if isinstance(tokenizer, RegexTokenizer)
            else None
        }

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> TokenizerProtocol:
        if settings.level == "piece":
            return PieceTokenizer(settings, load_definition(read))
        return RegexTokenizer(settings, Patterns(**document["patterns"]))


def tokenize_inputs(tokenizer: TokenizerProtocol, inputs: Inputs) -> TokenizedTexts:
    """Tokenize each row's text or pair of texts, and attach its tabular columns."""
    if inputs.pairs is None:
        tokens = tokenizer.tokenize_batch(inputs.texts)
    else:
        tokens = tokenizer.tokenize_batch(
            list(chain.from_iterable(zip(inputs.texts, inputs.pairs, strict=True)))
        )
        tokens = tokens.with_sides(tokens.token_indices)
    return replace(tokens, cells=inputs.tabular_columns)
