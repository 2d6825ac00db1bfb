"""A linear-chain CRF: the forward-backward algorithm and Viterbi's.

A path's score is the sum of its tags' `scores` and of `transitions[before, after]`. Tag 0 also
stands before every text and after it. `scores` is (positions, tags), text after text.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from rnn_cli.kernels.compiling import Kernel, compiled
from rnn_cli.system.threads import run_in_threads

MIN_RELATIVE_SCORE = (
    -200.0
)  # below a position's best score, so that a product of odds never reaches 0
POSITIONS_PER_JOB = 2_000


class Posterior(NamedTuple):
    marginals: np.ndarray  # (positions, tags): the probability of each tag there
    log_partitions: np.ndarray  # (texts,): of the exponentials of all paths' scores
    transition_counts: (
        np.ndarray
    )  # (tags, tags): how often each transition is expected, in all the texts


class Loss(NamedTuple):
    total: float  # the negative log-likelihood, summed over the texts
    d_scores: np.ndarray
    d_transitions: np.ndarray


def forward_backward(scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray) -> Posterior:
    """Compute the tags' marginals, each text's log partition, and expected transition counts."""
    best = scores.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(scores - best, MIN_RELATIVE_SCORE), dtype=np.float64)
    step_odds = np.exp(transitions, dtype=np.float64)
    reversed_odds = np.ascontiguousarray(step_odds.T)
    marginals = np.empty_like(odds)
    log_partitions = np.empty(len(lengths))
    starts, jobs = _jobs(lengths)
    transition_counts = np.zeros((len(jobs), *transitions.shape))

    def work(job: int) -> None:
        scratch = np.empty((2, len(transitions)))
        arrays = (
            odds,
            step_odds,
            reversed_odds,
            marginals,
            log_partitions,
            transition_counts[job],
            scratch,
        )
        _kernels()[0](*jobs[job], starts, *arrays)

    run_in_threads(work, len(jobs))
    log_partitions += np.diff(np.append(0, np.cumsum(best, dtype=np.float64))[starts])
    return Posterior(marginals, log_partitions, transition_counts.sum(axis=0) * step_odds)


def viterbi(scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the tags of each text's best path, as (positions,)."""
    totals = np.array(scores, np.float32, order="C")
    steps = np.ascontiguousarray(transitions, np.float32)
    tags = np.empty(len(scores), np.int64)
    starts, jobs = _jobs(lengths)

    def work(job: int) -> None:
        _kernels()[1](*jobs[job], starts, totals, steps, tags, np.empty(len(steps), np.float32))

    run_in_threads(work, len(jobs))
    return tags


def crf_loss(
    scores: np.ndarray, lengths: np.ndarray, transitions: np.ndarray, tags: np.ndarray
) -> Loss:
    """Return the negative log-likelihood of the true `tags`, and its gradients."""
    marginals, log_partitions, transition_counts = forward_backward(scores, lengths, transitions)
    everywhere = np.arange(len(tags))
    ends = np.cumsum(lengths)[lengths > 0]
    path = np.insert(tags, np.append(0, ends), 0)  # tag 0 around every text
    true_score = scores[everywhere, tags].sum(dtype=float) + transitions[path[:-1], path[1:]].sum()
    marginals[everywhere, tags] -= 1
    np.subtract.at(transition_counts, (path[:-1], path[1:]), 1)
    return Loss(float(log_partitions.sum() - true_score), marginals, transition_counts)


def _jobs(lengths: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Return where each text starts, and ranges of texts that do not depend on the thread count."""
    starts = np.append(0, np.cumsum(lengths, dtype=np.int64))
    firsts = np.unique(starts[:-1] // POSITIONS_PER_JOB, return_index=True)[1].tolist()
    return starts, list(zip(firsts, [*firsts[1:], len(lengths)], strict=False))


@cache
def _kernels() -> list[Kernel]:
    return compiled("crf", _forward_backward, _viterbi)


def _forward_backward(
    first: int,
    stop: int,
    starts: np.ndarray,
    odds: np.ndarray,
    step_odds: np.ndarray,
    reversed_odds: np.ndarray,
    marginals: np.ndarray,
    log_partitions: np.ndarray,
    transition_counts: np.ndarray,  # comes out without its factor of `step_odds`
    scratch: np.ndarray,
) -> None:
    """Run forward-backward in place on texts `first` to `stop`.

    It works in probabilities, not logarithms, rescaled at each step, so a step is one product.
    """
    tags = len(step_odds)
    beta = scratch[0]  # the odds of the rest of the text, after each tag
    weighted = scratch[1]
    for text in range(first, stop):
        start = starts[text]
        end = starts[text + 1]
        log_partitions[text] = 0.0
        if start == end:
            continue
        for index in range(start, end):
            alpha = marginals[index]  # the odds of the text so far, for now
            for tag in range(tags):
                alpha[tag] = step_odds[0, tag] if index == start else 0.0
            for before in range(0 if index == start else tags):
                factor = marginals[index - 1, before]
                row = step_odds[before]
                for tag in range(tags):
                    alpha[tag] += factor * row[tag]
            total = 0.0
            for tag in range(tags):
                alpha[tag] *= odds[index, tag]
                total += alpha[tag]
            for tag in range(tags):
                alpha[tag] /= total
            log_partitions[text] += np.log(total)

        total = 0.0
        for tag in range(tags):
            total += marginals[end - 1, tag] * step_odds[tag, 0]
        log_partitions[text] += np.log(total)
        for tag in range(tags):
            beta[tag] = step_odds[tag, 0] / total
            transition_counts[tag, 0] += marginals[end - 1, tag] / total
        for index in range(end - 1, start - 1, -1):
            for tag in range(tags):
                marginals[index, tag] *= beta[tag]
                weighted[tag] = odds[index, tag] * beta[tag]
                beta[tag] = 0.0
            for after in range(tags):
                factor = weighted[after]
                row = reversed_odds[after]
                for tag in range(tags):
                    beta[tag] += factor * row[tag]
            total = beta[0] if index == start else 0.0
            for tag in range(0 if index == start else tags):
                total += marginals[index - 1, tag] * beta[tag]
            for before in range(1 if index == start else tags):
                factor = (1.0 if index == start else marginals[index - 1, before]) / total
                row = transition_counts[before]
                for tag in range(tags):
                    row[tag] += factor * weighted[tag]
                beta[before] /= total


def _viterbi(
    first: int,
    stop: int,
    starts: np.ndarray,
    totals: np.ndarray,  # the scores; each becomes that of the best path to there
    transitions: np.ndarray,
    path: np.ndarray,
    best: np.ndarray,
) -> None:
    """Run Viterbi decoding on texts `first` to `stop`, writing the best tags into `path`."""
    tags = len(transitions)
    for text in range(first, stop):
        start = starts[text]
        end = starts[text + 1]
        for index in range(start, end):
            for tag in range(tags):
                best[tag] = transitions[0, tag] if index == start else -np.inf
            for before in range(0 if index == start else tags):
                so_far = totals[index - 1, before]
                row = transitions[before]
                for tag in range(tags):
                    score = so_far + row[tag]
                    best[tag] = score if score > best[tag] else best[tag]
            shift = best[0]  # which keeps the totals small, and so exact, in a long text
            for tag in range(tags):
                totals[index, tag] += best[tag] - shift
        after = 0
        for index in range(end - 1, start - 1, -1):
            path[index] = 0
            for tag in range(1, tags):
                winner = totals[index, path[index]] + transitions[path[index], after]
                if totals[index, tag] + transitions[tag, after] > winner:
                    path[index] = tag
            after = path[index]
