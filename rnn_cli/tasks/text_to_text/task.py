"""Text to text: the output is written token by token, with attention on the source."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, InputSizes, ModelSpec
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.errors import RnnError, pluralize
from rnn_cli.features.forward import Network, OnnxNetwork
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import FileReader, Files, mapped_array
from rnn_cli.tasks.base import EncodedExamples, Prediction
from rnn_cli.tasks.text_to_text.base import Candidates, TextToText
from rnn_cli.tasks.text_to_text.batches import COPY, END, PairBatches
from rnn_cli.tasks.text_to_text.model_spec import PairStatistics, encoder_decoder_spec
from rnn_cli.tasks.text_to_text.pair_counts import JointNgramModel
from rnn_cli.tasks.text_to_text.scores import text_scores
from rnn_cli.tasks.text_to_text.search import Decoder, Hypothesis
from rnn_cli.tasks.text_to_text.tokens import SourceFeaturizer, choose_level, detokenize, tokenize
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts, from_token_lists
from rnn_cli.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MIN_FITTING = 0.5  # of the training sources, within `tokenizer.max_length`
DECODER_FILE = "decoder.onnx"
COUNT_FILES = ("pair-keys.npy", "pair-values.npy")
RESERVED = ("<padding>", "<copy>", "<end>")
BEAM = 4
SEARCH_COST = 2.5  # of one beam, where a classifier's forward pass has 1
MAX_VALIDATION_ROWS = 1_500  # rows, after each epoch and for each setting of the search
WEIGHTS = (0.0, 0.15, 0.3, 0.6, 1.0, 2.0)
BONUSES = (0.0, 0.5, 1.0, 2.0)


@dataclass(frozen=True, eq=False)
class EncoderDecoder(TextToText):
    level: str = "characters"  # of the output
    tokens: Sequence[str] = RESERVED
    spare: int = 0  # tokens that an output may have beyond twice its source's
    weight: float = 0.0  # these two as in `Decoder`
    bonus: float = 0.0
    step: OnnxModel | None = None
    counts: JointNgramModel | None = None
    pair_sizes: PairStatistics | None = None  # while it trains

    decoder = "attention"
    featurizer_type = SourceFeaturizer
    saved_fields = ("level", "tokens", "spare", "weight", "bonus", "confidence", "usual_unknown")

    def files(self) -> Files:
        assert self.step is not None
        counts = zip(COUNT_FILES, self.counts or (), strict=False)
        return {DECODER_FILE: self.step.graph, **dict(counts)}

    def with_files(self, read: FileReader) -> Self:
        step = read(DECODER_FILE, lambda path: OnnxModel(path.read_bytes()))
        if not self.weight:
            return replace(self, step=step)
        counts = JointNgramModel(*(read(name, mapped_array) for name in COUNT_FILES))
        return replace(self, step=step, counts=counts)

    # Training

    @property
    def head(self) -> HeadSpec:
        return HeadSpec(len(self.tokens), per_token=True, dropout_shape=(None, 1, None))

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, train: Examples, counts: dict[str, int]
    ) -> Self:
        """Choose the targets' token level, build their vocabulary, and measure the pairs."""
        source_level = choose_level(config.tokenizer, train.texts)
        source_lengths = np.array([len(tokenize(source_level, text)) for text in train.texts])
        fits = source_lengths <= (config.tokenizer.max_length or math.inf)
        if fits.mean() < MIN_FITTING:
            raise RnnError(
                f"{1 - fits.mean():.0%} of the sources have over {config.tokenizer.max_length:,} "
                "tokens. Raise tokenizer.max_length, or split them into shorter ones."
            )
        if not fits.all():
            count = pluralize(int((~fits).sum()), "source")
            log.warning("Not trained on, for being over tokenizer.max_length: %s.", count)
        train = train.where(fits)
        source_lengths = source_lengths[fits]
        level = choose_level(config.tokenizer, train.target.labels)
        targets = from_token_lists(tokenize(level, text) for text in train.target.labels)
        lengths = targets.token_indices.lengths
        by_token = dict(list(targets.counts().items())[: config.tokenizer.num_words])
        id_counts = np.array([0, 1, len(train), *by_token.values()])
        return replace(
            self,
            level=level,
            tokens=[*RESERVED, *by_token],
            spare=max(int((lengths - 2 * source_lengths).max()), 0) + 5,
            pair_sizes=PairStatistics.from_lengths(source_lengths, lengths, id_counts),
        )

    def auto_epochs(self, config: Config, rows: int, tokens: TokenizedTexts) -> float:
        assert self.pair_sizes is not None
        return self.pair_sizes.epochs(config.training)

    def build_spec(
        self, config: Config, sizes: InputSizes, vector_size: int | None = None
    ) -> ModelSpec:
        assert self.pair_sizes is not None
        return encoder_decoder_spec(config, sizes, self.head, self.pair_sizes, vector_size)

    def training_module_type(self) -> Any:
        from rnn_cli.tasks.text_to_text.network import EncoderDecoderModule

        return EncoderDecoderModule

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens) if number > END}

    def _target_ids(self, targets: Sequence[str]) -> Ragged:
        """Encode target texts as ids, each closed by `END`."""
        tokens = from_token_lists([*tokenize(self.level, text), "\0end"] for text in targets)
        ids = [
            END if token == "\0end" else self._ids.get(token, COPY)
            for token in tokens.unique_tokens
        ]
        return Ragged(
            np.array(ids, np.int32)[tokens.token_indices.values], tokens.token_indices.lengths
        )

    def _as_output(self, token: str) -> str:
        """Spell a source token as the output would."""
        if self.level == "words":
            return token if token.startswith(" ") or not token.isalpha() else f" {token}"
        return token.strip() or token

    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> PairBatches:
        tokens = inputs.vocabulary.ids
        same_target = np.array([-1, *(self._ids.get(self._as_output(t), -1) for t in tokens)])
        kept = np.flatnonzero(_fits(inputs))
        targets = self._target_ids(rows.target.labels)
        return PairBatches(inputs.ids.take(kept), targets.take(kept), same_target)

    def with_weights(self, training_module: Any) -> Self:
        return replace(self, step=OnnxModel(training_module.step_graph()))

    def _decoder(self, network: Network) -> Decoder:
        assert self.step is not None
        return Decoder(network.graph, self.step, self.counts, self.weight, self.bonus)

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        """Return an epoch's loss and accuracy under teacher forcing, with no search."""
        if not _fits(inputs).any():
            return dict.fromkeys(("val_loss", "val_token_accuracy", "val_accuracy"))
        sample = np.flatnonzero(_fits(inputs))[:: len(rows) // MAX_VALIDATION_ROWS + 1]
        targets = self._target_ids([rows.target.labels[row] for row in sample])
        forced = self._decoder(network).teacher_force(inputs.ids.take(sample), targets)
        log_probabilities = np.concatenate([each.log_probabilities for each in forced])
        is_likeliest = [each.is_likeliest for each in forced]
        return {
            "val_loss": -float(log_probabilities.mean()),
            "val_token_accuracy": float(np.concatenate(is_likeliest).mean()),
            "val_accuracy": float(np.mean([tokens.all() for tokens in is_likeliest])),
        }

    def epoch_score(self, scores: dict[str, float | None]) -> float:
        """Return the token accuracy, since whole sentences are too seldom right to choose by."""
        return scores["val_token_accuracy"] or 0

    def after_fit(
        self, network: Network, train: EncodedExamples, validation: EncodedExamples
    ) -> Self:
        """Fit the joint n-gram model, and choose its weight and the length bonus on validation."""
        if not len(validation.rows):
            return self
        decoder = self._decoder(network)
        all_pairs = list(zip(train.rows.texts, train.rows.target.labels, strict=True))
        once = list({all_pairs[row]: row for row in np.flatnonzero(_fits(train.inputs))}.values())
        targets = self._target_ids([train.rows.target.labels[row] for row in once])
        forced = decoder.teacher_force(train.inputs.ids.take(np.array(once)), targets)
        pairs = Ragged(np.concatenate([each.pairs for each in forced]), targets.lengths)
        task = replace(self, counts=JointNgramModel.fit(pairs))

        distinct = list(dict.fromkeys(validation.rows.texts))
        sources = set(distinct[:: len(distinct) // MAX_VALIDATION_ROWS + 1])
        rows = validation.rows.where(np.array([text in sources for text in validation.rows.texts]))
        inputs = validation.featurizer.encode(rows.inputs)
        saved = OnnxNetwork(decoder.encoder, 0)

        def score(tried: EncoderDecoder) -> float:
            scores = text_scores(rows, tried.decode(tried.forward(saved, inputs)).outputs)
            return 100 * scores["accuracy"] + scores["chrf"]

        tried = [replace(task, weight=weight, bonus=2 * weight) for weight in WEIGHTS]
        task = max(tried, key=score)
        task = max((replace(task, bonus=bonus) for bonus in BONUSES), key=score)
        return task if task.weight else replace(task, counts=None)

    # Predicting

    def forward(self, network: Network, inputs: ModelInputs) -> Candidates:
        """Run the beam search, and return each source's candidates and confidence signals."""
        sources = _without_long_sources(inputs)
        decoder = self._decoder(network)
        searches = decoder.search(sources, BEAM, self.spare)
        wider = searches
        if self.alternatives > 1:  # a second search, so that asking for them changes no answer
            wider = decoder.search(
                sources, max(self.alternatives, BEAM), self.spare, exhaustive=True
            )
        tokens = inputs.tokens.tolist()
        texts = []
        odds = []
        for hypotheses, more, source in zip(searches, wider, tokens, strict=True):
            scores = {self._detokenize(each, source): each.score for each in reversed(more)}
            best = self._detokenize(hypotheses[0], source)
            others = sorted(scores.keys() - {best}, key=lambda text: (-scores[text], text))
            texts.append([best, *others] if source else [""])
            odds.append(np.exp([min(scores[text] - hypotheses[0].score, 0) for text in others]))
        bests = [hypotheses[0] for hypotheses in searches]
        margins = [each[0].score - each[1].score if each[1:] else np.inf for each in searches]
        log_probabilities = [best.log_probability for best in bests]
        return self.candidates(
            inputs, texts, odds, margins, log_probabilities, [best.ids for best in bests]
        )

    @property
    def relative_cost(self) -> float:
        return SEARCH_COST * max(self.alternatives, BEAM)

    def _tokens_of(self, hypothesis: Hypothesis, source: list[str]) -> list[str]:
        return [
            self._as_output(source[index]) if token_id == COPY and source else self.tokens[token_id]
            for token_id, index in zip(hypothesis.ids, hypothesis.attended, strict=True)
        ]

    def _detokenize(self, hypothesis: Hypothesis, source: list[str]) -> str:
        return detokenize(self.level, self._tokens_of(hypothesis, source))

    def gradient_target(self, raw: Candidates, prediction: Prediction) -> tuple[str, np.ndarray]:
        ids = np.array([[*raw.ids[0], END]])
        one_hot = ids[..., None] == np.arange(len(self.tokens))
        return "the summed scores of the output's tokens", one_hot.astype(float)

    def inspection_extras(self, network: Network, inputs: ModelInputs) -> dict[str, Any]:
        """Return the output's tokens and their attention weights."""
        decoder = self._decoder(network)
        ((best, *_),) = decoder.search(inputs.ids, BEAM, self.spare)
        ids = np.array([*best.ids, END])
        (forced,) = decoder.teacher_force(inputs.ids, Ragged(ids, np.array([len(ids)])))
        (source,) = inputs.tokens.tolist()
        tokens = self._tokens_of(best, source)
        return {"output_tokens": tokens, "attention": forced.attention[:-1].tolist()}


def _fits(inputs: ModelInputs) -> np.ndarray:
    """Return which sources are within `tokenizer.max_length`."""
    return inputs.full_tokens.token_indices.lengths == inputs.lengths


def _without_long_sources(inputs: ModelInputs) -> Ragged:
    """Return the sources' ids, with none for a source that is too long."""
    return inputs.ids.where(_fits(inputs)[inputs.ids.row_ids])
