"""The factory of a text-to-text model."""

from collections.abc import Iterator, Sequence

from rnn_cli.config.checks import IgnoredSetting
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.choice import ModelsByLanguage
from rnn_cli.errors import RnnError
from rnn_cli.tasks.factory import TaskFactory
from rnn_cli.tasks.text_to_text.target import TargetTexts
from rnn_cli.tasks.text_to_text.task import EncoderDecoder
from rnn_cli.tasks.text_to_text.tokens import SourceTokenizer
from rnn_cli.text.pieces import HFTokenizer

IGNORED_KEYS = (
    *("tokenizer.lowercase", "tokenizer.punctuation", "tokenizer.strip_html"),
    *("tokenizer.chinese", "tokenizer.truncating", "features.subwords", "features.evidence"),
    *("features.letter_case", "features.pairs", "model.pooling", "model.linear"),
    *("training.class_weights", "training.learn_names"),
)


class TextToTextFactory(TaskFactory):
    target = TargetTexts
    task_types = (EncoderDecoder,)
    features = ()
    reads_pieces = False
    fits_tokenizer_on_labelled_only = True
    default_config = "text_to_text.yaml"
    not_searched = ("model.bidirectional", "model.pooling")

    def build_tokenizer(
        self, config: Config, texts: Sequence[str], encoder_pieces: HFTokenizer | None
    ) -> SourceTokenizer:
        """Return a tokenizer that keeps unknown tokens, since one may have to be copied."""
        unknown = config.tokenizer.oov_token or "<unk>"
        settings = config.tokenizer.model_copy(update={"oov_token": unknown})
        return SourceTokenizer.fit(settings, texts)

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
