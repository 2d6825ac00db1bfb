"""The factory of a language model."""

from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.encoders.choice import ModelsByLanguage
from rnn_cli.errors import RnnError
from rnn_cli.readers.context import ReadContext
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.language_model.target import LMTarget
from rnn_cli.tasks.language_model.task import LanguageModel
from rnn_cli.tasks.language_model.tokenizer import LMTokenizer
from rnn_cli.text.pieces import HFTokenizer

IGNORED_KEYS = (
    *("data.label", "data.label_separator", "data.multi_label", "data.unlabelled"),
    *("tokenizer.lowercase", "tokenizer.punctuation", "tokenizer.strip_html"),
    *("tokenizer.chinese", "tokenizer.truncating"),
    *("features.subwords", "features.letter_case", "features.pairs"),
    *("model.pooling", "model.linear"),
    *("training.label_smoothing", "training.class_weights", "training.learn_names"),
)


class LanguageModelFactory(TaskFactory):
    target = LMTarget
    task_types = (LanguageModel,)
    features = ()
    reads_pieces = False
    default_config = "language_model.yaml"
    not_searched = ("model.bidirectional", "model.pooling")

    def read(self, source: Any, reading: ReadContext) -> Dataset:
        from rnn_cli.tasks.language_model.reading import read_lm_dataset

        return read_lm_dataset(source, reading)

    def before_split(self, dataset: Dataset, settings: DataConfig) -> Dataset:
        from rnn_cli.tasks.language_model.reading import deduplicate_training_text

        return deduplicate_training_text(dataset)

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> LMTokenizer:
        """Return a lossless tokenizer with an id for unknown tokens, which need a probability."""
        unknown = config.tokenizer.oov_token or "<unk>"
        settings = config.tokenizer.model_copy(update={"oov_token": unknown})
        return LMTokenizer.fit(settings, texts)

    def encoders(self, rows: Examples | None) -> dict[str, ModelsByLanguage]:
        return {}

    def check(self, config: Config) -> None:
        """Refuse settings that would show the model future tokens, or that it cannot use."""
        shows_the_future = {
            "model.bidirectional": config.model.bidirectional,
            "model.conv": config.model.conv,
            "features.encoder": config.features.encoder,
            "features.evidence": config.features.evidence,
            "tokenizer.ngram_range": config.tokenizer.ngram_range != (1, 1),
        }
        for key in filter(shows_the_future.get, shows_the_future):
            raise RnnError(
                f"{key} would show a language model the very tokens that it must predict. Leave "
                "it out, as language_model.yaml does."
            )
        lacks = {
            "tokenizer.level: piece": config.tokenizer.level == "piece",
            "tokenizer.index: hash": config.tokenizer.index == "hash",
            "model.dense": config.model.dense not in ("auto", None),
            "training.cross_validate": config.training.cross_validate,
            "training.refit: briefly": config.training.refit == "briefly",
            "training.teacher": config.training.teacher,
        }
        for setting in filter(lacks.get, lacks):
            raise RnnError(f"{setting} does not go with a language model. Leave it out.")

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        for key in IGNORED_KEYS:
            yield IgnoredSetting(key, "a language model learns its text as it is, and nothing else")
