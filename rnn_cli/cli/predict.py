import os
import sys
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.errors import RnnError


@click.command()
@click.argument("paths", type=options.PATH, nargs=-1, metavar="[PATH]...")
@click.option("--text", "texts", multiple=True, help="A text to predict for. May be repeated.")
@options.pair
@options.column
@click.option("--whole", is_flag=True, help="Take each file as one text, not a text on each line.")
@options.runs
@click.option(
    "--out", type=options.PATH, metavar="FILE", help="Write a .csv, .tsv, .xlsx or .jsonl."
)
@options.force
@click.option("--explain", is_flag=True, help="Show how much each word contributed.")
@options.precision
@options.min_confidence
@click.option(
    "--threshold",
    type=options.Probability(0, 1, min_open=True),
    metavar="T",
    help="For multi-label: give every label whose probability is at least this.",
)
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="For text to text: give N alternatives."
)
@click.option(
    "--pick", type=click.IntRange(1), metavar="N", help="Give only the N rows most worth labelling."
)
@options.overrides("How to read a file, as in data.text=review.")
@options.as_json
def predict(
    paths: tuple[Path, ...],
    texts: tuple[str, ...],
    pairs: tuple[str, ...],
    cells: dict[str, str],
    whole: bool,
    runs: tuple[Path, ...],
    out: Path | None,
    force: bool,
    explain: bool,
    pick: int | None,
    overrides: dict[str, Any],
    as_json: bool,
    **predict_options: Any,
) -> None:
    """Predict the class, entities, rating or output of new texts.

    A file holds a text on each line, or is a table. In a folder, each text file is one text. With
    - or no PATH, standard input is read.

    \b
    Examples:
      rnn predict --text "A wonderful film" --explain
      rnn predict --text "The soup was cold" --pair soup --column stars=2
      rnn predict new.csv --out predictions.csv
      rnn predict letters/ --json
      rnn predict new.csv --precision 0.95
      rnn predict pool.csv --pick 200 --out to-label.csv
      cat texts.txt | rnn predict - --json
    """
    from rnn_cli import api
    from rnn_cli.cli import predicting
    from rnn_cli.cli.chunk_predictor import ChunkPredictor, rows_from_options
    from rnn_cli.cli.formats import OutputLayout
    from rnn_cli.cli.output import check_output
    from rnn_cli.system.decoding import STANDARD_INPUT

    _check_arguments(paths, texts, bool(pairs or cells), overrides)
    predictor = api.load(runs)
    options = predictor.resolve_options(explain, **predict_options)
    if not (texts or paths):
        paths = (STANDARD_INPUT,)
    if out:
        check_output(out, paths or [STANDARD_INPUT], predicting.data_paths(predictor), force)

    if texts:
        sources = [rows_from_options(texts, pairs, cells, predictor.schema, predictor.dialect)]
    else:
        sources = predicting.read_files(predictor, paths, overrides, whole)
    chunks = predicting.in_chunks(sources, predictor.texts_per_chunk, STANDARD_INPUT in paths)
    to_label: list[str] = []
    if pick:
        chunks, to_label = predicting.pick_rows(predictor, chunks, pick)

    layout = OutputLayout(
        formatter=options.formatter,
        columns=list(dict.fromkeys(name for source in sources for name in source.columns)),
        file_width=predicting.file_column_width(paths, whole),
        explanations=explain,
        unsure=options.has_threshold,
        to_label=to_label,
        out=out,
        as_json=as_json,
        coloured=sys.stdout.isatty(),
    )
    chunk_predictor = ChunkPredictor(predictor, options, layout)
    results = predicting.predict_chunks(chunk_predictor, chunks, paths)
    predicting.write_results(chunk_predictor, results)


def _check_arguments(
    paths: tuple[Path, ...], texts: tuple[str, ...], has_columns: bool, overrides: dict[str, Any]
) -> None:
    """Refuse options that do not go together, and a text given as a path."""
    if texts and (paths or overrides):
        raise RnnError("--text does not go with a FILE, or with --set, which is for files.")
    if has_columns and not texts:
        raise RnnError("--pair and --column go with --text. A file has them as its columns.")
    if not texts and not paths and sys.stdin.isatty():
        raise RnnError('Nothing to classify. Give --text "...", a FILE, or - to type texts.')
    for path in paths:
        if str(path) != "-" and not path.suffix and not os.path.lexists(path):
            raise RnnError(f"{path} does not exist. To classify a text, put --text before it.")
