"""A language model's tokenizer. Nothing is dropped, so that tokens give the text back.

At word level, one space before a word goes without saying. A token that lacks it, as the comma in
"yes, sir" does, is marked "##,". Any other space is a token, but for one at the edge of a line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import regex

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.features.featurizer import Featurizer, TokenizerProtocol
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.system.storage import FileReader
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokenizer import CHINESE, UNSPACED, WORD, segment
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists
from rnn_cli.text.windows import Windows

START = "\n"  # every text is read as if a line had just ended
JOINED = "##"
SAMPLE_CHARACTERS = 200_000
MAX_ATTACHED_MARKS = 0.002  # of the words, in a text that is split already
MAX_MEAN_WORD_LENGTH = 10
SCORED_TOKENS_PER_WINDOW = 768  # tokens
CONTEXT = 256  # that are read before them

_SPACE = r"\r?\n|[^\S\r\n]{2,}|[^\S ]"
_split_words = regex.compile(rf"{_SPACE}|\S+")
_words = regex.compile(rf"(?V1){_SPACE}|{WORD}|{CHINESE['words']}|{UNSPACED}|[^ ]")
_unspaced = regex.compile(rf"(?V1)[\p{{Han}}\u3000-\u303f\uff00-\uffef]|{UNSPACED}")


@dataclass(frozen=True)
class LMTokenizer:
    settings: TokenizerConfig
    by_spaces: bool = False  # for a text whose words and marks stand apart already

    @classmethod
    def fit(cls, settings: TokenizerConfig, texts: Sequence[str]) -> Self:
        step = sum(map(len, texts)) // SAMPLE_CHARACTERS + 1
        words = " ".join(texts[::step]).split() or [""]
        attached = sum(bool(regex.search(r"\p{L}[,;:!?，。！？]", word)) for word in words)
        are_short = sum(map(len, words)) < MAX_MEAN_WORD_LENGTH * len(words)
        return cls(settings, are_short and attached < MAX_ATTACHED_MARKS * len(words))

    def __call__(self, text: str) -> list[str]:
        return [token for token, _, _ in self.tokenize_with_offsets(text)]

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        return (
            _tokenize_characters(texts)
            if self.settings.level == "char"
            else from_token_lists(map(self, texts))
        )

    def tokenize_with_offsets(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Yield each token with its start and its end."""
        if self.settings.level == "char":
            yield from ((character, index, index + 1) for index, character in enumerate(text))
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

    def detokenize(self, token: str, before: str) -> str:
        """Return a token as text, with any space that it needs after the character `before`."""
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


def _tokenize_characters(texts: Sequence[str]) -> TokenizedTexts:
    """Tokenize by character, in two bytes each where they fit, to save memory."""
    unique_tokens = sorted(set().union(*texts))
    codes = np.array(list(map(ord, unique_tokens)), int)
    index_of = np.zeros(codes.max(initial=0) + 1, np.uint16 if len(codes) < 2**16 else np.int32)
    index_of[codes] = np.arange(1, len(codes) + 1)
    lengths = np.array(list(map(len, texts)), np.int64)
    token_indices = Ragged(np.empty(lengths.sum(), index_of.dtype), lengths)
    for text, start in zip(texts, token_indices.starts.tolist(), strict=True):
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        token_indices.values[start : start + len(text)] = index_of[points]
    return TokenizedTexts(["", *unique_tokens], token_indices)


class LMFeaturizer(Featurizer):
    """A featurizer that truncates nothing, and scores a text in windows with left context."""

    tokenizer: LMTokenizer

    def truncated_lengths(self, tokens: TokenizedTexts) -> np.ndarray:
        return tokens.token_indices.lengths

    def to_ids(self, tokens: TokenizedTexts) -> ModelInputs:
        ids = self.vocabulary.lookup(tokens.unique_tokens)
        return ModelInputs(
            self.vocabulary, self.features, tokens, tokens, ids, np.zeros(len(tokens), int)
        )

    def transform(self, tokens: TokenizedTexts, cache: bool = False) -> ModelInputs:
        windows = _windows_with_context(tokens.token_indices)
        with_start = tokens + from_token_lists([[START]])  # which is then the last, and so at -1
        seen = TokenizedTexts(
            with_start.unique_tokens, windows.gather(with_start.token_indices.values)
        )
        ids = self.vocabulary.lookup(seen.unique_tokens)
        return replace(self.to_ids(tokens), tokens=seen, unique_token_ids=ids, windows=windows)

    def tokenizer_config(self) -> dict[str, Any]:
        return {"running": {"by_spaces": self.tokenizer.by_spaces}}

    @staticmethod
    def load_tokenizer(
        document: dict[str, Any], settings: TokenizerConfig, read: FileReader
    ) -> TokenizerProtocol:
        return LMTokenizer(settings, **document["running"])


def _windows_with_context(texts: Ragged) -> Windows:
    """Cut texts into windows that each start with some context. Position -1 is the start token."""
    counts = np.maximum(-(-texts.lengths // SCORED_TOKENS_PER_WINDOW), 1)
    row_ids = np.repeat(np.arange(len(counts)), counts)
    output_starts = (
        np.arange(len(row_ids)) - (np.cumsum(counts) - counts)[row_ids]
    ) * SCORED_TOKENS_PER_WINDOW
    starts = np.maximum(output_starts - CONTEXT, -1)
    sizes = np.minimum(output_starts + SCORED_TOKENS_PER_WINDOW, texts.lengths[row_ids]) - starts
    in_text = np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    positions = np.where(in_text < 0, -1, in_text + np.repeat(texts.starts[row_ids], sizes))
    return Windows(row_ids, Ragged(positions, sizes), in_text >= np.repeat(output_starts, sizes))
