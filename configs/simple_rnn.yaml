# Reference model: Embedding, SimpleRNN, Dense.
extends: lstm.yaml
model:    {cell: simple_rnn}
training: {learning_rate: 0.002}
