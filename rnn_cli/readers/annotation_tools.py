"""What Label Studio, Prodigy and doccano add to a row, and which rows were not accepted."""

from collections.abc import Sequence
from typing import Any

from rnn_cli.readers.table import UNANNOTATED, Row, Unusable

PRODIGY_ANSWERS = {
    "accept": None,
    "reject": Unusable.because("that were rejected"),
    "ignore": Unusable.because("that were ignored"),
}


def flattened(cells: dict[str, Any]) -> dict[str, Any]:
    """A Label Studio task as its data, and a column for each question that has choices."""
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
    answers: dict[str, Any] = {}
    spans = []
    for result in chosen.get("result") or ():
        match result:
            case {"value": {"choices": list(choices)}}:
                answers.setdefault(str(result.get("from_name", "label")), []).extend(choices)
            case {"value": {"start": _, "end": _, "labels": _} as span}:
                spans.append(span)
    # Whatever label came in with the data is not the annotator's.
    data = {f"data.{k}" if k == "label" else k: value for k, value in cells["data"].items()}
    answers = {"label": answers.popitem()[1]} if len(answers) == 1 else answers
    return {"annotation_id": chosen.get("id"), **data, **answers} | (
        {"spans": spans} if spans else {}
    )


def prodigy_label(columns: Sequence[str], rows: Sequence[Row]) -> str | None:
    """The column of labels, if these are Prodigy's rows."""
    answers = {str(row.cells.get("answer") or "accept") for row in rows}
    if "answer" in columns and answers <= PRODIGY_ANSWERS.keys():
        return next((name for name in ("accept", "label") if name in columns), None)
    return None


def prodigy_objection(row: Row) -> Unusable | None:
    return PRODIGY_ANSWERS.get(row.cells.get("answer", ""), UNANNOTATED)


def exports_unannotated_rows(columns: Sequence[str]) -> bool:
    """Label Studio and doccano do, with no label. Each is known by a column that it always has."""
    return "annotation_id" in columns or "Comments" in columns


def is_pick_file(columns: Sequence[str]) -> bool:
    """Whether `rnn predict --pick` wrote it: each row has its number, and the model's guess."""
    names = {name.removeprefix("new_") for name in columns}
    return "row" in names and any(name.startswith("predicted_") for name in names)
