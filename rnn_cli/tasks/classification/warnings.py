"""What may be wrong with a classifier's labels."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import gives_labels_away
from rnn_cli.errors import counted, listing, set_option

IMBALANCE = 10
SMALLEST_USEFUL_CLASS = 5
RAREST_CHECKED = 20


def label_warnings(rows: Examples) -> Iterator[str]:
    """Misreadings come first, since they may be the cause of the others."""
    sizes = rows.target.counts()
    if not sizes:
        return
    yield from _slips(sizes)
    if gives_labels_away(rows.texts, rows.target.labels):
        yield (
            "Nearly every text holds its own label's name, which alone would give the score. "
            "If new texts will lack it, take it out, or read other columns (data.text)."
        )
    commonest, most = sizes.most_common()[0]
    rarest, fewest = sizes.most_common()[-1]
    if not rows.target.multi_label:
        yield from _joined_labels(sizes)
        if most >= IMBALANCE * fewest:
            yield (
                f"Imbalanced classes: {listing([commonest])} has {most:,} rows and "
                f"{listing([rarest])} {fewest:,}. Watch macro-F1, and consider "
                "training.class_weights."
            )
    if small := [name for name, count in sizes.items() if count < SMALLEST_USEFUL_CLASS]:
        yield (
            f"Too few rows to split and score well (under {SMALLEST_USEFUL_CLASS}): "
            f"{listing(small, 5)}. Each class keeps at least one for training."
        )


def _slips(sizes: Counter[str]) -> Iterator[str]:
    letters = {name: re.sub(r"[\W_]", "", name.casefold()) or name for name in sizes}
    for rare, count in sizes.most_common()[: -RAREST_CHECKED - 1 : -1]:
        common = {
            letters[name]: name for name, n in sizes.items() if n >= SMALLEST_USEFUL_CLASS * count
        }
        closeness = 0.8 if count < SMALLEST_USEFUL_CLASS and not re.search(r"\d", rare) else 1
        for near in difflib.get_close_matches(letters[rare], common, 1, closeness):
            yield (
                f"The label {listing([rare])} ({counted(count, 'row')}) looks like "
                f"{listing([common[near]])}. If it is a slip, correct it in the file."
            )


def _joined_labels(sizes: Counter[str]) -> Iterator[str]:
    for name in sizes:
        mark = re.search(r"[|;,，、；#/+&\n]", name) or re.search(" ", name)
        if mark and name[: mark.start()].strip() in sizes and name[mark.end() :].strip("+#"):
            option = set_option("data.label_separator", mark[0])
            yield f"If {listing([name])} is several labels, add: {option}"
            return
