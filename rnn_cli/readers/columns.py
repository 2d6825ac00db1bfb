"""Choose the text and label columns, from a sample of a table's rows."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from rnn_cli.config.schema import DataConfig
from rnn_cli.data.labels import texts_contain_labels
from rnn_cli.data.schema import Column, Schema
from rnn_cli.errors import DataSettingsError, RnnError, Suggestion, format_list, set_option, shorten
from rnn_cli.readers import names, pair_columns
from rnn_cli.readers.applying import find_text_columns, match_input_columns, text_of
from rnn_cli.readers.class_labels import is_flag
from rnn_cli.readers.names import requested_columns, with_usual_name
from rnn_cli.readers.ratings import are_continuous, are_numbers
from rnn_cli.readers.table import (
    UNNAMED,
    Table,
    cell_text,
    column_called,
    is_list_of_strings,
    name_key,
    parse_printed,
)

log = logging.getLogger(__name__)

PROSE_WORDS = 3
MAX_TRIED = 4  # columns, for one question
MAX_LISTED = 60


# The training file


def choose_columns(
    sample: Table, free: list[str], settings: DataConfig, label_kind: str | None
) -> tuple[list[Column], list[str]]:
    """Choose a training file's text, pair and label columns from the `free` ones.

    Settings decide first, then column names, then what the cells look like.
    """
    if sample.has_generated_columns:
        return [Column("text", "text")], ["label"]
    text = requested_columns(sample, settings.text, "text")
    label = requested_columns(sample, settings.label, "label")
    pair = requested_columns(sample, settings.pair_column, "pair")
    if twice := [name for name in (*text, *label, *pair) if [*text, *label, *pair].count(name) > 1]:
        raise RnnError(f"{sample.name}: {twice[0]!r} cannot be both the text and the label.")

    free = [name for name in free if not pair_columns.is_credit(sample, name)]
    usual_pair = names.named_pair([name for name in free if name not in label])
    if usual_pair and text in ([], [usual_pair[0]]):
        has_a_label = any(not names.is_bookkeeping(name) for name in {*free} - {*usual_pair})
        if pair == [usual_pair[1]] or (has_a_label and not settings.pair and label_kind != "text"):
            text = [usual_pair[0]]
            pair = [usual_pair[1]]

    def rest() -> list[str]:
        return [name for name in free if name not in (*text, *label, *pair)]

    label = label or _label_by_name(sample, rest(), label_kind)
    if not (text or label) and (direction := _source_and_target(sample, rest(), label_kind)):
        text, label = ([name] for name in direction)
    if not (text or label) and label_kind in (None, "text"):
        _check_for_pairs(sample, rest())
    if label and not text and not with_usual_name(rest(), names.TEXT_NAMES):
        named = [name for name in rest() if names.are_source_and_target(name, label[0])]
        text = [name for name in named if not _repeats(sample.filled(name))][:1]
    text = text or [guess_text_column(sample, rest())]
    label = label or _labels_by_content(sample, rest(), label_kind)
    if not settings.text:
        _warn_of_unused_prose(sample, rest(), text, label[0])
    log.info(
        "%s: texts from %s, labels from %s.", sample.name, format_list(text), format_list(label)
    )
    texts = [text_column(sample, name) for name in text]
    return texts + [text_column(sample, name)._replace(role="pair") for name in pair], label


def text_column(sample: Table, name: str) -> Column:
    """Describe a text column, noting whether its cells are strings, token lists or line lists."""
    cells = [parse_printed(cell) for cell in sample.cells(name) if cell]
    if not (cells and all(map(is_list_of_strings, cells))):
        return Column(name, "text")
    return Column(name, "text", "tokens" if name_key(name) in names.TOKEN_NAMES else "lines")


def _likely_texts(sample: Table, candidates: Sequence[str]) -> list[str]:
    """Return the columns with a usual text name, or else those with the most prose."""
    matches = with_usual_name(candidates, names.TEXT_NAMES)
    if matches[1:]:  # a column of a few values holds no texts, whatever its name
        return [name for name in matches if _prose_score(sample, name) >= 0.5] or matches
    if matches or not candidates:
        return matches
    scores = {column: _prose_score(sample, column) for column in candidates}
    return [column for column in candidates if 2 * scores[column] > max(scores.values())]


def guess_text_column(sample: Table, candidates: Sequence[str]) -> str:
    """Return the one column that looks like the texts. Raise if that is unclear."""
    matches = _likely_texts(sample, candidates)
    if len(matches) == 1 or len(sample.columns) == len(candidates) == 1:
        return (matches or candidates)[0]
    problem = f"{sample.name}: cannot tell which column holds the texts."
    if not matches:
        raise DataSettingsError(f"{problem} It has {_describe_columns(sample, sample.columns)}.")
    choices = _column_suggestions(sample, "text", matches)
    choices.append(Suggestion("To join two", {"text": matches[:2]}))
    choices.append(Suggestion("To compare two as a pair", {"text": matches[0], "pair": matches[1]}))
    raise DataSettingsError(f"{problem} It could be {_describe_columns(sample, matches)}.", choices)


def _label_by_name(sample: Table, candidates: list[str], kind: str | None) -> list[str]:
    """Return the column with a usual label name, in a list, or []. Raise if there are several."""
    numeric = [name for name in candidates if are_numbers(sample.filled(name))]
    if kind == "number":
        matches = with_usual_name(numeric or candidates, (*names.LABEL_NAMES, *names.SCORE_NAMES))
    else:
        matches = with_usual_name(candidates, names.LABEL_NAMES)
        if matches and name_key(matches[0]) not in names.PLAIN_LABEL_NAMES:
            matches += [name for name in numeric if name_key(name) in names.SCORE_NAMES]
    if matches[1:]:
        raise _ambiguous_label_error(sample, matches)
    return matches


def _source_and_target(
    sample: Table, candidates: list[str], kind: str | None
) -> tuple[str, str] | None:
    """Return the source and target columns if the table is a list of pairs, and otherwise None."""
    if kind not in (None, "text"):
        return None
    columns = _pair_candidates(sample, candidates)
    direction = pair_columns.named_direction(columns)
    if direction and (kind == "text" or names.are_source_and_target(*direction)):
        return direction
    are_varied = all(are_varied_texts(sample.filled(name)) for name in columns)
    has_credits = any(pair_columns.is_credit(sample, name) for name in sample.columns)
    if len(columns) == 2 and (
        kind == "text" or are_varied or (has_credits and not _repeats(sample.filled(columns[1])))
    ):
        return pair_columns.choose_direction(sample, columns)
    return None


def _pair_candidates(sample: Table, candidates: list[str]) -> list[str]:
    """Drop the columns that a list of pairs may have beside them, such as a `key`."""
    columns = _plausible_columns(sample, candidates)
    return [name for name in columns if not names.ID_NAME.search(name)]


def _check_for_pairs(sample: Table, candidates: list[str]) -> None:
    """Raise if two columns could equally be the texts, since one may be the other's target."""
    columns = _pair_candidates(sample, candidates)
    texts = [name for name in columns if are_varied_texts(sample.filled(name))]
    if len(texts) != 2 or len(_likely_texts(sample, candidates)) < 2:
        return
    others = [name for name in columns if name not in texts]
    if not (suggestions := pair_columns.readings_with(sample, texts[0], texts[1], others)):
        return
    for label in others:
        of_label = f"To predict {shorten(label)!r} from"
        suggestions += [
            Suggestion(f"{of_label} both, joined", {"text": texts, "label": label}),
            Suggestion(
                f"{of_label} the two as a pair",
                {"text": texts[0], "pair": texts[1], "label": label},
            ),
            Suggestion(f"{of_label} {shorten(texts[0])!r}", {"text": texts[0], "label": label}),
        ]
    raise DataSettingsError(
        f"{sample.name}: cannot tell which column holds the texts, and what to predict. It has "
        f"{_describe_columns(sample, columns)}.",
        suggestions,
    )


