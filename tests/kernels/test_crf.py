"""The CRF's kernels against every path, written out."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp

from rnn_cli.kernels.crf import crf_loss, forward_backward, viterbi
from rnn_cli.tasks.tagging.tags import mask_transitions

TAGS = 5
LENGTHS = np.array([3, 0, 1, 4])


@pytest.fixture(params=[1, 30], ids=["gentle", "extreme"])
def problem(request):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, request.param, (LENGTHS.sum(), TAGS)).astype(np.float32)
    return scores, mask_transitions(rng.normal(0, 1, (TAGS, TAGS)).astype(np.float32))


def every_path(scores, transitions):
    """With its score. Tag 0 stands before and after the text."""
    paths = np.array(list(product(range(TAGS), repeat=len(scores))))
    moves = [sum(transitions[move] for move in pairwise([0, *path, 0])) for path in paths]
    return paths, scores[np.arange(len(scores)), paths].sum(axis=1) + moves


def test_totals_marginals_and_the_best_path_are_those_of_brute_force(problem):
    scores, transitions = problem
    found = forward_backward(scores, LENGTHS, transitions)
    best = viterbi(scores, LENGTHS, transitions)
    for text, end in enumerate(LENGTHS.cumsum()):
        own = slice(end - LENGTHS[text], end)
        if not LENGTHS[text]:
            continue
        paths, totals = every_path(scores[own], transitions)
        chances = np.exp(totals - logsumexp(totals))
        marginals = np.tensordot(chances, np.eye(TAGS)[paths], 1)
        assert found.log_partitions[text] == pytest.approx(logsumexp(totals), abs=1e-3)
        assert found.marginals[own] == pytest.approx(marginals, abs=1e-4)
        assert best[own].tolist() == paths[totals.argmax()].tolist()


def test_the_gradients_are_the_losss_slopes():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(0, 1, shape) for shape in ((LENGTHS.sum(), TAGS), (TAGS, TAGS))]
    tags = np.array([1, 2, 0, 3, 0, 3, 4, 1])
    found = crf_loss(arrays[0], LENGTHS, arrays[1], tags)
    for array, gradient in zip(arrays, found[1:], strict=True):
        for place in np.ndindex(array.shape):
            array[place] += 1e-5
            slope = (crf_loss(arrays[0], LENGTHS, arrays[1], tags).total - found.total) / 1e-5
            array[place] -= 1e-5
            assert gradient[place] == pytest.approx(slope, abs=1e-3)
