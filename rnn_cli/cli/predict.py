import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options, process
from rnn_cli.errors import RnnError, command_line, counted, listing

log = logging.getLogger(__name__)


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
    type=options.Share(0, 1, min_open=True),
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
    **answering: Any,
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
    from rnn_cli.cli.answering import Answerer, in_chunks, typed_rows
    from rnn_cli.cli.output import check_output, open_output
    from rnn_cli.cli.predictions import Shown, format_for
    from rnn_cli.inference.notices import Notices
    from rnn_cli.readers.unlabelled import read_several
    from rnn_cli.runs.folder import several_runs
    from rnn_cli.system.decoding import STANDARD_INPUT

    if texts and (paths or overrides):
        raise RnnError("--text does not go with a FILE, or with --set, which is for files.")
    if (pairs or cells) and not texts:
        raise RnnError("--pair and --column go with --text. A file has them as its columns.")
    if not texts and not paths and sys.stdin.isatty():
        raise RnnError('Nothing to classify. Give --text "...", a FILE, or - to type texts.')
    for path in paths:
        if path != STANDARD_INPUT and not path.suffix and not os.path.lexists(path):
            raise RnnError(f"{path} does not exist. To classify a text, put --text before it.")
    predictor = api.load(runs)
    paths = paths or (STANDARD_INPUT,)
    asked = predictor.asked(explain, **answering)
    models = list(predictor.targets.values())
    if pick and models[1:]:
        raise several_runs("--pick is for one run.", [model.run.path for model in models])
    if out:
        data = [Path(path) for model in models for path in model.run.config.data.paths]
        check_output(out, paths, data, force)
    schema = predictor.schema
    if texts:
        sources = [typed_rows(texts, pairs, cells, schema, predictor.dialect)]
    else:
        from rnn_cli.config.loading import reading_settings

        sources = read_several(paths, reading_settings(overrides), schema, predictor.dialect, whole)

    is_piped = not texts and STANDARD_INPUT in paths
    chunks: Iterable[Any] = chain.from_iterable(
        in_chunks(source, predictor.texts_at_once, is_piped) for source in sources
    )
    to_label = predictor.task.display.columns_to_label(schema.names("label")) if pick else []
    if pick:
        from rnn_cli.inference import picking

        candidates = (
            (chunk._replace(rows=[row]), inputs)
            for chunk in chunks
            for row, inputs in zip(chunk.rows, chunk.inputs().rows(), strict=True)
        )
        chunks = [chunk for chunk, _ in picking.pick(predictor, candidates, pick)]
    names_files = not texts and (whole or bool(paths[1:]) or paths[0].is_dir())
    columns = list(dict.fromkeys(name for source in sources for name in source.columns))
    shown = Shown(
        displays=asked.displays,
        columns=columns,
        file_width=max(len(str(path)) + 20 * path.is_dir() for path in paths) * names_files,
        explanations=explain,
        unsure=asked.sure_from is not None,
        to_label=to_label,
        out=out,
        as_json=as_json,
        coloured=sys.stdout.isatty(),
    )
    header = format_for(shown, schema).header
    answer = Answerer(predictor, asked, shown)

    # A pipe's answers must not wait for later input, and slow work keeps every core busy itself.
    is_slow = explain or any(each.cost for model in models for each in model.featurizer.features)
    if texts or is_piped or is_slow or pick:
        answers: Iterator[Any] = map(answer, chunks)
    else:
        from rnn_cli.system.processes import map_in_processes

        process.keep_freed_memory()
        predictor.expect(sum(path.stat().st_size for path in paths))
        answers = map_in_processes(answer, chunks)

    count = 0
    notices = Notices()
    with open_output(out) if out else nullcontext(sys.stdout) as file:
        file.writelines(header)
        for answered in answers:
            file.writelines(answered.lines)
            file.flush()
            count += len(answered.lines)
            notices.add(answered.notices)
    if out and pick:
        log.info(
            "Wrote %s to %s, for you to label. Fill in %s, and then: %s",
            counted(count, "text"),
            out,
            listing(to_label, 3),
            command_line("rnn", "train", "--from", str(predictor.run.path), "--data", str(out)),
        )
    elif out:
        log.info("Wrote %s to %s.", counted(count, "prediction"), out)
    notices.warn_of_cells()
    notices.warn_of_texts()
