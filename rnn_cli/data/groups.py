"""Ids that tie rows together, such as a customer's and an agent's."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from rnn_cli.errors import Choice, Question, listing

Ids = Sequence[Hashable | None]  # one for each row. None ties a row to no other

HUGE = 0.1  # of the rows: such a family would fill half of a test set
LEAST_IN_SMALL_FAMILIES = 0.25
CLEAR_AGREEMENT = 0.2


def in_huge_family(families: np.ndarray) -> np.ndarray:
    """For each row."""
    return np.bincount(families)[families] > max(HUGE * len(families), 1)


def are_mostly_huge(families: np.ndarray) -> bool:
    return bool(np.mean(~in_huge_family(families)) < LEAST_IN_SMALL_FAMILIES)


def numbered(ids: Ids) -> np.ndarray:
    """From 0, in order. Each None gets a number of its own."""
    numbers: dict[Hashable, int] = {}
    keys = (object() if key is None else key for key in ids)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def chained(columns: Sequence[Ids]) -> np.ndarray:
    """A number for each row. Rows that a chain of shared ids joins have the same."""
    from scipy.sparse import csgraph, csr_array

    rows = len(columns[0])
    ids = numbered([key for column in columns for key in column])
    size = rows + ids.max() + 1
    ends = (np.tile(np.arange(rows), len(columns)), rows + ids)
    links = csr_array((np.ones(len(ids), bool), ends), (size, size))
    return csgraph.connected_components(links, directed=False)[1][:rows]


def label_agreement(ids: Ids, classes: Ids) -> float:
    """How much likelier two rows with one id are to share their class: 0 by chance, 1 always."""
    groups = numbered(ids)
    labels = numbered(classes)

    def pairs_within(keys: np.ndarray) -> float:
        sizes = np.unique(keys, return_counts=True)[1]
        return float((sizes * (sizes - 1)).sum())

    by_chance = pairs_within(labels) / max(len(labels) * (len(labels) - 1), 1)
    found = pairs_within(groups * len(labels) + labels) / max(pairs_within(groups), 1)
    return (found - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0


def most_agreeing(ids: Mapping[str, Ids], classes: Ids) -> str | None:
    """The ids whose rows share their class, if they clearly do so more than any others."""
    agreement = {name: label_agreement(own, classes) for name, own in ids.items()}
    best, *others = sorted(agreement, key=agreement.__getitem__, reverse=True)
    least = max([CLEAR_AGREEMENT, *(2 * agreement[other] for other in others)])
    return best if agreement[best] >= least else None


def choose_groups(source: str, ids: Mapping[str, Ids], classes: Ids) -> list[str]:
    """All the columns, unless together they would chain most rows into one family."""
    if len(ids) < 2:
        return list(ids)
    tagged = [[key and (name, key) for key in own] for name, own in ids.items()]
    together = chained(tagged)
    coarsest = min(len(set(numbered(own).tolist())) for own in ids.values())
    are_nested = len(set(together.tolist())) == coarsest  # as the customers of each shop are
    if are_nested or in_huge_family(together).mean() < 0.5:
        return list(ids)
    if best := most_agreeing(ids, classes):
        return [best]
    choices = [Choice(f"To test on unseen values of {name!r}", {"group": name}) for name in ids]
    choices.append(Choice("If new rows will have these same ids", {"group": "none"}))
    raise Question(
        f"{source}: no split can keep the rows of each {listing(ids)} together, since together "
        "these columns link most of the rows.",
        choices,
    )
