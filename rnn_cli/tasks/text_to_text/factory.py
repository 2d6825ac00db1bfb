"""The factory of a text-to-text model."""

from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config, TokenizerConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.choice import ModelsByLanguage
from rnn_cli.errors import RnnError
from rnn_cli.features.base import Feature
from rnn_cli.features.featurizer import TokenizerProtocol
from rnn_cli.features.subwords import Subwords
from rnn_cli.tasks.base import Task
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.text_to_text.edits.alignment import is_mostly_copied, tokenize
from rnn_cli.tasks.text_to_text.edits.featurizer import EditTokenizer
from rnn_cli.tasks.text_to_text.edits.task import EditTagger
from rnn_cli.tasks.text_to_text.target import TargetTexts
from rnn_cli.tasks.text_to_text.task import EncoderDecoder
from rnn_cli.tasks.text_to_text.tokens import SourceTokenizer
from rnn_cli.text.pieces import HFTokenizer

MAX_TARGET_RATIO = 3  # times `tokenizer.max_length`, or times its source's length
MAX_TOKEN_LENGTH = 8  # characters, on average
IGNORED_KEYS = (
    *("tokenizer.lowercase", "tokenizer.punctuation", "tokenizer.strip_html"),
    *("tokenizer.chinese", "tokenizer.truncating", "features.subwords", "features.evidence"),
    *("features.letter_case", "features.pairs", "model.pooling", "model.linear"),
    *("training.class_weights", "training.learn_names"),
)


class TextToTextFactory(TaskFactory):
    target = TargetTexts
    task_types: tuple[type[Task], ...] = (EncoderDecoder, EditTagger)
    features: tuple[type[Feature], ...] = ()
    reads_pieces = False
    fits_tokenizer_on_labelled_only = True
    default_config = "text_to_text.yaml"
    not_searched = ("model.bidirectional", "model.pooling")

    def for_config(self, config: Config) -> TaskFactory:
        return EditFactory() if config.model.decoder == "edits" else self

    def config_for(self, rows: Examples) -> str:
        return (
            "text_edits.yaml"
            if is_mostly_copied(rows.texts, rows.target.labels)
            else "text_to_text.yaml"
        )

    def settings_for(self, config: Config, splits: DatasetSplits) -> dict[str, Any]:
        """Choose the decoder from the training rows, and refuse a target that is too long."""
        rows = splits.rows
        for row, (source, target) in enumerate(zip(rows.texts, rows.target.labels, strict=True)):
            limit = MAX_TARGET_RATIO * (config.tokenizer.max_length or len(target))
            if len(target) > limit and _length(target) > max(
                limit, MAX_TARGET_RATIO * _length(source)
            ):
                raise RnnError(
                    f"{rows.locate(row)}: the target has over {limit:,} tokens. Raise "
                    "tokenizer.max_length."
                )
        if config.model.decoder != "auto":
            return {}
        is_copied = is_mostly_copied(splits.train.texts, splits.train.target.labels)
        return {"model.decoder": "edits" if is_copied else "attention"}

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> TokenizerProtocol:
        """Return a tokenizer that keeps unknown tokens, since one may have to be copied."""
        return SourceTokenizer.fit(_with_unknown(config), texts)

    def encoders(self, rows: Examples | None) -> dict[str, ModelsByLanguage]:
        return {}

    def check(self, config: Config) -> None:
        """Refuse settings that text to text cannot use."""
        lacks = {
            "tokenizer.level: piece": config.tokenizer.level == "piece",
            "tokenizer.index: hash": config.tokenizer.index == "hash",
            "tokenizer.ngram_range": config.tokenizer.ngram_range != (1, 1),
            "features.encoder": config.features.encoder,
            "embedding.kind: one_hot": config.embedding.kind == "one_hot",
            "model.conv": config.model.conv,
            "model.dense": config.model.dense not in ("auto", None),
            "training.refit": config.training.refit,
            "training.teacher": config.training.teacher,
            "data.pair": config.data.pair_column,
        }
        for setting in filter(lacks.get, lacks):
            raise RnnError(f"{setting} does not go with text to text. Leave it out.")

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        for key in IGNORED_KEYS:
            yield IgnoredSetting(key, "it does not apply to text to text")


class EditFactory(TextToTextFactory):
    task_types = (EditTagger,)
    features = (Subwords,)

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> TokenizerProtocol:
        return EditTokenizer(_with_unknown(config))

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        yield from (
            each for each in super().ignored_settings(config) if each.key != "features.subwords"
        )
        yield IgnoredSetting("tokenizer.level", "edits are for words, and for Chinese characters")


def _with_unknown(config: Config) -> TokenizerConfig:
    return config.tokenizer.model_copy(update={"oov_token": config.tokenizer.oov_token or "<unk>"})


def _length(text: str) -> int:
    """Count a text's tokens, with a long run of letters as several."""
    return max(len(tokenize(text)), len(text) // MAX_TOKEN_LENGTH)
