"""Which bundled config to use when the user names none."""

import logging
from statistics import median

from rnn_cli.config.schema import TokenizerConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.text.splitter import Splitter

log = logging.getLogger(__name__)

CANDIDATES = ("short_text.yaml", "best.yaml")  # they leave `data` alone, so either can read it
LONG_TEXT = 80  # tokens
SAMPLE = 1_000


def choose_config(corpus: Corpus) -> str:
    split, texts = Splitter(TokenizerConfig(chinese="characters")), corpus.train.texts
    length = median(len(split(text)) for text in texts[:: len(texts) // SAMPLE + 1])
    name, kind = ("best.yaml", "long") if length >= LONG_TEXT else ("short_text.yaml", "short")
    log.info(
        "No --config, so using %s: the %s training texts are %s (median %d tokens).",
        name,
        f"{len(texts):,}",
        kind,
        length,
    )
    return name
