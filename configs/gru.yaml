# Reference model: Embedding, GRU, Dense.
extends: lstm.yaml
model:    {cell: gru}
training: {learning_rate: 0.005}
