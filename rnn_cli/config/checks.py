"""What the schema cannot see: settings that contradict each other, or that have no effect."""

from collections.abc import Iterator
from typing import NamedTuple

from rnn_cli.config.schema import Config

READING_KEYS = [
    *("data.format", "data.header", "data.text", "data.label", "data.label_separator"),
    "data.pair",
    *("data.multi_label", "data.class_names", "data.encoding", "data.sheet"),
    *("data.group", "data.time", "data.day_first", "data.offsets", "data.decimal_mark"),
]


def find_contradictions(config: Config) -> Iterator[tuple[str, str]]:
    """Yield a key and a message for each setting that contradicts another."""
    tokenizer = config.tokenizer
    embedding = config.embedding
    training = config.training
    if config.data.label_separator and config.data.multi_label is False:
        yield "data.multi_label", "false does not go with data.label_separator."
    if tokenizer.index == "hash" and tokenizer.num_words is None:
        yield "tokenizer.index", "hashing needs tokenizer.num_words, the number of ids."
    if tokenizer.oov_token and tokenizer.num_words == 2:
        yield "tokenizer.num_words", "padding and the oov_token take two ids; allow at least 3."
    if embedding.kind in ("pretrained", "huggingface") and embedding.path is None:
        yield "embedding.kind", f"'{embedding.kind}' needs embedding.path."
    if embedding.kind in ("pretrained", "huggingface") and tokenizer.index == "hash":
        yield "embedding.kind", "vectors are looked up by word; use tokenizer.index: frequency."
    if config.features.encoder or tokenizer.level == "piece":
        key = "features.encoder" if config.features.encoder else "tokenizer.level"
        if tokenizer.index == "hash" or tokenizer.ngram_range != (1, 1):
            yield key, "word pieces go with neither hashing nor tokenizer.ngram_range."
        if tokenizer.oov_token is None:
            yield key, 'unknown pieces must be kept; set tokenizer.oov_token: "<unk>".'
    for name in ("subwords", "evidence", "encoder"):
        if not getattr(config.features, name):
            continue
        if tokenizer.index == "frequency" and tokenizer.oov_token is None:
            yield (
                f"features.{name}",
                'unknown words must be kept; set tokenizer.oov_token: "<unk>".',
            )
        if embedding.kind == "one_hot":
            yield f"features.{name}", "a one-hot input has no room for it; change embedding.kind."
    if training.teacher and training.refit == "briefly":
        yield "training.refit", "going on briefly would leave the teacher out; use true or false."
    if config.data.classes and not config.features.encoder:
        yield "data.classes", "only an encoder knows what the names mean; use pretrained.yaml."
    if config.data.classes and config.data.task not in (None, "classification"):
        yield "data.classes", f"names start a classifier, and data.task is {config.data.task}."
    if config.data.classes and (config.data.pair_column or config.data.columns):
        yield "data.classes", "names describe single texts, so they take no pair and no columns."
    if training.teacher and training.cross_validate is True:
        yield "training.cross_validate", "the teacher knows the held-out rows; use auto or false."
    if training.engine == "fused" and config.model.recurrent_dropout:
        yield "training.engine", "the kernels lack model.recurrent_dropout; use auto or keras."


class IgnoredSetting(NamedTuple):
    key: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key} has no effect: {self.reason}."


def ignored_settings(config: Config) -> Iterator[IgnoredSetting]:
    """Yield the settings that this config would ignore if they were set, whatever the task."""
    tokenizer = config.tokenizer
    kind = config.embedding.kind
    imdb = config.data.source == "imdb"
    unvalidated = config.data.validation_split == 0 and not config.data.validation
    rules = [
        (
            imdb and not (config.data.test or config.data.validation),
            READING_KEYS,
            "IMDB is built in",
        ),
        (
            (imdb or config.data.test) and config.data.test_split,
            ["data.test_split"],
            "there is a test set",
        ),
        (not (config.data.time or config.data.columns), ["data.day_first"], "no dates are read"),
        (config.data.validation, ["data.validation_split"], "there is a validation set"),
        (
            kind not in ("cooccurrence", "pretrained", "huggingface")
            and not (config.training.teacher or config.data.classes),
            ["data.unlabelled"],
            "this config makes no use of unlabelled texts. Set embedding.kind=cooccurrence, "
            "or use `rnn distill`",
        ),
        (not config.features.encoder, ["features.encoder_layers"], "features.encoder is null"),
        (tokenizer.level == "char", ["tokenizer.chinese"], "tokenizer.level is char"),
        (
            tokenizer.index == "hash",
            ["tokenizer.oov_token", "tokenizer.min_count"],
            "hashing knows every token",
        ),
        (tokenizer.max_length is None, ["tokenizer.truncating"], "tokenizer.max_length is null"),
        (kind not in ("pretrained", "huggingface"), ["embedding.path"], f"the kind is {kind}"),
        (kind == "one_hot", ["embedding.size", "embedding.trainable"], "the kind is one_hot"),
        (not config.model.bidirectional, ["model.merge_mode"], "model.bidirectional is false"),
        (unvalidated, ["training.patience", "training.refit"], "data.validation_split is 0"),
    ]
    for applies, keys, reason in rules:
        if applies:
            yield from (IgnoredSetting(key, reason) for key in keys)
