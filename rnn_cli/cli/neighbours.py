from pathlib import Path

import click

from rnn_cli.cli import options
from rnn_cli.cli.terminal import print_json, print_table


@click.command()
@click.argument("word")
@options.run()
@click.option(
    "--count", type=click.IntRange(1), default=10, show_default=True, help="Words to list."
)
@options.as_json
def neighbours(word: str, run: Path | None, count: int, as_json: bool) -> None:
    """List the words nearest to WORD in a run's embedding.

    \b
    Example:
      rnn neighbours awful --count 5
    """
    from rnn_cli import api
    from rnn_cli.inference.neighbours import nearest_words

    nearest = nearest_words(api.load_one(run), word, count)
    if as_json:
        print_json([{"token": token, "similarity": cosine} for token, cosine in nearest])
    else:
        print_table(("Token", "Cosine"), [(token, f"{cosine:.3f}") for token, cosine in nearest])
