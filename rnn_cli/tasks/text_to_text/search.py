"""Runs the two saved graphs: along given outputs, or in a beam search for the best ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from rnn_cli.features.forward import wrap_onnx_errors
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.threads import run_in_threads
from rnn_cli.tasks.text_to_text.batches import COPY, END, shift_right
from rnn_cli.tasks.text_to_text.pair_counts import (
    FIRST_HISTORY,
    JointNgramModel,
    combine_hashes,
    extend_histories,
    source_span_hashes,
)
from rnn_cli.text.batching import bucket_by_length
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.vocabulary import OOV_ID

BATCH_SIZE = 128
BATCH_POSITIONS = 4_000
USUAL_BEAM = 4
BEAM_MARGIN = 10  # nats behind the best, from where a beam is not worth going on with
TOKENS_TRIED = 10  # after each beam. The pair counts may lift one that the network ranks low
T = TypeVar("T")


class TeacherForcedOutput(NamedTuple):
    """The decoder's outputs under teacher forcing, with an entry for each target token."""

    log_probabilities: np.ndarray
    is_likeliest: np.ndarray
    pairs: np.ndarray  # as `JointNgramModel` takes them
    attention: np.ndarray  # (tokens, source tokens)


class Hypothesis(NamedTuple):
    """One finished output of the beam search."""

    score: float
    log_probability: float  # the network's alone
    ids: list[int]
    attended: list[int]  # for each of those, a place in the source


