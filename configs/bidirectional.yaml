# Reference model: Embedding, Bidirectional(SimpleRNN), Dense.
extends: lstm.yaml
model:    {cell: simple_rnn, bidirectional: true}
training: {learning_rate: 0.002}
