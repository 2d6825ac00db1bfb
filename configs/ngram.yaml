# Words and word pairs as tokens, so that "not good" has a vector of its own.
extends: lstm.yaml
tokenizer: {ngram_range: [1, 2], strip_html: true, num_words: 50000, max_length: 1200}
embedding: {size: 16}
model:     {pooling: max_mean}
training:  {epochs: 2}
