"""The script that one writes by hand: plain_keras.py DATA CELL UNITS DIRECTIONS EPOCHS [jit]"""

import json
import sys
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

folder, cell, units, directions, epochs, *jit = sys.argv[1:]


def read(name: str) -> tuple[list[str], np.ndarray]:
    rows = [json.loads(line) for line in Path(folder, f"{name}.jsonl").read_text().splitlines()]
    return [row["text"] for row in rows], np.array([row["label"] == "pos" for row in rows], "f")


def padded(texts: list[str], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keras.utils.pad_sequences(tokenizer.texts_to_sequences(texts), maxlen=600), labels


keras.utils.set_random_seed(0)
train = read("train")
tokenizer = tf.keras.preprocessing.text.Tokenizer(num_words=10_000, oov_token="<unk>")
tokenizer.fit_on_texts(train[0])

kinds = {"simple_rnn": keras.layers.SimpleRNN, "lstm": keras.layers.LSTM, "gru": keras.layers.GRU}
recurrent = kinds[cell](int(units))
model = keras.Sequential(
    [
        keras.layers.Embedding(10_000, 32),
        keras.layers.Bidirectional(recurrent) if directions == "2" else recurrent,
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile("adam", "binary_crossentropy", metrics=["accuracy"], jit_compile=bool(jit) or "auto")

clock: list[float] = []
stopwatch = keras.callbacks.LambdaCallback(
    on_train_begin=lambda _: clock.append(time.perf_counter()),
    on_epoch_end=lambda *_: clock.append(time.perf_counter()),
)
model.fit(
    *padded(*train),
    batch_size=128,
    epochs=int(epochs),
    validation_data=padded(*read("validation")),
    callbacks=[stopwatch],
    verbose=0,
)
accuracy = model.evaluate(*padded(*read("test")), batch_size=128, verbose=0)[1]
history = [{"seconds": seconds} for seconds in np.diff(clock)]
print(json.dumps({"history": history, "test": {"accuracy": accuracy}}))
