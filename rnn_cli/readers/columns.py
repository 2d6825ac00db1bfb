"""Which columns hold the texts, and which the labels."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any

from rnn_cli.data.labels import gives_labels_away
from rnn_cli.errors import RnnError, command_line, did_you_mean, listing, set_option
from rnn_cli.readers.label_cells import is_flag
from rnn_cli.readers.numbers import are_continuous, are_numbers
from rnn_cli.readers.table import UNNAMED, Row, Table, cell_text

log = logging.getLogger(__name__)

# The first name of each kind wins over the others.
TEXT_NAMES = (
    *("text", "texts", "review", "reviews", "reviewtext", "sentence", "content", "comment"),
    *("commenttext", "message", "body", "tweet", "utterance", "query", "question", "document"),
    *("文本", "评论", "评论内容", "评价内容", "内容", "正文", "句子", "问题"),
)
LABEL_NAMES = (
    *("label", "labels", "category", "categories", "class", "target", "sentiment", "polarity"),
    *("intent", "intents", "topic", "tag", "tags", "cats"),
    *("标签", "类别", "分类", "情感", "情感倾向", "意图"),
)
SCORE_NAMES = ("score", "rating", "stars", "value", "评分", "分数", "星级")
# What tools write beside the data. These are labels only when named.
BOOKKEEPING = re.compile(
    r"(annotation|annotator|user|task|row|unique)?id|idx|index|annotator|leadtime|unnamed:0|(crea|upda)tedat|(new)*(row|probability|confidence|unsure|predicted(labels?|value))"
)
# Who or what a text comes from, or is about.
SOURCE_NAMES = re.compile(
    r"(user|author|customer|client|seller|vendor|host|reviewer|writer|speaker|sender|patient"
    r"|student|member|account|product|shop|store|hotel|restaurant|movie|thread|conversation"
    r"|用户|作者|客户|顾客|卖家|买家|商家|商品|产品|店铺|酒店|患者)(name|email|no|number|名|名称|编号)?"
    r"|screenname|asin|sku"
)
# Any other id names a source too, unless it is of one of these.
KIND_NAMES = re.compile(
    r".*(label|class|category|type|status|topic|intent|lang|language|annotator)"
)
PROSE_WORDS = 3


@lru_cache(maxsize=256)  # every row of a JSON file names its columns again
def name_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def names_a_source(column: str) -> bool:
    return bool(SOURCE_NAMES.fullmatch(name_key(column))) or _is_id_of_a_source(column)


def _is_id_of_a_source(column: str) -> bool:
    key = name_key(column)
    stem = key.removesuffix("id")
    if stem in ("", key):
        return False
    is_own_word = re.search(r"(?:[\s_.-](?i:id)|[^A-Z]I[Dd])$", column.strip())  # unlike "paid"
    return bool(SOURCE_NAMES.fullmatch(stem) or (is_own_word and not KIND_NAMES.fullmatch(stem)))


def names_in(asked: Any) -> list[str]:
    """A setting or a run's record has none, one, or a list of them."""
    return [asked] if isinstance(asked, str) else list(asked or ())


