# On a small pretrained encoder, which it downloads. It gains most where labels are few.
tokenizer: {num_words: 30000, min_count: auto, max_length: 300, truncating: middle, oov_token: "<unk>"}
features:
  encoder: auto           # English or multilingual MiniLM, as the texts are
  evidence: auto
embedding: {size: 64, word_dropout: 0.2}
model:
  cell: gru
  units: [64]
  bidirectional: true
  pooling: max_mean
  gate_start: keras       # as in short_text.yaml
  input_dropout: 0.2
  dropout: 0.4
  linear: true
training:
  epochs: auto
  batch_size: 32
  learning_rate: 0.005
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
  tagging:
    tokenizer: {strip_html: true, min_count: 2, max_length: 200}
    features: {subwords: [2, 4], letter_case: true, pairs: true, encoder_layers: auto}
    embedding: {kind: cooccurrence, dropout: 0.3, word_dropout: 0.3}
    model: {units: [96], input_dropout: 0.3, linear: false}
    training: {optimizer: sparse_adam, learning_rate: 0.006, clip_norm: 5, label_smoothing: 0}
