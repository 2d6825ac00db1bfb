"""A family is the rows that no split may part: near-copies, and the rows of one group.

On both sides of a split, one would give the other's label away.
"""

from collections import Counter

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.near_copies import Likeness, clusters

# Where nearly all the texts are alike, only a stricter rule leaves anything to hold out.
RULES = (Likeness(0.8, fold_numbers=True), Likeness(0.8, False), Likeness(1, False))
HUGE = 0.1  # of the rows: such a family would fill half of a test set
LEAST_IN_SMALL_FAMILIES = 0.25
PROMPT_SHARE = 0.01
FEWEST_USES_OF_A_PROMPT = 20


def with_families(rows: Examples) -> Examples:
    if not len(rows):
        return rows
    if rows.target.has_consecutive_rows:
        return rows.with_info("family", range(len(rows)))
    families = _copies(rows)
    if any(info.group is not None for info in rows.info):
        families = _joined_by_group(families, [info.group for info in rows.info])
    return rows.with_info("family", families.tolist())


def in_huge_family(families: np.ndarray) -> np.ndarray:
    """For each row."""
    return np.bincount(families)[families] > max(HUGE * len(families), 1)


def are_mostly_huge(families: np.ndarray) -> bool:
    return bool(np.mean(~in_huge_family(families)) < LEAST_IN_SMALL_FAMILIES)


def _copies(rows: Examples) -> np.ndarray:
    telling = _telling_texts(rows.inputs)
    hashes = rows.hashes if rows.inputs.pairs is None else text_hashes(telling)
    _, firsts, text_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    families = np.zeros(len(firsts), np.int64)  # of each distinct text
    undecided = np.arange(len(firsts))
    for rule in RULES:
        texts = [telling[row] for row in firsts[undecided]]
        families[undecided] = families.max() + 1 + clusters(texts, rule)
        if not are_mostly_huge(families[text_of_row]):
            return families[text_of_row]
        undecided = np.flatnonzero(in_huge_family(families[text_of_row])[firsts])
    families[undecided] = families.max() + 1 + np.arange(len(undecided))
    return families[text_of_row]


def _telling_texts(inputs: Inputs) -> list[str]:
    """Of a pair, the longer text, so that a sentence stays together with all its aspects, and a
    pair with its swapped copy. A text that very many pairs share is a prompt, and joins none."""
    if inputs.pairs is None:
        return inputs.texts
    both = zip(inputs.texts, inputs.pairs, strict=True)
    by_length = [sorted(pair, key=lambda text: (len(text), text.casefold())) for pair in both]
    uses = Counter(longer for _, longer in by_length)
    most = max(PROMPT_SHARE * len(inputs), FEWEST_USES_OF_A_PROMPT)
    return [shorter if uses[longer] > most else longer for shorter, longer in by_length]


def _joined_by_group(copies: np.ndarray, groups: list[str | None]) -> np.ndarray:
    """Copies also join their groups, the rarest copies first, unless that makes a huge family.

    Every customer writes "thanks", and such texts would chain all the groups into one.
    """
    numbers: dict[str | int, int] = {}
    keys = (
        copy if group is None else group
        for group, copy in zip(groups, copies.tolist(), strict=True)
    )
    units = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    sizes = np.bincount(units).tolist()
    leaders = list(range(len(sizes)))

    def leader_of(unit: int) -> int:
        while leaders[unit] != unit:
            leaders[unit] = leaders[leaders[unit]]
            unit = leaders[unit]
        return unit

    order = np.lexsort((copies, np.bincount(copies)[copies]))
    are_copies = copies[order[:-1]] == copies[order[1:]]
    links = np.column_stack([units[order[:-1]], units[order[1:]]])[are_copies]
    for link in links.tolist():
        first, second = map(leader_of, link)
        if first != second and sizes[first] + sizes[second] <= HUGE / 2 * len(copies):
            leaders[second] = first
            sizes[first] += sizes[second]
    return np.array(list(map(leader_of, range(len(sizes)))))[units]
