# Reference model: a convolution finds phrases and shortens the text, and an LSTM reads them.
extends: lstm.yaml
model:
  conv: [{filters: 32, kernel_size: 3, pool_size: 2}]
