"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another"

Needs numpy, onnxruntime and regex, and rjieba if Chinese is segmented into words.
"""

import hashlib
import html
import json
import os
import sys  # noqa: F401  (for `main`)
import unicodedata
from pathlib import Path

import numpy as np
import regex

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from rnn_cli.export.scripts.answers import as_prediction, main


class Model:
    def __init__(self, folder: Path) -> None:
        self.tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
        self.settings = self.tokenizer["settings"]
        self.patterns = self.tokenizer["patterns"]
        self.labels = json.loads((folder / "labels.json").read_bytes())
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.decision = onnxruntime.InferenceSession(folder / "decision.onnx")
        if self.tokenizer["evidence"]:
            self.keys = np.load(folder / "evidence-keys.npy", mmap_mode="r")
            self.counts = np.load(folder / "evidence-counts.npy", mmap_mode="r")

    def predict(self, text: str) -> dict:
        split = self.split(text)
        tokens = [token for token in split if self.token_id(token)]
        dropped = len(split) - len(tokens)
        limit = self.tokenizer["max_length"]
        tokens = tokens[-limit:] if self.settings["truncating"] == "pre" else tokens[:limit]
        rows = [
            [self.token_id(token), *self.subword_ids(token), *evidence]
            for token, evidence in zip(tokens, self.evidence(tokens), strict=True)
        ]
        channels = self.session.get_inputs()[0].shape[2:]  # none for a model of plain ids
        blank = [self.tokenizer["blank_id"]] + [0] * (channels[0] - 1 if channels else 0)
        batch = np.array([rows or [blank]], np.float32)  # (1, time, channels)
        batch = batch if channels else batch[..., 0].astype(np.int32)

        (logits,) = self.session.run(["logits"], {"tokens": batch})
        words = [t for t in tokens if len(t) != 1 or unicodedata.category(t)[0] not in "PZ"]
        has_oov = self.settings["index"] == "frequency" and bool(self.settings["oov_token"])
        counts = {
            "words": np.array([len(words) + dropped], np.float32),
            "known_words": np.array([sum(self.token_id(w) > has_oov for w in words)], np.float32),
        }
        names = [output.name for output in self.decision.get_outputs()]
        outputs = self.decision.run(None, {"logits": logits, **counts})
        return as_prediction(text, dict(zip(names, outputs, strict=True)), self.labels)

    def split(self, text: str) -> list[str]:
        if self.settings["strip_html"]:
            text = regex.sub(self.patterns["html_tag"], " ", text)
            text = html.unescape(regex.sub(r"&#0*(\d{1,8})\d*", r"&#\1", text))
        text = regex.sub(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+", r"\1", text)
        text = regex.sub(self.patterns["invisible"], "", unicodedata.normalize("NFKC", text))
        text = " ".join(text.replace("’", "'").split())
        if self.settings["lowercase"]:
            text = (text.replace("İ", "i") if self.settings.get("rules", 1) > 1 else text).lower()
        units = regex.findall(self.patterns["token"], text)
        words = self.settings["level"] == "word"
        if words and self.settings["chinese"] == "words" and regex.search(r"\p{Han}", text):
            import rjieba

            runs = [rjieba.cut(run) if regex.match(r"\p{Han}", run) else [run] for run in units]
            units = [word for run in runs for word in run]
        shortest, longest = self.settings["ngram_range"]
        return [
            (" " if words else "").join(units[start : start + size])
            for start in range(len(units))
            for size in range(shortest, longest + 1)
            if start + size <= len(units)
        ]

    def token_id(self, token: str) -> int:
        """0 for a token to drop."""
        if self.settings["index"] == "hash":
            return token_hash(token) % (self.settings["num_words"] - 1) + 1
        return self.tokenizer["vocabulary"].get(token, 1 if self.settings["oov_token"] else 0)

    def subword_ids(self, token: str) -> list[int]:
        if not (subwords := self.tokenizer["subwords"]):
            return []
        word = f"<{token[: subwords['longest_word']]}>"
        (shortest, longest) = subwords["sizes"]
        sizes = range(shortest, min(longest, len(word) - 1) + 1)
        ngrams = [word[at : at + size] for size in sizes for at in range(len(word) - size + 1)]
        known = [subwords["ids"][ngram] for ngram in ngrams if ngram in subwords["ids"]]
        return (known + [0] * subwords["slots"])[: subwords["slots"]]

    def evidence(self, tokens: list[str]) -> list[list[float]]:
        rows: list[list[float]] = [[] for _ in tokens]
        if not (settings := self.tokenizer["evidence"]):
            return rows
        priors = np.array(settings["priors"])
        multiplier = settings["key_multiplier"]
        keys = hashes = [token_hash(token) for token in tokens]
        for length in range(1, settings["longest"] + 1):
            if length > 1:  # extend the shorter n-gram that ends one position earlier
                pairs = zip([length, *keys], hashes, strict=False)
                keys = [(before * multiplier + own) % 2**64 for before, own in pairs]
            for row, key in zip(rows, keys, strict=True):
                at = np.searchsorted(self.keys, np.uint64(key))
                found = at < len(self.keys) and int(self.keys[at]) == key
                counts = self.counts[at].astype(float) if found else np.zeros(len(priors) + 1)
                hits = counts[:-1]
                texts = counts[-1]
                misses = texts - hits
                log_odds = np.log1p(hits / (2 * priors)) - np.log1p(misses / (2 - 2 * priors))
                row += np.array([*log_odds, np.log1p(texts) / 8], np.float16).tolist()
        return rows


def token_hash(token: str) -> int:
    return int.from_bytes(hashlib.blake2b(token.encode(), digest_size=8).digest(), "little")


if __name__ == "__main__":
    main(Model, __doc__)
