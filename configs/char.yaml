# Characters instead of words: no word is unknown, but the network must learn to spell.
extends: lstm.yaml
tokenizer: {level: char, punctuation: keep, strip_html: true, num_words: 5000, max_length: 1000}
embedding: {size: 16}
model:
  conv: [{filters: 64, kernel_size: 5, pool_size: 4}]   # a filter sees about one word
  cell: gru
  units: [32]
  pooling: max_mean
  gate_start: keras       # chrono costs nine points on validation
training: {epochs: 4, batch_size: 64}
