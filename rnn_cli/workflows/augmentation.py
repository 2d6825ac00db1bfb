"""Perturbed copies of texts, for a teacher to label."""

import random
from collections import defaultdict

import regex

from rnn_cli.data.sampling import FOLDS

# Copies are made up to so many texts and words in all. The teacher's reading sets the time.
ENOUGH_TEXTS = 60_000
ENOUGH_WORDS = 500_000
MAX_COPIES = 40  # of one text
DROPPED = 0.12  # of a copy's words
REPLACED = 0.12  # of its other words
SPLICED = 0.35  # of the copies
NO_FOLD = FOLDS  # of a text that no labelled row went into
_words = regex.compile(r"\s*(?:\p{Han}{1,2}|[^\s\p{Han}]+)").findall


def perturbed_copies(
    texts: list[str], fold_of: list[int], seed: int, enough_words: int = ENOUGH_WORDS
) -> tuple[list[str], list[int]]:
    """Make copies of texts with words dropped, replaced or spliced in, and return their folds too.

    Two texts are spliced only if the copy then belongs to one fold.
    """
    rng = random.Random(seed)
    tokenized = zip(
        map(_words, (f" {text}" for text in texts[:ENOUGH_TEXTS])), fold_of, strict=False
    )
    sample = [(words, fold) for words, fold in tokenized if words]
    pool = [word for words, _ in sample for word in words]
    by_fold = defaultdict(list)
    for words, fold in sample:
        by_fold[fold].append(words)
    enough = min(ENOUGH_TEXTS, enough_words * len(sample) // max(len(pool), 1))
    copies = []
    copy_folds = []
    for number in range(min(enough - len(texts), MAX_COPIES * len(sample))):
        words, fold = sample[number % len(sample)]
        if rng.random() < SPLICED:
            other, other_fold = rng.choice(sample)
            if fold == NO_FOLD:
                fold = other_fold
            elif other_fold not in (fold, NO_FOLD):
                other = rng.choice(by_fold[fold])
            words = words[: rng.randint(1, len(words))] + other[rng.randrange(len(other)) :]
        kept = [word for word in words if rng.random() > DROPPED] or words
        copy = "".join(rng.choice(pool) if rng.random() < REPLACED else word for word in kept)
        copies.append(copy.strip())
        copy_folds.append(fold)
    return copies, copy_folds
