"""Scores raw texts with a run's model in stock Keras: keras_scoring.py RUN TEXTS.jsonl"""

import json
import sys
from pathlib import Path

import keras
import numpy as np

run, file = map(Path, sys.argv[1:])
SPACES = str.maketrans(dict.fromkeys('!"#$%&()*+,-./:;<=>?@[\\]^_`{|}~', " "))

rows = [json.loads(line) for line in file.read_text().splitlines()]
ids = json.loads((run / "tokenizer.json").read_bytes())["vocabulary"]
texts = [
    [ids.get(word, 1) for word in row["text"].lower().translate(SPACES).split()] for row in rows
]
model = keras.saving.load_model(run / "model.keras")
scores = model.predict(keras.utils.pad_sequences(texts, maxlen=600), batch_size=128, verbose=0)
print(
    json.dumps({"accuracy": np.mean((scores[:, 0] > 0.5) == [r["label"] == "pos" for r in rows])})
)
