"""Split groups: rows that no split may separate, such as near-duplicates and rows with one id.

On both sides of a split, one would give the other's label away.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.data.groups import (
    LARGE_GROUP_FRACTION,
    Ids,
    connected_components,
    in_large_group,
    most_predictive_ids,
    mostly_in_large_groups,
)
from rnn_cli.data.identity import text_hashes
from rnn_cli.data.near_duplicates import SimilarityRule, clusters

# Where nearly all the texts are alike, only a stricter rule leaves anything to hold out.
RULES = (
    SimilarityRule(0.8, fold_numbers=True),
    SimilarityRule(0.8, False),
    SimilarityRule(1, False),
)
# A text that this many pairs share is a prompt or a topic, which new rows will have too.
PROMPT_FRACTION = 0.05
MIN_USES_PER_PROMPT = 20
MAX_BYTES_PER_TERM = 20


def with_split_groups(rows: Examples, may_share_a_text: bool = False) -> Examples:
    """Assign each row a split group, from near-duplicate texts and shared ids.

    If pairs `may_share_a_text` across splits, only the longer text of each groups them.
    """
    if not len(rows):
        return rows
    split_groups = rows.target.split_groups()
    if split_groups is None:
        if rows.inputs.pairs is None:
            rules = RULES[1:] if rows.target.numbers_matter else RULES
            split_groups = _near_duplicate_groups(rows.texts, rows.text_hashes, rules)
        else:
            split_groups = _pair_groups(rows, may_share_a_text)
        if any(any(info.groups) for info in rows.info):
            split_groups = _merge_groups(split_groups, _combined_ids(rows))
    return rows.with_info("split_group", split_groups.tolist())


def _near_duplicate_groups(
    texts: Sequence[str], hashes: np.ndarray, rules: Sequence[SimilarityRule]
) -> np.ndarray:
    """Cluster near-duplicate texts, with stricter rules where a cluster would be too large."""
    _, firsts, text_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    split_groups = np.zeros(len(firsts), np.int64)  # of each distinct text
    undecided = np.arange(len(firsts))
    for rule in rules:
        distinct = [texts[row] for row in firsts[undecided]]
        split_groups[undecided] = split_groups.max() + 1 + clusters(distinct, rule)
        if not mostly_in_large_groups(split_groups[text_of_row]):
            return split_groups[text_of_row]
        undecided = np.flatnonzero(in_large_group(split_groups[text_of_row])[firsts])
    split_groups[undecided] = split_groups.max() + 1 + np.arange(len(undecided))
    return split_groups[text_of_row]


def _pair_groups(rows: Examples, may_share_a_text: bool) -> np.ndarray:
    """Group pairs that share either text, or only one text if chains would join too many."""
    texts = [*rows.texts, *(rows.inputs.pairs or ())]
    ids = _mask_recurring_texts(texts, _near_duplicate_groups(texts, text_hashes(texts), RULES))
    sides = {"first": ids[: len(rows)], "second": ids[len(rows) :]}
    copies = rows.text_hashes.tolist()
    split_groups = connected_components([*sides.values(), [f"row {key}" for key in copies]])
    if not may_share_a_text and in_large_group(split_groups).mean() < 0.25:
        return split_groups
    if not may_share_a_text and (side := most_predictive_ids(sides, rows.target.strata())):
        return connected_components([sides[side], [f"row {key}" for key in copies]])

    def longer_text(row: int) -> str:
        """Return a pair's longer text, so that it stays with its swapped copy."""
        candidates = [texts[index] for index in (row, len(rows) + row) if ids[index] is not None]
        return max(candidates, key=lambda text: (len(text), text.casefold()), default=texts[row])

    longer = list(map(longer_text, range(len(rows))))
    return _near_duplicate_groups(longer, text_hashes(longer), RULES)


def _mask_recurring_texts(texts: list[str], ids: np.ndarray) -> Ids:
    """Replace with None the id of each text that recurs as often as a category would."""
    rows = len(texts) // 2
    uses = np.bincount(ids)[ids]
    is_category = uses > max(PROMPT_FRACTION * rows, MIN_USES_PER_PROMPT)
    for side in (slice(rows), slice(rows, None)):
        counts = Counter(ids[side].tolist()).values()
        are_terms = (
            median(len(text.encode(errors="replace")) for text in texts[side]) <= MAX_BYTES_PER_TERM
        )
        # Aspects are a few common words and many rare ones. Queries recur about evenly.
        if are_terms and max(counts) >= max(10 * median(counts), 0.02 * rows):
            is_category[side] = True
    return [
        None if skipped else key for key, skipped in zip(ids.tolist(), is_category, strict=True)
    ]


def shared_text_fraction(rows: Examples, is_held_out: np.ndarray) -> float:
    """Return the fraction of held-out pairs that share a text with the other pairs."""
    if rows.inputs.pairs is None or not is_held_out.any():
        return 0.0
    hashes = np.stack([text_hashes(rows.texts), text_hashes(rows.inputs.pairs)])
    return float(np.isin(hashes[:, is_held_out], hashes[:, ~is_held_out]).any(axis=0).mean())


def shared_text_note(rows: Examples, is_held_out: np.ndarray) -> str:
    """Return a caveat for the score if many held-out pairs share a text with training."""
    fraction = shared_text_fraction(rows, is_held_out)
    if fraction < 0.1:
        return ""
    return (
        f". {fraction:.0%} of the held-out rows still have one text that training has too, so the "
        "score is for new pairs of such texts, and not for wholly new ones"
    )


def _combined_ids(rows: Examples) -> list[str | None]:
    """Return one id for each row that has any, from all its id columns."""
    columns = zip_longest(*(info.groups for info in rows.info))
    tagged = [[key and (index, key) for key in column] for index, column in enumerate(columns)]
    joined = zip(connected_components(tagged).tolist(), rows.info, strict=True)
    return [str(number) if any(info.groups) else None for number, info in joined]


def _merge_groups(copies: np.ndarray, groups: list[str | None]) -> np.ndarray:
    """Merge id groups that share a near-duplicate, rarest first, unless one would grow too large.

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
        if first != second and sizes[first] + sizes[second] <= LARGE_GROUP_FRACTION / 2 * len(
            copies
        ):
            leaders[second] = first
            sizes[first] += sizes[second]
    return np.array(list(map(leader_of, range(len(sizes)))))[units]
