"""What the schema cannot see: settings that contradict each other, or that have no effect."""

from collections.abc import Iterator

from rnn_cli.config.schema import Config
from rnn_cli.errors import RnnError

MAX_PARAMETERS = 200_000_000
READING_KEYS = ["data.text", "data.label", "data.label_separator", "data.encoding", "data.sheet"]
GATES = {"simple_rnn": 1, "gru": 3, "lstm": 4}


def contradictions(config: Config) -> Iterator[tuple[str, str]]:
    """Pairs of a key, which is never at its default, and what is wrong with it."""
    tokenizer, embedding, training = config.tokenizer, config.embedding, config.training
    if tokenizer.index == "hash" and tokenizer.num_words is None:
        yield "tokenizer.index", "hashing needs tokenizer.num_words, the number of ids."
    if tokenizer.oov_token and tokenizer.num_words == 2:
        yield "tokenizer.num_words", "padding and the oov_token take two ids; allow at least 3."
    if embedding.kind in ("pretrained", "huggingface") and embedding.path is None:
        yield "embedding.kind", f"'{embedding.kind}' needs embedding.path."
    if embedding.kind in ("pretrained", "huggingface") and tokenizer.index == "hash":
        yield "embedding.kind", "vectors are looked up by word; use tokenizer.index: frequency."
    for name in ("subwords", "evidence"):
        if not getattr(config.features, name):
            continue
        if tokenizer.index == "frequency" and tokenizer.oov_token is None:
            yield (
                f"features.{name}",
                'unknown words must be kept; set tokenizer.oov_token: "<unk>".',
            )
        if embedding.kind == "one_hot":
            yield f"features.{name}", "a one-hot input has no room for it; change embedding.kind."
    if training.engine == "fused" and config.model.recurrent_dropout:
        yield "training.engine", "the kernels lack model.recurrent_dropout; use auto or keras."


def idle_settings(config: Config) -> Iterator[str]:
    """A notice for each setting that is off its default and yet changes nothing."""
    tokenizer, kind = config.tokenizer, config.embedding.kind
    imdb, unvalidated = config.data.source == "imdb", config.data.validation_split == 0
    rules = [
        (imdb and not config.data.test, READING_KEYS, "IMDB is built in"),
        (imdb or config.data.test, ["data.test_split"], "there is a test set"),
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
    values, defaults = config.flat(), Config().flat()
    for applies, keys, reason in rules:
        for key in keys:
            if applies and values[key] not in (defaults[key], None):
                yield f"{key} has no effect: {reason}."


def first_layer_width(config: Config) -> int:
    """Columns in the input weights of the layer after the embedding, over all taps or gates."""
    model = config.model
    if model.conv:
        return model.conv[0].kernel_size * model.conv[0].filters
    return GATES[model.cell] * model.units[0] * (1 + model.bidirectional)


def check_model_size(config: Config, table_rows: int, classes: int) -> None:
    """Refuse, before TensorFlow loads, a model whose weights would not fit a laptop."""
    model = config.model
    one_hot = config.embedding.kind == "one_hot"
    width = first_layer_width(config) if one_hot else config.embedding.size
    parameters = table_rows * width
    for block in model.conv:
        parameters += block.kernel_size * width * block.filters
        width = block.filters
    for units in model.units:
        parameters += (1 + model.bidirectional) * GATES[model.cell] * (width + units) * units
        width = units * (2 if model.bidirectional and model.merge_mode == "concat" else 1)
    parameters += width * classes
    if parameters > MAX_PARAMETERS:
        raise RnnError(
            f"This model would have about {parameters:,} weights; the limit is {MAX_PARAMETERS:,}. "
            "Lower tokenizer.num_words, embedding.size or model.units."
        )
