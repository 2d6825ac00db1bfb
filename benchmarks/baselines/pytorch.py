"""PyTorch at its best: pytorch.py DATA CELL UNITS DIRECTIONS EPOCHS

Batches of like length, padded in front and not packed (packing leaves oneDNN's fast path), with
denormals flushed and the fused Adam.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

import torch
from torch import nn

folder, cell, units, directions, epochs = sys.argv[1:]
SPACES = str.maketrans(dict.fromkeys('!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~', " "))
Batches = list[tuple[torch.Tensor, torch.Tensor]]


def read(name: str) -> list[tuple[list[str], bool]]:
    rows = map(json.loads, Path(folder, f"{name}.jsonl").read_text().splitlines())
    return [(row["text"].lower().translate(SPACES).split(), row["label"] == "pos") for row in rows]


def batches(rows: list[tuple[list[str], bool]]) -> Batches:
    rows = sorted((rows[n] for n in torch.randperm(len(rows))), key=lambda row: len(row[0][-600:]))
    made = []
    for start in range(0, len(rows), 128):
        texts, labels = zip(*rows[start : start + 128], strict=True)
        tensors = [torch.tensor([ids.get(word, 1) for word in text[-600:]]) for text in texts]
        made.append((nn.utils.rnn.pad_sequence(tensors, padding_side="left"), torch.tensor(labels)))
    return made


def logits(batch: torch.Tensor) -> torch.Tensor:
    state = recurrent(embedding(batch))[1]
    return head(torch.cat(list(state[0] if cell == "lstm" else state), dim=1))[:, 0]


@torch.no_grad()
def accuracy(data: Batches) -> float:
    return torch.cat([(logits(x) > 0) == y for x, y in data]).float().mean().item()


torch.manual_seed(0)
torch.set_flush_denormal(True)
rows = read("train")
counts = Counter(word for text, _ in rows for word in text)
ids = {word: number for number, (word, _) in enumerate(counts.most_common(9_998), 2)}
train = batches(rows)
validation = batches(read("validation"))

embedding = nn.Embedding(10_000, 32)
nn.init.uniform_(embedding.weight, -0.05, 0.05)  # as Keras does
kind = {"simple_rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}[cell]
recurrent = kind(32, int(units), bidirectional=directions == "2")
head = nn.Linear(int(units) * int(directions), 1)
optimizer = torch.optim.Adam(nn.ModuleList([embedding, recurrent, head]).parameters(), fused=True)

history = []
for _ in range(int(epochs)):
    started = time.perf_counter()
    for number in torch.randperm(len(train)):
        x, y = train[number]
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits(x), y.float()).backward()
        optimizer.step()
    history.append({"val_accuracy": accuracy(validation), "seconds": time.perf_counter() - started})
print(json.dumps({"history": history, "test": {"accuracy": accuracy(batches(read("test")))}}))
