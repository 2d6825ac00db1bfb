"""Each distinct source is scored once, against the nearest of its targets."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import regex

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.scores import Metrics, effective_sample_size, wilson_interval
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.text.languages import is_chinese

# The unit of the token error rate: a Chinese character, or anything else between spaces.
WORD = regex.compile(r"(?V1)\p{Han}|[\S--\p{Han}]+")
MOSTLY = 0.8


def first_rows(rows: Examples) -> np.ndarray:
    """Return the index of the first row of each distinct source."""
    firsts: dict[str, int] = {}
    for row, source in enumerate(rows.texts):
        firsts.setdefault(source, row)
    return np.array(list(firsts.values()), int)


def exact_matches(rows: Examples, outputs: Sequence[str]) -> np.ndarray:
    """Return whether each output equals one of its source's targets."""
    targets = targets_by_source(rows)
    return np.array([o in targets[s] for s, o in zip(rows.texts, outputs, strict=True)], bool)


def text_scores(rows: Examples, outputs: Sequence[str]) -> Metrics:
    """Compute exact-match accuracy, token error rate, chrF and BLEU, once for each source.

    They depend on the outputs and the targets alone, and not on the model's tokens.
    """
    from sacrebleu import BLEU, CHRF

    firsts = first_rows(rows)
    is_correct = exact_matches(rows, outputs)[firsts]
    hypotheses = [outputs[row] for row in firsts]
    targets = [list(dict.fromkeys(candidates)) for candidates in targets_by_source(rows).values()]
    references: Any = list(zip_longest(*targets))
    bleu = BLEU(force=True, tokenize="zh" if is_chinese(rows.target.labels) else "13a")
    accuracy = float(is_correct.mean())
    sample_size = effective_sample_size(is_correct, rows.split_groups[firsts])
    return {
        "examples": len(firsts),
        "accuracy": accuracy,
        "accuracy_interval": wilson_interval(accuracy, sample_size),
        "token_error_rate": token_error_rate(rows, outputs),
        "chrf": CHRF().corpus_score(hypotheses, references).score,
        "bleu": bleu.corpus_score(hypotheses, references).score,
    }


def token_error_rate(rows: Examples, outputs: Sequence[str]) -> float:
    """Return the word error rate or, where the targets are single words, the character one."""
    single_words = sum(len(WORD.findall(target)) < 2 for target in rows.target.labels)
    tokenize: Any = list if single_words >= MOSTLY * len(rows) else WORD.findall
    errors = 0
    length = 0
    for row, targets in zip(first_rows(rows), targets_by_source(rows).values(), strict=True):
        output = outputs[row]
        nearest = map(tokenize, [output] if output in targets else targets)
        edits, size = min((_edit_distance(tokenize(output), each), len(each)) for each in nearest)
        errors += edits
        length += size
    return errors / max(length, 1)


def _edit_distance(first: list[str], second: list[str]) -> int:
    """Return the Levenshtein distance between two lists of tokens."""
    if first == second:
        return 0
    # Myers's bit-parallel algorithm, with a bit for each token of `first`.
    positions: dict[str, int] = defaultdict(int)
    for index, token in enumerate(first):
        positions[token] |= 1 << index
    ones = rises = (1 << len(first)) - 1
    falls = 0
    for token in second:
        matches = positions[token] | falls
        diagonal = ((matches & rises) + rises ^ rises) | matches
        across_rises = (falls | ~(diagonal | rises)) << 1 | 1
        across_falls = (diagonal & rises) << 1
        falls = diagonal & across_rises & ones
        rises = (across_falls | ~(diagonal | across_rises)) & ones
    return len(second) + rises.bit_count() - falls.bit_count()
