"""A family is the rows that no split may part: near-copies, and the rows of one group.

On both sides of a split, one would give the other's label away.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.groups import (
    HUGE,
    Ids,
    are_mostly_huge,
    chained,
    in_huge_family,
    most_agreeing,
)
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.near_copies import Likeness, clusters

# Where nearly all the texts are alike, only a stricter rule leaves anything to hold out.
RULES = (Likeness(0.8, fold_numbers=True), Likeness(0.8, False), Likeness(1, False))
# A text that this many pairs share is a prompt or a topic, which new rows will have too.
PROMPT_SHARE = 0.05
FEWEST_USES_OF_A_PROMPT = 20
MOST_BYTES_OF_A_TERM = 20


def with_families(rows: Examples, may_share_a_text: bool = False) -> Examples:
    """If pairs `may_share_a_text` across parts, only the longer text of each joins them."""
    if not len(rows):
        return rows
    families = rows.target.families()
    if families is None:
        if rows.inputs.pairs is None:
            rules = RULES[1:] if rows.target.numbers_matter else RULES
            families = _copies(rows.texts, rows.text_hashes, rules)
        else:
            families = _pairs(rows, may_share_a_text)
        if any(any(info.groups) for info in rows.info):
            families = _joined_by_group(families, _groups(rows))
    return rows.with_info("family", families.tolist())


def _copies(texts: Sequence[str], hashes: np.ndarray, rules: Sequence[Likeness]) -> np.ndarray:
    _, firsts, text_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    families = np.zeros(len(firsts), np.int64)  # of each distinct text
    undecided = np.arange(len(firsts))
    for rule in rules:
        distinct = [texts[row] for row in firsts[undecided]]
        families[undecided] = families.max() + 1 + clusters(distinct, rule)
        if not are_mostly_huge(families[text_of_row]):
            return families[text_of_row]
        undecided = np.flatnonzero(in_huge_family(families[text_of_row])[firsts])
    families[undecided] = families.max() + 1 + np.arange(len(undecided))
    return families[text_of_row]


def _pairs(rows: Examples, may_share_a_text: bool) -> np.ndarray:
    """Pairs that share either text. If chains of those would join too many, only one counts."""
    texts = [*rows.texts, *(rows.inputs.pairs or ())]
    ids = _without_categories(texts, _copies(texts, text_hashes(texts), RULES))
    sides = {"first": ids[: len(rows)], "second": ids[len(rows) :]}
    copies = rows.text_hashes.tolist()
    families = chained([*sides.values(), [f"row {key}" for key in copies]])
    if not may_share_a_text and in_huge_family(families).mean() < 0.25:
        return families
    if not may_share_a_text and (side := most_agreeing(sides, rows.target.strata())):
        return chained([sides[side], [f"row {key}" for key in copies]])

    def longer_text(row: int) -> str:
        """So that a pair stays with its swapped copy. A category does not count."""
        own = [texts[at] for at in (row, len(rows) + row) if ids[at] is not None]
        return max(own, key=lambda text: (len(text), text.casefold()), default=texts[row])

    longer = list(map(longer_text, range(len(rows))))
    return _copies(longer, text_hashes(longer), RULES)


def _without_categories(texts: list[str], ids: np.ndarray) -> Ids:
    """With None for each text that recurs as a category does. The first sides come first."""
    rows = len(texts) // 2
    uses = np.bincount(ids)[ids]
    is_category = uses > max(PROMPT_SHARE * rows, FEWEST_USES_OF_A_PROMPT)
    for side in (slice(rows), slice(rows, None)):
        counts = Counter(ids[side].tolist()).values()
        are_terms = (
            median(len(text.encode(errors="replace")) for text in texts[side])
            <= MOST_BYTES_OF_A_TERM
        )
        # Aspects are a few common words and many rare ones. Queries recur about evenly.
        if are_terms and max(counts) >= max(10 * median(counts), 0.02 * rows):
            is_category[side] = True
    return [
        None if skipped else key for key, skipped in zip(ids.tolist(), is_category, strict=True)
    ]


def share_with_a_known_text(rows: Examples, is_held_out: np.ndarray) -> float:
    """Of the held-out pairs, those with a text that the others have too."""
    if rows.inputs.pairs is None or not is_held_out.any():
        return 0.0
    hashes = np.stack([text_hashes(rows.texts), text_hashes(rows.inputs.pairs)])
    return float(np.isin(hashes[:, is_held_out], hashes[:, ~is_held_out]).any(axis=0).mean())


def shared_text_note(rows: Examples, is_held_out: np.ndarray) -> str:
    """What a score is for, where held-out pairs could not be kept clear of the training texts."""
    share = share_with_a_known_text(rows, is_held_out)
    if share < 0.1:
        return ""
    return (
        f". {share:.0%} of the held-out rows still have one text that training has too, so the "
        "score is for new pairs of such texts, and not for wholly new ones"
    )


def _groups(rows: Examples) -> list[str | None]:
    """One id for each row that has any, from all its columns of ids."""
    columns = zip_longest(*(info.groups for info in rows.info))
    tagged = [[key and (place, key) for key in own] for place, own in enumerate(columns)]
    joined = zip(chained(tagged).tolist(), rows.info, strict=True)
    return [str(number) if any(info.groups) else None for number, info in joined]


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
