"""Untrained networks of any config, with inputs to match."""

from typing import get_args

import numpy as np
from hypothesis import strategies as st

from rnn_cli.config import schema
from rnn_cli.config.loading import load_config
from rnn_cli.data.inputs import Inputs
from rnn_cli.data.splitting import split_dataset
from rnn_cli.encoders.choice import encoder_files
from rnn_cli.encoders.opening import open_encoder
from rnn_cli.model.builder import build_network
from rnn_cli.tasks import TASK_FACTORIES
from rnn_cli.training.fit_data import build_fit_data
from rnn_cli.training.job import Job
from rnn_cli.training.preprocessing import preprocess
from tests import toy

TRAIN = toy.reviews(60, classes=toy.TOPICS)


CELLS = get_args(schema.CellName)


def job_for(config, rows, task, encoder=None):
    """All the rows are training rows."""
    settings = schema.DataConfig(validation_split=0, test_split=0)
    splits = split_dataset(toy.dataset("rows", rows), settings)
    kind = next(kind for kind in TASK_FACTORIES["classification"].task_types if kind.name == task)
    return Job(config, kind.from_rows(rows), splits, encoder)


def prepared_for(overrides, task="binary"):
    """What is prepared without labels, and the stage that has learnt them."""
    config = load_config("lstm", {"embedding.size": 5, "tokenizer.max_length": None} | overrides)
    rows = [row for row in TRAIN if task != "binary" or row[1] != "fee"]
    examples = toy.examples(rows)
    named = config.features.encoder
    encoder = named and open_encoder(encoder_files(named, (), {}))
    preprocessed = preprocess(job_for(config, examples, task, encoder))
    return preprocessed, build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)


def network_for(overrides, task="binary", scale=1.0):
    """The config, the featurizer and the network. No weight is left at zero."""
    preprocessed, stage = prepared_for(overrides, task)
    config = preprocessed.config
    network = build_network(config, preprocessed.model_spec, preprocessed.vectors)
    rng = np.random.default_rng(0)
    for weight in network.model.trainable_weights:
        spread = 0.5 * scale if weight.name == "embeddings" else 0.05
        weight.assign_add(rng.normal(0, spread, weight.shape).astype("float32"))
    return config, stage.featurizer, network


def batch_of(featurizer, lengths):
    rng = np.random.default_rng(0)
    words = [*toy.FILLER, "card", "loans", "zebra"]
    texts = [" ".join(rng.choice(words, length)) for length in lengths]
    return featurizer.encode(Inputs.from_texts(texts)).batch(np.arange(len(texts)))


CONV = st.fixed_dictionaries(
    {"filters": st.integers(1, 6), "kernel_size": st.integers(1, 4), "pool_size": st.integers(1, 3)}
)
ARCHITECTURES = st.builds(
    lambda layers, embedding: layers | embedding,
    st.fixed_dictionaries(
        {
            "model.cell": st.sampled_from(CELLS),
            "model.units": st.lists(st.sampled_from([7, 1, 16, 33]), min_size=1, max_size=2),
            "model.bidirectional": st.booleans(),
            "model.merge_mode": st.sampled_from(get_args(schema.MergeMode)),
            "model.pooling": st.sampled_from(get_args(schema.Pooling)),
            "model.conv": st.just([]) | st.lists(CONV, max_size=2),
            "model.input_dropout": st.sampled_from([0, 0.3]),
            "embedding.word_dropout": st.sampled_from([0, 0.3]),
        }
    ),
    st.sampled_from(
        [
            {},
            {"embedding.size": 32, "tokenizer.oov_token": None},
            {"embedding.kind": "one_hot"},
            {"embedding.dropout": 0.2},
            {"features.evidence": 2},
            {"features.evidence": 1, "embedding.trainable": False},
            {"features.evidence": 1, "features.subwords": [2, 3]},
        ]
    ),
)
