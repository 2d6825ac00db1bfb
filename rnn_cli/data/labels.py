"""The classes: which spellings are the same one."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rnn_cli.data.examples import ColumnSchema, Examples, in_natural_order
from rnn_cli.data.identity import unguarded
from rnn_cli.errors import RnnError, listing

log = logging.getLogger(__name__)


def label_key(label: str) -> str:
    """Equal for labels that differ by case, width or spaces, and for 1 and 1.0, but not 01."""
    key = " ".join(unicodedata.normalize("NFKC", unguarded(label)).casefold().split())
    return re.sub(r"^(-?(?:0|[1-9]\d*))[.,]00?$", r"\1", key)


def unify_spellings(examples: Examples, known: ColumnSchema = ColumnSchema()) -> Examples:
    """Give each class and each type of span one spelling: the `known` one, or its commonest."""
    spelling = _spellings((label for labels in examples.labels for label in labels), known.classes)
    labels = [tuple(dict.fromkeys(spelling[label] for label in row)) for row in examples.labels]
    if examples.spans is None:
        return replace(examples, labels=labels)
    types = _spellings((span.label for row in examples.spans for span in row), known.span_types)
    spans = [
        tuple(span._replace(label=types[span.label]) for span in row) for row in examples.spans
    ]
    return replace(examples, labels=labels, spans=spans)


def _spellings(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    counts = Counter(labels)
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label))):
        chosen.setdefault(label_key(label), label)
    chosen |= {label_key(label): label for label in known}
    spelling = {label: chosen[label_key(label)] for label in counts}
    if changed := [label for label in counts if spelling[label] != label]:
        log.info(
            "Read %s as %s (labels changed: %d).",
            listing(changed, 5),
            listing([spelling[label] for label in changed], 5),
            sum(counts[label] for label in changed),
        )
    return spelling


def label_names(examples: Examples) -> tuple[str, ...]:
    return in_natural_order(label for row in examples.labels for label in row)


def match_labels(test: Examples, known: ColumnSchema, may_be_foreign: bool = False) -> Examples:
    """Test rows in the training data's spelling. A label new to the model counts as a mistake."""
    test = unify_spellings(test, known)
    if test.task == "classification":
        if not known.multi_label and any(len(labels) != 1 for labels in test.labels):
            raise RnnError(
                "Some test rows have several labels or none, but the model gives one each."
            )
    elif not known.classes:
        test = replace(test, labels=[()] * len(test))  # intents, which the model does not give
    _check_known([label for row in test.labels for label in row], known.classes, may_be_foreign)
    types = [span.label for row in test.spans or () for span in row]
    _check_known(types, known.span_types, may_be_foreign)
    return replace(test, multi_label=bool(known.multi_label))


def _check_known(labels: list[str], names: Sequence[str], may_be_foreign: bool) -> None:
    counts = Counter(labels)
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
