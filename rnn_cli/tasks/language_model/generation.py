"""Generates text token by token. The network's state is carried, so each costs the same."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnn_cli.errors import RnnError, format_list
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks.language_model.tokenizer import START, LMFeaturizer
from rnn_cli.text.vocabulary import OOV_ID

log = logging.getLogger(__name__)

DEFAULT_LENGTH = 400
MAX_LENGTH = 10_000_000
MAX_TOKENS_PER_LINE = 2_000
MAX_ACROSTIC_LENGTH = 200
MAX_TOKENS_PER_CLAUSE = 200
CLAUSE_ENDS = "，。！？；"
PROMPT_TOKENS_PER_CHUNK = 256
FIRST_WRITTEN_ID = OOV_ID + 1  # those before it are padding and the unknown token


@dataclass(frozen=True)
class Sampling:
    length: int | None = None  # in tokens
    lines: int | None = None
    temperature: float = 1.0  # 0 always takes the likeliest token
    top_p: float = 1.0
    seed: int | None = None
    acrostic: str | None = None  # its characters start the lines, or the clauses of a poem

    def __post_init__(self) -> None:
        """Refuse options that are out of range, or that contradict each other."""
        if sum(limit is not None for limit in (self.length, self.lines, self.acrostic)) > 1:
            raise RnnError("Give only one of a length, a number of lines and an acrostic.")
        if self.acrostic is not None and not 0 < len(self.acrostic.strip()) <= MAX_ACROSTIC_LENGTH:
            raise RnnError(f"Expected an acrostic of 1 to {MAX_ACROSTIC_LENGTH} characters.")
        if not all(
            1 <= count <= MAX_LENGTH for count in (self.length, self.lines) if count is not None
        ):
            raise RnnError(f"Expected a length, or a number of lines, from 1 to {MAX_LENGTH:,}.")
        if not 0 <= self.temperature <= 100:
            raise RnnError(f"The temperature is {self.temperature}; expected 0 to 100, as 0.8.")
        if not 0 < self.top_p <= 1:
            raise RnnError(f"Top-p is {self.top_p}; expected a fraction such as 0.9.")
        if self.seed is not None and self.seed < 0:
            raise RnnError(f"The seed is {self.seed}; expected a whole number from 0.")


class TokenGenerator:
    """A language model's network, and the state that it has reached."""

    def __init__(self, graph: OnnxModel, featurizer: LMFeaturizer, sampling: Sampling) -> None:
        self.graph = graph
        self.tokenizer = featurizer.tokenizer
        self.vocabulary = featurizer.vocabulary
        self.tokens = list(self.vocabulary.ids)[FIRST_WRITTEN_ID - 1 :]
        self.sampling = sampling
        self.rng = np.random.default_rng(sampling.seed)
        self.state: dict[str, np.ndarray] = {}
        self.last = START  # character

    def feed_prompt(self, prompt: str) -> None:
        tokens = self.tokenizer(prompt)
        ids = self.vocabulary.lookup(["", START, *tokens])[1:]
        for start in range(0, len(ids), PROMPT_TOKENS_PER_CHUNK):
            self._feed(ids[start : start + PROMPT_TOKENS_PER_CHUNK])
        self.last = prompt[-1:] or START

    def next_token(self, is_allowed: np.ndarray | None = None) -> str:
        logits = self.logits if is_allowed is None else np.where(is_allowed, self.logits, -np.inf)
        return self.tokens[_sample_token(logits, self.sampling, self.rng)]

    def emit(self, token: str) -> str:
        """Feed a token to the network, and return it as text."""
        piece = self.tokenizer.detokenize(token, self.last)
        self.last = piece[-1]
        self._feed(np.array([self.vocabulary.ids.get(token, OOV_ID)], np.int32))
        return piece

    def _feed(self, ids: np.ndarray) -> None:
        given = {"tokens": ids[None], **self.state}
        logits, self.state["state"] = self.graph.outputs(["logits", "next_state"], given)
        self.logits = logits[0, -1, FIRST_WRITTEN_ID:]


def generate_text(
    graph: OnnxModel, featurizer: Featurizer, prompt: str, sampling: Sampling
) -> Iterator[str]:
    """Yield the text that follows a prompt, piece by piece."""
    if not isinstance(featurizer, LMFeaturizer):
        raise RnnError(
            "Generating does not apply to this model. It is for language models, which "
            "--config language_model.yaml trains."
        )
    if unknown := unknown_tokens(featurizer, prompt):
        log.warning("The prompt has %s, which the model never saw.", format_list(unknown))
    generator = TokenGenerator(graph, featurizer, sampling)
    generator.feed_prompt(prompt)
    return (
        _generate_acrostic(generator, sampling.acrostic)
        if sampling.acrostic
        else _generate_free_text(generator, sampling)
    )


def unknown_tokens(featurizer: Featurizer, prompt: str) -> list[str]:
    tokens = dict.fromkeys(featurizer.tokenizer(prompt))
    return [token for token in tokens if token not in featurizer.vocabulary.ids]


def _generate_free_text(generator: TokenGenerator, sampling: Sampling) -> Iterator[str]:
    """Yield sampled tokens up to the length, or the number of lines, that was asked for."""
    lines = 0
    max_tokens = (
        sampling.lines * MAX_TOKENS_PER_LINE
        if sampling.lines
        else sampling.length or DEFAULT_LENGTH
    )
    for _ in range(max_tokens):
        yield generator.emit(generator.next_token())
        lines += generator.last == "\n"
        if lines == sampling.lines:
            return


def _generate_acrostic(generator: TokenGenerator, acrostic: str) -> Iterator[str]:
    """Yield sampled text whose lines or clauses start with the acrostic's characters."""
    initials = [character for character in acrostic if not character.isspace()]
    ends = f"\n{CLAUSE_ENDS}"
    first_characters = np.array([token[0] for token in generator.tokens], object)
    if unknown := [initial for initial in initials if initial not in first_characters]:
        log.warning(
            "No token that the model knows starts with %s.", format_list(dict.fromkeys(unknown))
        )

    def rest_of_clause() -> Iterator[str]:
        for _ in range(MAX_TOKENS_PER_CLAUSE):
            if generator.last in ends:
                return
            yield generator.emit(generator.next_token())
        yield generator.emit(START)

    yield from rest_of_clause()  # that the prompt began
    for initial in initials:
        if (
            generator.last != START and generator.next_token() == START
        ):  # as after each verse, or poem
            yield generator.emit(START)
        is_allowed = first_characters == initial
        yield generator.emit(generator.next_token(is_allowed) if is_allowed.any() else initial)
        yield from rest_of_clause()


def _sample_token(logits: np.ndarray, sampling: Sampling, rng: np.random.Generator) -> int:
    """Sample a token's index from logits, with temperature and top-p."""
    if sampling.temperature < 1e-6:
        return int(logits.argmax())
    odds = np.exp((logits - logits.max()) / sampling.temperature)
    if sampling.top_p < 1:  # keeps the fewest tokens that make up that share
        falling = np.sort(odds)[::-1]
        totals = falling.cumsum()
        odds[odds < falling[totals.searchsorted(sampling.top_p * totals[-1])]] = 0
    totals = odds.cumsum()
    return int(totals.searchsorted((1 - rng.random()) * totals[-1]))
