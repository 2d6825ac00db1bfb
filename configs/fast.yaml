# The quickest way to a good model of long texts.
data: {validation_split: 0}
tokenizer: {punctuation: keep, strip_html: true, num_words: 10000, max_length: 600, oov_token: "<unk>"}
features: {evidence: 2}
embedding: {size: 12, word_dropout: 0.3}    # with two classes' four evidence inputs, a round 16
model:
  cell: gru
  units: [16]
  bidirectional: true
  pooling: max_mean
  gate_start: keras       # pooling sees every step, and validation prefers it
training: {epochs: 1, batch_size: 128, learning_rate: 0.02, warmup: 0.1, schedule: cosine, clip_norm: 1}
