"""A tagger cuts Thai into letters, but an encoder knows its words, and no spaces between them."""

import numpy as np
import regex

from rnn_cli.text.pieces import BARE_SPACES, CONTINUES, Pieces
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.splitter import UNSPACED
from rnn_cli.text.tokens import Tokens

_unspaced = regex.compile(UNSPACED)


def with_runs_joined(pieces: Pieces, tokens: Tokens, ids: Ragged) -> tuple[Ragged, np.ndarray]:
    """`ids` are each token's own. In the result, a run's first token has those of the whole run.

    Also returns, for each token, the place among all the ids of the piece in which it starts.
    """
    written = tokens.written
    is_unspaced = np.array([bool(_unspaced.match(token)) for token in written.lexicon])
    if not is_unspaced.any():
        return ids, ids.starts
    is_unspaced = is_unspaced[written.entries.values]
    places = tokens.offsets.values
    goes_on = is_unspaced[1:] & is_unspaced[:-1] & (places[1:, 0] == places[:-1, 1])
    goes_on &= np.diff(written.entries.owners) == 0
    own_ids = ids.arrays()
    leaders = np.arange(len(own_ids))
    steps = np.zeros(len(own_ids), np.int64)  # from its run's first piece
    for run in np.split(np.arange(len(own_ids)), np.flatnonzero(~goes_on) + 1):
        if len(run) < 2:
            continue
        words = [written.lexicon[entry] for entry in written.entries.values[run]]
        found = pieces.tokenizer.encode(" " + "".join(words)).ids
        lengths = [len(_letters(pieces.tokenizer.id_to_token(number))) for number in found]
        if sum(lengths) != sum(map(len, words)):  # some are unknown, or are bytes
            continue
        starts = np.cumsum([0, *map(len, words[:-1])])
        steps[run] = np.searchsorted(np.cumsum(lengths), starts, "right")
        leaders[run] = run[0]
        for position in run:
            own_ids[position] = np.array(found if position == run[0] else [], np.int64)
    joined = Ragged(np.concatenate(own_ids), np.array(list(map(len, own_ids))))
    return joined, joined.starts[leaders] + steps


def _letters(piece: str) -> str:
    return piece.removeprefix(CONTINUES).lstrip("".join(BARE_SPACES))