def joined_text(row: Row, columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return cell_text(row.cells.get(columns[0]))
    return "\n".join(filter(None, (cell_text(row.cells.get(name)).strip() for name in columns)))


def text_columns(
    table: Table, sample: Sequence[Row], asked: Any, known: Any, labels: Sequence[str] = ()
) -> list[str]:
    """`known` are the training file's, and are used if this table has them too."""
    if table.is_made_up:
        return ["text"]
    if chosen := asked_columns(table, asked, "text") or _known(table, known):
        return chosen
    candidates = [column for column in table.columns if column not in (*labels, *table.reserved)]
    column = _by_name(table, candidates, TEXT_NAMES, "text") or _wordiest(table, sample, candidates)
    if names_in(known)[1:]:
        log.warning("%s lacks some of %s, which the model reads.", table.name, listing(known))
    return [column]


def text_and_label_columns(
    table: Table,
    sample: Sequence[Row],
    asked: tuple[Any, Any],
    known: Sequence[Any],
    wants_numbers: bool = False,
) -> tuple[list[str], list[str]]:
    if len(table.columns) < 2:
        raise RnnError(
            f"{table.name}: expected texts and labels, found only {listing(table.columns)}. "
            "With no labels yet, name your classes: rnn train --classes A,B --unlabelled FILE. "
            "To learn to write such text, add --config language_model.yaml. "
            "Columns may be separated by commas, semicolons, tabs or '|'. If each line opens "
            "with its label and a space, set data.format=label_first."
        )
    if table.is_made_up:
        return ["text"], ["label"]
    known_text, known_label = known or (None, None)
    free = [column for column in table.columns if column not in table.reserved]
    others = [column for column in free if column not in asked_columns(table, asked[0], "text")]
    label = asked_columns(table, asked[1], "label") or _known(table, known_label)
    if wants_numbers and (numeric := [c for c in others if are_numbers(_values(sample, c))]):
        others = numeric
    usual_names = (*LABEL_NAMES, *SCORE_NAMES) if wants_numbers else LABEL_NAMES
    if not label:
        label = names_in(_by_name(table, others, usual_names, "label"))
        scores = [
            c for c in others if name_key(c) in SCORE_NAMES and are_numbers(_values(sample, c))
        ]
        is_plain = (
            not label
            or wants_numbers
            or name_key(label[0]) in ("label", "labels", "target", "标签")
        )
        if scores and not (is_plain or known):
            raise _which_target(table, [*label, *scores])
    text = text_columns(table, sample, asked[0], known_text, label)
    others = [column for column in free if column not in (*text, *label)]
    candidates = [c for c in others if not wants_numbers or are_numbers(_values(sample, c))]
    label = label or _labels_by_shape(table, sample, candidates or others, known_label)
    if both := {*text} & {*label}:
        raise RnnError(f"{table.name}: {listing(both)} cannot be both data.text and data.label.")

    labels = [[cell_text(row.cells.get(label[0]))] for row in sample]
    prose = [
        name
        for name in others
        if name not in label
        and _wordiness(sample, name) >= PROSE_WORDS
        # Such as the note that was written once the label was known.
        and not gives_labels_away([cell_text(row.cells.get(name)) for row in sample], labels)
    ]
    if prose and not (asked[0] or known):
        log.warning(
            "%s: %s holds text too, and goes unused. To join it to the text: %s  To compare the "
            "two as a pair: %s",
            table.name,
            listing(prose),
            set_option("data.text", [name for name in table.columns if name in (*text, *prose)]),
            set_option("data.pair", prose[0]),
        )
    log.info("%s: texts from %s, labels from %s.", table.name, listing(text), listing(label))
    return text, label


def _labels_by_shape(
    table: Table, sample: Sequence[Row], others: list[str], known: Any
) -> list[str]:
    plausible = [
        name
        for name in others
        if not (BOOKKEEPING.fullmatch(name_key(name)) or _is_id_of_a_source(name))
    ]
    repeating = [name for name in plausible if _repeats(_values(sample, name))]
    if len(others) == 1 and (not known or UNNAMED.fullmatch(others[0])):
        return others
    if known and (len(repeating) != 1 or names_in(known)[1:]):
        raise RnnError(
            f"{table.name} lacks the training file's labels, {listing(names_in(known))}. It has "
            f"{listing(table.columns, 20)}. Name them with --set data.label=NAME, or for texts "
            "without labels use `rnn predict`."
        )
    scores = [name for name in plausible if are_continuous(_values(sample, name))]
    targets = [name for name in plausible if name in (*scores, *repeating)]
    if scores and len(targets) == 1:
        return scores
    if scores and not known:
        raise _which_target(table, targets)
    flags = [name for name in plausible if all(map(is_flag, _values(sample, name) or ["?"]))]
    if len(repeating) != 1 and (len(flags) < 2 or {*repeating} - {*flags}):
        raise _unsure(table, "label")
    return repeating if len(repeating) == 1 else flags


def asked_columns(table: Table, asked: Any, role: str) -> list[str]:
    def find(name: str) -> str:
        if column := column_called(table, name):
            return column
        if name in map(str, range(1, len(table.columns) + 1)):
            return table.columns[int(name) - 1]
        raise RnnError(
            f"{table.name} has no column '{name}' (data.{role}); it has "
            f"{listing(table.columns, 20)}.{did_you_mean(name, table.columns)}"
        )

    return list(map(find, names_in(asked)))


def _known(table: Table, known: Any) -> list[str]:
    found = list(filter(None, (column_called(table, name) for name in names_in(known))))
    return found if len(found) == len(names_in(known)) else []


def column_called(table: Table, name: str) -> str | None:
    alike = (column for column in table.columns if name_key(column) == name_key(name))
    return name if name in table.columns else next(alike, None)


def _by_name(table: Table, candidates: list[str], usual: tuple[str, ...], role: str) -> str | None:
    for names in (usual[:1], usual):
        matches = [column for column in candidates if name_key(_without_copy(column)) in names]
        if len(matches) > 1:
            raise _unsure_of_texts(table, matches) if role == "text" else _unsure(table, role)
        if matches:
            return matches[0]
    return None


def _wordiest(table: Table, sample: Sequence[Row], candidates: list[str]) -> str:
    if len(table.columns) == 1:
        return table.columns[0]
    wordiness = {column: _wordiness(sample, column) for column in candidates}
    first, *others = sorted(candidates, key=wordiness.__getitem__, reverse=True) or [""]
    if wordiness.get(first) and all(2 * wordiness[other] <= wordiness[first] for other in others):
        return first
    if not wordiness.get(first):
        raise _unsure(table, "text")
    raise _unsure_of_texts(table, [name for name in candidates if name in (first, others[0])])


def _without_copy(column: str) -> str:
    """The second of two columns named "text" is called "text (2)"."""
    return re.sub(r" \(\d+\)$", "", column)


def _which_target(table: Table, columns: list[str]) -> RnnError:
    return RnnError(
        f"{table.name}: any of {listing(columns)} could be what to predict. Name one with "
        "--set data.label=NAME."
    )


def _unsure(table: Table, role: str) -> RnnError:
    return RnnError(
        f"{table.name}: cannot tell which column holds the {role}s. The columns are "
        f"{listing(table.columns, 20)}. Name it with --set data.{role}=NAME, or several with "
        + command_line("--set", f"data.{role}=[A,B]")
    )


def _unsure_of_texts(table: Table, columns: list[str]) -> RnnError:
    first, second, *_ = columns
    return RnnError(
        f"{table.name}: cannot tell which column holds the texts. The columns are "
        f"{listing(table.columns, 20)}. Name it with --set data.text=NAME. To join two: "
        f"{set_option('data.text', [first, second])}  To compare them as a pair: "
        f"{set_option('data.text', first)} {set_option('data.pair', second)}"
    )


def _values(sample: Sequence[Row], column: str) -> list[str]:
    return [value for row in sample if (value := cell_text(row.cells.get(column)).strip())]


def _wordiness(sample: Sequence[Row], column: str) -> float:
    """High for varied prose; low for labels, which repeat, and for ids, which are one word."""
    values = _values(
        [row for row in sample if not isinstance(row.cells.get(column), list | dict)], column
    ) or [""]
    return fmean(map(_word_count, values)) * len(set(values)) / len(values)


def _word_count(value: str) -> int:
    spaced = re.sub(r"([\u3400-\u9fff])", r" \1 ", value[:300])  # a Chinese character is a word
    return sum(any(map(str.isalpha, word)) for word in spaced.split())


def _repeats(values: list[str]) -> bool:
    return 0 < len(set(values)) <= len(values) / 2
