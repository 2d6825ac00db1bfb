"""What a value of `data.task` makes of a config, before there is a `Task` to train."""

from collections.abc import Iterator, Sequence
from typing import Any

from rnn_cli.config.checks import IdleSetting
from rnn_cli.config.schema import Config, DataConfig
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.target import Target
from rnn_cli.encoders.choice import CHOICES, Choice
from rnn_cli.features.base import Feature
from rnn_cli.features.columns import Columns
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.evidence import Evidence
from rnn_cli.features.featurizer import AnySplitter
from rnn_cli.features.matching import Matching
from rnn_cli.features.subwords import Subwords
from rnn_cli.readers.context import Reading
from rnn_cli.tasks.base import Task
from rnn_cli.text.pieces import Pieces, PieceSplitter
from rnn_cli.text.splitter import Splitter


class Setup:
    """As it stands, for a task that gives one answer for a whole text."""

    target: type[Target]
    kinds: tuple[type[Task], ...]
    # In the order of `FEATURES`.
    features: tuple[type[Feature], ...] = (Subwords, Evidence, Matching, Columns, EncoderVectors)
    splits_by_labelled_texts = False  # as against all that make the vocabulary
    reads_pieces = True  # where there is an encoder
    default_config: str | None = None  # None: it depends on the texts' length
    not_searched: tuple[str, ...] = ()  # of the keys that `rnn tune` varies by default

    def task_for(self, rows: Examples) -> Task:
        return self.kinds[0].from_rows(rows)

    def read(self, source: Any, reading: Reading) -> Dataset:
        # Imported here, so that a command that only predicts does not load the readers.
        from rnn_cli.readers.sources import read_source

        return read_source(source, reading)

    def before_split(self, dataset: Dataset, settings: DataConfig) -> Dataset:
        """Once all the sources are read."""
        return dataset

    def splitter(
        self, config: Config, texts: Sequence[str], encoder_pieces: Pieces | None
    ) -> AnySplitter:
        if encoder_pieces:
            return PieceSplitter.adapted(config.tokenizer, encoder_pieces)
        if config.tokenizer.level == "piece":
            return PieceSplitter.learnt(config.tokenizer, texts)
        return Splitter(config.tokenizer)

    def encoders(self, rows: Examples | None) -> dict[str, Choice]:
        """For `features.encoder: auto` or `auto_large`."""
        return CHOICES

    def check(self, config: Config) -> None:
        """Refuses settings that the task cannot have."""

    def idle_settings(self, config: Config) -> Iterator[IdleSetting]:
        """Those that would have no effect if they were set."""
        yield IdleSetting("features.letter_case", "it is for tagging")
        yield IdleSetting("features.pairs", "it is for tagging")
        if config.features.encoder or config.tokenizer.level == "piece":
            yield IdleSetting("tokenizer.chinese", "the tokens are word pieces")
            yield IdleSetting("tokenizer.punctuation", "the tokens are word pieces")
        if config.features.encoder:
            yield IdleSetting("tokenizer.lowercase", "the encoder has its own tokenizer")
