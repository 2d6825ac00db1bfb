"""fastText's answers for a CSV file or a file of lines: fast_text_predict.py MODEL TEXTS OUT"""

import csv
import string
import sys
from itertools import islice
from pathlib import Path

import fasttext

SPACING = {ord(mark): f" {mark} " for mark in string.punctuation if mark != "'"}

model = fasttext.load_model(sys.argv[1])
path = Path(sys.argv[2])
with (
    path.open(encoding="utf-8", newline="") as file,
    Path(sys.argv[3]).open("w", encoding="utf-8", newline="") as out,
):
    is_table = path.suffix == ".csv"
    texts = (row["text"] for row in csv.DictReader(file)) if is_table else map(str.rstrip, file)
    writer = csv.writer(out)
    while chunk := list(islice(texts, 10_000)):
        spaced = [text.replace("<br />", " ").lower().translate(SPACING) for text in chunk]
        for text, (label,), (probability,) in zip(chunk, *model.predict(spaced), strict=True):
            writer.writerow([text, label.removeprefix("__label__"), f"{probability:.4f}"])
