"""A model's layers as plain values, for the terminal and the report."""

import math
from typing import Any

import keras

from rnn_cli.model.recurrent import directions, unwrapped


def describe_layers(network: keras.Sequential) -> list[dict[str, Any]]:
    rows, shape = [], network.inputs[0].shape
    for layer in map(unwrapped, network.layers):
        shape = layer.compute_output_shape(shape)
        kind = type(layer).__name__.removeprefix("Masked")
        if isinstance(layer, keras.layers.Bidirectional):
            kind += f"({type(directions(layer)[0]).__name__})"
        axes = ("batch", "time")[: len(shape) - 1]
        rows.append(
            {
                "layer": kind,
                "output": f"({', '.join(axes)}, {shape[-1]})",
                "parameters": sum(math.prod(weight.shape) for weight in layer.weights),
            }
        )
    return rows
