from dataclasses import replace
from math import log, log1p

import numpy as np
import pytest

from rnn_cli import RnnError
from rnn_cli.config.loading import load_config
from rnn_cli.features import target_encoding
from rnn_cli.features.base import FeatureContext, LabelledTokens
from rnn_cli.text.tokens import from_token_lists

TEXTS = ["not good", "not good not good", "good fun", "good fun", "so good", "dull"]
TARGETS = np.array([[0], [0], [1], [1], [1], [0]], bool)


def learnt(tokens, encoded_labels, folds, longest):
    config = load_config("lstm", {"features.evidence": longest})
    setup = FeatureContext(config, [], len(tokens.token_indices.values), encoded_labels.shape[1])
    texts = LabelledTokens(tokens, encoded_labels, np.ones(len(tokens), bool), folds)
    return target_encoding.NgramTargetEncoder.from_context(setup).fit_transform(texts)


def fit(targets=TARGETS, folds=(0, 1, 0, 1, 2, 2)):
    table, own = learnt(from_token_lists(map(str.split, TEXTS)), targets, np.array(folds), 2)
    return table, own.values


def test_a_hand_worked_example():
    features = fit()[0].encode(from_token_lists([["not", "good", "zebra"]]))
    good = [log(4 / 3), log1p(5) / 8, log(1 / 3), log1p(2) / 8]  # "good", then "not good"
    assert features[1] == pytest.approx(good, abs=1e-3)
    assert not features[2].any()


def test_an_ngram_does_not_reach_into_the_text_before():
    table = fit()[0]
    assert (
        table.encode(from_token_lists([["not"], ["good"]]))[1]
        == table.encode(from_token_lists([["good"]]))
    ).all()


def test_a_training_text_is_counted_from_the_other_folds_alone():
    good_in_the_first_text = fit()[1][1]
    assert good_in_the_first_text[:2] == pytest.approx([log(3 / 2), log1p(3) / 8], abs=1e-3)
    swapped = TARGETS[[2, 1, 0, 3, 4, 5]]  # the labels within fold 0
    assert (fit(swapped)[1][:2] == fit()[1][:2]).all()


def test_each_class_gets_its_own_log_odds():
    table, _ = fit(np.eye(3, dtype=bool)[[0, 0, 1, 1, 2, 2]])
    assert table.width == 8
    assert table.encode(from_token_lists([["fun"]]))[0, :3].argmax() == 1


def test_too_much_evidence_is_refused(monkeypatch):
    monkeypatch.setattr(target_encoding, "MAX_NUMBERS", 10)
    with pytest.raises(RnnError, match=r"Lower features\.evidence"):
        fit()


def test_out_of_fold_counts_are_those_of_a_table_without_the_fold(monkeypatch):
    rng = np.random.default_rng(0)
    texts = [list(map(str, rng.zipf(1.5, rng.integers(0, 30)))) for _ in range(400)]
    targets = rng.random((400, 3)) < 0.4
    folds = rng.integers(0, 4, 400)
    table, own = learnt(from_token_lists(texts), targets, folds, 3)
    inside = np.flatnonzero(folds == 2)
    outside = np.flatnonzero(folds != 2)
    rest = from_token_lists(texts[row] for row in outside)
    without = learnt(rest, targets[outside], folds[outside], 3)[0]
    without = replace(without, priors=table.priors)
    held = from_token_lists(texts[row] for row in inside)
    assert np.array_equal(without.encode(held), own.take(inside).values)
    monkeypatch.setattr(target_encoding, "LOOKUPS_PER_CHUNK", 7)
    assert np.array_equal(without.encode(held), own.take(inside).values)
