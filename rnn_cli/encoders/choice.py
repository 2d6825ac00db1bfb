"""The encoder for `features.encoder: auto`."""

import logging
import re
from collections.abc import Sequence

from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError

log = logging.getLogger(__name__)

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MEGABYTES = {ENGLISH: 91, MULTILINGUAL: 471}
# Common in English, and no common words of other languages in Latin letters.
ENGLISH_WORDS = {
    *("the", "and", "you", "your", "my", "what", "how", "why", "when", "which", "that", "this"),
    *("it", "with", "for", "from", "can", "have", "not", "but", "they", "about", "of", "please"),
}
LEAST_ENGLISH = 0.05
MOST_NON_ASCII = 0.05
SAMPLE = 1_000


def encoder_files(named: str, texts: Sequence[str]) -> ModelFiles:
    if named == "auto":
        named, language = (ENGLISH, "") if is_english(texts) else (MULTILINGUAL, "not all ")
        log.info(
            "The texts are %sEnglish, so the encoder is %s (%d MB).",
            language,
            named,
            MEGABYTES[named],
        )
    files = ModelFiles(named, "features.encoder")
    _check_architecture(files)
    return files


def download_megabytes(texts: Sequence[str]) -> int:
    return MEGABYTES[ENGLISH if is_english(texts) else MULTILINGUAL]


def is_english(texts: Sequence[str]) -> bool:
    sample = " ".join(text[:500] for text in texts[:: len(texts) // SAMPLE + 1]).lower()
    words = re.findall(r"[^\W\d_]+", sample)
    english = sum(word in ENGLISH_WORDS for word in words) / max(len(words), 1)
    non_ascii = sum(not word.isascii() for word in words) / max(len(words), 1)
    return english >= LEAST_ENGLISH and non_ascii <= MOST_NON_ASCII


def _check_architecture(files: ModelFiles) -> None:
    """Before the weights are downloaded."""
    config = files.json("config.json")
    supported = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    for key, expected in supported.items():
        if (found := config.get(key, None if key == "model_type" else expected)) != expected:
            raise RnnError(
                f"features.encoder: {files.name} has the {key} '{found}'. Only BERT's "
                f"architecture ({key} '{expected}') is supported, as in {ENGLISH}."
            )
