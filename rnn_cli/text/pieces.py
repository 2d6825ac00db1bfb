"""Word pieces, by a tokenizer in Hugging Face's format: an encoder's, or one made for the texts."""

from __future__ import annotations

import html
import json
import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from rnn_cli.errors import RnnError, needs_extra
from rnn_cli.system.storage import FileReader
from rnn_cli.system.threads import thread_count
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokenizer import HTML_TAG, RegexTokenizer
from rnn_cli.text.tokens import TokenizedTexts

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

UNKNOWN = "[UNK]"
CONTINUES = "##"
ENDINGS = 300
MAX_ENDING_LENGTH = 4
TEXTS_PER_CHUNK = 5_000
PIECES_PER_WORD = 6
BARE_SPACES = ("▁", "Ġ")  # pieces that only say that a word begins
PIECES_FILE = "pieces.json"
# A tokenizer's file can only replace one string with another, so these are the entities that are
# resolved, by name and by number. The ampersand comes last, or "&amp;lt;" would be resolved twice.
ENTITIES = (
    *("lt", "gt", "quot", "apos", "nbsp", "lsquo", "rsquo", "ldquo", "rdquo", "ndash", "mdash"),
    *("hellip", "eacute", "pound", "euro", "copy", "amp"),
)


def _replace_step(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _entity_step(entity: str) -> dict[str, Any]:
    character = html.unescape(f"&{entity};")
    number = ord(character)
    pattern = f"&(?:{entity}|#0*{number}|#[xX]0*(?:{number:x}|{number:X}));"
    return _replace_step(pattern, " " if character.isspace() else character)


HTML_STEPS = [_replace_step(HTML_TAG, " "), *map(_entity_step, ENTITIES)]
_han = regex.compile(r"\p{Han}")


class HFTokenizer:
    """Wraps a Hugging Face tokenizer.json that neither pads, truncates nor adds special tokens."""

    def __init__(self, definition: str) -> None:
        self.definition = definition

    @staticmethod
    def from_document(document: dict[str, Any], strip_html: bool = False) -> HFTokenizer:
        """Build one from any tokenizer.json, without padding, truncation or special tokens."""
        document = {"decoder": None, "added_tokens": []} | document  # JavaScript's port needs both
        document |= dict.fromkeys(("padding", "truncation", "post_processor"))
        document["normalizer"] = _with_html_steps(document.get("normalizer"), strip_html)
        return HFTokenizer(json.dumps(document, ensure_ascii=False))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "backend_tokenizer"}

    @cached_property
    def backend_tokenizer(self) -> Any:
        return _compile_cached(self.definition)

    def __call__(self, text: str) -> list[str]:
        return self.tokenize_batch([text]).tolist()[0]

    def tokenize_batch(self, texts: Sequence[str]) -> TokenizedTexts:
        """Split each text into word pieces."""
        parts = [np.zeros(0, np.int32)]
        lengths = list[int]()
        for start in range(0, len(texts), TEXTS_PER_CHUNK):
            # The tokenizer takes only valid Unicode, and JSON can carry a lone surrogate.
            valid = [t.encode(errors="ignore").decode() for t in texts[start:][:TEXTS_PER_CHUNK]]
            ids = [encoding.ids for encoding in self.backend_tokenizer.encode_batch_fast(valid)]
            parts.append(np.fromiter(chain.from_iterable(ids), np.int32))
            lengths += map(len, ids)
        distinct, token_indices = np.unique(np.concatenate(parts), return_inverse=True)
        unique_tokens = ["", *map(self.backend_tokenizer.id_to_token, distinct.tolist())]
        return TokenizedTexts(
            unique_tokens, Ragged(token_indices.astype(np.int32) + 1, np.array(lengths, np.int64))
        )

    def encode_words(self, words: Sequence[str]) -> Ragged:
        """Return each word's first few piece ids, as if it followed a space.

        A Chinese character has its own piece where there is one, since no space stands before that.
        """
        word_ids = []
        encodings = self.backend_tokenizer.encode_batch_fast([f" {word}" for word in words])
        for word, encoding in zip(words, encodings, strict=True):
            character_id = (
                self.backend_tokenizer.token_to_id(word) if _han.fullmatch(word) else None
            )
            ids = [
                n for n in encoding.ids if self.backend_tokenizer.id_to_token(n) not in BARE_SPACES
            ]
            word_ids.append(
                [character_id]
                if character_id is not None
                else (ids or [self.unknown_id])[:PIECES_PER_WORD]
            )
        return Ragged(
            np.fromiter(chain.from_iterable(word_ids), np.int64), np.array([*map(len, word_ids)])
        )

    @cached_property
    def unknown_id(self) -> int:
        return (
            self.backend_tokenizer.token_to_id(UNKNOWN)
            or self.backend_tokenizer.token_to_id("<unk>")
            or 0
        )

    def token_ids(self, tokens: TokenizedTexts) -> Ragged:
        """Return the Hugging Face tokenizer's id for each token."""
        ids = np.array(
            [self.backend_tokenizer.token_to_id(piece) or 0 for piece in tokens.unique_tokens]
        )
        return Ragged(ids[tokens.token_indices.values], tokens.token_indices.lengths)


