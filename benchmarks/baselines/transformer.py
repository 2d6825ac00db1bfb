"""`transformers` on PyTorch, in float32.

transformer.py read MODEL LAYERS TEXTS.csv
transformer.py fine-tune MODEL TRAIN.csv TEST.csv
"""

import csv
import json
import random
import sys
import time
from pathlib import Path

import torch
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

EPOCHS = 3
BATCH = 32


def rows_in(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def by_length(tokenizer, rows: list[dict[str, str]]) -> list[tuple[dict, list[dict[str, str]]]]:
    """Batches of like length, so that little time goes to padding."""
    rows = sorted(rows, key=lambda row: len(tokenizer.tokenize(row["text"])))
    groups = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
    options = {"padding": True, "truncation": True, "max_length": 256, "return_tensors": "pt"}
    return [(tokenizer([row["text"] for row in group], **options), group) for group in groups]


def read(name: str, layers: str, path: str) -> dict[str, float]:
    model = AutoModel.from_pretrained(name, num_hidden_layers=int(layers)).eval()
    batches = by_length(AutoTokenizer.from_pretrained(name), rows_in(path))
    with torch.inference_mode():
        model(**batches[0][0])
        started = time.perf_counter()
        for inputs, _ in batches:
            model(**inputs)
    return {"seconds": time.perf_counter() - started}


def fine_tune(name: str, train: str, test: str) -> dict[str, float]:
    torch.manual_seed(0)
    shuffler = random.Random(0)
    rows = rows_in(train)
    shuffler.shuffle(rows)
    labels = sorted({row["label"] for row in rows})
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(labels)).train()
    batches = by_length(tokenizer, rows)
    steps = EPOCHS * len(batches)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-5, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)

    def targets(group: list[dict[str, str]]) -> torch.Tensor:
        return torch.tensor([labels.index(row["label"]) for row in group])

    for _ in range(EPOCHS):
        for inputs, group in shuffler.sample(batches, len(batches)):
            model(**inputs, labels=targets(group)).loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.eval()
    with torch.inference_mode():
        right = [
            model(**inputs).logits.argmax(1) == targets(group)
            for inputs, group in by_length(tokenizer, rows_in(test))
        ]
    return {"accuracy": torch.cat(right).float().mean().item()}


if __name__ == "__main__":
    print(json.dumps({"read": read, "fine-tune": fine_tune}[sys.argv[1]](*sys.argv[2:])))
