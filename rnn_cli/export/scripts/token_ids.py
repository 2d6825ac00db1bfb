"""What the scripts for words share. An export has all below the mark pasted into its script."""

import hashlib
import unicodedata

import numpy as np

# Shared


def token_hash(token: str) -> int:
    return int.from_bytes(hashlib.blake2b(token.encode(), digest_size=8).digest(), "little")


def token_id(token: str, tokenizer: dict) -> int:
    """0 for a token to drop."""
    settings = tokenizer["settings"]
    if settings["index"] == "hash":
        return token_hash(token) % (settings["num_words"] - 1) + 1
    return tokenizer["vocabulary"].get(token, 1 if settings["oov_token"] else 0)


def subword_ids(token: str, subwords: dict | None) -> list[int]:
    if not subwords:
        return []
    word = f"<{token[: subwords['longest_word']]}>"
    shortest, longest = subwords["sizes"]
    sizes = range(shortest, min(longest, len(word) - 1) + 1)
    ngrams = [word[at : at + size] for size in sizes for at in range(len(word) - size + 1)]
    known = [subwords["ids"][ngram] for ngram in ngrams if ngram in subwords["ids"]]
    return (known + [0] * subwords["slots"])[: subwords["slots"]]


def as_batch(rows: list, tokenizer: dict, input_shape: list) -> np.ndarray:
    """One text, with a row of channels for each token. An empty text gets the blank id."""
    channels = input_shape[2:]  # none for a model of plain ids
    blank = [tokenizer["blank_id"]] + [0] * (channels[0] - 1 if channels else 0)
    batch = np.array([rows or [blank]], np.float32)  # (1, time, channels)
    return batch if channels else batch[..., 0].astype(np.int32)


def word_counts(tokens: list[str], dropped: int, tokenizer: dict) -> dict[str, np.ndarray]:
    """What decision.onnx takes beside the logits. Punctuation is no word."""
    settings = tokenizer["settings"]
    words = [t for t in tokens if len(t) != 1 or unicodedata.category(t)[0] not in "PZ"]
    has_unknown_id = settings["index"] == "frequency" and bool(settings["oov_token"])
    known = sum(token_id(word, tokenizer) > has_unknown_id for word in words)
    return {
        "words": np.array([len(words) + dropped], np.float32),
        "known_words": np.array([known], np.float32),
    }
