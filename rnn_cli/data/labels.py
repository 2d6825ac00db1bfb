"""The classes: which spellings are the same one."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rnn_cli.data.examples import Examples
from rnn_cli.data.identity import unguarded
from rnn_cli.errors import RnnError, listing

log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Equal for labels that differ by case, width or spaces, and for 1 and 1.0, but not 01."""
    key = " ".join(unicodedata.normalize("NFKC", unguarded(label)).casefold().split())
    return re.sub(r"^(-?(?:0|[1-9]\d*))[.,]00?$", r"\1", key)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def unify_spellings(examples: Examples, known: Iterable[str] = ()) -> Examples:
    """Give each class one spelling: the `known` one, or else its commonest."""
    counts = Counter(label for labels in examples.labels for label in labels)
    variants = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], len(label))):
        variants[label_key(label)].append(label)
    chosen = {key: labels[0] for key, labels in variants.items()}
    chosen |= {label_key(label): label for label in known}
    spelling = {label: chosen[label_key(label)] for label in counts}
    changed = [label for label in counts if spelling[label] != label]
    if changed:
        log.info(
            "Read %s as %s (labels changed: %d).",
            listing(changed, 5),
            listing([spelling[label] for label in changed], 5),
            sum(counts[label] for label in changed),
        )
    labels = [tuple(dict.fromkeys(spelling[label] for label in row)) for row in examples.labels]
    return replace(examples, labels=labels)


def label_names(examples: Examples) -> tuple[str, ...]:
    names = sorted({label for row in examples.labels for label in row})
    return tuple(sorted(names, key=natural_order))


def match_labels(
    test: Examples, names: Sequence[str], multi_label: bool, may_be_foreign: bool = False
) -> Examples:
    """Test rows in the training data's spelling. A label new to the model counts as a mistake."""
    test = unify_spellings(test, names)
    if not multi_label and any(len(labels) != 1 for labels in test.labels):
        raise RnnError("Some test rows have several labels or none, but the model gives one each.")
    counts = Counter(label for labels in test.labels for label in labels)
    unseen = [label for label in counts if label not in names]
    if unseen and len(unseen) == len(counts) and not may_be_foreign:
        raise RnnError(
            f"The test labels ({listing(unseen, 5)}) are not the training labels "
            f"({listing(names, 5)}). Check data.label, and spell them alike. "
            "For texts without labels, use `rnn predict`."
        )
    if unseen:
        log.warning(
            "Never seen in training: %s. The test rows with them (%d) count as mistakes.",
            listing(unseen, 5),
            sum(counts[label] for label in unseen),
        )
    return replace(test, multi_label=multi_label)
