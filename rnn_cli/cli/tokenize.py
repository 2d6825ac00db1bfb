import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import echo, json_line, print_json, print_table
from rnn_cli.errors import RnnError

if TYPE_CHECKING:
    import numpy as np

    from rnn_cli.config.schema import Side
    from rnn_cli.inference.tokenization import TokenizationSteps
    from rnn_cli.runs.run import Run

log = logging.getLogger(__name__)

ARRAYS = ("padded", "one-hot", "matrix", "embedding")


@click.command()
@click.argument("file", type=options.PATH)
@options.config("Take the tokenizer settings from a YAML file or a bundled config.")
@options.run("Use a trained run's tokenizer and vocabulary.")
@options.overrides("Change one setting, as in tokenizer.level=char.")
@click.option(
    "--output",
    type=click.Choice(["tokens", "ids", *ARRAYS, "vocabulary"], case_sensitive=False),
    help="The stage to show.  [default: tokens and ids; with --json, ids]",
)
@click.option(
    "--padding",
    type=click.Choice(["pre", "post"], case_sensitive=False),
    help="The end at which short texts are padded.  [default: pre]",
)
@options.as_json
def tokenize(
    file: Path,
    config: str | None,
    run: Path | None,
    overrides: dict[str, Any],
    output: str | None,
    padding: "Side | None",
    as_json: bool,
) -> None:
    """Show how texts become tokens, ids and tensors.

    FILE holds a text on each line, or is a table; - is standard input. Without --run, the
    vocabulary comes from FILE itself.

    \b
    Examples:
      rnn tokenize file.txt
      rnn tokenize file.txt --set tokenizer.level=char --output padded
      rnn tokenize file.txt --run runs/first --output embedding
    """
    from rnn_cli.runs.folder import find_run

    if config and run:
        raise RnnError("Give either --config or --run: a run has its own tokenizer.")
    if output == "embedding" and not run:
        raise RnnError("Embeddings come from training. Name a trained run with --run DIR.")
    if padding and output not in ("padded", "one-hot", "embedding"):
        log.warning("--padding has no effect without --output padded, one-hot or embedding.")
    trained = find_run(run) if run else None
    steps = _tokenize_file(file, config, trained, overrides, padding or "pre")

    if output is None and not as_json:
        for tokens, ids in zip(steps.tokens(), steps.ids(), strict=True):
            echo(f"tokens  {json_line(tokens)}")
            echo(f"ids     {ids}")
    elif output == "embedding" and trained:
        _print_array(_embedding(steps, trained), as_json)
    elif output in ARRAYS:
        _print_array(getattr(steps, output.replace("-", "_"))(), as_json)
    elif as_json:
        print_json(getattr(steps, output or "ids")())
    elif output == "vocabulary":
        print_table(("Token", "Id"), [(token, str(n)) for token, n in steps.vocabulary().items()])
    else:
        for row in steps.tokens() if output == "tokens" else steps.ids():
            print_json(row)


def _tokenize_file(
    file: Path, source: str | None, run: "Run | None", overrides: dict[str, Any], padding: "Side"
) -> "TokenizationSteps":
    """Read a file's texts, and tokenize them with a run's tokenizer or a config's."""
    from rnn_cli.config.loading import load_config, reading_settings
    from rnn_cli.data.schema import Schema
    from rnn_cli.inference.tokenization import TokenizationSteps, steps_without_a_run
    from rnn_cli.readers.unlabelled import read_inputs
    from rnn_cli.runs.files import load_featurizer, load_run_task
    from rnn_cli.tasks import settings_without_effect

    changes = (
        {}
        if run
        else {
            k: v for k, v in overrides.items() if k.startswith(("tokenizer.", "features.encoder"))
        }
    )
    config = run.config if run else load_config(source, changes)
    reading = {} if run else {"data.text": config.data.text, "data.encoding": config.data.encoding}
    reading |= {key: value for key, value in overrides.items() if key not in changes}
    for ignored in settings_without_effect(config):
        if ignored.key.startswith("tokenizer."):
            log.warning("%s", ignored)
    schema = Schema("", tuple(run.data.schema.with_role("text", "label")) if run else ())
    texts = read_inputs(file, reading_settings(reading), schema).inputs().texts
    if not run:
        return steps_without_a_run(config, texts, padding)
    featurizer = load_featurizer(run, load_run_task(run))
    return TokenizationSteps(featurizer, featurizer.tokenizer.tokenize_batch(texts), padding)


def _embedding(steps: "TokenizationSteps", run: "Run") -> "np.ndarray":
    from rnn_cli.inference.predictor import SavedPredictor

    if run.config.embedding.kind == "one_hot":
        return steps.one_hot()
    predictor = SavedPredictor(run)
    return steps.embedding(run.config.embedding.size, lambda x: predictor.output("embedding", x))


def _print_array(array: "np.ndarray", as_json: bool) -> None:
    """Print an array row by row, since as Python lists it would take many times its size."""
    if as_json:
        click.echo("[", nl=False)
        for number, row in enumerate(array):
            click.echo((", " if number else "") + json_line(row.tolist()), nl=False)
        click.echo("]")
        return
    echo(f"Shape {array.shape}", err=True)
    rounded = array.astype(float).round(4) if array.dtype.kind == "f" else array
    for text in rounded:
        lines = [*map(str, text.tolist()), ""] if text.ndim == 2 else [str(text.tolist())]
        click.echo("\n".join(lines))
