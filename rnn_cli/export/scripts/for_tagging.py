"""Tags texts from an exported folder alone: python predict.py FOLDER "a text" "another"

First: pip install "numpy>=2" "onnxruntime>=1.32" "regex>=2024.11" "tokenizers>=0.20"
(tokenizers only if the folder has an encoder.onnx.)
"""

import html
import json
import os
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import regex

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from rnn_cli.export.scripts.answers import as_prediction, main, named_outputs
from rnn_cli.export.scripts.token_ids import (
    as_batch,
    subword_ids,
    token_hash,
    token_id,
    word_counts,
)

KEY_MULTIPLIER = 0x9E3779B97F4A7C15
LONGEST_TOKEN = 200
PIECES_OF_A_WORD = 6


class Model:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        self.settings = self.tokenizer["settings"]
        self.labels = json.loads((folder / "labels.json").read_bytes())
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.decision = onnxruntime.InferenceSession(folder / "decision.onnx")
        self.tables = {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}
        if self.tokenizer["encoder"]:
            from tokenizers import Tokenizer

            self.encoder = onnxruntime.InferenceSession(folder / "encoder.onnx")
            self.pieces: Any = Tokenizer.from_file(str(folder / "pieces.json"))
            if hasattr(self.pieces, "compile"):  # from tokenizers 1.0
                self.pieces = self.pieces.compile()

    def predict(self, text: str) -> dict:
        matches = list(regex.finditer(self.tokenizer["located_tokens"], text))
        written = [self.normalised(match[0]) for match in matches]
        inputs = word_counts(list(map(self.lowered, written)), 0, self.tokenizer)
        outputs = named_outputs(self.decision, {"logits": self.logits(written), **inputs})

        entities: list[dict] = []
        tags = zip(
            matches, outputs.pop("tags"), outputs.pop("tag_confidence").tolist(), strict=False
        )
        for match, number, confidence in tags:
            prefix, _, label = self.labels["tags"][number].partition("-")
            if prefix == "B":
                entities.append({"start": match.start(), "label": label, "confidence": confidence})
            if prefix != "O":
                entity = entities[-1]
                entity["end"] = match.end()
                entity["text"] = text[entity["start"] : entity["end"]]
                entity["confidence"] = min(entity["confidence"], confidence)
                if "min_confidence" in self.labels:
                    entity["unsure"] = entity["confidence"] < self.labels["min_confidence"]
        return as_prediction(text, outputs, self.labels) | {"entities": entities}

    def normalised(self, token: str) -> str:
        token = token[:LONGEST_TOKEN]
        token = html.unescape(token) if self.settings["strip_html"] else token
        token = unicodedata.normalize("NFKC", token).replace("’", "'")
        return regex.sub(r"\p{Default_Ignorable_Code_Point}", "", token).strip() or "\ufffd"

    def lowered(self, token: str) -> str:
        return token.replace("İ", "i").lower() if self.settings["lowercase"] else token

    def logits(self, written: list[str]) -> np.ndarray:
        """(tokens, outputs). A long text goes in windows, each read with a margin around it."""
        if not written:
            return np.zeros((1, self.session.get_outputs()[0].shape[2]), np.float32)
        size = self.tokenizer["max_length"]
        margin = 0 if len(written) <= size else size // 8
        stride = size - 2 * margin
        parts = []
        for start in range(0, len(written), stride):
            first = max(start - margin, 0)
            rows = self.channels(written[first : start + stride + margin])
            batch = as_batch(rows, self.tokenizer, self.session.get_inputs()[0].shape)
            (logits,) = self.session.run(["logits"], {"tokens": batch})
            parts.append(logits[0, start - first :][:stride])
        return np.concatenate(parts)

    def channels(self, written: list[str]) -> list[list[float]]:
        tokens = list(map(self.lowered, written))
        hashes = list(map(token_hash, tokens))
        vectors = self.encoder_vectors(written)
        return [
            [
                token_id(token, self.tokenizer),
                *subword_ids(token, self.tokenizer["subwords"]),
                *self.pair_ids(hashes, at),
                *self.letter_case(written[at]),
                *self.evidence(hashes, at),
                *vectors[at],
            ]
            for at, token in enumerate(tokens)
        ]

    def pair_ids(self, hashes: list[int], at: int) -> list[int]:
        if not (pairs := self.tokenizer["pairs"]):
            return []
        found = [
            rows_with(self.tables["pair-keys"], hashes, at, *reach) for reach in pairs["around"]
        ]
        return [pairs["first_id"] + rows[0] if rows else 0 for rows in found]

    def letter_case(self, word: str) -> list[bool]:
        kinds = (
            "A" if c.isupper() else "a" if c.isalpha() else "0" if c.isdigit() else c for c in word
        )
        shape = regex.sub(r"(.)\1+", r"\1", "".join(kinds))
        patterns = (self.tokenizer["letter_case"] or {}).get("shapes", [])
        return [bool(regex.fullmatch(pattern, shape)) for pattern in patterns]

    def evidence(self, hashes: list[int], at: int) -> list[float]:
        if not (settings := self.tokenizer["tag_evidence"]):
            return []
        numbers: list[float] = []
        for length in range(1, settings["longest"] + 1):
            counts = np.zeros(settings["tags"], np.float32)
            for first in range(1 - length, 1):  # each n-gram that covers this token
                keys = self.tables["tag-evidence-keys"]
                for row in rows_with(keys, hashes, at, first, first + length - 1):
                    tag, count = self.tables["tag-evidence-counts"][row]
                    counts[tag] += count
            numbers += [*np.sqrt(counts / (counts.sum() + 1)), np.log1p(counts.sum()) / 8]
        return np.array(numbers, np.float16).tolist()

    def encoder_vectors(self, written: list[str]) -> list[list[float]]:
        """Of each word's first piece."""
        if not self.tokenizer["encoder"]:
            return [[] for _ in written]
        ids: list[int] = []
        firsts = []
        for word in written:
            firsts.append(len(ids))
            ids += self.piece_ids(word)
        (vectors,) = self.encoder.run(["vectors"], {"ids": np.array([ids], np.int64)})
        centre, factor = self.tokenizer["encoder"]["standard"] or (0, 1)
        return ((vectors[0, firsts].astype(np.float16) - np.array(centre)) * factor).tolist()

    def piece_ids(self, word: str) -> list[int]:
        if regex.fullmatch(r"\p{Han}", word) and (own := self.pieces.token_to_id(word)) is not None:
            return [own]
        ids = self.pieces.encode(f" {word}").ids
        ids = [number for number in ids if self.pieces.id_to_token(number) not in ("▁", "Ġ")]
        unknown = self.pieces.token_to_id("[UNK]") or self.pieces.token_to_id("<unk>") or 0
        return ids[:PIECES_OF_A_WORD] or [unknown]


def rows_with(keys: np.ndarray, hashes: list[int], at: int, first: int, last: int) -> range:
    """Where the sorted `keys` have the n-gram from `first` to `last` steps away from `at`."""
    key = 1 - first
    for place in range(at + first, at + last + 1):
        key = (key * KEY_MULTIPLIER + (hashes[place] if 0 <= place < len(hashes) else 0)) % 2**64
    return range(keys.searchsorted(np.uint64(key)), keys.searchsorted(np.uint64(key), "right"))


if __name__ == "__main__":
    main(Model, __doc__)
