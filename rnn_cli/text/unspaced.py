"""A tagger cuts Thai into letters, but an encoder knows its words, and no spaces between them."""

import numpy as np
import regex

from rnn_cli.text.pieces import BARE_SPACES, CONTINUES, HFTokenizer
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokenizer import UNSPACED
from rnn_cli.text.tokens import TokenizedTexts

_unspaced = regex.compile(UNSPACED)


def encode_unspaced_runs(
    hf_tokenizer: HFTokenizer, tokens: TokenizedTexts, ids: Ragged
) -> tuple[Ragged, np.ndarray]:
    """Re-encode each run of Thai-like letters as one string, whose ids go to its first token.

    Also returns, for each token, the index among all the ids of the piece in which it starts.
    """
    cased = tokens.cased
    is_unspaced = np.array([bool(_unspaced.match(token)) for token in cased.unique_tokens])
    if not is_unspaced.any():
        return ids, ids.starts
    is_unspaced = is_unspaced[cased.token_indices.values]
    offsets = tokens.offsets.values
    continues = is_unspaced[1:] & is_unspaced[:-1] & (offsets[1:, 0] == offsets[:-1, 1])
    continues &= np.diff(cased.token_indices.row_ids) == 0
    ids_by_token = ids.arrays()
    leaders = np.arange(len(ids_by_token))
    steps = np.zeros(len(ids_by_token), np.int64)  # from its run's first piece
    for run in np.split(np.arange(len(ids_by_token)), np.flatnonzero(~continues) + 1):
        if len(run) < 2:
            continue
        words = [cased.unique_tokens[index] for index in cased.token_indices.values[run]]
        run_ids = hf_tokenizer.backend_tokenizer.encode(" " + "".join(words)).ids
        lengths = [
            len(_letters(hf_tokenizer.backend_tokenizer.id_to_token(piece_id)))
            for piece_id in run_ids
        ]
        if sum(lengths) != sum(map(len, words)):  # some are unknown, or are bytes
            continue
        starts = np.cumsum([0, *map(len, words[:-1])])
        steps[run] = np.searchsorted(np.cumsum(lengths), starts, "right")
        leaders[run] = run[0]
        for position in run:
            ids_by_token[position] = np.array(run_ids if position == run[0] else [], np.int64)
    joined = Ragged(np.concatenate(ids_by_token), np.array(list(map(len, ids_by_token))))
    return joined, joined.starts[leaders] + steps


def _letters(piece: str) -> str:
    return piece.removeprefix(CONTINUES).lstrip("".join(BARE_SPACES))
