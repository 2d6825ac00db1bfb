# The most accurate model for long documents.
tokenizer: {punctuation: keep, strip_html: true, num_words: 30000, max_length: 1000, oov_token: "<unk>"}
features: {evidence: 3}
embedding: {kind: cooccurrence, size: 58, word_dropout: 0.5}
model: {cell: lstm, units: [32], bidirectional: true, pooling: max_mean, dropout: 0.2}
training: {epochs: 3, batch_size: 32, learning_rate: 0.004, warmup: 0.1, schedule: cosine, clip_norm: 1, patience: null, refit: true}
