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
from rnn_cli.text.splitter import HTML_TAG, Splitter
from rnn_cli.text.tokens import Tokens

if TYPE_CHECKING:
    from rnn_cli.config.schema import TokenizerConfig

UNKNOWN = "[UNK]"
CONTINUES = "##"
ENDINGS = 300
LONGEST_ENDING = 4
TEXTS_AT_ONCE = 5_000
PIECES_OF_A_WORD = 6
BARE_SPACES = ("▁", "Ġ")  # pieces that only say that a word begins
PIECES_FILE = "pieces.json"
# A tokenizer's file can only replace one string with another, so these are the entities that are
# resolved, by name and by number. The ampersand comes last, or "&amp;lt;" would be resolved twice.
ENTITIES = (
    *("lt", "gt", "quot", "apos", "nbsp", "lsquo", "rsquo", "ldquo", "rdquo", "ndash", "mdash"),
    *("hellip", "eacute", "pound", "euro", "copy", "amp"),
)


def _replacing(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _resolving(entity: str) -> dict[str, Any]:
    character = html.unescape(f"&{entity};")
    number = ord(character)
    pattern = f"&(?:{entity}|#0*{number}|#[xX]0*(?:{number:x}|{number:X}));"
    return _replacing(pattern, " " if character.isspace() else character)


HTML_STEPS = [_replacing(HTML_TAG, " "), *map(_resolving, ENTITIES)]
_han = regex.compile(r"\p{Han}")


class Pieces:
    """`definition` is a tokenizer.json that neither pads, cuts nor adds marks."""

    def __init__(self, definition: str) -> None:
        self.definition = definition

    @staticmethod
    def bare(document: dict[str, Any], strip_html: bool = False) -> Pieces:
        """From any tokenizer.json."""
        document = {"decoder": None, "added_tokens": []} | document  # JavaScript's port needs both
        document |= dict.fromkeys(("padding", "truncation", "post_processor"))
        document["normalizer"] = _with_html_steps(document.get("normalizer"), strip_html)
        return Pieces(json.dumps(document, ensure_ascii=False))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    @cached_property
    def tokenizer(self) -> Any:
        return _compiled_once(self.definition)

    def __call__(self, text: str) -> list[str]:
        return self.all([text]).tolist()[0]

    def all(self, texts: Sequence[str]) -> Tokens:
        parts = [np.zeros(0, np.int32)]
        lengths = list[int]()
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            # The tokenizer takes only valid Unicode, and JSON can carry a lone surrogate.
            valid = [t.encode(errors="ignore").decode() for t in texts[start:][:TEXTS_AT_ONCE]]
            ids = [encoding.ids for encoding in self.tokenizer.encode_batch(valid)]
            parts.append(np.fromiter(chain.from_iterable(ids), np.int32))
            lengths += map(len, ids)
        distinct, entries = np.unique(np.concatenate(parts), return_inverse=True)
        lexicon = ["", *map(self.tokenizer.id_to_token, distinct.tolist())]
        return Tokens(lexicon, Ragged(entries.astype(np.int32) + 1, np.array(lengths, np.int64)))

    def of_words(self, words: Sequence[str]) -> Ragged:
        """Each word's first few ids, and at least one, as after a space. A Chinese character has
        its own piece where there is one, since no space stands before that."""
        found = []
        encodings = self.tokenizer.encode_batch([f" {word}" for word in words])
        for word, encoding in zip(words, encodings, strict=True):
            own = self.tokenizer.token_to_id(word) if _han.fullmatch(word) else None
            ids = [n for n in encoding.ids if self.tokenizer.id_to_token(n) not in BARE_SPACES]
            found.append(
                [own] if own is not None else (ids or [self.unknown_id])[:PIECES_OF_A_WORD]
            )
        return Ragged(
            np.fromiter(chain.from_iterable(found), np.int64), np.array([*map(len, found)])
        )

    @cached_property
    def unknown_id(self) -> int:
        return self.tokenizer.token_to_id(UNKNOWN) or self.tokenizer.token_to_id("<unk>") or 0

    def ids(self, tokens: Tokens) -> Ragged:
        """As the tokenizer numbers them."""
        numbers = np.array([self.tokenizer.token_to_id(piece) or 0 for piece in tokens.lexicon])
        return Ragged(numbers[tokens.entries.values], tokens.entries.lengths)


class PieceSplitter(Pieces):
    def __init__(self, settings: TokenizerConfig, definition: str) -> None:
        super().__init__(definition)
        self.settings = settings

    @classmethod
    def adapted(cls, settings: TokenizerConfig, pieces: Pieces) -> PieceSplitter:
        definition = Pieces.bare(json.loads(pieces.definition), settings.strip_html).definition
        return cls(settings.model_copy(update={"level": "piece"}), definition)

    @classmethod
    def learnt(cls, settings: TokenizerConfig, texts: Sequence[str]) -> PieceSplitter:
        """WordPiece over the common words, the common endings and every character."""
        rules = {"level": "word", "chinese": "characters", "punctuation": "keep"}
        words: Counter[str] = Counter()
        for word, count in Splitter(settings.model_copy(update=rules)).all(texts).counts().items():
            words.update(dict.fromkeys(filter(None, word.split("'")), count))
        least = settings.least_count(words.total())
        common = [word for word, count in words.most_common() if count >= least]
        endings = Counter(
            word[-size:]
            for word in words
            for size in range(2, min(LONGEST_ENDING + 1, len(word) - 2))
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
        return cls.adapted(settings, Pieces.bare(word_piece_document(pieces, normalizer)))


def _with_html_steps(normalizer: dict[str, Any] | None, wanted: bool) -> dict[str, Any] | None:
    """A run's own tokenizer may have them already."""
    own_steps = [normalizer] if normalizer else []
    if normalizer and normalizer["type"] == "Sequence":
        own_steps = [step for step in normalizer["normalizers"] if step not in HTML_STEPS]
    steps = [*HTML_STEPS, *own_steps] if wanted else own_steps
    return {"type": "Sequence", "normalizers": steps} if steps else None


def saved_definition(read: FileReader) -> str:
    return read(PIECES_FILE, lambda path: path.read_text("utf-8"))


def is_unknown(piece: str) -> bool:
    return piece in (UNKNOWN, "<unk>")


def compiled(definition: str) -> Any:
    with needs_extra("huggingface"):
        from tokenizers import Tokenizer, set_max_threads
    if "RNN_THREADS" in os.environ:
        set_max_threads(thread_count())

    try:
        return Tokenizer.from_str(definition).compile()
    except Exception as error:  # the library raises nothing narrower
        raise RnnError(f"Cannot read the model's tokenizer: {error}") from error


# An encoder and a splitter often have the same one, and a large one takes a second.
_compiled_once = lru_cache(maxsize=1)(compiled)


def word_piece_document(pieces: list[str], normalizer: dict[str, Any]) -> dict[str, Any]:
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
