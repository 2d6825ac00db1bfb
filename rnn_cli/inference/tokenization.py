"""Each step between texts and a model's input, as plain lists, for `rnn tokenize`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rnn_cli.config.schema import Config, Side
from rnn_cli.encoders.choice import encoder_files
from rnn_cli.encoders.tokenizer import tokenizer_of
from rnn_cli.errors import RnnError
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.tasks import task_factory
from rnn_cli.text.pieces import HFTokenizer
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import Vocabulary

MAX_NUMBERS = 50_000_000


@dataclass(frozen=True)
class TokenizationSteps:
    featurizer: Featurizer
    tokenized: TokenizedTexts
    padding: Side

    @property
    def _whole_texts(self) -> Featurizer:
        """The featurizer without windows, which would each be shown as a text."""
        if not self.tokenized.alignment:
            return self.featurizer
        settings = self.featurizer.settings.model_copy(update={"max_length": None})
        return replace(
            self.featurizer, vocabulary=replace(self.featurizer.vocabulary, settings=settings)
        )

    @cached_property
    def _encoded(self) -> ModelInputs:
        return self._whole_texts.to_ids(self.tokenized)

    @property
    def _rows(self) -> np.ndarray:
        return np.arange(len(self._encoded.lengths))

    @property
    def _longest(self) -> int:
        return int(self._encoded.lengths.max(initial=0))

    def tokens(self) -> list[list[str]]:
        """Return every token, before unknown ones are dropped and long texts are truncated."""
        return self.tokenized.tolist()

    def ids(self) -> list[list[int]]:
        return self._encoded.ids.tolist()

    def vocabulary(self) -> dict[str, int]:
        """Return the vocabulary, or under hashing the ids of these texts' tokens."""
        unique_tokens = self.tokenized.unique_tokens
        vocabulary = self.featurizer.vocabulary
        if vocabulary.settings.index == "frequency":
            return vocabulary.ids
        return dict(
            zip(unique_tokens[1:], vocabulary.lookup(unique_tokens)[1:].tolist(), strict=True)
        )

    def padded(self) -> np.ndarray:
        self._check_size(self._longest)
        return self._encoded.ids.padded(self._rows, self.padding)

    def one_hot(self) -> np.ndarray:
        """Return (texts, longest, ids). Padding is the vector with its 1 at index 0."""
        self._check_size(self._longest, self.featurizer.vocabulary.size)
        return (self.padded()[..., None] == np.arange(self.featurizer.vocabulary.size)).view(
            np.int8
        )

    def matrix(self) -> np.ndarray:
        """Return the binary bag of words, as (texts, ids)."""
        self._check_size(self.featurizer.vocabulary.size)
        matrix = np.zeros((len(self._rows), self.featurizer.vocabulary.size), np.int8)
        matrix[self._encoded.ids.row_ids, self._encoded.ids.values] = 1
        return matrix

    def embedding(self, size: int, embed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return (texts, longest, size) vectors. `embed` takes a batch of the model's input."""
        self._check_size(self._longest, size)
        if not self._longest:
            return np.zeros((len(self._rows), 0, size))
        return embed(self._whole_texts.transform(self.tokenized).padded(self._rows, self.padding))

    def _check_size(self, *axes: int) -> None:
        shape = (len(self._rows), *axes)
        if np.prod(shape, dtype=float) > MAX_NUMBERS:
            raise RnnError(
                f"This output would have the shape {shape}, over the limit of {MAX_NUMBERS:,} "
                "numbers. Use fewer lines, or lower tokenizer.num_words or tokenizer.max_length."
            )


def steps_without_a_run(config: Config, texts: list[str], padding: Side) -> TokenizationSteps:
    """Tokenize texts with a vocabulary that is fitted on those very texts."""
    factory = task_factory(config)
    factory.check(config)
    hf_tokenizer = None
    if config.features.encoder and factory.reads_pieces:  # its weights need not be fetched for this
        files = encoder_files(config.features.encoder, texts, factory.encoders(None))
        hf_tokenizer = HFTokenizer.from_document(tokenizer_of(files))
    tokenizer = factory.build_tokenizer(config, texts, hf_tokenizer)
    tokens = tokenizer.tokenize_batch(texts)
    vocabulary = Vocabulary.fit(tokenizer.settings, tokens.counts(), even_cut=False)
    return TokenizationSteps(
        factory.task_types[0].featurizer_type(tokenizer, vocabulary), tokens, padding
    )
