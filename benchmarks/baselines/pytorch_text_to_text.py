"""One epoch of text_to_text.yaml's network in PyTorch: pytorch_text_to_text.py TRAIN adam|muon

The file has a word and its spaced symbols on each line, under a header.
"""

import json
import random
import sys
import time
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

SIZE = 64
UNITS = 128
BATCH = 128
END = 1

torch.manual_seed(0)
torch.set_flush_denormal(True)
lines = [line.split("\t") for line in Path(sys.argv[1]).read_text("utf-8").splitlines()[1:]]
ids = {}
pairs = [
    [[ids.setdefault(token, len(ids) + 2) for token in side] for side in (word, symbols.split())]
    for word, symbols in lines
]
# Batches of like length have next to no padding, so nothing is packed, which would be slower.
pairs.sort(key=lambda pair: (len(pair[0]), len(pair[1])))
batches = [
    (
        pad_sequence([torch.tensor(source) for source, _ in pairs[at : at + BATCH]], True),
        pad_sequence([torch.tensor([END, *out, END]) for _, out in pairs[at : at + BATCH]], True),
    )
    for at in range(0, len(pairs), BATCH)
]
random.Random(0).shuffle(batches)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.source_table = nn.Embedding(len(ids) + 2, SIZE)
        self.output_table = nn.Embedding(len(ids) + 2, SIZE)
        self.encoder = nn.ModuleList(
            nn.LSTM(width, UNITS, batch_first=True, bidirectional=True) for width in (SIZE, UNITS)
        )
        self.decoder = nn.LSTM(SIZE, UNITS, batch_first=True)
        self.query = nn.Linear(UNITS, UNITS, bias=False)
        self.join = nn.Linear(2 * UNITS, UNITS)
        self.head = nn.Linear(UNITS, len(ids) + 2)

    def forward(self, source, previous):
        memory = self.source_table(source)
        for layer in self.encoder:
            both = layer(memory)[0]
            memory = both[..., :UNITS] + both[..., UNITS:]
        states = self.decoder(self.output_table(previous))[0]
        scores = (self.query(states) @ memory.mT).masked_fill(source[:, None] == 0, -1e4)
        return self.head(self.join(torch.cat([states, scores.softmax(2) @ memory], 2)).tanh())


def orthogonal(matrix):
    """As rnn's Muon does it. torch.optim.Muon works in bfloat16, which is slow on most CPUs."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-20)
    for _ in range(3):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix


network = Network()
momenta = {
    weight: torch.zeros_like(weight)
    for name, weight in network.named_parameters()
    if sys.argv[2] == "muon" and weight.ndim == 2 and "table" not in name and "head" not in name
}
others = [weight for weight in network.parameters() if weight not in momenta]
optimizer = torch.optim.AdamW(others, 0.005, weight_decay=0.05, fused=True)

started = time.perf_counter()
for source, output in batches:
    logits = network(source, output[:, :-1]).flatten(0, 1)
    wanted = output[:, 1:].flatten()
    loss = nn.functional.cross_entropy(logits, wanted, ignore_index=0, label_smoothing=0.1)
    network.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 1)
    optimizer.step()
    with torch.no_grad():
        for weight, momentum in momenta.items():
            momentum.mul_(0.9).add_(weight.grad)
            step = orthogonal(weight.grad + 0.9 * momentum)
            weight.sub_(step, alpha=0.001 * max(weight.shape) ** 0.5)
print(json.dumps({"seconds": time.perf_counter() - started, "loss": loss.item()}))