def are_varied_texts(cells: Sequence[str]) -> bool:
    """Return whether the cells are mostly distinct texts, and not classes, numbers or ids."""
    distinct = set(cells)
    with_words = sum(any(map(str.isalpha, cell)) and not _is_code(cell) for cell in distinct)
    return 2 * with_words > len(cells) and len(distinct) >= 20


def _labels_by_content(sample: Table, candidates: list[str], kind: str | None) -> list[str]:
    """Choose the label columns by what their cells look like. Raise if that is ambiguous."""
    if len(candidates) == 1:
        return candidates
    cells = {name: sample.filled(name) for name in _plausible_columns(sample, candidates)}
    if kind == "number":
        cells = {name: values for name, values in cells.items() if are_numbers(values)}
    if kind == "text":
        matches = [name for name, values in cells.items() if are_varied_texts(values)]
    else:
        matches = [
            name for name, values in cells.items() if _repeats(values) or are_continuous(values)
        ]
    flags = [name for name, values in cells.items() if all(map(is_flag, values))]
    if len(matches) == 1:
        return matches
    if flags[1:] and {*matches} <= {*flags}:
        return flags
    raise _ambiguous_label_error(sample, matches or list(cells))


def _plausible_columns(sample: Table, candidates: Sequence[str]) -> list[str]:
    """Drop the id and bookkeeping columns, and those that are mostly empty."""

    def is_mostly_filled(column: str) -> bool:
        filled = sample.filled(column)
        is_ticked = bool(filled) and all(map(is_flag, filled))  # 1 for yes, and a blank for no
        return is_ticked or 2 * len(filled) >= len(sample.cells(column))

    return [
        name for name in candidates if not names.is_bookkeeping(name) and is_mostly_filled(name)
    ]


