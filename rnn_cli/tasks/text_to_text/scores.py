"""Each distinct source is scored once, against the nearest of its targets."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.tasks.scores import Metrics, independent_rows, wilson_interval
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.tasks.text_to_text.tokens import split

# sacreBLEU's tokenizer for each kind of output.
BLEU_TOKENS = {
    "characters": "char",
    "Chinese characters": "zh",
    "spaced symbols": "none",
    "words": "13a",
}


def first_rows(rows: Examples) -> np.ndarray:
    """Of each distinct source, in order."""
    firsts: dict[str, int] = {}
    for row, source in enumerate(rows.texts):
        firsts.setdefault(source, row)
    return np.array(list(firsts.values()), int)


def are_right(rows: Examples, outputs: Sequence[str]) -> np.ndarray:
    """(rows,)"""
    targets = targets_by_source(rows)
    return np.array([o in targets[s] for s, o in zip(rows.texts, outputs, strict=True)], bool)


def text_scores(rows: Examples, outputs: Sequence[str], level: str) -> Metrics:
    from sacrebleu import BLEU, CHRF

    firsts = first_rows(rows)
    is_right = are_right(rows, outputs)[firsts]
    outputs = [outputs[row] for row in firsts]
    targets = [list(dict.fromkeys(own)) for own in targets_by_source(rows).values()]
    errors = 0
    length = 0
    for output, own in zip(outputs, targets, strict=True):
        nearest = [output] if output in own else own
        tokens = [split(level, target) for target in nearest]
        edits, size = min((_edits(split(level, output), each), len(each)) for each in tokens)
        errors += edits
        length += size
    references: Any = list(zip_longest(*targets))
    accuracy = float(is_right.mean())
    worth = independent_rows(is_right, rows.families[firsts])
    return {
        "examples": len(firsts),
        "accuracy": accuracy,
        "accuracy_interval": wilson_interval(accuracy, worth),
        "token_error_rate": errors / max(length, 1),
        "chrf": CHRF().corpus_score(outputs, references).score,
        "bleu": BLEU(force=True, tokenize=BLEU_TOKENS[level])
        .corpus_score(outputs, references)
        .score,
    }


def _edits(first: list[str], second: list[str]) -> int:
    """The fewest tokens to add, drop or replace."""
    if first == second:
        return 0
    above = list(range(len(second) + 1))
    for count, token in enumerate(first, 1):
        row = [count]
        for place, other in enumerate(second):
            row.append(min(row[-1] + 1, above[place + 1] + 1, above[place] + (token != other)))
        above = row
    return above[-1]
