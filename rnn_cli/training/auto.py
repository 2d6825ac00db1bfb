"""Which bundled config to use when the user names none."""

import logging
from statistics import median

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.text.splitter import Splitter

log = logging.getLogger(__name__)

CANDIDATES = ("short_text.yaml", "best.yaml")  # they leave `data` alone, so either can read it
LONG_TEXT = 80  # tokens
# From this much text, co-occurrence vectors serve texts of middling length too, and far quicker.
MIDDLING_TEXT, MUCH_TEXT = 30, 2_000_000
SAMPLE = 1_000


def choose_config(corpus: Corpus) -> str:
    split, texts = Splitter(TokenizerConfig(chinese="characters")), corpus.train.texts
    length = median(len(split(text)) for text in texts[:: len(texts) // SAMPLE + 1])
    if length >= LONG_TEXT:
        name, why = "best.yaml", "long"
    elif length >= MIDDLING_TEXT and length * len(texts) >= MUCH_TEXT:
        name, why = "best.yaml", "many, and not short"
    else:
        name, why = "short_text.yaml", "short"
    facts = f"{len(texts):,} of them, median {length:.0f} tokens"
    log.info("No --config, so using %s: the training texts are %s (%s).", name, why, facts)
    return name
