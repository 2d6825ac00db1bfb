"""The rows that `--text`, `--pair` and `--column` give."""

from collections.abc import Sequence

from rnn_cli.data.inputs import PAIR, TEXT, input_name
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.errors import RnnError, command_line, listing
from rnn_cli.readers.columns import name_key
from rnn_cli.readers.table import Row
from rnn_cli.readers.unlabelled import TextRows


def typed_rows(
    texts: Sequence[str], pairs: Sequence[str], cells: dict[str, str], schema: ColumnSchema
) -> TextRows:
    if pairs and not schema.pair:
        raise RnnError("This model reads single texts, so it takes no --pair.")
    if schema.pair and len(pairs) != len(texts):
        raise RnnError(f"This model also reads {schema.pair!r}. Give a --pair for each --text.")

    names = {name_key(column["name"]): column["name"] for column in schema.side_columns}
    given = {name_key(name): cell for name, cell in cells.items()}
    if unknown := [name for name in cells if name_key(name) not in names]:
        known = listing(names.values(), 20) or "no column"
        raise RnnError(f"--column: this model reads {known}, and not {listing(unknown)}.")
    if missing := [name for key, name in names.items() if key not in given]:
        option = command_line("--column", f"{missing[0]}=VALUE")
        raise RnnError(
            f"This model also reads {listing(missing, 20)}. Add {option}. VALUE may be blank."
        )

    shared = {input_name(name): given[key] for key, name in names.items()}
    seconds = [{PAIR: pair} for pair in pairs] or [{}] * len(texts)
    rows = [{TEXT: text} | second | shared for text, second in zip(texts, seconds, strict=True)]
    others = {name: name for name in rows[0] if name != TEXT}
    return TextRows(list(rows[0]), [TEXT], (Row(*each) for each in enumerate(rows, 1)), others)
