# Reference model: Embedding, GRU, Dense.
extends: lstm.yaml
model: {cell: gru}
