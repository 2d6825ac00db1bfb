"""The fused kernels against stock Keras: outputs and every gradient."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn_cli.model import engine
from rnn_cli.model.engine import training_layers
from rnn_cli.model.fused import Fused
from tests.networks import ARCHITECTURES, CELLS, batch_of, network_for


def outputs_and_gradients(model, batch):
    """Before the head, whose sigmoid would hide differences."""
    weights = sorted(model.trainable_weights[:-2], key=id)

    def step(hidden):
        with tf.GradientTape() as tape:
            for layer in model.layers[:-1]:
                hidden = layer(hidden, training=True)
            loss = tf.reduce_sum(hidden * np.random.default_rng(1).normal(size=hidden.shape))
        return hidden, *tape.gradient(loss, weights)

    # Tracing costs stock Keras about as much as a hundred eager steps.
    run = tf.function(step, autograph=False) if batch.shape[1] > 100 else step
    return [tf.convert_to_tensor(own).numpy() for own in run(tf.constant(batch))]


def assert_engines_agree(overrides, lengths, scale=1.0):
    config, featurizer, network = network_for(overrides, scale=scale)
    model = network.sequential([*training_layers(network.body, config), network.head])
    batch = batch_of(featurizer, lengths)
    assert sum(isinstance(layer, Fused) for layer in model.layers) == len(config.model.units)
    start = [variable.numpy() for variable in network.model.variables]
    expected = outputs_and_gradients(network.model, batch)
    for variable, value in zip(
        network.model.variables, start, strict=True
    ):  # the same dropout masks
        variable.assign(value)
    for ours, unfused_model in zip(outputs_and_gradients(model, batch), expected, strict=True):
        assert np.abs(ours - unfused_model).max() <= 1e-4 * np.abs(unfused_model).max() + 1e-12


@pytest.mark.slow
@settings(max_examples=40)
@given(ARCHITECTURES, st.lists(st.integers(0, 19), min_size=1, max_size=20))
def test_any_architecture_and_batch(overrides, lengths):
    assert_engines_agree(overrides, lengths)


@pytest.mark.parametrize("cell", CELLS)
def test_saturated_gates(cell):
    overrides = {"model.cell": cell, "model.bidirectional": True, "model.pooling": "mean"}
    assert_engines_agree(overrides, [12, 3, 9] * 4, scale=40)


@pytest.mark.parametrize("cell", CELLS)
def test_two_thousand_steps(cell):
    assert_engines_agree({"model.cell": cell, "model.units": 7}, [2000, 1500, 1])


@pytest.mark.parametrize("dropout", [0, 0.2], ids=["by token", "by position"])
def test_many_groups_of_wide_layers(dropout):
    overrides = {"model.units": 80, "embedding.size": 48, "model.pooling": "max_mean"}
    assert_engines_agree(overrides | {"model.input_dropout": dropout}, list(range(1, 16)) * 9)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("trainable", [True, False])
def test_both_directions_straight_on_the_table(cell, trainable):
    overrides = {"model.cell": cell, "model.bidirectional": True, "embedding.trainable": trainable}
    assert_engines_agree(overrides | {"embedding.size": 21}, [0, 1, 7, 30] * 5)


def test_the_thread_count_changes_no_bit(monkeypatch):
    config, featurizer, network = network_for({"model.bidirectional": True})
    model = network.sequential([*training_layers(network.body, config), network.head])
    batch = batch_of(featurizer, range(1, 100))
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("RNN_THREADS", threads)
        results.append(outputs_and_gradients(model, batch))
    assert all(map(np.array_equal, *results))


def test_padding_in_front_is_refused():
    config, _, network = network_for({})
    with pytest.raises(Exception, match="padding on the right"):
        network.sequential(training_layers(network.body, config))(np.array([[0, 1, 2]]))


@pytest.mark.parametrize(
    ("overrides", "gpu", "reason"),
    [
        ({"model.recurrent_dropout": 0.1}, False, "recurrent_dropout"),
        ({}, True, "a GPU is visible"),
    ],
)
def test_auto_says_why_it_uses_stock_keras(overrides, gpu, reason, monkeypatch, caplog):
    monkeypatch.setattr(engine, "HAS_GPU", gpu)
    config, _, network = network_for(overrides)
    assert training_layers(network.body, config) == network.body
    assert reason in caplog.text
