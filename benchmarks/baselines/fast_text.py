"""fastText with word bigrams, its epochs chosen on validation: fast_text.py DATA [TEST]"""

import json
import sys
import tempfile
import time

import fasttext
import numpy as np
from rnn_cli.text.splitter import Splitter

from rnn_cli.config.schema import DataConfig, TokenizerConfig
from rnn_cli.data.examples import Examples
from rnn_cli.readers.context import ReadContext
from rnn_cli.readers.reading import load_splits
from rnn_cli.tasks import SETUPS
from rnn_cli.tasks.scores import of_decisions

settings = DataConfig(source=sys.argv[1], test="".join(sys.argv[2:]) or None)
corpus = load_splits(ReadContext(settings, SETUPS))
task = SETUPS["classification"].task_for(corpus.labelled)
split = Splitter(TokenizerConfig(punctuation="keep", strip_html=True, chinese="characters"))


def scores(train: Examples, test: Examples, epochs: int) -> dict[str, float]:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for row in np.random.default_rng(0).permutation(len(train)):
            marks = [f"__label__{task.names.index(label)}" for label in train.target.labels[row]]
            print(*marks, *split(train.texts[row]), file=file, flush=True)
        loss = "softmax" if not task.multi_label else "ova"
        model = fasttext.train_supervised(
            file.name,
            epoch=epochs,
            lr=0.5,
            wordNgrams=2,
            dim=50,
            bucket=200_000 if len(train) < 20_000 else 2_000_000,
            loss=loss,
            thread=1,
            verbose=0,
        )
    started = time.perf_counter()
    probabilities = np.zeros((len(test), len(task.names)))
    for row, text in zip(probabilities, test.texts, strict=True):
        # Under NumPy 2, `model.predict` gives every label the first one's probability.
        for score, name in model.f.predict(" ".join(split(text)) + "\n", -1, 0.0, "strict"):
            row[int(name.removeprefix("__label__"))] = score
    costs = {
        "texts_per_second": len(test) / (time.perf_counter() - started),
        "bytes": model.get_input_matrix().nbytes,
    }
    return of_decisions(task.truth(test.target.labels), task.decide(probabilities)) | costs


choices = (
    (5, 10)
    if sys.argv[1] == "imdb"
    else (5, 25, 100)
    if len(corpus.train) > 2_000
    else (25, 100, 400)
)
best = max(choices, key=lambda epochs: scores(corpus.train, corpus.validation, epochs)["micro_f1"])
print(json.dumps({"epochs": best, **scores(corpus.labelled, corpus.test, best)}))
