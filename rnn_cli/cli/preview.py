import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, json_line, print_json, printable
from rnn_cli.errors import RnnError, format_list, pluralize, shorten

if TYPE_CHECKING:
    from rnn_cli.data.dataset_splits import DatasetInfo
    from rnn_cli.workflows.preview import Preview

log = logging.getLogger(__name__)

TEXT_WIDTH = 100
LABEL_WIDTH = 40


@click.command()
@options.training_data
@options.validation
@options.test
@options.config("A YAML file or a bundled config.  [default: chosen from the data]")
@options.overrides("Change one setting, as in data.label=rating.")
@click.option("--out", type=options.PATH, metavar="FILE", help="Write every row to a .jsonl file.")
@options.force
@options.as_json
def preview(
    data: tuple[str, ...],
    validation: str | None,
    test: str | None,
    config: str | None,
    overrides: dict[str, Any],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show how the data would be read and split, without training.

    \b
    Examples:
      rnn preview --data reviews.csv
      rnn preview --data reviews.csv --set data.group=customer --out rows.jsonl
    """
    from rnn_cli.cli.output import check_output, line_formatter, open_output
    from rnn_cli.workflows import preview
    from rnn_cli.workflows.configuring import Sources, load_config_and_data
    from rnn_cli.workflows.target_data import load_targets

    if out and out.suffix and line_formatter(out):
        raise RnnError(f"--out {out}: expected a name that ends in .jsonl.")
    sources = Sources(data[0] if data else None, validation, test, data[1:])
    by_target = load_targets(config, sources, overrides)
    loaded = list(by_target.values()) or [load_config_and_data(config, sources, overrides)]
    previews = [preview.preview(*each) for each in loaded]
    targets = dict(zip(by_target, previews, strict=False))
    if out:
        check_output(out, map(Path, previews[0].paths), force=force)
        rows = preview.rows_of_all(targets) if targets else previews[0].rows
        with open_output(out) as file:
            file.writelines(json_line(row) + "\n" for row in rows)
        log.info("Wrote %s to %s.", pluralize(len(rows), "row"), out)
    if as_json and targets:
        print_json({"targets": {name: each.as_json() for name, each in targets.items()}})
    elif as_json:
        print_json(previews[0].as_json())
    elif targets:
        for name, each in targets.items():
            echo(f"Target {name!r}", bold=True)
            _print_preview(each)
    else:
        _print_preview(previews[0])


def _print_preview(result: "Preview") -> None:
    """Print the task, the file's dialect, the columns, the split and some sample rows."""
    from rnn_cli.cli.formats import format_segment
    from rnn_cli.readers.names import as_name_list
    from rnn_cli.reporting.summary import data_lines
    from rnn_cli.tasks.formatter import text_width

    shown = result.as_json()
    formatter = result.task.formatter
    lines = [("Task", shown["task"])]
    if dialect := _describe_dialect(result.splits.dataset_info):
        lines.append(("File", dialect))
    used = {
        role: names
        for role, names in shown["columns"].items()
        if names and role not in ("unused", "inputs")
    }
    if used:
        roles = (f"{role}: {format_list(as_name_list(names))}" for role, names in used.items())
        lines.append(("Columns", "; ".join(roles)))
    for title, line in (*lines, *data_lines(result.splits, formatter)):
        echo(f"{title:<8} {line}")
    for warning in shown["warnings"]:
        log.warning("%s", warning)

    labels = [printable(shorten(_label_of(row), LABEL_WIDTH)) for row in shown["rows"]]
    width = max(map(text_width, labels), default=0)
    echo()
    for row, label in zip(shown["rows"], labels, strict=True):
        pieces = formatter.annotate(row) or [(shorten(row["text"], TEXT_WIDTH), None)]
        text = "".join(
            format_segment(printable(piece), note, sys.stdout.isatty()) for piece, note in pieces
        )
        if "pair" in row:
            text += f"  ‖  {printable(shorten(row['pair'], TEXT_WIDTH))}"
        gap = " " * (width - text_width(label))
        click.echo(f"{row['part']:<10}  {label}{gap}  {text}")


def _describe_dialect(info: "DatasetInfo") -> str:
    """Describe a file's format, encoding, separator, header, numbers and dates."""
    from rnn_cli.readers.sniffing import IN_WORDS

    dialect = info.dialect
    names = {column.key: column.name for column in info.schema.columns}
    ways = {**dialect.decimal_marks, **dialect.date_orders}
    facts = [
        dialect.format,
        dialect.encoding,
        dialect.separator and f"cells separated by {dialect.separator!r}",
        "quotes are text" if dialect.quoting is False else None,
        {None: None, 0: "no header"}.get(dialect.header, f"the header in row {dialect.header}"),
        dialect.offsets and f"offsets in {dialect.offsets}",
        *(
            f"{words} in {format_list(columns, 4)}"
            for way, words in IN_WORDS.items()
            if (columns := [names[key] for key in ways if ways[key] == way and key in names])
        ),
    ]
    return "; ".join(filter(None, facts))


def _label_of(row: dict[str, Any]) -> str:
    if "labels" in row:
        return ", ".join(row["labels"]) or "(none)"
    return str(row.get("label", row.get("value", row.get("output", ""))))
