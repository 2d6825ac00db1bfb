"""Choose the encoder: the one that is named, or one that suits the texts' language."""

import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rnn_cli.data.examples import Examples
from rnn_cli.encoders.hub import ModelFiles
from rnn_cli.errors import RnnError, format_list, wrap_parse_errors
from rnn_cli.text.languages import is_chinese

if TYPE_CHECKING:
    from rnn_cli.encoders.families import Family

log = logging.getLogger(__name__)


class HubModel(NamedTuple):
    name: str
    megabytes: int


SMALL_ENGLISH = HubModel("sentence-transformers/all-MiniLM-L6-v2", 91)
SMALL_MULTILINGUAL = HubModel("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 471)
CHINESE_BERT = HubModel("google-bert/bert-base-chinese", 412)
# By the value of `features.encoder`, and then by the texts' language.
ModelsByLanguage = dict[str | None, HubModel]
CHOICES: dict[str, ModelsByLanguage] = {
    "auto": {"English": SMALL_ENGLISH, "Chinese": SMALL_MULTILINGUAL, None: SMALL_MULTILINGUAL},
    "auto_large": {
        "English": HubModel("sentence-transformers/all-mpnet-base-v2", 438),
        "Chinese": CHINESE_BERT,
        None: HubModel("FacebookAI/xlm-roberta-base", 1_116),
    },
}

# Common in English, and no common words of other languages in Latin letters.
ENGLISH_WORDS = {
    *("the", "and", "you", "your", "my", "what", "how", "why", "when", "which", "that", "this"),
    *("it", "with", "for", "from", "can", "have", "not", "but", "they", "about", "of", "please"),
}
MIN_ENGLISH = 0.05
MAX_NON_ASCII = 0.05
SAMPLE = 1_000


def encoder_files(
    named: str,
    texts: Sequence[str],
    choices: dict[str, ModelsByLanguage],
    names: Sequence[str] = (),
) -> ModelFiles:
    """Resolve `features.encoder`, such as "auto" or a hub name, to a supported model's files.

    With no texts, the class `names` tell the language. An unsupported architecture is refused
    before its weights are downloaded.
    """
    if named in choices:
        language = language_of(texts or names)
        if not texts and all(map(str.isascii, names)):  # a name has no "the" to go by
            language = "English"
        model = choices[named][language]
        described = language or "neither all English nor Chinese"
        log.info("The texts are %s, so the encoder is %s (%d MB).", described, *model)
        named = model.name
    files = ModelFiles(named, "features.encoder")
    family_of(files)
    return files


def automatic_layer(files: ModelFiles, rows: Examples) -> int:
    """Choose the layer to read: the top for a sentence model on pairs or few rows, else 2/3 up.

    The top layer serves a model's own training task. Lower ones are richer, but need more rows.
    """
    depth = family_of(files).dimensions_in(files.json("config.json")).depth
    is_paired = rows.inputs.pairs is not None
    if files.is_sentence_model and (is_paired or rows.target.is_few_shot):
        return depth
    return max(round(depth * 2 / 3), 1)


def language_of(texts: Sequence[str]) -> str | None:
    """Return "English", "Chinese", or None for any other language and for a mix."""
    sample = " ".join(text[:500] for text in texts[:: len(texts) // SAMPLE + 1]).lower()
    words = re.findall(r"[^\W\d_]+", sample)
    english = sum(word in ENGLISH_WORDS for word in words) / max(len(words), 1)
    non_ascii = sum(not word.isascii() for word in words) / max(len(words), 1)
    if english >= MIN_ENGLISH and non_ascii <= MAX_NON_ASCII:
        return "English"
    return "Chinese" if is_chinese(texts, or_japanese=False) else None


def family_of(files: ModelFiles) -> "type[Family]":
    """Return the `Family` that builds a model's architecture. Raise if it is not supported."""
    from rnn_cli.encoders.families import FAMILIES

    config = files.json("config.json")
    family = FAMILIES.get(str(config.get("model_type")))
    if family is None:
        raise RnnError(
            f"features.encoder: {files.name} has the model_type {config.get('model_type')!r}. "
            f"These are supported: {format_list(FAMILIES)}."
        )
    for key, expected in family.required.items():
        if (value := config.get(key, expected)) != expected:
            raise RnnError(
                f"features.encoder: {files.name} has the {key} {value!r}, and only "
                f"{expected!r} is supported."
            )
    with wrap_parse_errors(files.path("config.json"), "an encoder's settings"):
        family.dimensions_in(config)
    return family
