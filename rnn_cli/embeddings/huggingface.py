"""Word vectors from the input embeddings of a Hugging Face model."""

import numpy as np

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError
from rnn_cli.text.pieces import BARE_SPACES, HFTokenizer, PieceTokenizer, is_unknown

TABLE_ENDINGS = (
    *("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight"),
    *("wte.weight", "shared.weight"),
)
STATIC_TABLES = ("embeddings", "embedding.weight")  # model2vec's and sentence-transformers'


def huggingface_vectors(model: str, ids: dict[str, int], rows: int, size: int) -> np.ndarray:
    """Return (rows, size) word vectors: each word's mean piece embedding, reduced by PCA."""
    files = ModelFiles(model, "embedding.path")
    tokenizer = PieceTokenizer.from_hf_tokenizer(
        TokenizerConfig(), HFTokenizer.from_document(files.json("tokenizer.json"))
    )
    table = _input_table(files)
    if size > table.shape[1]:
        raise RnnError(f"embedding.size is {size}, but {model} has {table.shape[1]} at most.")

    # The space makes byte-level tokenizers take the word as the start of one.
    tokens = tokenizer.tokenize_batch([f" {word}" for word in ids])
    is_informative = np.array(
        [not is_unknown(p) and p not in BARE_SPACES for p in tokens.unique_tokens]
    )
    pieces = tokenizer.token_ids(tokens).where(is_informative[tokens.token_indices.values])
    words = np.zeros((rows, table.shape[1]), np.float32)
    for row, piece_ids in zip(ids.values(), pieces.tolist(), strict=True):
        if piece_ids:
            words[row] = table[piece_ids].mean(axis=0)
    covered = words.any(axis=1)
    words[covered] -= words[covered].sum(axis=0) / max(covered.sum(), 1)
    _, components = np.linalg.eigh(words.T @ words)  # weakest first
    return words @ components[:, ::-1][:, :size]


def _input_table(files: ModelFiles) -> np.ndarray:
    tables = files.tensors(lambda name: name.endswith(TABLE_ENDINGS) or name in STATIC_TABLES)
    if not tables:
        names = ", ".join((*TABLE_ENDINGS, *STATIC_TABLES))
        raise RnnError(f"{files.name} has no table of input embeddings ({names}).")
    return next(iter(tables.values()))
