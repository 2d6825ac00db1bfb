# For long documents: the most accurate model that downloads nothing.
tokenizer:
  punctuation: keep
  strip_html: true
  num_words: 30000
  max_length: 1000
  truncating: middle
  oov_token: "<unk>"
features:
  evidence: auto          # what the training labels say of each 1-, 2- and 3-gram
embedding:
  kind: cooccurrence
  size: 58                # with two classes' six evidence inputs, a round 64
  trainable: false        # beside the evidence, learning the vectors only memorises the texts
  word_dropout: 0.1
model:
  cell: gru
  units: [32]
  bidirectional: true
  pooling: max_mean
  gate_start: keras       # pooling sees every step, and validation prefers it
  dropout: 0.2
  linear: auto
training:
  epochs: auto
  batch_size: 64
  learning_rate: 0.01
  warmup: 0.1
  schedule: cosine
  clip_norm: 1
  patience: null          # the last, slow epochs are often the best
  cross_validate: auto
  refit: briefly
