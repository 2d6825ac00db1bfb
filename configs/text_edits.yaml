# Text to text where most of the source is copied: an edit for each token, and no decoder.
data: {task: text_to_text, validation_split: 0.05, test_split: 0.1}
tokenizer:
  num_words: 30000
  min_count: 2            # so that training meets unknown words too
  max_length: 200         # a target over three times this, and thrice its source, is refused
  oov_token: "<unk>"
features:
  subwords: [2, 4]
embedding: {kind: cooccurrence, size: 64, dropout: 0.3, word_dropout: 0.15}
model:
  decoder: edits
  cell: gru
  units: [96, 96]
  bidirectional: true
  gate_start: keras
  input_dropout: 0.2
  dropout: 0.4
training:
  epochs: auto
  batch_size: 32
  optimizer: sparse_adam
  learning_rate: 0.004
  warmup: 0.05
  schedule: cosine
  clip_norm: 1
  patience: null