def _warn_of_unused_prose(sample: Table, unused: list[str], text: list[str], label: str) -> None:
    """Warn about unused columns that hold prose, and show how to join or pair them."""
    labels = [[cell_text(cell)] for cell in sample.cells(label)]
    prose = [
        name
        for name in unused
        if _prose_score(sample, name) >= PROSE_WORDS
        # Such as the note that was written once the label was known.
        and not texts_contain_labels(list(map(cell_text, sample.cells(name))), labels)
    ]
    if prose:
        log.warning(
            "%s: %s holds text too, and goes unused. To join it to the text: %s  To compare the "
            "two as a pair: %s",
            sample.name,
            format_list(prose),
            set_option("data.text", [name for name in sample.columns if name in (*text, *prose)]),
            set_option("data.pair", prose[0]),
        )


# Later files


def locate_inputs(sample: Table, schema: Schema, settings: DataConfig) -> Schema:
    """Find a run's input columns in a new table, and return the schema with their names there."""
    has_pair = bool(schema.with_role("pair"))
    texts = [] if sample.has_generated_columns else requested_columns(sample, settings.text, "text")
    text_columns = [text_column(sample, name) for name in texts] or find_text_columns(
        schema, sample.columns
    )
    if text_columns and not texts and _is_another_column(sample, text_columns[0].name, schema):
        text_columns = []

    if not texts:
        _check_text_columns(sample, schema, text_columns)

    usual_pair = names.named_pair(sample.columns) if has_pair else None
    if usual_pair and usual_pair[1] in schema.names("input", "group", "time", "unused"):
        usual_pair = None
    pair = requested_columns(sample, settings.pair_column, "pair") if has_pair else []
    if usual_pair and not column_called(sample.columns, schema.names("pair")[0]):
        text_columns = text_columns or [text_column(sample, usual_pair[0])]
        pair = pair or [usual_pair[1]]
    if pair:
        renamed = (c._replace(name=pair[0]) if c.role == "pair" else c for c in schema.columns)
        schema = replace(schema, columns=tuple(renamed))

    if not text_columns:
        taken = {name_key(name) for name in schema.names("pair", "input", "label", "intent")}
        candidates = [
            name
            for name in sample.columns
            if UNNAMED.fullmatch(name) or name_key(name) not in (*taken, *names.LABEL_NAMES)
        ]
        if has_pair:  # where a text taken by its shape could be the wrong one of the two
            candidates = with_usual_name(candidates, names.TEXT_NAMES)
        text_columns = (
            [text_column(sample, guess_text_column(sample, candidates))] if candidates else []
        )
    return match_input_columns(sample.name, schema, sample.columns, text_columns)


def _check_text_columns(sample: Table, schema: Schema, found: list[Column]) -> None:
    """Raise if a table lacks some of the columns that a run joins into its text."""
    expected = schema.names("text")
    missing = [name for name in expected if not column_called(sample.columns, name)]
    if not (expected[1:] and missing) or sample.has_generated_columns:
        return
    # The files that rnn writes have the joined text under "text".
    is_joined = len(missing) == len(expected) or "part" in sample.columns
    if found and (is_joined or names.is_written_by_rnn(sample.columns)):
        return
    raise DataSettingsError(
        f"{sample.name} lacks {format_list(missing)}, which the model reads as part of the text. "
        f"It has {format_list(sample.columns, MAX_LISTED)}.",
        [
            Suggestion(f"If {shorten(name)!r} is the whole text", {"text": name})
            for name in _likely_texts(sample, sample.columns)
        ],
        "Add the column. Its cells may be blank.",
    )


