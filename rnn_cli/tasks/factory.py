"""A task's factory: it checks a config, and builds the reader, tokenizer and `Task`."""

from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.target import Target
from rnn_cli.encoders.choice import CHOICES, ModelsByLanguage
from rnn_cli.features.base import Feature
from rnn_cli.features.columns import TabularFeatures
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.featurizer import TokenizerProtocol
from rnn_cli.features.matching import PairOverlap
from rnn_cli.features.subwords import Subwords
from rnn_cli.features.target_encoding import NgramTargetEncoder
from rnn_cli.readers.context import ReadContext
from rnn_cli.tasks.base import Task
from rnn_cli.text.pieces import HFTokenizer, PieceTokenizer
from rnn_cli.text.tokenizer import RegexTokenizer


class TaskFactory:
    """The default factory, for a task that gives one prediction for a whole text."""

    target: type[Target]
    task_types: tuple[type[Task], ...]
    # In the order of `FEATURES`.
    features: tuple[type[Feature], ...] = (
        Subwords,
        NgramTargetEncoder,
        PairOverlap,
        TabularFeatures,
        EncoderVectors,
    )
    fits_tokenizer_on_labelled_only = False  # as against all that make the vocabulary
    reads_pieces = True  # where there is an encoder
    default_config: str | None = None  # None: it depends on the texts' length
    not_searched: tuple[str, ...] = ()  # of the keys that `rnn tune` varies by default

    def for_config(self, config: Config) -> "TaskFactory":
        """Return the factory of the kind of model that a config asks for."""
        return self

    def config_for(self, rows: Examples) -> str | None:
        """Return the bundled config for these rows, or None to choose by the texts' length."""
        return self.default_config

    def settings_for(self, config: Config, splits: DatasetSplits) -> dict[str, Any]:
        """Check the data against a config, and return the settings that the data decides."""
        return {}

    def build_task(self, rows: Examples) -> Task:
        return self.task_types[0].from_rows(rows)

    def read(self, source: Any, reading: ReadContext) -> Dataset:
        # Imported here, so that a command that only predicts does not load the readers.
        from rnn_cli.readers.sources import read_source

        return read_source(source, reading)

    def before_split(self, dataset: Dataset, settings: DataConfig) -> Dataset:
        """Adjust the dataset once all its sources are read."""
        return dataset

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> TokenizerProtocol:
        """Return the encoder's tokenizer, a fitted WordPiece one, or the rule-based one."""
        if encoder_pieces:
            return PieceTokenizer.from_hf_tokenizer(config.tokenizer, encoder_pieces)
        if config.tokenizer.level == "piece":
            return PieceTokenizer.fit(config.tokenizer, texts)
        return RegexTokenizer(config.tokenizer)

    def encoders(self, rows: Examples | None) -> dict[str, ModelsByLanguage]:
        """Return the models that `features.encoder: auto` and `auto_large` choose from."""
        return CHOICES

    def check(self, config: Config) -> None:
        """Refuse settings that the task cannot have."""

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        """Yield the settings that this task ignores."""
        yield IgnoredSetting("features.letter_case", "it is for tagging")
        yield IgnoredSetting("features.pairs", "it is for tagging")
        if config.features.encoder or config.tokenizer.level == "piece":
            yield IgnoredSetting("tokenizer.chinese", "the tokens are word pieces")
            yield IgnoredSetting("tokenizer.punctuation", "the tokens are word pieces")
        if config.features.encoder:
            yield IgnoredSetting("tokenizer.lowercase", "the encoder has its own tokenizer")
