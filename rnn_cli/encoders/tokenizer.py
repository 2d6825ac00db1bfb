"""Load a pretrained model's tokenizer from its own files."""

import json
import re
from typing import Any

from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError, wrap_parse_errors
from rnn_cli.text.pieces import compile_tokenizer, is_unknown, word_piece_document

NEVER_IN_TEXT = "\uffff"  # Unicode sets it aside for a program's own use


def tokenizer_of(files: ModelFiles) -> dict[str, Any]:
    """Return a model's tokenizer as a tokenizer.json document, adapted to plain user text."""
    path = files.path("tokenizer.json", "vocab.txt")
    with wrap_parse_errors(path, "a tokenizer"):
        if path.name == "vocab.txt":
            pieces = path.read_text("utf-8").removesuffix("\n").split("\n")
            document = _bert_tokenizer(pieces, files.optional_json("tokenizer_config.json"))
        else:
            document = files.json(path.name)
        pieces = _pieces(document)
        # bert-base-chinese keeps capitals and has no piece for any, so "NBA" would be unknown.
        has_capitals = any(re.fullmatch(r"\W?[A-Z][A-Za-z]*", piece) for piece in pieces)
        if files.sentence_settings.get("do_lower_case") or not has_capitals:
            document["normalizer"] = _lower_casing(document.get("normalizer"))
        _disarm_special_tokens(document, set(pieces))
    return document


def special_token_ids(name: str, tokenizer: dict[str, Any]) -> tuple[int, int]:
    """Return the ids of the start and end tokens that a tokenizer puts around a text."""
    empty = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
    bare = {"version": "1.0", "model": empty, "post_processor": tokenizer.get("post_processor")}
    marks = compile_tokenizer(json.dumps(bare)).encode("").ids
    if len(marks) != 2:
        raise RnnError(f"The tokenizer of {name} does not add a start and an end token.")
    return marks[0], marks[1]


def _bert_tokenizer(pieces: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    """Build a tokenizer.json document from BERT's vocab.txt and its settings."""
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
        "strip_accents": settings.get("strip_accents"),
        "lowercase": settings.get("do_lower_case", True),
    }
    marks = {
        mark: [f"[{mark.upper()}]", pieces.index(f"[{mark.upper()}]")] for mark in ("cls", "sep")
    }
    post_processor = {"type": "BertProcessing", **marks}
    return word_piece_document(pieces, normalizer) | {"post_processor": post_processor}


def _pieces(document: dict[str, Any]) -> list[str]:
    vocabulary = document["model"]["vocab"]
    return list(vocabulary) if isinstance(vocabulary, dict) else [entry[0] for entry in vocabulary]


def _lower_casing(normalizer: dict[str, Any] | None) -> dict[str, Any]:
    if normalizer and normalizer.get("lowercase"):
        return normalizer
    steps = normalizer.get("normalizers", [normalizer]) if normalizer else []
    return {"type": "Sequence", "normalizers": [*steps, {"type": "Lowercase"}]}


def _disarm_special_tokens(document: dict[str, Any], pieces: set[str]) -> None:
    """Edit a tokenizer in place, so that "[SEP]" or "<s>" in a text is tokenized as plain text."""
    added = document.get("added_tokens", [])
    special = {token["content"] for token in added if token["special"]}
    # One that is outside the vocabulary takes the next free id, so it must keep its place.
    document["added_tokens"] = [
        token | {"content": NEVER_IN_TEXT + token["content"]} if token["special"] else token
        for token in added
        if not (token["special"] and token["content"] in pieces)
    ]
    if isinstance(vocabulary := document["model"]["vocab"], list):  # Unigram finds them anywhere
        for entry in vocabulary:
            if entry[0] in special and not is_unknown(entry[0]):
                entry[0] = NEVER_IN_TEXT + entry[0]
