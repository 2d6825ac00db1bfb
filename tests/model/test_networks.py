from pathlib import Path
from typing import get_args

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from rnn_cli import RnnError
from rnn_cli.config import schema
from rnn_cli.data.inputs import Inputs
from rnn_cli.inference.fused_graph import fuse_graph
from rnn_cli.model.builder import build_network
from rnn_cli.model.ensemble import EnsembleModel
from rnn_cli.model.loading import load_network
from rnn_cli.tasks.base import EnsembleWeights
from tests.networks import ARCHITECTURES, batch_of, network_for, prepared_for

LENGTHS = [9, 0, 1, 4, 14]


def assert_runtimes_agree_whatever_the_padding(overrides, task="binary"):
    _, featurizer, network = network_for(overrides, task)
    graph = EnsembleModel(network, [], EnsembleWeights([1.0])).to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph)
    batch = batch_of(featurizer, LENGTHS)
    expected = network.model(batch).numpy()
    assert np.isfinite(expected).all()
    assert session.run(["probabilities"], {"tokens": batch})[0] == pytest.approx(expected, abs=1e-5)
    if fused := fuse_graph(graph, featurizer.sizes):
        logits = session.run(["logits"], {"tokens": batch})[0]
        assert fused.logits(batch) == pytest.approx(logits, abs=1e-5)
    else:
        assert overrides["model.merge_mode"] != "concat"
    for row, own in zip(batch, expected, strict=True):
        alone = row[None, : np.count_nonzero(row if row.ndim == 1 else row[:, 0])]
        assert network.model(alone).numpy()[0] == pytest.approx(own, abs=1e-5)
        assert session.run(["probabilities"], {"tokens": alone})[0][0] == pytest.approx(
            own, abs=1e-5
        )


@pytest.mark.slow
@settings(max_examples=30)
@given(ARCHITECTURES, st.sampled_from(["binary", "multi-class", "multi-label"]))
def test_any_architecture(overrides, task):
    assert_runtimes_agree_whatever_the_padding(overrides, task)


@settings(max_examples=30)
@given(ARCHITECTURES, st.sampled_from(["binary", "multi-class", "multi-label"]))
def test_the_plan_has_the_shapes_and_weights_that_keras_builds(overrides, task):
    data, _ = prepared_for(overrides, task)
    model = build_network(data.config, data.model_spec, data.vectors).model
    shape = model.inputs[0].shape
    for layer, row in zip(model.layers, data.model_spec.describe(), strict=True):
        shape = layer.compute_output_shape(shape)
        assert row["parameters"] == layer.count_params()
        assert row["output"] == f"(batch, {'time, ' * (len(shape) - 2)}{shape[-1]})"


def test_a_saved_network_with_a_foreign_layer_is_refused():
    keras.Sequential([keras.Input((1,)), keras.layers.Lambda(lambda x: x)]).save("other.keras")
    with pytest.raises(RnnError, match=r"'Lambda'|'__lambda__'"):
        load_network(Path("other.keras").read_bytes())


# Taken from the schema, so that a new choice fails here until the ONNX graph has it.
CHOICES = [
    {key: choice}
    for key, choices in {
        "model.cell": schema.CellName,
        "model.merge_mode": schema.MergeMode,
        "model.pooling": schema.Pooling,
        "embedding.kind": schema.EmbeddingKind,
    }.items()
    for choice in get_args(choices)
]


@pytest.mark.parametrize("choice", CHOICES, ids=str)
def test_every_choice_of_the_schema(choice, tmp_path, monkeypatch):
    (tmp_path / "v.txt").write_text("the 1 2 3\nfilm 3 2 1\n")
    monkeypatch.setattr(
        "rnn_cli.embeddings.starting.huggingface_vectors",
        lambda _, ids, rows, size: np.ones((rows, size)),
    )
    base = {"model.bidirectional": True, "model.units": [3, 4], "embedding.path": "v.txt"}
    assert_runtimes_agree_whatever_the_padding(base | choice)


def test_the_tests_above_know_every_key_that_shapes_a_network():
    sections = (schema.ModelConfig, schema.EmbeddingConfig, schema.FeaturesConfig, schema.ConvBlock)
    assert {
        key for section in sections for key in section.model_fields if "dropout" not in key
    } == {
        *("conv", "cell", "units", "bidirectional", "merge_mode", "pooling", "kind", "size"),
        *("path", "trainable", "subwords", "evidence", "filters", "kernel_size", "pool_size"),
        *("dense", "gate_start"),  # in test_tables.py and test_inspection.py
        *("linear", "encoder", "in_8_bits"),  # in test_linear.py and test_distill.py
        *("letter_case", "pairs", "encoder_layers"),  # in test_tagging.py and test_families.py
        "decoder",  # in test_text_edits.py
    }


def test_a_one_hot_model_is_the_spelled_out_one():
    _, featurizer, network = network_for({"embedding.kind": "one_hot", "model.units": 3})
    table, lstm, head = network.model.layers
    spelled_out = keras.layers.LSTM(3)
    spelled_out.build((None, None, table.input_dim))
    spelled_out.set_weights([table.embeddings.numpy(), *lstm.get_weights()[1:]])
    ids = batch_of(featurizer, [6, 6])
    expected = head(spelled_out(np.eye(table.input_dim, dtype="float32")[ids]))
    assert network.model(ids).numpy() == pytest.approx(expected.numpy(), abs=1e-6)
    assert not any(weight is lstm.cell.kernel for weight in network.model.trainable_weights)


def test_the_custom_layers_survive_saving():
    _, featurizer, network = network_for(
        {
            "features": {"subwords": [2, 3], "evidence": 2},
            "model": {"conv": [{}], "units": [3, 3], "bidirectional": True, "pooling": "max_mean"},
        }
    )
    network.model.save("model.keras")
    batch = batch_of(featurizer, LENGTHS)
    assert np.array_equal(
        load_network(Path("model.keras").read_bytes())(batch), network.model(batch)
    )


def test_a_batch_without_subwords_leaves_their_vectors_alone():
    _, featurizer, network = network_for({"features.subwords": [3, 4]})
    table = network.model.layers[0].subwords.embeddings
    batch = featurizer.encode(Inputs.from_texts(["好"])).batch(np.arange(1))
    for _ in range(5):
        tf.fill(table.shape, np.nan)  # freed at once, for the gradient's buffer to inherit
        with tf.GradientTape() as tape:
            output = network.model(batch)
        assert not tf.convert_to_tensor(tape.gradient(output, table)).numpy().any()
