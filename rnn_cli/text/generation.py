"""Writes a text token by token. The network's state is carried, so each costs the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rnn_cli.errors import RnnError
from rnn_cli.text.running import START, RunningSplitter
from rnn_cli.text.vocabulary import OOV_ID, Vocabulary

DEFAULT_LENGTH = 400
MAX_LENGTH = 10_000_000
MOST_TOKENS_A_LINE = 2_000
PROMPT_TOKENS_AT_ONCE = 256
FIRST_WRITTEN_ID = OOV_ID + 1  # those before it are padding and the unknown token

# A graph's `run`: from the names of outputs and its inputs, to those outputs.
Network = Callable[[list[str], dict[str, np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class Sampling:
    length: int | None = None  # in tokens
    lines: int | None = None
    temperature: float = 1.0  # 0 always takes the likeliest token
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.length is not None and self.lines is not None:
            raise RnnError("Give either a length or a number of lines.")
        if not all(
            1 <= count <= MAX_LENGTH for count in (self.length, self.lines) if count is not None
        ):
            raise RnnError(f"Expected a length, or a number of lines, from 1 to {MAX_LENGTH:,}.")
        if not 0 <= self.temperature <= 100:
            raise RnnError(f"The temperature is {self.temperature}; expected 0 to 100, as 0.8.")
        if not 0 < self.top_p <= 1:
            raise RnnError(f"Top-p is {self.top_p}; expected a share such as 0.9.")
        if self.seed is not None and self.seed < 0:
            raise RnnError(f"The seed is {self.seed}; expected a whole number from 0.")


def continuation(
    network: Network, split: RunningSplitter, vocabulary: Vocabulary, prompt: str, asked: Sampling
) -> Iterator[str]:
    """Piece by piece, for a caller that shows it as it comes."""
    rng = np.random.default_rng(asked.seed)
    tokens = list(vocabulary.ids)[FIRST_WRITTEN_ID - 1 :]
    state: dict[str, np.ndarray] = {}

    def logits_after(ids: np.ndarray) -> np.ndarray:
        logits, state["state"] = network(["logits", "next_state"], {"tokens": ids[None], **state})
        return logits[0, -1, FIRST_WRITTEN_ID:]

    ids = vocabulary.look_up(["", START, *split(prompt)])[1:]
    for start in range(0, len(ids), PROMPT_TOKENS_AT_ONCE):
        logits = logits_after(ids[start : start + PROMPT_TOKENS_AT_ONCE])

    last = prompt[-1:] or START
    lines = 0
    most = asked.lines * MOST_TOKENS_A_LINE if asked.lines else asked.length or DEFAULT_LENGTH
    for _ in range(most):
        drawn = _drawn(logits, asked, rng)
        piece = split.written(tokens[drawn], last)
        yield piece
        last = piece[-1]
        lines += last == "\n"
        if lines == asked.lines:
            return
        logits = logits_after(np.array([drawn + FIRST_WRITTEN_ID], np.int32))


def _drawn(logits: np.ndarray, asked: Sampling, rng: np.random.Generator) -> int:
    if asked.temperature < 1e-6:
        return int(logits.argmax())
    odds = np.exp((logits - logits.max()) / asked.temperature)
    if asked.top_p < 1:  # keeps the fewest tokens that make up that share
        falling = np.sort(odds)[::-1]
        totals = falling.cumsum()
        odds[odds < falling[totals.searchsorted(asked.top_p * totals[-1])]] = 0
    totals = odds.cumsum()
    return int(totals.searchsorted((1 - rng.random()) * totals[-1]))
