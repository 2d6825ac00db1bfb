# Entities, slots or parts of speech, and any intent with them. Chinese too.
tokenizer:
  strip_html: true        # for `&amp;` and the like. A tagger reads all between < and >
  num_words: 50000
  min_count: 2            # so that training meets unknown words too
  max_length: 200         # a longer text is read in windows of this many tokens
  oov_token: "<unk>"
features:
  subwords: [2, 4]
  letter_case: true
  pairs: true
  evidence: auto          # the tags that each 1-, 2- and 3-gram had in training
embedding: {kind: cooccurrence, size: 64, dropout: 0.3, word_dropout: 0.3}
model:
  cell: gru
  units: [96]
  bidirectional: true
  dropout: 0.4
  gate_start: keras       # a tag rests on the tokens near it, and validation prefers it
training:
  epochs: auto
  batch_size: 32
  optimizer: sparse_adam
  learning_rate: 0.006
  warmup: 0.1
  schedule: cosine
  clip_norm: 5
  patience: null          # the last, slow epochs are often the best
  refit: briefly
