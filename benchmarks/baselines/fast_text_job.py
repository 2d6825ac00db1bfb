"""fastText's whole job, from two CSV files to a test score: fast_text_job.py TRAIN TEST MODEL"""

import csv
import json
import random
import string
import sys
import tempfile
from pathlib import Path

import fasttext

SPACING = {ord(mark): f" {mark} " for mark in string.punctuation if mark != "'"}


def spaced(text: str) -> str:
    return text.replace("<br />", " ").lower().translate(SPACING)


def marked_lines(path: str) -> list[str]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [f"__label__{row['label']} {spaced(row['text'])}\n" for row in csv.DictReader(file)]


with tempfile.TemporaryDirectory() as folder:
    train = Path(folder, "train.txt")
    test = Path(folder, "test.txt")
    lines = marked_lines(sys.argv[1])
    random.Random(0).shuffle(lines)
    train.write_text("".join(lines), "utf-8")
    test.write_text("".join(marked_lines(sys.argv[2])), "utf-8")
    settings = {"wordNgrams": 2, "dim": 10, "epoch": 5, "lr": 1.0, "thread": 2, "verbose": 0}
    model = fasttext.train_supervised(str(train), **settings)
    model.save_model(sys.argv[3])
    print(json.dumps({"test": {"accuracy": model.test(str(test))[1]}}))
