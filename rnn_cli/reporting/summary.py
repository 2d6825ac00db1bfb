"""What is shown of the data before a training, and again in its report."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class DataSummary:
    name: str
    rows: dict[str, int]  # train, validation, test
    left_out: int
    labels: list[tuple[str, str]]  # as `Display.describe_labels` gives them
    median_length: int
    longest: int
    lengths: np.ndarray  # of each training text, in tokens
    cut_share: float  # of training texts, longer than `max_length`
    vocabulary: int
    unknown_share: float  # of the validation texts' tokens, or without those the training texts'
    warnings: list[str]
