"""Text that a file holds more than once, and text that a model has only copied."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from rnn_cli.tasks.language_model.target import MIN_COPIED_BYTES
from rnn_cli.text.languages import is_chinese

PARTS = 20
NATURAL_FRACTION = 0.05  # of a split. Any text has some repeats, and new text will have those too
MIN_CHARACTERS_LEFT = 2_000  # characters. A text that has no more of its own is kept as it is
# So many characters in a row, spaces aside, do not recur by chance.
LETTERS = 64
CHINESE_CHARACTERS = 24  # the shortest poem
MAX_SEGMENTS = 4_000_000  # of more, a sample is compared
STOCK_LINE = 10  # times as common as the median line, as a speaker's name or a refrain is
MIX = np.uint64(0x9E3779B97F4A7C15)
STEP = 3
_clauses = re.compile(r"[^\n。！？.!?]{1,200}[\n。！？.!?]*|[\n。！？.!?]+").findall


def remove_repeats(train: list[str], held_out: list[str]) -> list[str]:
    """Remove from each training passage what an earlier or a held-out passage has too."""
    for remove in (_remove_repeated_lines, _remove_repeated_substrings):
        passages = train + held_out
        sizes = np.array([list(map(len, texts)) for texts in (passages, remove(passages))])
        # The text that a split holds out is one stretch, so each must be judged apart.
        parts = np.array_split(sizes[:, : len(train)], min(PARTS, len(train)), axis=1)
        before, after = np.transpose(
            [part.sum(axis=1) for part in (*parts, sizes[:, len(train) :])]
        )
        if (after >= (1 - NATURAL_FRACTION) * before).all():
            continue
        shorter = remove(held_out + train)[len(held_out) :]
        if sum(map(len, shorter)) < MIN_CHARACTERS_LEFT:
            break
        train = shorter
    return train


def _remove_repeated_lines(passages: list[str]) -> list[str]:
    """Remove the later copies of each line, for lists whose lines are short, such as names."""
    keys = [np.array([hash(line.strip()) for line in _lines(text)], int) for text in passages]
    _, firsts, lines, counts = np.unique(np.concatenate(keys), True, True, True)
    is_kept = (counts > STOCK_LINE * np.median(counts))[lines]
    is_kept[firsts] = True
    is_kept |= np.concatenate(keys) == hash("")
    by_passage = zip(passages, _split_like(is_kept, keys), strict=True)
    return ["".join(compress(_lines(text), mask)) for text, mask in by_passage]


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _remove_repeated_substrings(passages: list[str]) -> list[str]:
    """Remove the later copies of each long substring, ignoring spaces and line ends."""
    size = CHINESE_CHARACTERS if is_chinese(passages) else LETTERS
    one_in = sum(map(len, passages)) // MAX_SEGMENTS + 1
    hashes, starts, ends = zip(
        *(_substring_hashes(text, size, one_in) for text in passages), strict=True
    )
    is_repeat = np.ones(sum(map(len, hashes)), bool)
    is_repeat[np.unique(np.concatenate(hashes), return_index=True)[1]] = False
    return list(
        map(_remove_covered_clauses, passages, starts, ends, _split_like(is_repeat, hashes))
    )


def _substring_hashes(text: str, size: int, one_in: int) -> tuple[np.ndarray, ...]:
    """Return the hash, start and end of a sample of substrings. Copies are sampled alike."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    indices = np.flatnonzero((codes > ord(" ")) & (codes != ord("\u3000")))
    hashes = codes[indices].astype(np.uint64)
    width = 1
    while width < size:  # two stretches, side by side or overlapping, make a longer one
        step = min(width, size - width)
        earlier = hashes[:-step] * MIX
        hashes = (earlier ^ (earlier >> 29)) * MIX + hashes[step:]
        width += step
    sample = np.flatnonzero(hashes % one_in == 0)
    return hashes[sample], indices[sample], indices[sample + size - 1] + 1


def _remove_covered_clauses(
    text: str, starts: np.ndarray, ends: np.ndarray, is_repeat: np.ndarray
) -> str:
    """Remove each clause that the repeated substrings mostly cover."""
    if not is_repeat.any():
        return text
    # What lies between two repeats of a sample is repeated too.
    ends = np.maximum(ends, np.append(np.where(is_repeat[1:], starts[1:], 0), 0))
    opened = np.bincount(starts[is_repeat], minlength=len(text) + 1)
    closed = np.bincount(ends[is_repeat], minlength=len(text) + 1)
    is_covered = np.cumsum(opened - closed)[:-1] > 0
    clauses = _clauses(text)
    lengths = np.array(list(map(len, clauses)))
    covered = np.add.reduceat(is_covered, np.cumsum(lengths) - lengths, dtype=int)
    return "".join(compress(clauses, covered < lengths / 2))


def _split_like(values: np.ndarray, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(list(map(len, like)))[:-1])


def copied_fraction(sample: str, training_text: str) -> float:
    """Return the fraction of a sample's characters that are copied from the training text."""
    if not sample:
        return 0.0
    size = round(MIN_COPIED_BYTES * len(sample) / len(sample.encode(errors="replace")))
    is_copied = np.zeros(len(sample), bool)
    for start in (*range(0, len(sample) - size, STEP), max(len(sample) - size, 0)):
        is_copied[start : start + size] |= sample[start : start + size] in training_text

    start = 0
    for line in sample.split("\n"):
        if line.strip() and f"\n{line}\n" in training_text:
            is_copied[start : start + len(line) + 1] = True
        start += len(line) + 1
    return float(is_copied.mean())
