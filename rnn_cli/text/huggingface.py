"""Word vectors from the input embeddings of a Hugging Face model. None of its code is run."""

from pathlib import Path

import numpy as np

from rnn_cli.errors import RnnError, needs_extra
from rnn_cli.storage import is_offline

TABLE_NAMES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight", "shared.weight")


def huggingface_vectors(model: str, ids: dict[str, int], rows: int, size: int) -> np.ndarray:
    """(rows, size): each word's pieces averaged, then reduced to their principal components."""
    with needs_extra("huggingface"):
        from tokenizers import Tokenizer

    tokenizer_file, weights_file = (
        _fetch(model, "tokenizer.json"),
        _fetch(model, "model.safetensors"),
    )
    try:
        tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    except Exception as error:  # the library raises nothing narrower
        raise RnnError(f"Cannot read {tokenizer_file}: {error}") from error
    pieces = _piece_vectors(weights_file)
    if size > pieces.shape[1]:
        raise RnnError(f"embedding.size is {size}, but {model} has {pieces.shape[1]} at most.")

    unknown = {tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>")}
    words = np.zeros((rows, pieces.shape[1]), np.float32)
    for word, number in ids.items():
        # The space makes byte-level tokenizers take the word as the start of one.
        encoding = tokenizer.encode(f" {word}", add_special_tokens=False, padding=None)
        if known := [piece for piece in encoding.ids if piece not in unknown]:
            words[number] = pieces[known].mean(axis=0)

    covered = words.any(axis=1)
    words[covered] -= words[covered].sum(axis=0) / max(covered.sum(), 1)
    _, components = np.linalg.eigh(words.T @ words)  # weakest first
    return words @ components[:, ::-1][:, :size]


def _fetch(model: str, name: str) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / name).is_file():
            raise RnnError(f"{folder} has no {name}. Pickled weights (.bin, .pt) are never read.")
        return folder / name
    with needs_extra("huggingface"):
        from huggingface_hub import hf_hub_download
    try:
        return Path(hf_hub_download(model, name, local_files_only=is_offline()))
    except Exception as error:  # the client passes on those of its HTTP library
        reason = "RNN_OFFLINE is set" if is_offline() else str(error).splitlines()[0]
        raise RnnError(
            f"embedding.path: '{model}' is not a folder, and its {name} could not be fetched from "
            f"Hugging Face ({reason}). Check the name, or give a folder with the model's files."
        ) from error


def _piece_vectors(path: Path) -> np.ndarray:
    with needs_extra("huggingface"):
        import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
        from safetensors import SafetensorError, safe_open
    try:
        with safe_open(path, framework="numpy") as weights:
            for name in weights.keys():  # noqa: SIM118  (not a dict)
                if name.endswith(TABLE_NAMES):
                    return weights.get_tensor(name).astype(np.float32)
    except SafetensorError as error:
        raise RnnError(f"Cannot read {path}: {error}") from error
    raise RnnError(f"{path} has no table of input embeddings ({', '.join(TABLE_NAMES)}).")
