"""Infer a column's role from its name."""

import re
from collections.abc import Sequence
from typing import Any

from rnn_cli.errors import RnnError, did_you_mean, format_list
from rnn_cli.readers.table import Table, column_called, name_key

# The first name of each kind wins over the others.
TEXT_NAMES = (
    *("text", "texts", "review", "reviews", "reviewtext", "sentence", "content", "comment"),
    *("commenttext", "message", "body", "tweet", "utterance", "query", "question", "document"),
    *("文本", "评论", "评论内容", "评价内容", "内容", "正文", "句子", "问题"),
)
LABEL_NAMES = (
    *("label", "labels", "category", "categories", "class", "target", "sentiment", "polarity"),
    *("emotion", "intent", "intents", "topic", "tag", "tags", "cats"),
    *("标签", "类别", "分类", "情感", "情感倾向", "情绪", "意图"),
)
PLAIN_LABEL_NAMES = ("label", "labels", "target", "标签")  # which win over a column of scores
SCORE_NAMES = ("score", "rating", "stars", "value", "评分", "分数", "星级")
# Of text to text. With the first three of each, it is that task unless a few targets recur.
SOURCE_NAMES = (
    *("source", "src", "input", "in", "text", "question", "q", "prompt", "instruction", "article"),
    *("document", "original", "raw", "before", "wrong", "word", "sentence", "sourcetext"),
    *("inputtext", "原文", "输入", "问题", "问", "正文"),
)
TARGET_NAMES = (
    *("target", "tgt", "output", "out", "summary", "answer", "a", "response", "completion"),
    *("headline", "headlines", "highlights", "translation", "corrected", "correct", "normalized"),
    *("after", "trg", "targettext", "outputtext", "译文", "输出", "答案", "答", "摘要"),
)
TOKEN_NAMES = ("tokens", "words", "token", "chars", "tokenizedtext")
_NUMBERED = ("text", "sentence", "sent", "question", "query", "string", "文本", "句子", "问题")
PAIR_NAMES = (
    *((stem + first, stem + second) for stem in _NUMBERED for first, second in ("12", "ab")),
    *((name, second) for name in TEXT_NAMES for second in ("pair", "textpair", "aspect", "方面")),
    *(("premise", "hypothesis"), ("前提", "假设"), ("q1", "q2"), ("s1", "s2")),
)
ID_NAME = re.compile(r"(?i:\b|_)(?i:id|idx|no|number|key|index|uuid|ref)$|[a-z]I[Dd]$|[编序单]号")

_BOOKKEEPING = re.compile(
    r"(annotation|annotator|user|task|row|unique)?id|idx|index|annotator|leadtime|unnamed:0"
    r"|(crea|upda)tedat|(new)*(row|file|probability|confidence|unsure|predicted\w*)"
)
# Who or what a text comes from, or is about.
_SOURCES = re.compile(
    r"(user|author|customer|client|seller|vendor|host|reviewer|writer|speaker|sender|patient"
    r"|student|member|account|product|shop|store|hotel|restaurant|movie|thread|conversation"
    r"|用户|作者|客户|顾客|卖家|买家|商家|商品|产品|店铺|酒店|患者)(name|email|no|number|名|名称|编号)?"
    r"|screenname|asin|sku"
)
# Any other id names a source too, unless it is of one of these.
_KINDS = re.compile(r".*(label|class|category|type|status|topic|intent|lang|language|annotator)")


def are_source_and_target(source: str, target: str) -> bool:
    """Return whether two columns have names that only text to text uses together."""
    return name_key(source) in SOURCE_NAMES[:3] and name_key(target) in TARGET_NAMES[:3]


def is_bookkeeping(column: str) -> bool:
    """Return whether a column is an id, or metadata that a tool adds, and so no likely label."""
    return bool(_BOOKKEEPING.fullmatch(name_key(column))) or _is_id_of_a_source(column)


def names_a_source(column: str) -> bool:
    return bool(_SOURCES.fullmatch(name_key(column))) or _is_id_of_a_source(column)


def _is_id_of_a_source(column: str) -> bool:
    key = name_key(column)
    stem = key.removesuffix("id")
    if stem in ("", key):
        return False
    is_own_word = re.search(r"(?:[\s_.-](?i:id)|[^A-Z]I[Dd])$", column.strip())  # unlike "paid"
    return bool(_SOURCES.fullmatch(stem) or (is_own_word and not _KINDS.fullmatch(stem)))


def is_written_by_rnn(columns: Sequence[str]) -> bool:
    """Return whether the columns include one that `rnn predict` or `rnn audit` adds."""
    is_added = (re.match(r"(new_)*(predicted_|suggested$|perplexity$)", name) for name in columns)
    return any(is_added)


def is_audit_file(columns: Sequence[str]) -> bool:
    """Return whether the columns include those that `rnn audit` writes."""
    return {"label", "suggested", "score"} <= {*columns}


def named_pair(columns: Sequence[str]) -> tuple[str, str] | None:
    """Return two columns that are named as a text pair, such as sentence1 and sentence2."""
    by_key = {name_key(column): column for column in columns}
    pairs = ((by_key[a], by_key[b]) for a, b in PAIR_NAMES if a in by_key and b in by_key)
    return next(pairs, None)


def with_usual_name(columns: Sequence[str], usual: Sequence[str]) -> list[str]:
    """Return the columns named as the first of `usual`, or else those named as any of them."""
    # The second of two columns named "text" is called "text (2)".
    keys = {column: name_key(re.sub(r" \(\d+\)$", "", column)) for column in columns}
    with_first = [column for column in columns if keys[column] == usual[0]]
    return with_first or [column for column in columns if keys[column] in usual]


def as_name_list(setting: Any) -> list[str]:
    """Return a setting that is None, one name or several as a list."""
    return [setting] if isinstance(setting, str) else list(setting or ())


def requested_columns(table: Table, setting: Any, key: str) -> list[str]:
    """Resolve the names or numbers in the setting `data.KEY` to columns. Raise if unknown."""

    def find(name: str) -> str:
        if column := column_called(table.columns, name):
            return column
        if name in map(str, range(1, len(table.columns) + 1)):
            return table.columns[int(name) - 1]
        hint = did_you_mean(name, table.columns)
        if key == "label" and is_audit_file(table.columns):
            hint = f" If this is an audit of {name!r}, give its column 'label' that name."
        raise RnnError(
            f"{table.name} has no column '{name}' (data.{key}); it has "
            f"{format_list(table.columns, 60)}.{hint}"
        )

    return list(map(find, as_name_list(setting)))