@dataclass(frozen=True)
class Decoder:
    encoder: OnnxModel
    step: OnnxModel
    counts: JointNgramModel | None = None
    weight: float = 0.0  # of the counts, where the network has 1
    bonus: float = 0.0  # for each token, against the lower probability of any longer output

    def teacher_force(self, sources: Ragged, targets: Ragged) -> list[TeacherForcedOutput]:
        """Decode with teacher forcing, and return each token's probability and attention."""

        def of_batch(
            rows: np.ndarray, ids: np.ndarray, memory: np.ndarray
        ) -> list[TeacherForcedOutput]:
            """Teacher-force one batch, and align each target token with source tokens."""
            target_ids = targets.padded(rows)  # (batch, time)
            state: dict[str, np.ndarray] = {}
            steps = []
            for time, previous in enumerate(np.maximum(shift_right(target_ids), 1).T):
                scores, attention = self.advance(previous[:, None], memory, ids, time, state)
                target_scores = scores[np.arange(len(rows)), target_ids[:, time]]
                steps.append((target_scores, target_scores == scores.max(axis=1), attention))
            target_scores, is_likeliest, attention = (
                np.stack(each, 1) for each in zip(*steps, strict=True)
            )
            reached = np.maximum.accumulate(attention.argmax(axis=2) + 1, axis=1)
            reached = np.where(target_ids == END, np.count_nonzero(ids, axis=1)[:, None], reached)
            passed = np.pad(reached[:, :-1], [(0, 0), (1, 0)])
            pairs = combine_hashes(source_span_hashes(ids, passed, reached), target_ids)
            columns = (target_scores, is_likeliest, pairs, attention)
            lengths = enumerate(targets.lengths[rows].tolist())
            return [
                TeacherForcedOutput(*(each[row, :length] for each in columns))
                for row, length in lengths
            ]

        return self._map_batches(sources, of_batch)

    def search(
        self, sources: Ragged, beam: int, spare: int, exhaustive: bool = False
    ) -> list[list[Hypothesis]]:
        """Run a beam search, and return each source's hypotheses, the best first.

        An output has at most twice its source's tokens, and `spare` more. Unless it is
        `exhaustive`, the search ends once the remaining beams are far behind.
        """

        def of_batch(
            rows: np.ndarray, ids: np.ndarray, memory: np.ndarray
        ) -> list[list[Hypothesis]]:
            return _BeamSearch(self, ids, memory, beam, spare).run(
                np.inf if exhaustive else BEAM_MARGIN
            )

        # Memory follows the beams, so a wide search takes fewer sources at once.
        return self._map_batches(sources, of_batch, -(-beam // USUAL_BEAM))

    def _map_batches(
        self, sources: Ragged, work: Callable[..., list[T]], width: int = 1
    ) -> list[T]:
        """Encode the sources in batches on all cores, and apply `work` to each batch."""
        batches = bucket_by_length(
            sources.lengths, BATCH_SIZE // width, None, BATCH_POSITIONS // width
        )
        results: dict[int, T] = {}

        def job(number: int) -> None:
            rows = batches[number]
            ids = sources.padded(rows, at_least=1)
            ids[:, 0] = np.maximum(ids[:, 0], OOV_ID)  # for an empty source
            with wrap_onnx_errors():
                memory = self.encoder("memory", tokens=ids)
                results.update(zip(rows.tolist(), work(rows, ids, memory), strict=True))

        run_in_threads(job, len(batches))
        return [results[row] for row in range(len(results))]

    def advance(
        self, previous: np.ndarray, memory: np.ndarray, ids: np.ndarray, time: int, state: dict
    ) -> list[np.ndarray]:
        """Run one decoder step, and return the next token's log-probabilities and the attention."""
        given = {"previous": previous.astype(np.int32), "memory": memory, "source": ids}
        given |= {"time": np.array([time], np.float32), **state}
        *outputs, state["state"] = self.step.outputs(
            ["log_probabilities", "attention", "next_state"], given
        )
        return outputs


class _BeamSearch:
    """The search of one batch. Its arrays have a row for each beam of each unfinished source."""

    def __init__(
        self, decoder: Decoder, ids: np.ndarray, memory: np.ndarray, beam: int, spare: int
    ) -> None:
        """Start one empty beam for each source."""
        self.decoder = decoder
        self.beam = beam
        self.spare = spare
        self.finished: list[list[Hypothesis]] = [[] for _ in ids]
        self.best = np.full(len(ids), -np.inf)  # of each source's finished outputs
        self.sources = np.arange(len(ids))
        self.ids = ids
        self.memory = memory
        self.state: dict[str, np.ndarray] = {}
        self.scores = np.zeros((len(ids), 2))  # [in all, of the network]
        self.tokens = np.full((len(ids), 1, 2), END)  # (rows, time, [id, attended place])
        self.passed = np.zeros(len(ids), int)
        self.histories = np.tile(FIRST_HISTORY, (len(ids), 1))

    def run(self, margin: float) -> list[list[Hypothesis]]:
        while len(self.sources):
            self._step()
            self._collect_finished(margin)
        return [sorted(hypotheses, reverse=True) for hypotheses in self.finished]

    def _step(self) -> None:
        """Extend each beam by one token, and keep each source's best continuations."""
        decoder = self.decoder
        time = self.tokens.shape[1] - 1
        previous = self.tokens[:, -1, 0].reshape(len(self.sources), -1)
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
        pairs = combine_hashes(source_span_hashes(ids, passed, reached), tokens)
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
        self.histories = extend_histories(self.histories[parents], pairs[chosen])
        self.state["state"] = self.state["state"][:, parents]
        step = np.column_stack([tokens[chosen], copied[parents]])
        self.tokens = np.concatenate([self.tokens[parents], step[:, None]], axis=1)

    def _collect_finished(self, margin: float) -> None:
        """Record the beams that ended, and drop the sources whose search is over."""
        width = len(self.scores) // len(self.sources)
        has_ended = (self.tokens[:, -1, 0] == END) & np.isfinite(self.scores[:, 0])
        for row in np.flatnonzero(has_ended).tolist():
            source = self.sources[row // width]
            self.finished[source].append(
                Hypothesis(*self.scores[row], *self.tokens[row, 1:-1].T.tolist())
            )
            self.best[source] = max(self.best[source], self.scores[row, 0])
        self.scores[has_ended] = -np.inf

        leading = self.scores[:, 0].reshape(-1, width).max(axis=1)
        best = self.best[self.sources]
        has_enough = np.array([len(self.finished[source]) >= self.beam for source in self.sources])
        is_active = (leading > best) | (
            np.isfinite(leading) & ~has_enough & (leading > best - margin)
        )
        if is_active.all():
            return
        rows = is_active.repeat(width)
        self.state["state"] = self.state["state"][:, rows]
        for name in ("sources", "ids", "memory"):
            setattr(self, name, getattr(self, name)[is_active])
        for name in ("scores", "tokens", "passed", "histories"):
            setattr(self, name, getattr(self, name)[rows])
