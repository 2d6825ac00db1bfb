"""The factory of a tagger. Its tokens are words, whose offsets in the text are known."""

from collections.abc import Iterator, Sequence

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.choice import CHINESE_BERT, CHOICES, HubModel, ModelsByLanguage
from rnn_cli.errors import RnnError
from rnn_cli.features.bigrams import Bigrams
from rnn_cli.features.encoder_vectors import EncoderVectors
from rnn_cli.features.letter_case import LetterCase
from rnn_cli.features.subwords import Subwords
from rnn_cli.features.tag_target_encoding import TagTargetEncoder
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.tagging.target import Entities
from rnn_cli.tasks.tagging.task import Tagging
from rnn_cli.tasks.tagging.tokenizer import OffsetTokenizer, sentence_end_pattern, token_pattern
from rnn_cli.text.pieces import HFTokenizer

BETTER_ENCODERS: dict[str, ModelsByLanguage] = {
    # The multilingual model finds no more Chinese entities than no encoder, and is no smaller.
    "auto": {"Chinese": CHINESE_BERT},
    "auto_large": {"English": HubModel("FacebookAI/roberta-base", 499)},  # it sees capitals
}


class TaggingFactory(TaskFactory):
    target = Entities
    task_types = (Tagging,)
    features = (Subwords, Bigrams, LetterCase, TagTargetEncoder, EncoderVectors)
    reads_pieces = False
    fits_tokenizer_on_labelled_only = True  # only those teach what a mark means
    default_config = "tagging.yaml"

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> OffsetTokenizer:
        """Return a tokenizer that keeps offsets and drops no token, since each needs a tag."""
        level = "char" if config.tokenizer.level == "char" else "word"
        unknown = config.tokenizer.oov_token or "<unk>"
        settings = config.tokenizer.model_copy(update={"level": level, "oov_token": unknown})
        return OffsetTokenizer(
            settings, token_pattern(settings, texts), sentence_end_pattern(texts)
        )

    def encoders(self, rows: Examples | None) -> dict[str, ModelsByLanguage]:
        return {size: choice | BETTER_ENCODERS[size] for size, choice in CHOICES.items()}

    def check(self, config: Config) -> None:
        """Refuse n-grams, a Dense layer and pooling, since every token needs its own state."""
        if config.tokenizer.ngram_range != (1, 1):
            raise RnnError(
                "tokenizer.ngram_range: a tagger gives each token a tag, so it takes no n-grams."
            )
        if config.model.dense not in ("auto", None):
            raise RnnError("model.dense: a tagger's states go straight to its CRF; set it to null.")
        if any(block.pool_size > 1 for block in config.model.conv):
            raise RnnError(
                "model.conv: a tagger needs a state for every token; set pool_size to 1."
            )

    def ignored_settings(self, config: Config) -> Iterator[IgnoredSetting]:
        for key in ("model.linear", "training.class_weights", "training.label_smoothing"):
            yield IgnoredSetting(key, "it does not apply to spans")
