# An encoder-decoder with attention: it turns a short text into another.
data: {task: text_to_text, validation_split: 0.05, test_split: 0.1}
tokenizer:
  level: word             # each side's tokens are chosen from its texts. `char` forces characters
  num_words: 30000
  max_length: 200         # a longer source is refused
  oov_token: "<unk>"
embedding: {size: 64}
model:
  cell: lstm
  units: [128, 128]       # the encoder's layers. The decoder has one, like the last
  bidirectional: true
  merge_mode: sum
  gate_start: keras
  input_dropout: 0.2      # in full from 30 epochs, and less for fewer
  dropout: 0.3
training:
  epochs: auto
  batch_size: 128
  optimizer: muon
  learning_rate: 0.01
  weight_decay: 0.05
  warmup: 0.03
  schedule: cosine
  clip_norm: 1
  label_smoothing: 0.1
  patience: null          # the last, slow epochs are the best
