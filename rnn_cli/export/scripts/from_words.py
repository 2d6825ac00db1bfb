"""Predicts from an exported folder alone: python predict.py FOLDER "a text" "another"

First: pip install "numpy>=2" "onnxruntime>=1.32" "regex>=2024.11" "rjieba>=0.2.2"
(rjieba only if Chinese is segmented into words.)
"""

import html
import json
import os
import unicodedata
from pathlib import Path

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
        tokens = [token for token in split if token_id(token, self.tokenizer)]
        dropped = len(split) - len(tokens)
        limit = self.tokenizer["max_length"]
        before = {"pre": 0, "middle": (limit + 1) // 2, "post": limit}[self.settings["truncating"]]
        del tokens[before : before + max(len(tokens) - limit, 0)]
        rows = [
            [
                token_id(token, self.tokenizer),
                *subword_ids(token, self.tokenizer["subwords"]),
                *evidence,
            ]
            for token, evidence in zip(tokens, self.evidence(tokens), strict=True)
        ]
        batch = as_batch(rows, self.tokenizer, self.session.get_inputs()[0].shape)
        (logits,) = self.session.run(["logits"], {"tokens": batch})
        inputs = {"logits": logits, **word_counts(tokens, dropped, self.tokenizer)}
        return as_prediction(text, named_outputs(self.decision, inputs), self.labels)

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


if __name__ == "__main__":
    main(Model, __doc__)
