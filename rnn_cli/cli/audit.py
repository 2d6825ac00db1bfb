from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.interruption import exit_on_interrupt
from rnn_cli.cli.terminal import echo, json_line, print_json, print_table
from rnn_cli.errors import pluralize, shorten

if TYPE_CHECKING:
    from rnn_cli.workflows.audit import Audit

COLUMNS = ("row", "text", "label", "suggested", "score")
SUSPECTS_SHOWN = 20
OTHERS_SHOWN = 10


@click.command()
@click.option(
    "--data",
    type=click.Path(readable=False),
    multiple=True,
    help="The labelled texts to check. They are never changed. May be repeated.",
)
@options.run("Use this run's settings, and without --data, check the rows that it was trained on.")
@options.config("A YAML file or a bundled config.  [default: chosen from the data]")
@options.overrides()
@click.option(
    "--out",
    type=options.PATH,
    metavar="FILE",
    help="Write every suspect to a .csv, .tsv, .xlsx or .jsonl.",
)
@options.force
@options.as_json
def audit(
    data: tuple[str, ...],
    run: Path | None,
    config: str | None,
    overrides: dict[str, Any],
    out: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Find the rows whose labels are probably wrong.

    \b
    Examples:
      rnn audit --data tickets.csv
      rnn audit --data tickets.csv --config pretrained.yaml --out suspects.csv
      rnn audit --run runs/first
    """
    from rnn_cli.cli.live import ProgressBar
    from rnn_cli.cli.output import check_output, line_formatter
    from rnn_cli.workflows.audit import audit_labels, audit_request
    from rnn_cli.workflows.configuring import Sources

    if out:
        line_formatter(out)
        check_output(out, map(Path, data), force=force)
    with exit_on_interrupt(lambda: None):
        request = audit_request(
            config, Sources(data[0] if data else None, extra=data[1:]), run, overrides
        )
        if out:
            check_output(out, [], map(Path, request.config.data.paths), force)
        result = audit_labels(request, ProgressBar())
    if out:
        _write_suspects(result, out)
    if as_json:
        print_json(result.findings)
    else:
        _print_findings(result, out)


def _write_suspects(result: "Audit", out: Path) -> None:
    """Write the suspect rows to a table or a JSON Lines file."""
    from rnn_cli.cli.output import line_formatter, open_output
    from rnn_cli.cli.workbook import Number

    suspects = result.findings["suspects"]
    columns = [*COLUMNS, "file"] if result.findings["files"][1:] else list(COLUMNS)
    keys = dict.fromkeys(key for suspect in suspects for key in suspect)
    columns += [key for key in keys if key not in (*COLUMNS, "file")]
    with open_output(out) as file:
        if not (make_line := line_formatter(out)):
            file.writelines(json_line(suspect) + "\n" for suspect in suspects)
            return
        file.writelines([make_line(columns)])
        for suspect in suspects:
            cells = _cells(result, suspect)
            cells |= {key: Number(cells[key]) for key in ("row", "score")}
            file.writelines([make_line([cells.get(key) for key in columns])])


def _cells(result: "Audit", suspect: dict[str, Any]) -> dict[str, Any]:
    cells = dict(suspect)
    for key in ("label", "suggested"):
        cells[key] = result.task.formatter.label_cell(suspect["text"], suspect[key])
    return cells | {"score": f"{suspect['score']:.4f}"}


def _print_findings(result: "Audit", out: Path | None) -> None:
    """Print the cross-validated score, the suspect rows, the conflicts and the confused classes."""
    from rnn_cli.cli.scores import print_primary_metric

    findings = result.findings
    formatter = result.task.formatter

    def location(file: str, row: object) -> str:
        return f"{file}:{row}" if findings["files"][1:] else str(row)

    print_primary_metric(formatter, "Cross-validated", findings["cross_validation"], None)
    suspects = findings["suspects"]
    rest = f"{out} has them all" if out else "--out FILE.csv writes them all"
    count = pluralize(len(suspects), "doubtful row")
    echo(f"{count}; {rest}." if suspects else count)
    if suspects:
        worst = [_cells(result, suspect) for suspect in suspects[:SUSPECTS_SHOWN]]
        rows = [
            [
                location(c["file"], c["row"]),
                c["score"],
                c["label"],
                c["suggested"],
                " ‖ ".join(shorten(c[key], 80) for key in ("text", "pair") if key in c),
            ]
            for c in worst
        ]
        print_table(("Row", "Score", "Label", "Suggested", "Text"), rows)
    if conflicts := findings["conflicts"]:
        rows = []
        for conflict in conflicts[:OTHERS_SHOWN]:
            locations = ", ".join(map(location, conflict["files"], conflict["rows"]))
            labels = {
                formatter.label_cell(conflict["text"], label): 0 for label in conflict["labels"]
            }
            rows.append([shorten(locations), shorten(", ".join(labels)), shorten(conflict["text"])])
        echo()
        echo(f"Repeated under another label: {pluralize(len(conflicts), 'text')}.")
        print_table(("Rows", "Labels", "Text"), rows)
    if confused := findings["confused"]:
        echo()
        echo("Classes that are hard to tell apart:")
        pairs = [(*p["classes"], f"{p['rows']:,}", f"{p['share']:.0%}") for p in confused]
        print_table(("Class", "And", "Rows mixed up", "Fraction"), pairs[:OTHERS_SHOWN])
