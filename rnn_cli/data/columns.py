"""Which column holds the texts, and which the labels."""

import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

from rnn_cli.data.table import Row, Table, cell_text
from rnn_cli.errors import RnnError, did_you_mean, listing

# The first name of each kind wins over the others.
TEXT_NAMES = (
    *("text", "texts", "review", "reviews", "reviewtext", "sentence", "content", "comment"),
    *("commenttext", "message", "body", "tweet", "utterance", "query", "question", "document"),
    *("文本", "评论", "评论内容", "评价内容", "内容", "正文", "句子", "问题"),
)
LABEL_NAMES = (
    *("label", "labels", "category", "categories", "class", "target", "sentiment", "polarity"),
    *("intent", "intents", "topic", "tag", "tags"),
    *("标签", "类别", "分类", "情感", "情感倾向", "意图"),
)


@lru_cache(maxsize=256)  # every row of a JSON file names its columns again
def name_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def text_column(
    table: Table, sample: Sequence[Row], asked: str | None, label: str | None = None
) -> str:
    candidates = [column for column in table.columns if column != label]
    if column := _by_name(table, candidates, asked, TEXT_NAMES, "text"):
        return column
    if len(table.columns) == 1:
        return table.columns[0]
    wordiness = {column: _wordiness(_values(sample, column)) for column in candidates}
    first, *others = sorted(candidates, key=wordiness.__getitem__, reverse=True)
    if wordiness[first] > 0 and all(2 * wordiness[other] <= wordiness[first] for other in others):
        return first
    raise _unsure(table, "text")


def text_and_label_columns(
    table: Table, sample: Sequence[Row], text_asked: str | None, label_asked: str | None
) -> tuple[str, str]:
    if len(table.columns) < 2:
        raise RnnError(
            f"{table.name}: expected texts and labels, found only {listing(table.columns)}."
            " Columns may be separated by commas, semicolons, tabs or '|'."
        )
    text = _by_name(table, table.columns, text_asked, (), "text")
    others = [column for column in table.columns if column != text]
    label = _by_name(table, others, label_asked, LABEL_NAMES, "label")
    text = text or text_column(table, sample, None, label)
    if label is None:
        others = [column for column in table.columns if column != text]
        if len(others) > 1:
            others = [column for column in others if _repeats(_values(sample, column))]
        if len(others) != 1:
            raise _unsure(table, "label")
        label = others[0]
    if label == text:
        raise RnnError(f"{table.name}: '{text}' cannot be both data.text and data.label.")
    return text, label


def _by_name(
    table: Table, candidates: list[str], asked: str | None, usual: tuple[str, ...], role: str
) -> str | None:
    if asked is not None:
        if asked in table.columns:
            return asked
        for column in table.columns:
            if name_key(column) == name_key(asked):
                return column
        if asked in map(str, range(1, len(table.columns) + 1)):
            return table.columns[int(asked) - 1]
        raise RnnError(
            f"{table.name} has no column '{asked}' (data.{role}); it has "
            f"{listing(table.columns, 20)}.{did_you_mean(asked, table.columns)}"
        )
    for names in (usual[:1], usual):
        matches = [column for column in candidates if name_key(_without_copy(column)) in names]
        if len(matches) > 1:
            raise _unsure(table, role)
        if matches:
            return matches[0]
    return None


def _without_copy(column: str) -> str:
    """The second of two columns named "text" is called "text (2)"."""
    return re.sub(r" \(\d+\)$", "", column)


def _unsure(table: Table, role: str) -> RnnError:
    return RnnError(
        f"{table.name}: cannot tell which column holds the {role}s. The columns are "
        f"{listing(table.columns, 20)}. Name it with --set data.{role}=NAME."
    )


def _values(sample: Sequence[Row], column: str) -> list[str]:
    return [value for row in sample if (value := cell_text(row.cells.get(column)).strip())]


def _wordiness(values: list[str]) -> float:
    """High for varied prose; low for labels, which repeat, and for ids, which are one word."""
    if not values:
        return 0
    return fmean(map(_word_count, values)) * len(set(values)) / len(values)


def _word_count(value: str) -> int:
    spaced = re.sub(r"([\u3400-\u9fff])", r" \1 ", value[:300])  # a Chinese character is a word
    return sum(any(map(str.isalpha, word)) for word in spaced.split())


def _repeats(values: list[str]) -> bool:
    return 0 < len(set(values)) <= len(values) / 2
