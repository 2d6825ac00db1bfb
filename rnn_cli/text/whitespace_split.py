"""Splits many texts at their spaces, in compiled code on every core.

No token spans a space, so the slow rules need only see each distinct segment between two.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from rnn_cli.system.threads import run_in_threads, thread_count
from rnn_cli.text.ragged import Ragged

TEXTS_IN_A_PART = 3_000


def split_at_spaces(
    texts: Sequence[str], preprocess: Callable[[str], str]
) -> tuple[list[str], list[Ragged]]:
    """Return the distinct space-separated segments, and the texts, in chunks, as their indices.

    Each text is preprocessed only when its chunk's turn comes, so that few copies exist at once.
    """
    pool = pa.system_memory_pool()  # Arrow's own would keep what it frees from NumPy
    size = min(-(-len(texts) // thread_count()), TEXTS_IN_A_PART)
    chunks: list[Any] = [texts[start : start + size] for start in range(0, len(texts), size)]

    def work(number: int) -> None:
        array = _as_bytes(list(map(preprocess, chunks[number])))
        lists = compute.split_pattern(array, " ", memory_pool=pool)
        numbered = compute.dictionary_encode(lists.flatten(), memory_pool=pool)
        chunks[number] = numbered, np.diff(_integers(lists.offsets))

    run_in_threads(work, len(chunks))
    joined = pa.chunked_array([numbered for numbered, _ in chunks]).unify_dictionaries(pool).chunks
    numbers = [
        Ragged(_integers(numbered.indices), lengths.astype(np.int64))
        for numbered, (_, lengths) in zip(joined, chunks, strict=True)
    ]
    segments = b" ".join(joined[0].dictionary.to_pylist()).decode("utf-8", "surrogatepass")
    return segments.split(" "), numbers


# Both go by buffers, since Arrow's own conversions first import pandas.
def _as_bytes(texts: Sequence[str]) -> Any:
    encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
    buffers = np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded)
    return pa.Array.from_buffers(pa.large_binary(), len(texts), [None, *map(pa.py_buffer, buffers)])


def _integers(array: Any) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], np.int32, len(array))
