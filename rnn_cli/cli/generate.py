import sys
from pathlib import Path
from typing import Any

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import print_json, printable_lines


@click.command()
@options.run()
@click.option("--prompt", default="", help="The text to go on from.")
@click.option("--length", type=int, metavar="TOKENS", help="How much to write.  [default: 400]")
@click.option("--lines", type=int, metavar="N", help="Write so many lines, as names or poems.")
@click.option(
    "--acrostic",
    metavar="TEXT",
    help="Start each line, or each clause of a poem, with the next of these characters.",
)
@click.option(
    "--temperature",
    type=float,
    default=1.0,
    show_default=True,
    metavar="T",
    help="Lower is tamer, and 0 always takes the likeliest token.",
)
@click.option(
    "--top-p",
    type=float,
    default=1.0,
    metavar="P",
    help="Draw only from the likeliest tokens that make up this fraction, as 0.9.",
)
@click.option("--seed", type=int, metavar="S", help="The same seed writes the same text.")
@options.as_json
def generate(run: Path | None, prompt: str, as_json: bool, **sampling: Any) -> None:
    """Write text with a language model.

    \b
    Examples:
      rnn generate --prompt "ROMEO:" --length 400
      rnn generate --lines 10 --temperature 0.8 --seed 1
      rnn generate --acrostic 春眠不觉
    """
    from rnn_cli import api
    from rnn_cli.tasks.language_model.generation import Sampling, generate_text

    model = api.load_one(run)
    pieces = generate_text(model.model, model.featurizer, prompt, Sampling(**sampling))
    if as_json:
        print_json({"prompt": prompt, "text": "".join(pieces)})
        return
    waiting = prompt
    shown = ""
    for piece in pieces:
        waiting += piece
        if not waiting.endswith("\r"):  # which is a line end only if a newline follows
            shown = printable_lines(waiting)
            waiting = ""
            sys.stdout.write(shown)
            sys.stdout.flush()
    if not shown.endswith("\n"):
        sys.stdout.write("\n")
