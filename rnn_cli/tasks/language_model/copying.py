"""How much of a sample a language model has only copied from its training text."""

import numpy as np

from rnn_cli.data.targets.running_text import LEAST_COPIED_BYTES

STEP = 3


def copied_share(sample: str, training_text: str) -> float:
    """Of its characters: those in a long stretch, or in a whole line, that the text has too."""
    if not sample:
        return 0.0
    size = round(LEAST_COPIED_BYTES * len(sample) / len(sample.encode(errors="replace")))
    is_copied = np.zeros(len(sample), bool)
    for start in (*range(0, len(sample) - size, STEP), max(len(sample) - size, 0)):
        is_copied[start : start + size] |= sample[start : start + size] in training_text

    start = 0
    for line in sample.split("\n"):
        if line.strip() and f"\n{line}\n" in training_text:
            is_copied[start : start + len(line) + 1] = True
        start += len(line) + 1
    return float(is_copied.mean())
