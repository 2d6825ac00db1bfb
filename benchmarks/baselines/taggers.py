"""A baseline's whole job on mit-restaurant: taggers.py spacy|crfsuite TRAIN TEST"""

import json
import random
import sys
import time
from pathlib import Path

from seqeval.metrics import f1_score

EPOCHS = 10


def read(path):
    sentences = [block.splitlines() for block in Path(path).read_text().strip().split("\n\n")]
    return [tuple(zip(*(line.split()[::-1] for line in lines), strict=True)) for lines in sentences]


def with_spacy(train):
    """Its default recogniser for a CPU, from scratch."""
    import spacy
    from spacy.tokens import Doc
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("ner")
    examples = [
        Example(Doc(nlp.vocab, list(words)), Doc(nlp.vocab, list(words), ents=list(tags)))
        for words, tags in train
    ]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(EPOCHS):
        random.shuffle(examples)
        for batch in spacy.util.minibatch(examples, 32):
            nlp.update(batch, sgd=optimizer, drop=0.1)

    def tag(sentences):
        docs = nlp.pipe(Doc(nlp.vocab, list(words)) for words in sentences)
        return [[f"{t.ent_iob_}-{t.ent_type_}".rstrip("-") for t in doc] for doc in docs]

    return tag


def with_crfsuite(train):
    """On the features of `rnn evaluate --baseline`."""
    import tempfile

    import pycrfsuite

    from rnn_cli.tasks.tagging.baseline import SETTINGS, window_features

    trainer = pycrfsuite.Trainer(params=SETTINGS, verbose=False)
    for words, tags in train:
        trainer.append(window_features(words), tags)
    tagger = pycrfsuite.Tagger()
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        tagger.open(file.name)
    return lambda sentences: [tagger.tag(window_features(words)) for words in sentences]


tag = {"spacy": with_spacy, "crfsuite": with_crfsuite}[sys.argv[1]](read(sys.argv[2]))
sentences, truth = zip(*read(sys.argv[3]), strict=True)
score = f1_score(list(map(list, truth)), tag(sentences))
started = time.perf_counter()
tag(sentences)
speed = sum(map(len, sentences)) / (time.perf_counter() - started)
print(json.dumps({"span_f1": score, "tokens_per_second": speed}))
