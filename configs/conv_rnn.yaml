# A convolution finds phrases and shortens the text; an LSTM reads what it found.
extends: lstm.yaml
model:
  conv: [{filters: 32, kernel_size: 5, pool_size: 4}]
  units: [32]
  pooling: max
  dropout: 0.2
training: {learning_rate: 0.003}
