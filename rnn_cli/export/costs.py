"""What a model costs to ship and to run."""

import time
from collections.abc import Sequence

import numpy as np

from rnn_cli.data.inputs import Inputs
from rnn_cli.export.folder import exported_files
from rnn_cli.inference.predictor import SavedPredictor

TIMED_TEXTS = 2_000
TIMED_CHARACTERS = 100_000


def running_costs(model: SavedPredictor, texts: Sequence[str]) -> dict[str, float]:
    """The size of its export, and its speed from texts to probabilities: the best of three."""
    enough = np.searchsorted(np.cumsum([len(text) for text in texts]), TIMED_CHARACTERS) + 1
    sample = Inputs.of_texts(texts[: min(int(enough), TIMED_TEXTS)])
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        model.answer(sample)
        seconds.append(time.perf_counter() - started)
    size = sum(map(len, exported_files(model).values()))
    return {"bytes": size, "texts_per_second": len(sample) / min(seconds)}
