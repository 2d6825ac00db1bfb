# On a base-size pretrained encoder: near a fine-tuned transformer, in minutes.
extends: pretrained.yaml
features:
  encoder: auto_large     # MPNet or RoBERTa for English, BERT for Chinese, XLM-R for the rest
  encoder_layers: auto    # 8 of 12, which serve as well as all
  evidence: 0             # the network would lean on it, and neglect the encoder
embedding: {size: 16}
training: {learning_rate: 0.003}
by_task:
  tagging:
    features: {evidence: auto}
    embedding: {size: 64}
    training: {learning_rate: 0.003}
