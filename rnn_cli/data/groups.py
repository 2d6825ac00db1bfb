"""Ids that tie rows together, such as a customer's and an agent's."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from rnn_cli.errors import DataSettingsError, Suggestion, format_list

Ids = Sequence[Hashable | None]  # one for each row. None ties a row to no other

LARGE_GROUP_FRACTION = 0.1  # of the rows: such a group would fill half of a test set
MIN_FRACTION_IN_SMALL_GROUPS = 0.25
CLEAR_AGREEMENT = 0.2


def in_large_group(split_groups: np.ndarray) -> np.ndarray:
    """Return whether each row is in a group that would dominate a test set."""
    return np.bincount(split_groups)[split_groups] > max(
        LARGE_GROUP_FRACTION * len(split_groups), 1
    )


def mostly_in_large_groups(split_groups: np.ndarray) -> bool:
    return bool(np.mean(~in_large_group(split_groups)) < MIN_FRACTION_IN_SMALL_GROUPS)


def factorize(ids: Ids) -> np.ndarray:
    """Encode ids as integers from 0, in order of appearance. Each None gets a new one."""
    numbers: dict[Hashable, int] = {}
    keys = (object() if key is None else key for key in ids)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def connected_components(columns: Sequence[Ids]) -> np.ndarray:
    """Return a component number for each row, where shared ids connect rows."""
    from scipy.sparse import csgraph, csr_array

    rows = len(columns[0])
    ids = factorize([key for column in columns for key in column])
    size = rows + ids.max() + 1
    ends = (np.tile(np.arange(rows), len(columns)), rows + ids)
    links = csr_array((np.ones(len(ids), bool), ends), (size, size))
    return csgraph.connected_components(links, directed=False)[1][:rows]


def label_agreement(ids: Ids, classes: Ids) -> float:
    """Return how much likelier two rows with one id are to share a class: 0 by chance, 1 always."""
    groups = factorize(ids)
    labels = factorize(classes)

    def pairs_within(keys: np.ndarray) -> float:
        sizes = np.unique(keys, return_counts=True)[1]
        return float((sizes * (sizes - 1)).sum())

    by_chance = pairs_within(labels) / max(len(labels) * (len(labels) - 1), 1)
    observed = pairs_within(groups * len(labels) + labels) / max(pairs_within(groups), 1)
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 else 0.0


def most_predictive_ids(ids: Mapping[str, Ids], classes: Ids) -> str | None:
    """Return the id column whose rows most clearly share their class, if one stands out."""
    agreement = {name: label_agreement(column, classes) for name, column in ids.items()}
    best, *others = sorted(agreement, key=agreement.__getitem__, reverse=True)
    threshold = max([CLEAR_AGREEMENT, *(2 * agreement[other] for other in others)])
    return best if agreement[best] >= threshold else None


def choose_groups(source: str, ids: Mapping[str, Ids], classes: Ids) -> list[str]:
    """Choose the id columns to group by: all, unless together they would link most rows."""
    if len(ids) < 2:
        return list(ids)
    tagged = [[key and (name, key) for key in column] for name, column in ids.items()]
    together = connected_components(tagged)
    coarsest = min(len(set(factorize(column).tolist())) for column in ids.values())
    are_nested = len(set(together.tolist())) == coarsest  # as the customers of each shop are
    if are_nested or in_large_group(together).mean() < 0.5:
        return list(ids)
    if best := most_predictive_ids(ids, classes):
        return [best]
    choices = [Suggestion(f"To test on unseen values of {name!r}", {"group": name}) for name in ids]
    choices.append(Suggestion("If new rows will have these same ids", {"group": "none"}))
    raise DataSettingsError(
        f"{source}: no split can keep the rows of each {format_list(ids)} together, since together "
        "these columns link most of the rows.",
        choices,
    )
