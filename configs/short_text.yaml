# For sentences, intents and short reviews: the most accurate model that downloads nothing.
tokenizer:
  punctuation: keep
  chinese: characters     # the recurrence and the evidence find the words
  num_words: 30000
  min_count: auto         # so that training meets unknown words too, where it can spare some
  max_length: 300
  truncating: middle
  oov_token: "<unk>"
features:
  subwords: [3, 5]        # for typos and unseen words
  evidence: auto
embedding: {kind: cooccurrence, size: 96, dropout: 0.3, word_dropout: 0.2}
model:
  cell: gru
  units: [96]
  bidirectional: true
  pooling: max_mean
  gate_start: keras       # pooling sees every step, and validation prefers it
  dropout: 0.4
  linear: auto
training:
  epochs: auto
  batch_size: 64
  optimizer: sparse_adam
  learning_rate: 0.006
  warmup: 0.1
  schedule: cosine
  clip_norm: 1
  label_smoothing: 0.1
  patience: null          # the last, slow epochs are often the best
  cross_validate: auto
  learn_names: true
  refit: briefly
by_task:
  regression:
    training: {label_smoothing: 0}
