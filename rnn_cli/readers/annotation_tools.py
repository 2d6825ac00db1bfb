"""Read the exports of Label Studio, Prodigy and doccano, and mark their rejected rows."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from rnn_cli.data.schema import Schema
from rnn_cli.errors import DataSettingsError, Suggestion, format_list
from rnn_cli.readers.names import LABEL_NAMES, is_audit_file
from rnn_cli.readers.table import (
    UNANNOTATED,
    Row,
    Table,
    Unusable,
    cell_text,
    column_called,
    name_key,
)
from rnn_cli.readers.tagged.cells import has_offsets

log = logging.getLogger(__name__)

AUDIT_COLUMNS = ("row", "suggested", "score", "file")  # beside the text and its label
PRODIGY_ANSWERS = {
    "accept": None,
    "reject": Unusable.because("that were rejected"),
    "ignore": Unusable.because("that were ignored"),
}


class AnnotatedCells(dict[str, Any]):
    """A row that records which of its cells an annotator filled in."""

    def __init__(self, cells: dict[str, Any], questions: list[str], remarks: set[str]) -> None:
        super().__init__(cells)
        self.questions = questions
        self.remarks = remarks  # on what is not taken as it stands


def flatten_label_studio_task(cells: dict[str, Any]) -> dict[str, Any]:
    """Flatten a Label Studio task into its data, plus one column per question (`from_name`).

    Any other row is returned unchanged.
    """
    annotations = cells.get("annotations", cells.get("completions"))
    if not (isinstance(cells.get("data"), dict) and isinstance(annotations, list)):
        return cells
    done = [
        each
        for each in annotations
        if isinstance(each, dict) and not (each.get("was_cancelled") or each.get("skipped"))
    ]
    # The one marked as the ground truth, or else the last.
    chosen = max(reversed(done), key=lambda each: bool(each.get("ground_truth")), default={})
    answers, remarks = _parse_annotation(chosen)
    others = [_parse_annotation(each)[0] for each in done if each is not chosen]
    for question, answer in answers.items() if not chosen.get("ground_truth") else ():
        given = [answer, *(other[question] for other in others if question in other)]
        if given[1:] and all(isinstance(each, int | float) for each in given):
            answers[question] = fmean(given)
            remarks.add("have several ratings, whose mean is used")
        elif any(each != answer for each in given):
            remarks.add("have annotations that differ, of which the last is used")
    # Whatever labels came in with the data are not the annotator's.
    data = {
        f"data.{key}" if _is_imported(key, value) or key in answers else key: value
        for key, value in cells["data"].items()
    }
    row = {"annotation_id": chosen.get("id"), **data, **answers}
    return AnnotatedCells(row, [question for question in answers if question != "spans"], remarks)


def _is_imported(key: str, value: Any) -> bool:
    return name_key(key) in (*LABEL_NAMES, "spans", "entities") or has_offsets(value)


def _parse_annotation(annotation: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Return an annotation's answers by question (spans under "spans"), and any warnings."""
    answers: dict[str, Any] = {}
    remarks = set()
    for result in annotation.get("result") or ():
        question = str(result.get("from_name", "label")) if isinstance(result, dict) else ""
        match result:
            case {"value": {"start": _, "end": _, "labels": _} as span}:
                answers.setdefault("spans", []).append(span)
            case {"value": {"start": _, "end": _}}:
                remarks.add(f"answer {question!r} for single spans. Those answers are ignored")
            case {"value": {"choices": list(choices)}}:
                answers.setdefault(question, []).extend(choices)
            case {"value": {"taxonomy": list(paths)}}:
                answers.setdefault(question, []).extend(map(_path_name, paths))
            case {"value": {"rating": number}} | {"value": {"number": number}}:
                answers[question] = number
            case {"type": kind}:
                remarks.add(f"have a {kind}, which goes unused")
    return answers, remarks


def _path_name(path: Any) -> str:
    return " > ".join(map(str, path)) if isinstance(path, list) else str(path)


def rename_lone_question(table: Table, requested: Any) -> Table:
    """Rename a Label Studio table's only question to "label", unless it is requested by name."""
    remarks = Counter(remark for row in table.rows for remark in getattr(row.cells, "remarks", ()))
    for remark, count in remarks.items():
        log.warning("%s: %s of the tasks %s.", table.name, f"{count:,}", remark)
    questions = _questions(table)
    if len(questions) != 1 or requested in questions:
        return table
    names = dict.fromkeys(questions, "label")
    columns = list(dict.fromkeys([*(names.get(name, name) for name in table.columns), "label"]))
    renamed = [
        row._replace(cells={names.get(name, name): cell for name, cell in row.cells.items()})
        for row in table.rows
    ]
    return replace(table, columns=columns, rows=renamed)


