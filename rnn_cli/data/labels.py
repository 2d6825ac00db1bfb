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

FEW_ROWS_A_CLASS = 30
LEAK_SAMPLE = 200
LEAK_ROWS = 20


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


def name_as_text(label: str) -> str:
    """The words in a label, as "card arrival" in "card_arrival". Empty for a code such as "C12"."""
    text = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/>.-]", " ", label).split())
    is_code = re.fullmatch(r"(?i)(?:label|class|category|topic|类别|[a-z]{0,2})[\W\d]*", text)
    return "" if is_code and not (text.isalpha() and len(text) > 1) else text


def numbers_in(names: Iterable[str]) -> list[float] | None:
    """The classes as numbers, if each is one and they are enough to make a scale."""
    names = list(names)
    if len(names) < 3 or not all(
        re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})([.,][0-9]+)?", n) for n in names
    ):
        return None
    return [float(name.replace(",", ".")) for name in names]


def gives_labels_away(texts: Sequence[str], labels: Sequence[Sequence[str]]) -> bool:
    """Whether nearly every text holds its own label's name, and so does the labelling itself."""
    step = len(texts) // LEAK_SAMPLE + 1
    pairs = [(text, own) for text, own in zip(texts[::step], labels[::step], strict=True) if own]
    names = {label for _, own in pairs for label in own}
    if len(pairs) < LEAK_ROWS or len(names) < 2:
        return False
    holding = sum(all(_has_word(text, label) for label in own) for text, own in pairs)
    if holding < 0.95 * len(pairs):
        return False
    # A name that stands in the texts of every class, as in a form's list of choices, tells nothing.
    common = [n for n in names if sum(_has_word(text, n) for text, _ in pairs) >= 0.95 * len(pairs)]
    return len(common) < len(names) - 1


def _has_word(text: str, word: str) -> bool:
    word = re.escape(word.casefold().replace("_", " "))
    return bool(re.search(rf"(?<![a-z0-9]){word}(?![a-z0-9])", text.casefold().replace("_", " ")))


def has_few_of_each(rows: Examples) -> bool:
    """Whether its classes have so few rows that knowledge from elsewhere matters most."""
    classes = max(len(label_names(rows)), 1)
    return rows.task == "classification" and len(rows) < FEW_ROWS_A_CLASS * classes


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
