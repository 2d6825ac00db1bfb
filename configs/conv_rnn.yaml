# A convolution finds phrases and shortens the text; an LSTM reads what it found.
extends: lstm.yaml
tokenizer: {num_words: 20000, strip_html: true}
embedding: {word_dropout: 0.3}
model:
  conv: [{filters: 32, kernel_size: 3, pool_size: 2}]
  bidirectional: true
  pooling: max_mean
training: {epochs: 2}