def _questions(table: Table) -> Counter[str]:
    return Counter(name for row in table.rows for name in getattr(row.cells, "questions", ()))


def annotated_label_column(table: Table) -> str | None:
    """Return the label column of an annotation tool's export, or None for any other table."""
    if not (questions := _questions(table)):
        return _prodigy_label(table)
    answered_rows = sum(bool(getattr(row.cells, "questions", ())) for row in table.rows)
    # A question that only some answers lead to, such as a reason, is not the label.
    always_asked = [name for name, count in questions.items() if count >= 0.95 * answered_rows]
    if len(always_asked) != 1:
        choices = [
            Suggestion(f"To predict {name!r}", {"label": name})
            for name in always_asked or questions
        ]
        raise DataSettingsError(
            f"{table.name} has answers to the questions {format_list(questions)}.", choices
        )
    log.info(
        "%s: of the questions %s, the label is %r, since nearly every row answers it.",
        table.name,
        format_list(questions),
        *always_asked,
    )
    return always_asked[0]


def _prodigy_label(table: Table) -> str | None:
    if "answer" not in table.columns or {*table.filled("answer")} - PRODIGY_ANSWERS.keys():
        return None
    return next((name for name in ("accept", "label") if name in table.columns), None)


def apply_prodigy_answers(table: Table, schema: Schema) -> Table:
    """Convert Prodigy's accept/reject answers into labels. Other tables are returned unchanged.

    Prodigy may show a text with one label, and ask yes or no. With one label in all, "reject" is
    the other class. With several, each text has those that were accepted for it.
    """
    label = schema.names("label")[0]
    if label == "answer" or not _prodigy_label(table):
        return table
    rows = table.rows
    answered = [row for row in rows if row.cells.get("answer") in ("accept", "reject")]
    names = {cell_text(row.cells.get(label)) for row in answered}
    has_rejections = any(row.cells["answer"] == "reject" for row in answered)
    passes: dict[str, list[Row]] = defaultdict(list)
    for row in answered:
        passes[repr([row.cells.get(name) for name in schema.names("text")])].append(row)
    asked_again = sum(
        len({cell_text(r.cells.get(label)) for r in text_rows}) > 1 for text_rows in passes.values()
    )
    labels: dict[int, Any] = {}
    if label == "label" and has_rejections and len(names) == 1:
        name = names.pop()
        log.info("%s: the rejected rows are the class 'not %s'.", table.name, name)
        labels = {
            row.number: f"not {name}" for row in answered if prodigy_rejection(row) is not None
        }
    elif label == "label" and asked_again > len(passes) / 2:
        log.info("%s: texts were asked about label by label, so this is multi-label.", table.name)
        for first, *others in passes.values():
            accepted = [row for row in (first, *others) if prodigy_rejection(row) is None]
            labels[first.number] = [row.cells.get(label) for row in accepted]
        rows = [
            row
            for row in rows
            if row.number in labels or row.cells.get("answer") not in ("accept", "reject")
        ]

    def labelled(row: Row) -> Row:
        answer = labels.get(row.number, prodigy_rejection(row))
        return row if answer is None else row._replace(cells={**row.cells, label: answer})

    return replace(table, rows=list(map(labelled, rows)))


def prodigy_rejection(row: Row) -> Unusable | None:
    """Return why Prodigy's answer makes a row unusable, or None if the row was accepted."""
    return PRODIGY_ANSWERS.get(row.cells.get("answer", ""), UNANNOTATED)


def exports_unannotated_rows(columns: Sequence[str]) -> bool:
    """Return whether the columns are Label Studio's or doccano's, which export unannotated rows."""
    return "annotation_id" in columns or "Comments" in columns


def is_pick_file(columns: Sequence[str]) -> bool:
    """Return whether `rnn predict --pick` wrote a file with these columns."""
    names = {name.removeprefix("new_") for name in columns}
    return "row" in names and any(name.startswith("predicted_") for name in names)


def without_audit_columns(table: Table, schema: Schema) -> Table:
    """Drop an audit's columns that shadow a run's own, and restore those from `input_NAME`."""
    stored = [column.name for column in schema.columns]
    shadowed = [name for name in stored if column_called(AUDIT_COLUMNS, name)]
    renamed = {name: f"input_{name}" for name in shadowed if f"input_{name}" in table.columns}
    # The run's own data may have an audit's names, but then its audit has renamed them.
    is_original = is_audit_file(stored) and not renamed
    if is_original or not is_audit_file(table.columns):
        return table
    dropped = {"score", *map(name_key, shadowed)}
    names = {name: name for name in table.columns if name not in dropped}
    names |= {written: original for original, written in renamed.items()}
    rows = [
        row._replace(cells={names[name]: row.cells[name] for name in names if name in row.cells})
        for row in table.rows
    ]
    return replace(table, columns=list(names.values()), rows=rows)
