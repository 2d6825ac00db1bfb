"""Phonetisaurus, with its default settings: phonetisaurus_job.py TRAIN TEST

Each file has a word and its spaced symbols on each line, under a header.
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import phonetisaurus


def lexicon(path):
    targets = defaultdict(list)
    for line in Path(path).read_text("utf-8").splitlines()[1:]:
        word, symbols = line.split("\t")
        targets[word].append(symbols.split())
    return targets


train, test = map(lexicon, sys.argv[1:])
environment = phonetisaurus.guess_environment()
with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "model.fst")
    phonetisaurus.train(train, model, env=environment)
    outputs = dict(phonetisaurus.predict(list(test), model, env=environment))
right = sum(outputs.get(word) in targets for word, targets in test.items())
print(json.dumps({"accuracy": right / len(test)}))
