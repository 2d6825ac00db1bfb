# A language model: it learns a text, writes more of it, and scores others.
data: {task: language_model, validation_split: 0.03, test_split: 0.05}
tokenizer:
  level: char             # char | word
  num_words: 30000
  min_count: auto
  max_length: 64          # the gradient goes back this far. The state goes on for ever
  oov_token: "<unk>"
embedding: {size: 256}    # as many as the units, so the output layer shares these vectors
model:
  cell: lstm
  units: [256]
  gate_start: keras
  dropout: 0.2
training:
  epochs: auto
  batch_size: 32
  learning_rate: 0.008
  weight_decay: 0.15
  warmup: 0.02
  schedule: cosine
  clip_norm: 1
  patience: null          # the last, slow epochs are the best
