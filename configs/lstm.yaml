# Reference model: Embedding, LSTM, Dense.
data:      {source: imdb, validation_split: 0.2}
tokenizer: {level: word, num_words: 10000, max_length: 600, oov_token: "<unk>"}
embedding: {kind: learned, size: 32}
model:
  cell: lstm              # simple_rnn | lstm | gru
  units: [16]             # one entry a layer
  pooling: last           # last | max | mean | max_mean
training:
  epochs: auto            # 3, or more on a tiny file
  batch_size: auto        # 128 on IMDB, and fewer on a small file
  optimizer: adam
  learning_rate: 0.01
  schedule: cosine        # the rate falls to 0, so the last epoch settles
  clip_norm: 1            # one steep gradient cannot undo the learning
  seed: 0
