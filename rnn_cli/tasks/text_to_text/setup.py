"""What an encoder-decoder makes of a config."""

from collections.abc import Iterator, Sequence

from rnn_cli.config.checks import IdleSetting
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.encoders.choice import Choice
from rnn_cli.errors import RnnError
from rnn_cli.tasks.setup import Setup
from rnn_cli.tasks.text_to_text.target import Texts
from rnn_cli.tasks.text_to_text.task import EncoderDecoder
from rnn_cli.tasks.text_to_text.tokens import SourceSplitter
from rnn_cli.text.pieces import Pieces

IDLE_KEYS = (
    *("tokenizer.lowercase", "tokenizer.punctuation", "tokenizer.strip_html"),
    *("tokenizer.chinese", "tokenizer.truncating", "features.subwords", "features.evidence"),
    *("features.letter_case", "features.pairs", "model.pooling", "model.linear"),
    *("training.class_weights", "training.learn_names"),
)


class TextToTextSetup(Setup):
    target = Texts
    kinds = (EncoderDecoder,)
    features = ()
    reads_pieces = False
    splits_by_labelled_texts = True
    default_config = "text_to_text.yaml"
    not_searched = ("model.bidirectional", "model.pooling")

    def splitter(
        self, config: Config, texts: Sequence[str], encoder_pieces: Pieces | None
    ) -> SourceSplitter:
        """An unknown token may have to be copied, so it is never dropped."""
        unknown = config.tokenizer.oov_token or "<unk>"
        settings = config.tokenizer.model_copy(update={"oov_token": unknown})
        return SourceSplitter.suited_to(settings, texts)

    def encoders(self, rows: Examples | None) -> dict[str, Choice]:
        return {}

    def check(self, config: Config) -> None:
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

    def idle_settings(self, config: Config) -> Iterator[IdleSetting]:
        for key in IDLE_KEYS:
            yield IdleSetting(key, "it does not apply to text to text")
