"""Splits a text for a language model. Nothing is dropped, so that tokens give the text back.

At word level, one space before a word goes without saying. A token that lacks it, as the comma in
"yes, sir" does, is marked "##,". Any other space is a token, but for one at the edge of a line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import regex

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import AnySplitter, Featurizer
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.splitter import CHINESE, UNSPACED, WORD, segment
from rnn_cli.text.tokens import Tokens, collect
from rnn_cli.text.windows import Windows

START = "\n"  # every text is read as if a line had just ended
JOINED = "##"
SAMPLE_CHARACTERS = 200_000
MOST_ATTACHED_MARKS = 0.002  # of the words, in a text that is split already
LONGEST_MEAN_WORD = 10
SCORED_AT_ONCE = 768  # tokens
CONTEXT = 256  # that are read before them

_SPACE = r"\r?\n|[^\S\r\n]{2,}|[^\S ]"
_split_words = regex.compile(rf"{_SPACE}|\S+")
_words = regex.compile(rf"(?V1){_SPACE}|{WORD}|{CHINESE['words']}|{UNSPACED}|[^ ]")
_unspaced = regex.compile(rf"(?V1)[\p{{Han}}\u3000-\u303f\uff00-\uffef]|{UNSPACED}")


@dataclass(frozen=True)
class RunningSplitter:
    settings: TokenizerConfig
    by_spaces: bool = False  # for a text whose words and marks stand apart already

    @classmethod
    def suited_to(cls, settings: TokenizerConfig, texts: Sequence[str]) -> Self:
        step = sum(map(len, texts)) // SAMPLE_CHARACTERS + 1
        words = " ".join(texts[::step]).split() or [""]
        attached = sum(bool(regex.search(r"\p{L}[,;:!?，。！？]", word)) for word in words)
        are_short = sum(map(len, words)) < LONGEST_MEAN_WORD * len(words)
        return cls(settings, are_short and attached < MOST_ATTACHED_MARKS * len(words))

    def __call__(self, text: str) -> list[str]:
        return [token for token, _, _ in self.located(text)]

    def all(self, texts: Sequence[str]) -> Tokens:
        return _characters(texts) if self.settings.level == "char" else collect(map(self, texts))

    def located(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each token, with its start and its end."""
        if self.settings.level == "char":
            yield from ((character, at, at + 1) for at, character in enumerate(text))
            return
        done = 0
        for match in (_split_words if self.by_spaces else _words).finditer(text, concurrent=False):
            start = match.start()
            for word in [match[0]] if self.by_spaces else segment(match[0]):
                before = text[done - 1] if done else START
                has_space = start > done
                if self._space_before(word, before) and not has_space:
                    yield JOINED + word, start, start + len(word)
                else:
                    is_inside_line = not (word.isspace() or before.isspace())
                    if has_space and is_inside_line and not self._space_before(word, before):
                        yield " ", done, start
                    yield word, start, start + len(word)
                start += len(word)
                done = start

    def written(self, token: str, before: str) -> str:
        """A token as text, after that character."""
        if self.settings.level == "char":
            return token
        if token.startswith(JOINED) and not self.by_spaces:
            return token.removeprefix(JOINED)
        return f" {token}" if self._space_before(token, before) else token

    def _space_before(self, word: str, before: str) -> bool:
        if word.isspace() or before.isspace():
            return False
        if self.by_spaces or (word[0] + before).isascii():
            return True
        return not (_unspaced.match(word) or _unspaced.match(before))


def _characters(texts: Sequence[str]) -> Tokens:
    """In two bytes each, where they fit, so that a large text takes little memory."""
    lexicon = sorted(set().union(*texts))
    codes = np.array(list(map(ord, lexicon)), int)
    entry_of = np.zeros(codes.max(initial=0) + 1, np.uint16 if len(codes) < 2**16 else np.int32)
    entry_of[codes] = np.arange(1, len(codes) + 1)
    lengths = np.array(list(map(len, texts)), np.int64)
    entries = Ragged(np.empty(lengths.sum(), entry_of.dtype), lengths)
    for text, start in zip(texts, entries.starts.tolist(), strict=True):
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        entries.values[start : start + len(text)] = entry_of[points]
    return Tokens(["", *lexicon], entries)


class RunningFeaturizer(Featurizer):
    """It cuts nothing. A text to be scored is read in windows that look back."""

    split: RunningSplitter

    def lengths_read(self, tokens: Tokens) -> np.ndarray:
        return tokens.entries.lengths

    def ids_only(self, tokens: Tokens) -> ModelInputs:
        ids = self.vocabulary.look_up(tokens.lexicon)
        return ModelInputs(
            self.vocabulary, self.features, tokens, tokens, ids, np.zeros(len(tokens), int)
        )

    def transform(self, tokens: Tokens, cache: bool = False) -> ModelInputs:
        windows = _looking_back(tokens.entries)
        with_start = tokens + collect([[START]])  # which is then the last, and so at -1
        seen = Tokens(with_start.lexicon, windows.of(with_start.entries.values))
        ids = self.vocabulary.look_up(seen.lexicon)
        return replace(self.ids_only(tokens), tokens=seen, entry_ids=ids, windows=windows)

    def saved_splitter(self) -> dict[str, Any]:
        return {"running": {"by_spaces": self.split.by_spaces}}

    @staticmethod
    def load_splitter(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> AnySplitter:
        return RunningSplitter(settings, **document["running"])


def _looking_back(texts: Ragged) -> Windows:
    """Before a text's first position stands -1. No window depends on the text that follows it."""
    counts = np.maximum(-(-texts.lengths // SCORED_AT_ONCE), 1)
    owners = np.repeat(np.arange(len(counts)), counts)
    own_starts = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * SCORED_AT_ONCE
    starts = np.maximum(own_starts - CONTEXT, -1)
    sizes = np.minimum(own_starts + SCORED_AT_ONCE, texts.lengths[owners]) - starts
    in_text = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    positions = np.where(in_text < 0, -1, in_text + np.repeat(texts.starts[owners], sizes))
    return Windows(owners, Ragged(positions, sizes), in_text >= np.repeat(own_starts, sizes))
