import numpy as np
import pytest

from rnn_cli.features.matching import PairOverlap
from rnn_cli.text.tokens import from_token_lists

SIDE, SHARED, NEARNESS = 0, 1, 6


def token_channels(*sides):
    tokens = from_token_lists(side.split() for side in sides)
    unseen = PairOverlap(np.zeros(1, np.uint64), np.ones(1, np.float32))
    return unseen.transform(
        tokens.with_sides(tokens.token_indices), cache=False
    ).by_position.arrays()


def test_a_token_knows_its_side_and_how_near_a_shared_word_is():
    first, second = token_channels("the soup was cold", "soup", "cold day", "rain")
    assert first[:, SIDE].tolist() == [-1, -1, -1, -1, 1]
    assert first[:, SHARED].tolist() == [0, 1, 0, 0, 1]
    distances = np.array([1, 0, 1, 2, 0])
    assert first[:, NEARNESS] == pytest.approx(2 * np.exp(-distances / 5), abs=1e-3)
    # Neither a word nor any nearness comes over from the pair before.
    assert not second[:, [SHARED, NEARNESS]].any()
