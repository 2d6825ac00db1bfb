# On a base-size pretrained encoder: near a fine-tuned transformer, in minutes.
extends: pretrained.yaml
features:
  encoder: auto_large     # RoBERTa, bert-base-chinese or XLM-R; with few rows, a sentence model
  encoder_layers: auto    # 8 of 12, which serve as well as all
training: {learning_rate: 0.003}
by_task:
  tagging:
    training: {learning_rate: 0.003}
