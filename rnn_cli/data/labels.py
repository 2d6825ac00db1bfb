"""The names of classes and of types of span: their order, and which spellings are the same."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from rnn_cli.data.identity import unescape_formula
from rnn_cli.errors import RnnError, format_list

log = logging.getLogger(__name__)

MAX_CLASSES = 2_000
FEW_ROWS_PER_CLASS = 30
LEAK_SAMPLE = 200
LEAK_ROWS = 20


def label_key(label: str) -> str:
    """Normalize a label's case, width, spaces and trailing ".0", for comparing spellings."""
    key = " ".join(unicodedata.normalize("NFKC", unescape_formula(label)).casefold().split())
    return re.sub(r"^(-?(?:0|[1-9]\d*))[.,]00?$", r"\1", key)


def canonical_spellings(counts: Counter[str], preferred: Iterable[str]) -> dict[str, str]:
    """Map each spelling of a label to the `preferred` one, or else to the commonest."""
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], len(label))):
        chosen.setdefault(label_key(label), label)
    chosen |= {label_key(label): label for label in preferred}
    spelling = {label: chosen[label_key(label)] for label in counts}
    if changed := [label for label in counts if spelling[label] != label]:
        log.info(
            "Read %s as %s (labels changed: %d).",
            format_list(changed, 5),
            format_list([spelling[label] for label in changed], 5),
            sum(counts[label] for label in changed),
        )
    return spelling


def natural_order(name: str) -> list[tuple[int, str]]:
    """Return a sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [(len(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def natural_sorted(names: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct names in natural order."""
    return tuple(sorted(sorted(set(names)), key=natural_order))


def name_as_text(label: str) -> str:
    """Return the words in a label, as "card arrival" in "card_arrival", or "" for a code."""
    text = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/>.-]", " ", label).split())
    is_code = re.fullmatch(r"(?i)(?:label|class|category|topic|类别|[a-z]{0,2})[\W\d]*", text)
    return "" if is_code and not (text.isalpha() and len(text) > 1) else text


def as_numeric_scale(names: Iterable[str]) -> list[float] | None:
    """Return the classes as numbers, or None unless there are three or more and all are numeric."""
    names = list(names)
    if len(names) < 3 or not all(
        re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})([.,][0-9]+)?", n) for n in names
    ):
        return None
    return [float(name.replace(",", ".")) for name in names]


def texts_contain_labels(texts: Sequence[str], labels: Sequence[Sequence[str]]) -> bool:
    """Return whether nearly every text contains its own label's name."""
    step = len(texts) // LEAK_SAMPLE + 1
    pairs = [
        (text, row_labels)
        for text, row_labels in zip(texts[::step], labels[::step], strict=True)
        if row_labels
    ]
    names = {label for _, row_labels in pairs for label in row_labels}
    if len(pairs) < LEAK_ROWS or len(names) < 2:
        return False
    holding = sum(all(_has_word(text, label) for label in row_labels) for text, row_labels in pairs)
    if holding < 0.95 * len(pairs):
        return False
    # A name that stands in the texts of every class, as in a form's list of choices, tells nothing.
    common = [n for n in names if sum(_has_word(text, n) for text, _ in pairs) >= 0.95 * len(pairs)]
    return len(common) < len(names) - 1


def _has_word(text: str, word: str) -> bool:
    word = re.escape(word.casefold().replace("_", " "))
    return bool(re.search(rf"(?<![a-z0-9]){word}(?![a-z0-9])", text.casefold().replace("_", " ")))


def check_unseen_labels(
    counts: Counter[str], names: Sequence[str], allow_unknown_labels: bool
) -> None:
    """Warn of test labels that training lacks, and refuse a test set that has only those."""
    unseen = [label for label in counts if label not in names]
    if unseen and len(unseen) == len(counts) and not allow_unknown_labels:
        raise RnnError(
            f"The test labels ({format_list(unseen, 5)}) are not the training labels "
            f"({format_list(names, 5)}). Check data.label, and spell them alike. "
            "For texts without labels, use `rnn predict`."
        )
    if unseen:
        log.warning(
            "Never seen in training: %s. The test rows with them (%d) count as mistakes.",
            format_list(unseen, 5),
            sum(counts[label] for label in unseen),
        )
