"""Whole jobs on pairs and tables, beside the same rows as plain text: tables.py DATA [SET]...

The tables also go to CatBoost, with the columns that `rnn` read.
"""

import tempfile
from pathlib import Path

import pandas as pd
from harness import (
    baseline_command,
    measure,
    new_folder,
    paired_sets,
    parse_arguments,
    percent,
    print_header,
    print_row,
    table_sets,
    whole_job,
)

import rnn_cli


def as_plain_text(parts: dict) -> dict:
    overrides = dict(parts.get("overrides", {}))
    if not overrides.pop("data.columns", None):
        both = pd.read_csv(parts["data"] / "train.csv", nrows=0).columns[:2]
        overrides |= {"data.text": list(both), "data.pair": "none"}
    return parts | {"overrides": overrides}


def with_catboost(run: Path, scratch: Path) -> list[str]:
    model = rnn_cli.load(run)
    splits = model.run.load_splits()
    for name, rows in (("train", splits.labelled), ("test", splits.test)):
        labels = [row.get("label", row.get("value")) for row in rows.to_records()]
        frame = pd.DataFrame({"text": rows.texts, "label": labels})
        for column in model.schema.with_role("input"):
            cells = rows.inputs.columns[column.key]
            is_category = column.kind == "category"
            frame[column.name] = [cell.written if is_category else cell.number for cell in cells]
        frame.to_parquet(scratch / f"{name}.parquet")
    job = measure(
        baseline_command("cat_boost.py", scratch / "train.parquet", scratch / "test.parquet")
    )
    return [percent([job.json["score"]]), f"{job.seconds:.0f}"]


def main(data: Path, wanted: list[str], scratch: Path) -> None:
    sets = paired_sets(data) | table_sets(data)
    print_header("Data", "Score", "s", "MB", "As plain text", "s", "CatBoost", "s")
    for name in wanted or sets:
        run = new_folder(scratch)
        job = whole_job(run, None, **sets[name])
        plain = whole_job(new_folder(scratch), None, **as_plain_text(sets[name]))
        key = "spearman" if name == "stsb" else "r2" if "r2" in job.json["test"] else "accuracy"
        cells = [percent([job.json["test"][key]]), f"{job.seconds:.0f}", f"{job.megabytes:.0f}"]
        cells += [percent([plain.json["test"][key]]), f"{plain.seconds:.0f}"]
        cells += with_catboost(run, scratch) if name in table_sets(data) else ["", ""]
        print_row(name, *cells)


if __name__ == "__main__":
    data, wanted = parse_arguments(__doc__, "DATA")
    with tempfile.TemporaryDirectory() as folder:
        main(data, wanted, Path(folder))
