"""Each distinct source is scored once, against the nearest of its targets."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.scores import Metrics, effective_sample_size, wilson_interval
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.tasks.text_to_text.tokens import tokenize

# sacreBLEU's tokenizer for each kind of output.
BLEU_TOKENS = {
    "characters": "char",
    "Chinese characters": "zh",
    "spaced symbols": "none",
    "words": "13a",
}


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


def text_scores(rows: Examples, outputs: Sequence[str], level: str) -> Metrics:
    """Compute exact-match accuracy, token error rate, chrF and BLEU, once for each source."""
    from sacrebleu import BLEU, CHRF

    firsts = first_rows(rows)
    is_correct = exact_matches(rows, outputs)[firsts]
    outputs = [outputs[row] for row in firsts]
    targets = [list(dict.fromkeys(candidates)) for candidates in targets_by_source(rows).values()]
    errors = 0
    length = 0
    for output, candidates in zip(outputs, targets, strict=True):
        nearest = [output] if output in candidates else candidates
        tokens = [tokenize(level, target) for target in nearest]
        edits, size = min(
            (_edit_distance(tokenize(level, output), each), len(each)) for each in tokens
        )
        errors += edits
        length += size
    references: Any = list(zip_longest(*targets))
    accuracy = float(is_correct.mean())
    sample_size = effective_sample_size(is_correct, rows.split_groups[firsts])
    return {
        "examples": len(firsts),
        "accuracy": accuracy,
        "accuracy_interval": wilson_interval(accuracy, sample_size),
        "token_error_rate": errors / max(length, 1),
        "chrf": CHRF().corpus_score(outputs, references).score,
        "bleu": BLEU(force=True, tokenize=BLEU_TOKENS[level])
        .corpus_score(outputs, references)
        .score,
    }


def _edit_distance(first: list[str], second: list[str]) -> int:
    """Return the Levenshtein distance between two lists of tokens."""
    if first == second:
        return 0
    above = list(range(len(second) + 1))
    for count, token in enumerate(first, 1):
        row = [count]
        for index, other in enumerate(second):
            row.append(min(row[-1] + 1, above[index + 1] + 1, above[index] + (token != other)))
        above = row
    return above[-1]
