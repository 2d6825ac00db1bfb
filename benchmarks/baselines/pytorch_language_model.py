"""language_model.yaml in PyTorch: pytorch_language_model.py TRAIN TEST"""

import json
import math
import sys
from pathlib import Path

import torch
from torch import nn

UNITS = 256
STREAMS = 32
WINDOW = 64
EPOCHS = 6
DROPOUT = 0.2

torch.manual_seed(0)
torch.set_flush_denormal(True)
texts = [Path(path).read_text("utf-8") for path in sys.argv[1:]]
ids = {character: number for number, character in enumerate(sorted({*"".join(texts)}))}
train, test = (torch.tensor([ids[character] for character in text]) for text in texts)

embedding = nn.Embedding(len(ids), UNITS)
nn.init.uniform_(embedding.weight, -0.05, 0.05)
lstm = nn.LSTM(UNITS, UNITS)
bias = nn.Parameter(((torch.bincount(train, minlength=len(ids)) + 0.5) / len(train)).log())
weights = [embedding.weight, *lstm.parameters(), bias]


def loss_of(tokens, state, dropout):
    """tokens: (time, streams)"""
    states, state = lstm(embedding(tokens[:-1]), state)
    logits = nn.functional.dropout(states, dropout) @ embedding.weight.T + bias
    return nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:].flatten()), state


streams = train[: len(train) // STREAMS * STREAMS].view(STREAMS, -1).T
starts = range(0, len(streams) - 1, WINDOW)
steps = EPOCHS * len(starts)
groups = [
    {"params": [weight for weight in weights if weight.ndim == 2], "weight_decay": 0.15},
    {"params": [weight for weight in weights if weight.ndim == 1], "weight_decay": 0},
]
optimizer = torch.optim.AdamW(groups, 0.008, fused=True)
schedule = torch.optim.lr_scheduler.LambdaLR(
    optimizer,
    lambda step: min((step + 1) / (0.02 * steps), (1 + math.cos(math.pi * step / steps)) / 2),
)
for _ in range(EPOCHS):
    state = None
    for start in starts:
        loss, state = loss_of(streams[start : start + WINDOW + 1], state, DROPOUT)
        state = tuple(part.detach() for part in state)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        schedule.step()

with torch.no_grad():
    passages = test[: len(test) // STREAMS * STREAMS].view(STREAMS, -1).T
    print(json.dumps({"epochs": EPOCHS, "loss": float(loss_of(passages, None, 0)[0])}))