class PieceTokenizer(HFTokenizer):
    def __init__(self, settings: TokenizerConfig, definition: str) -> None:
        super().__init__(definition)
        self.settings = settings

    @classmethod
    def from_hf_tokenizer(cls, settings: TokenizerConfig, pieces: HFTokenizer) -> PieceTokenizer:
        definition = HFTokenizer.from_document(
            json.loads(pieces.definition), settings.strip_html
        ).definition
        return cls(settings.model_copy(update={"level": "piece"}), definition)

    @classmethod
    def fit(cls, settings: TokenizerConfig, texts: Sequence[str]) -> PieceTokenizer:
        """Fit a WordPiece vocabulary of the common words, common endings and every character."""
        rules = {"level": "word", "chinese": "characters", "punctuation": "keep"}
        words: Counter[str] = Counter()
        for word, count in (
            RegexTokenizer(settings.model_copy(update=rules)).tokenize_batch(texts).counts().items()
        ):
            words.update(dict.fromkeys(filter(None, word.split("'")), count))
        min_count = settings.resolve_min_count(words.total())
        common = [word for word, count in words.most_common() if count >= min_count]
        endings = Counter(
            word[-size:]
            for word in words
            for size in range(2, min(MAX_ENDING_LENGTH + 1, len(word) - 2))
        )
        letters = sorted({"'", *chain.from_iterable(words)})
        inner = [letter for letter in letters if not regex.match(r"[\p{Han}\p{P}]", letter)]
        parts = [*inner, *(ending for ending, _ in endings.most_common(ENDINGS))]
        pieces = [UNKNOWN, *letters, *(CONTINUES + part for part in parts)]
        pieces = list(dict.fromkeys([*pieces, *common[: settings.num_words]]))
        # Each step is one that the JavaScript port of the library has too.
        bert = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
        bert |= {"strip_accents": False, "lowercase": settings.lowercase}
        normalizer = {"type": "Sequence", "normalizers": [{"type": "NFKC"}, bert]}
        return cls.from_hf_tokenizer(
            settings, HFTokenizer.from_document(word_piece_document(pieces, normalizer))
        )


def _with_html_steps(normalizer: dict[str, Any] | None, strip_html: bool) -> dict[str, Any] | None:
    """Add or remove a normalizer's steps for stripping HTML."""
    other_steps = [normalizer] if normalizer else []
    if normalizer and normalizer["type"] == "Sequence":
        other_steps = [step for step in normalizer["normalizers"] if step not in HTML_STEPS]
    steps = [*HTML_STEPS, *other_steps] if strip_html else other_steps
    return {"type": "Sequence", "normalizers": steps} if steps else None


def load_definition(read: FileReader) -> str:
    return read(PIECES_FILE, lambda path: path.read_text("utf-8"))


def is_unknown(piece: str) -> bool:
    return piece in (UNKNOWN, "<unk>")


def compile_tokenizer(definition: str) -> Any:
    """Load a tokenizer.json with the `tokenizers` library."""
    with needs_extra("huggingface"):
        from tokenizers import Tokenizer
    if "RNN_THREADS" in os.environ:  # its pool of threads reads this when it starts
        os.environ["RAYON_NUM_THREADS"] = str(thread_count())

    try:
        return Tokenizer.from_str(definition)
    except Exception as error:  # the library raises nothing narrower
        raise RnnError(f"Cannot read the model's tokenizer: {error}") from error


# An encoder and a tokenizer often have the same one, and a large one takes a second.
_compile_cached = lru_cache(maxsize=1)(compile_tokenizer)


def word_piece_document(pieces: list[str], normalizer: dict[str, Any]) -> dict[str, Any]:
    """Return the tokenizer.json of a WordPiece model with these pieces."""
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": CONTINUES, "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": UNKNOWN,
            "continuing_subword_prefix": CONTINUES,
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(pieces)},
        },
    }
