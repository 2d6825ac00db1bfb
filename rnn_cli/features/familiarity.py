"""How like its training texts a text is. A model's confidence rests on it."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnn_cli.features.featurizer import Featurizer, ModelInputs
from rnn_cli.text.pieces import CONTINUES, is_unknown
from rnn_cli.text.vocabulary import OOV_ID


class Familiarity(NamedTuple):
    """Each is (texts,)."""

    words: np.ndarray  # tokens that are more than punctuation
    known_words: np.ndarray
    similarity: Any  # to the nearest training text; 1 where no feature can tell

    @classmethod
    def joined(cls, parts: Sequence["Familiarity"]) -> "Familiarity":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def known_share(self) -> np.ndarray:
        return self.known_words / np.maximum(self.words, 1)


class WordFlags(NamedTuple):
    """For each entry of a lexicon."""

    is_word: np.ndarray
    is_known_word: np.ndarray


def measure_familiarity(featurizer: Featurizer, inputs: ModelInputs) -> Familiarity:
    entries = (inputs.whole if inputs.windows else inputs.tokens).entries

    def count(flags: np.ndarray) -> np.ndarray:
        return entries.count(flags[entries.values])

    similarity = np.ones(len(inputs.whole))
    for feature in featurizer.features:
        if (found := feature.similarity(inputs.channels[feature.key])) is not None:
            similarity = found
    flags = word_flags(featurizer, inputs.tokens.lexicon)
    words = count(flags.is_word) + inputs.dropped
    # Each filled cell counts as a known word, so a row needs no text.
    columns = sum(cells != "" for cells in inputs.whole.cells.values())
    if inputs.whole.cells:
        similarity = np.where(words > 0, similarity, 1)
    return Familiarity(words + columns, count(flags.is_known_word) + columns, similarity)


def word_flags(featurizer: Featurizer, lexicon: list[str]) -> WordFlags:
    is_word = np.array([len(t) != 1 or unicodedata.category(t)[0] not in "PZ" for t in lexicon])
    is_word[0] = False  # padding
    if featurizer.reads_running_text:  # where every token counts, and a written "<unk>" is known
        is_known = np.array([token in featurizer.vocabulary.ids for token in lexicon])
        return WordFlags(np.ones(len(lexicon), bool), is_known)
    for feature in featurizer.features:
        if (known := feature.knows(lexicon)) is not None:
            return WordFlags(is_word, is_word & known)
    vocabulary = featurizer.vocabulary
    known = vocabulary.look_up(lexicon) > (OOV_ID if vocabulary.has_oov else 0)
    if featurizer.settings.level == "piece":  # a word that has to be spelt out is a new one
        known &= np.array([not (is_unknown(t) or t.startswith(CONTINUES)) for t in lexicon])
    return WordFlags(is_word, is_word & known)
