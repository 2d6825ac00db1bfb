# Two LSTM layers: the second reads the first one's state at every step.
extends: lstm.yaml
model: {units: [32, 16], pooling: max_mean, input_dropout: 0.1}
