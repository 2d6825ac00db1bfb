"""Runs the two saved graphs: along given outputs, or in a beam search for the best ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rnn_cli.features.running import blaming_the_graph
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.threads import run_shared
from rnn_cli.tasks.text_to_text.batches import COPY, END, shifted
from rnn_cli.tasks.text_to_text.pair_counts import (
    FIRST_HISTORY,
    PairCounts,
    extended,
    mixed,
    stretch_hashes,
)
from rnn_cli.text.batching import like_length_batches
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.vocabulary import OOV_ID

BATCH_SIZE = 128
BATCH_POSITIONS = 4_000
HOPELESS = 10  # nats behind the best, from where a beam is not worth going on with
TOKENS_TRIED = 10  # after each beam. The pair counts may lift one that the network ranks low
T = TypeVar("T")


class Followed(NamedTuple):
    """The decoder along given outputs. Each has an entry for each of their tokens."""

    log_probabilities: np.ndarray
    is_likeliest: np.ndarray
    pairs: np.ndarray  # as `PairCounts` takes them
    attention: np.ndarray  # (tokens, source tokens)


class Found(NamedTuple):
    """One output."""

    score: float
    log_probability: float  # the network's alone
    ids: list[int]
    attended: list[int]  # for each of those, a place in the source


@dataclass(frozen=True)
class Decoder:
    encoder: OnnxModel
    step: OnnxModel
    counts: PairCounts | None = None
    weight: float = 0.0  # of the counts, where the network has 1
    bonus: float = 0.0  # for each token, against the lower probability of any longer output

    def follow(self, sources: Ragged, targets: Ragged) -> list[Followed]:
        def of_batch(rows: np.ndarray, ids: np.ndarray, memory: np.ndarray) -> list[Followed]:
            wanted = targets.padded(rows)  # (batch, time)
            state: dict[str, np.ndarray] = {}
            steps = []
            for time, previous in enumerate(np.maximum(shifted(wanted), 1).T):
                scores, attention = self.advance(previous[:, None], memory, ids, time, state)
                own = scores[np.arange(len(rows)), wanted[:, time]]
                steps.append((own, own == scores.max(axis=1), attention))
            own, is_likeliest, attention = (np.stack(each, 1) for each in zip(*steps, strict=True))
            reached = np.maximum.accumulate(attention.argmax(axis=2) + 1, axis=1)
            reached = np.where(wanted == END, np.count_nonzero(ids, axis=1)[:, None], reached)
            passed = np.pad(reached[:, :-1], [(0, 0), (1, 0)])
            pairs = mixed(stretch_hashes(ids, passed, reached), wanted)
            columns = (own, is_likeliest, pairs, attention)
            lengths = enumerate(targets.lengths[rows].tolist())
            return [Followed(*(each[row, :length] for each in columns)) for row, length in lengths]

        return self._in_batches(sources, of_batch)

    def search(
        self, sources: Ragged, beam: int, spare: int, in_full: bool = False
    ) -> list[list[Found]]:
        """The best first. An output has at most twice its source's tokens, and `spare` more.

        Unless it goes `in_full`, it ends once only hopeless beams are left.
        """

        def of_batch(rows: np.ndarray, ids: np.ndarray, memory: np.ndarray) -> list[list[Found]]:
            return _BeamSearch(self, ids, memory, beam, spare).run(np.inf if in_full else HOPELESS)

        return self._in_batches(sources, of_batch)

    def _in_batches(self, sources: Ragged, work: Callable[..., list[T]]) -> list[T]:
        batches = like_length_batches(sources.lengths, BATCH_SIZE, None, BATCH_POSITIONS)
        results: dict[int, T] = {}

        def job(number: int) -> None:
            rows = batches[number]
            ids = sources.padded(rows, at_least=1)
            ids[:, 0] = np.maximum(ids[:, 0], OOV_ID)  # for an empty source
            with blaming_the_graph():
                memory = self.encoder("memory", tokens=ids)
                results.update(zip(rows.tolist(), work(rows, ids, memory), strict=True))

        run_shared(job, len(batches))
        return [results[row] for row in range(len(results))]

    def advance(
        self, previous: np.ndarray, memory: np.ndarray, ids: np.ndarray, time: int, state: dict
    ) -> list[np.ndarray]:
        """For each of the (sources, beam) tokens: log-probabilities of the next, attention."""
        given = {"previous": previous.astype(np.int32), "memory": memory, "source": ids}
        given |= {"time": np.array([time], np.float32), **state}
        *found, state["state"] = self.step.outputs(
            ["log_probabilities", "attention", "next_state"], given
        )
        return found


class _BeamSearch:
    """Of one batch. The arrays have a row for each beam of each source that is not done."""

    def __init__(
        self, decoder: Decoder, ids: np.ndarray, memory: np.ndarray, beam: int, spare: int
    ) -> None:
        self.decoder = decoder
        self.beam = beam
        self.spare = spare
        self.found: list[list[Found]] = [[] for _ in ids]
        self.best = np.full(len(ids), -np.inf)  # of each source's finished outputs
        self.sources = np.arange(len(ids))
        self.ids = ids
        self.memory = memory
        self.state: dict[str, np.ndarray] = {}
        self.scores = np.zeros((len(ids), 2))  # [in all, of the network]
        self.written = np.full((len(ids), 1, 2), END)  # (rows, time, [id, attended place])
        self.passed = np.zeros(len(ids), int)
        self.histories = np.tile(FIRST_HISTORY, (len(ids), 1))

    def run(self, hopeless: float) -> list[list[Found]]:
        while len(self.sources):
            self._step()
            self._set_aside_finished(hopeless)
        return [sorted(own, reverse=True) for own in self.found]

    def _step(self) -> None:
        decoder = self.decoder
        time = self.written.shape[1] - 1
        previous = self.written[:, -1, 0].reshape(len(self.sources), -1)
        by_id, attention = decoder.advance(previous, self.memory, self.ids, time, self.state)
        ids = self.ids.repeat(previous.shape[1], axis=0)
        lengths = np.count_nonzero(ids, axis=1)[:, None]
        by_id[:, 0] = -np.inf
        by_id[~(ids == OOV_ID).any(axis=1), COPY] = -np.inf
        must_end = time >= 2 * lengths + self.spare
        by_id[must_end & (np.arange(by_id.shape[1]) != END)] = -np.inf

        # Each row's likeliest tokens, as (rows, tried).
        tried = min(max(self.beam + 1, TOKENS_TRIED), by_id.shape[1])
        tokens = np.argpartition(by_id, -tried, axis=1)[:, -tried:]
        of_network = np.take_along_axis(by_id, tokens, axis=1)
        reached = np.maximum(attention.argmax(axis=1) + 1, self.passed)[:, None]
        reached = np.where(tokens == END, lengths, reached)
        passed = np.broadcast_to(self.passed[:, None], tokens.shape)
        pairs = mixed(stretch_hashes(ids, passed, reached), tokens)
        gains = of_network + decoder.bonus
        if decoder.counts and decoder.weight:
            gains += decoder.weight * decoder.counts.log_probabilities(self.histories, pairs)
        scores = self.scores[:, None] + np.stack([gains, of_network], axis=2)

        # Each source's best continuations, as places among all of those.
        by_source = scores[..., 0].reshape(len(self.sources), -1)
        order = np.argsort(-by_source, axis=1, kind="stable")[:, : self.beam]
        parents, choices = np.divmod(
            order + by_source.shape[1] * np.arange(len(order))[:, None], tried
        )
        parents = parents.ravel()
        chosen = (parents, choices.ravel())
        copied = np.where(ids == OOV_ID, attention, -1).argmax(axis=1)
        self.scores = scores[chosen]
        self.passed = reached[chosen]
        self.histories = extended(self.histories[parents], pairs[chosen])
        self.state["state"] = self.state["state"][:, parents]
        step = np.column_stack([tokens[chosen], copied[parents]])
        self.written = np.concatenate([self.written[parents], step[:, None]], axis=1)

    def _set_aside_finished(self, hopeless: float) -> None:
        width = len(self.scores) // len(self.sources)
        has_ended = (self.written[:, -1, 0] == END) & np.isfinite(self.scores[:, 0])
        for row in np.flatnonzero(has_ended).tolist():
            source = self.sources[row // width]
            self.found[source].append(Found(*self.scores[row], *self.written[row, 1:-1].T.tolist()))
            self.best[source] = max(self.best[source], self.scores[row, 0])
        self.scores[has_ended] = -np.inf

        leading = self.scores[:, 0].reshape(-1, width).max(axis=1)
        best = self.best[self.sources]
        has_enough = np.array([len(self.found[source]) >= self.beam for source in self.sources])
        goes_on = (leading > best) | (
            np.isfinite(leading) & ~has_enough & (leading > best - hopeless)
        )
        if goes_on.all():
            return
        rows = goes_on.repeat(width)
        self.state["state"] = self.state["state"][:, rows]
        for name in ("sources", "ids", "memory"):
            setattr(self, name, getattr(self, name)[goes_on])
        for name in ("scores", "written", "passed", "histories"):
            setattr(self, name, getattr(self, name)[rows])
