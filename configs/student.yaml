# What `rnn distill` trains: small, quick, and exported as one graph that runs anywhere.
tokenizer: {level: piece, num_words: 30000, min_count: 2, max_length: 300, oov_token: "<unk>"}
embedding: {kind: cooccurrence, size: 64, word_dropout: 0.05, in_8_bits: true}
model:
  cell: gru
  units: [64]
  bidirectional: true
  pooling: max_mean
  gate_start: keras       # pooling sees every step, and validation prefers it
  dropout: 0.1
training:
  epochs: 5
  batch_size: 64
  optimizer: sparse_adam
  learning_rate: 0.01
  warmup: 0.05
  schedule: cosine
  clip_norm: 1
  patience: null          # the last, slow epochs are often the best
by_task:
  tagging:                # its tokens are words, so that it knows where each stands in the text
    tokenizer: {level: word}
    features: {subwords: [2, 4], letter_case: true}
    training: {clip_norm: 5}
