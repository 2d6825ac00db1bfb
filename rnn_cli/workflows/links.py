"""What the labelled rows show of how several targets depend on each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations
from typing import Any

from rnn_cli.errors import format_list, pluralize
from rnn_cli.inference.agreement import Labels, TargetConstraints

LabelColumn = Sequence[str | None]  # each row's label. None is a blank

NEARLY_ALWAYS = 0.98
BY_CHANCE = 0.01
MIN_BLANKS = 5
MAX_SURPRISES = 0.01  # the fraction of new rows that may bring a new combination
MIN_MISSED = 10  # rows that unseen combinations would have had, if the targets were independent


def agreement_of(columns: Mapping[str, LabelColumn], classes: Sequence[str]) -> TargetConstraints:
    """`classes` are the targets that have one class a row. Only those can decide for others."""
    blank: dict[str, dict[str, list[str]]] = {}
    for target, other in permutations(columns, 2):
        if other in classes and (labels := _blank_under(columns[target], columns[other])):
            blank.setdefault(target, {})[other] = labels

    groups: list[set[str]] = []
    for first, second in combinations(classes, 2):
        if _are_linked(columns[first], columns[second]):
            met = [group for group in groups if first in group or second in group]
            groups = [group for group in groups if group not in met]
            groups.append({first, second}.union(*met))

    linked: list[dict[str, list[Any]]] = []
    rules = TargetConstraints(blank=blank)
    for group in groups:
        targets = [target for target in classes if target in group]
        whole = [row for row in _rows(columns) if not any(rules.lacks(row, t) for t in targets)]
        possible = dict.fromkeys(tuple(map(row.get, targets)) for row in whole)
        linked.append({"targets": targets, "combinations": list(map(list, possible))})
    return TargetConstraints([group for group in linked if group["combinations"]], blank)


def _rows(columns: Mapping[str, LabelColumn]) -> list[Labels]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _blank_under(target: LabelColumn, other: LabelColumn) -> list[str]:
    """Return the other's labels under which the target is blank too often to be missing."""
    rows = Counter(filter(None, other))
    blanks = Counter(
        label for label, cell in zip(other, target, strict=True) if label and cell is None
    )
    always = [label for label in rows if blanks[label] >= NEARLY_ALWAYS * rows[label]]
    elsewhere = [label for label in rows if label not in always]
    if not elsewhere:
        return []
    missing = sum(map(blanks.__getitem__, elsewhere)) / sum(map(rows.__getitem__, elsewhere))
    labels = [label for label in always if missing ** rows[label] < BY_CHANCE]
    return sorted(labels) if sum(blanks[label] for label in labels) >= MIN_BLANKS else []


def _are_linked(first: LabelColumn, second: LabelColumn) -> bool:
    """Whether the combinations that no row has cannot occur, and are not merely rare."""
    pairs = Counter(pair for pair in zip(first, second, strict=True) if None not in pair)
    firsts, seconds = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    if not pairs:
        return False
    expected = sum(firsts[a] * seconds[b] for a, b in pairs) / pairs.total()
    # Each of these would have been a new combination of known labels, had it been held out.
    surprises = sum(
        count == 1 and firsts[a] > 1 and seconds[b] > 1 for (a, b), count in pairs.items()
    )
    return pairs.total() - expected >= MIN_MISSED and surprises <= MAX_SURPRISES * pairs.total()


def in_words(agreement: TargetConstraints, columns: Mapping[str, LabelColumn]) -> Iterator[str]:
    for group in agreement.linked:
        count = pluralize(len(group["combinations"]), "combination")
        yield f"{format_list(group['targets'])} limit each other. They have {count}."
    for target in columns:
        for other, labels in agreement.blank.get(target, {}).items():
            yield f"{target!r} does not apply where {other!r} is {format_list(labels)}."
        if missing := sum(agreement.lacks(row, target) for row in _rows(columns)):
            rows = pluralize(missing, "row")
            yield f"{target!r} is missing in {rows}, which only the other targets learn."
    if not (agreement.linked or agreement.blank):
        yield "No target limits another, so each is answered on its own."
