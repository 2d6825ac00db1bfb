"""The layers of an encoder-decoder, and how long it trains. Both depend on the training pairs."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from rnn_cli.config.model_spec import (
    HeadSpec,
    InputSizes,
    LayerSpec,
    ModelSpec,
    build_model_spec,
    check_parameter_count,
    recurrent_specs,
)
from rnn_cli.config.schema import Config, TrainingConfig

TOKEN_BUDGET = 6.5e6  # tokens of the sources and the targets, which take a few minutes
MAX_EPOCHS = 30
MIN_DROPOUT_FRACTION = 0.2  # with none at all, the kernels take a quicker way
MIN_STEPS = 600  # a very small set gets more epochs, to reach this


class PairStatistics(NamedTuple):
    """Statistics of the training pairs."""

    rows: int
    positions: int  # the tokens of both sides
    counts: np.ndarray  # of each output id
    pace: float  # source tokens for each output token
    steepness: float  # high where every pair keeps to that pace

    @classmethod
    def from_lengths(
        cls, source_lengths: np.ndarray, lengths: np.ndarray, counts: np.ndarray
    ) -> Self:
        positions = int(source_lengths.sum() + lengths.sum())
        pace = float(source_lengths.sum() / lengths.sum())
        spread = float(np.std(source_lengths - pace * lengths))
        return cls(len(lengths), positions, counts, pace, 1 / (0.5 + spread))

    def epochs(self, settings: TrainingConfig) -> float:
        """Return the configured epochs, or for `auto` as many as a budget of tokens allows."""
        if settings.epochs != "auto":
            return settings.epochs
        steps = math.ceil(self.rows / settings.batch_size_for(self.rows))
        # A wide output layer costs more, until its loss is sampled.
        cost = self.positions * (1 + min(len(self.counts), 1_200) / 3_000)
        return min(TOKEN_BUDGET / cost, max(MAX_EPOCHS, MIN_STEPS / steps))


def encoder_decoder_spec(
    config: Config,
    sizes: InputSizes,
    head: HeadSpec,
    pairs: PairStatistics,
    vector_size: int | None,
) -> ModelSpec:
    """Specify the layers of the encoder, the decoder and the attention."""
    # Dropout only slows a model down that sees each row a few times.
    dropout_factor = min(pairs.epochs(config.training) / MAX_EPOCHS, 1)
    if dropout_factor < MIN_DROPOUT_FRACTION:
        dropout_factor = 0
    rates = {
        key: dropout_factor * getattr(config.model, key) for key in ("dropout", "input_dropout")
    }
    model = config.model.model_copy(update=rates)
    config = config.model_copy(update={"model": model})
    encoder = build_model_spec(config, sizes, head, vector_size).body

    ids = len(pairs.counts)
    size = config.embedding.size
    table = {"input_dim": ids, "output_dim": size, "mask_zero": True, "name": "output_embedding"}
    one_way = model.model_copy(update={"units": model.units[-1:], "bidirectional": False})
    (decoder,) = recurrent_specs(one_way, size, per_token=True)
    decoder = replace(decoder, options=decoder.options | {"name": f"output_{model.cell}"})

    width = decoder.width
    memory = encoder[-1].width
    attention = {"units": width, "pace": pairs.pace, "steepness": pairs.steepness}
    attention_weights = width * memory + (width + memory + 1) * width + 1
    dropout = {"rate": model.dropout, "noise_shape": (None, 1, None), "name": "output_dropout"}
    body = [
        *encoder,
        LayerSpec("Embedding", size, table, ids * size),
        decoder,
        LayerSpec("Attention", width, attention | {"name": "attention"}, attention_weights),
        LayerSpec("Dropout", width, dropout),
    ]
    dense = LayerSpec("Dense", ids, {"counts": pairs.counts, "name": "head"}, (width + 1) * ids)
    return check_parameter_count(ModelSpec(sizes, body, dense))
