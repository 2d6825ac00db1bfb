"""What the builder, the fused layer and the ONNX graph need to know of a recurrent layer."""

import keras

from rnn_cli.model.masked import KeepMask

CELL_LAYERS = {
    "simple_rnn": keras.layers.SimpleRNN,
    "lstm": keras.layers.LSTM,
    "gru": keras.layers.GRU,
}


def unwrapped(layer: keras.layers.Layer) -> keras.layers.Layer:
    return layer.layer if isinstance(layer, KeepMask) else layer


def directions(layer: keras.layers.Layer) -> list[keras.layers.RNN]:
    """The one or two RNNs in a layer; none if it is not recurrent."""
    layer = unwrapped(layer)
    if isinstance(layer, keras.layers.Bidirectional):
        return [layer.forward_layer, layer.backward_layer]
    return [layer] if isinstance(layer, keras.layers.RNN) else []


def cell_name(rnn: keras.layers.RNN) -> str:
    return next(name for name, kind in CELL_LAYERS.items() if isinstance(rnn, kind))