def _is_another_column(sample: Table, name: str, schema: Schema) -> bool:
    """Return whether a column matched by position holds ids or labels here, and not texts."""
    cells = sample.filled(name)
    is_no_text = all(_is_code(cell) or cell in schema.labels.classes for cell in cells)
    others = (other for other in sample.columns if other != name)
    has_prose = any(_prose_score(sample, other) > _prose_score(sample, name) for other in others)
    return bool(UNNAMED.fullmatch(name)) and is_no_text and has_prose


def locate_labels(
    sample: Table, free: list[str], schema: Schema, settings: DataConfig
) -> list[str]:
    """Find a run's label columns in a new table: by setting, by name, then by content."""
    if sample.has_generated_columns and "label" in free:
        return ["label"]
    trained_names = schema.names("label")
    matches = list(filter(None, (column_called(free, name) for name in trained_names)))
    if labels := requested_columns(sample, settings.label, "label") or (
        len(matches) == len(trained_names) and matches
    ):
        return labels
    kinds = {column.kind for column in schema.with_role("label")}
    usual = (*names.LABEL_NAMES, *(names.SCORE_NAMES if "number" in kinds else ()), "output")
    plausible = _plausible_columns(sample, free)
    repeating = [name for name in plausible if _repeats(sample.filled(name))]
    unnamed = [name for name in free if UNNAMED.fullmatch(name)]
    for candidates in (
        with_usual_name(free, usual),
        [] if trained_names[1:] else repeating,
        unnamed,
    ):
        if len(candidates) == 1:
            return candidates
    raise DataSettingsError(
        f"{sample.name} lacks the training file's labels, "
        f"{format_list(trained_names or ['label'])}. It has "
        f"{format_list(sample.columns, MAX_LISTED)}.",
        _column_suggestions(sample, "label", plausible),
        "For texts without labels, use `rnn predict`.",
    )


# Questions


def _ambiguous_label_error(sample: Table, columns: list[str]) -> DataSettingsError:
    """Build the error that asks which of these columns is the label."""
    if not columns:
        described = _describe_columns(sample, sample.columns)
        return DataSettingsError(f"{sample.name}: no column looks like labels. It has {described}.")
    return DataSettingsError(
        f"{sample.name}: any of {_describe_columns(sample, columns)} could be what to predict.",
        _column_suggestions(sample, "label", columns),
        applies_lone_suggestion=len(columns) <= MAX_TRIED,
    )


def _column_suggestions(sample: Table, key: str, columns: list[str]) -> list[Suggestion]:
    """Suggest each column for a setting. Of many, take those named as labels, and the outermost."""
    tried = columns
    if len(columns) > MAX_TRIED:
        usual = (*names.LABEL_NAMES, *names.SCORE_NAMES)
        named = [name for name in columns if name_key(name) in usual]
        tried = list(dict.fromkeys([*named, columns[-1], columns[0]]))[:MAX_TRIED]
    return [Suggestion(f"For {shorten(name)!r}", {key: name}) for name in tried]


def _describe_columns(sample: Table, columns: Sequence[str]) -> str:
    described = [f"{shorten(name)!r} (as in {_example(sample, name)})" for name in columns]
    if len(described) > MAX_LISTED:
        described[MAX_LISTED // 2 : -MAX_LISTED // 2] = [f"{len(columns) - MAX_LISTED:,} more"]
    return ", ".join(described)


def _example(sample: Table, column: str) -> str:
    return repr(shorten(next(iter(sample.filled(column)), ""), 30))


# What cells look like


def _prose_score(sample: Table, column: str) -> float:
    """Score a column: high for varied prose, and low for labels, ids or mostly empty cells."""
    cells = sample.cells(column)
    plain = (
        cell for cell in cells if is_list_of_strings(cell) or not isinstance(cell, list | dict)
    )
    texts = {text_of({column: cell}, [Column(column, "text")]).strip() for cell in plain} - {""}
    return fmean(map(_word_count, texts)) * len(texts) / len(cells) if texts else 0


def _word_count(value: str) -> int:
    spaced = re.sub(r"([\u3400-\u9fff])", r" \1 ", value[:300])  # a Chinese character is a word
    return sum(any(map(str.isalpha, word)) for word in spaced.split())


def _is_code(cell: str) -> bool:
    return bool(re.fullmatch(r"[!-~]*\d[!-~]*", cell[:100]))


def _repeats(values: list[str]) -> bool:
    return 1 < len(set(values)) <= len(values) / 2
