"""A tiny BERT with random weights, saved as the hub would have it, and its plain arithmetic."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from scipy.special import erf, softmax

from tests import toy

WIDTH = 32
HEADS = 4
LAYERS = 2
POSITIONS = 18
WORDS = [word for words in (*toy.WORDS.values(), *toy.TOPICS.values()) for word in words]
LETTERS = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
PIECES = list(
    dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *toy.FILLER, *WORDS, *LETTERS, *"好吃.,"])
)
DENSE = {
    **{f"attention.self.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value")},
    "attention.output.dense": (WIDTH, WIDTH),
    "intermediate.dense": (2 * WIDTH, WIDTH),
    "output.dense": (WIDTH, 2 * WIDTH),
}


def weights():
    rng = np.random.default_rng(0)
    norms = ["embeddings.LayerNorm"]
    tables = {"word": len(PIECES), "position": POSITIONS, "token_type": 2}
    found = {
        f"embeddings.{name}_embeddings.weight": rng.normal(
            0, 1 if name == "word" else 0.2, (rows, WIDTH)
        )
        for name, rows in tables.items()
    }
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        for name, shape in DENSE.items():
            found[f"{layer}.{name}.weight"] = rng.normal(0, 0.1, shape)
            found[f"{layer}.{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for name in norms:
        found |= {
            f"{name}.weight": rng.normal(1, 0.1, WIDTH),
            f"{name}.bias": rng.normal(0, 0.1, WIDTH),
        }
    return {name: array.astype(np.float32) for name, array in found.items()}


def save(folder, old_names=False, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    config = {"model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": HEADS}
    config |= {"num_hidden_layers": LAYERS, "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config | changes))
    steps = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **steps},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(PIECES)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    tensors = weights()
    if old_names:
        tensors = {
            "bert."
            + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): array
            for name, array in tensors.items()
        }
    save_file(tensors, folder / "model.safetensors")
    return folder


def vectors(ids, marks=False):
    """Of one window, as the paper has it."""
    w = weights()
    ids = [2, *ids, 3]

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    words, places, kinds = (
        w[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    x = norm(words[ids] + places[: len(ids)] + kinds[0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        parts = (dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = zip(*(np.split(part, HEADS, axis=1) for part in parts), strict=True)
        mixed = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, axis=1) @ v for q, k, v in heads])
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = dense(x, f"{layer}.intermediate.dense")
        x = norm(
            x + dense(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"),
            f"{layer}.output",
        )
    return x if marks else x[1:-1]
