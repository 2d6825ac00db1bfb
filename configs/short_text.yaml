# The most accurate model for sentences.
tokenizer: {punctuation: keep, chinese: characters, num_words: 30000, max_length: 300, oov_token: "<unk>"}
features: {subwords: [3, 5]}
embedding: {size: 96, dropout: 0.2, word_dropout: 0.1}
model: {cell: lstm, units: [96], bidirectional: true, pooling: max_mean, dropout: 0.4}
training: {epochs: auto, batch_size: 64, learning_rate: 0.008, warmup: 0.1, schedule: cosine, clip_norm: 1, label_smoothing: 0.1, patience: null, refit: true}
