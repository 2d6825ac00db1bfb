"""What may be wrong with a classifier's labels."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator

from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import texts_contain_labels
from rnn_cli.errors import format_list, pluralize, set_option

IMBALANCE = 10
MANY_RARE = 10
SMALLEST_USEFUL_CLASS = 5
RAREST_CHECKED = 20


def label_warnings(rows: Examples) -> Iterator[str]:
    """Yield warnings about misspelt, leaking, joined, imbalanced or rare labels."""
    sizes = rows.target.counts()
    if not sizes:
        return
    yield from _typo_warnings(sizes)
    if texts_contain_labels(rows.texts, rows.target.labels):
        yield (
            "Nearly every text holds its own label's name, which alone would give the score. "
            "If new texts will lack it, take it out, or read other columns (data.text)."
        )
    commonest, largest = sizes.most_common()[0]
    rarest, smallest = sizes.most_common()[-1]
    if not rows.target.multi_label:
        yield from _joined_label_warnings(sizes)
        if largest >= IMBALANCE * smallest:
            yield (
                f"Imbalanced classes: {format_list([commonest])} has {largest:,} rows and "
                f"{format_list([rarest])} {smallest:,}. Watch macro-F1, and consider "
                "training.class_weights."
            )
    if small := [name for name, count in sizes.items() if count < SMALLEST_USEFUL_CLASS]:
        yield (
            f"Too few rows to split and score well (under {SMALLEST_USEFUL_CLASS}): "
            f"{format_list(small, 5)}. Each class keeps at least one for training."
        )
    if len(small) > max(len(sizes) / 2, MANY_RARE):
        yield "Most labels are rare. If the model is to write them, set data.task=text_to_text."


def _typo_warnings(sizes: Counter[str]) -> Iterator[str]:
    """Yield a warning for each rare label that looks like a misspelling of a common one."""
    letters = {name: re.sub(r"[\W_]", "", name.casefold()) or name for name in sizes}
    for rare, count in sizes.most_common()[: -RAREST_CHECKED - 1 : -1]:
        common = {
            letters[name]: name for name, n in sizes.items() if n >= SMALLEST_USEFUL_CLASS * count
        }
        cutoff = 0.8 if count < SMALLEST_USEFUL_CLASS and not re.search(r"\d", rare) else 1
        for near in difflib.get_close_matches(letters[rare], common, 1, cutoff):
            yield (
                f"The label {format_list([rare])} ({pluralize(count, 'row')}) looks like "
                f"{format_list([common[near]])}. If it is a slip, correct it in the file."
            )


def _joined_label_warnings(sizes: Counter[str]) -> Iterator[str]:
    """Yield a warning if a class name looks like several labels with a separator."""
    for name in sizes:
        mark = re.search(r"[|;,，、；#/+&\n]", name) or re.search(" ", name)
        if mark and name[: mark.start()].strip() in sizes and name[mark.end() :].strip("+#"):
            option = set_option("data.label_separator", mark[0])
            yield f"If {format_list([name])} is several labels, add: {option}"
            return
