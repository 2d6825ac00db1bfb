"""Text to text: the output is written token by token, with attention on the source."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.config.plan import Head, InputSizes, Plan
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError, RowError, shorten
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import Network, SavedNetwork
from rnn_cli.linear.base import Blend
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.system.storage import FileReader, Files, mapped_array
from rnn_cli.tasks.base import BaselineData, Encoded, HeldOut, Judged, Prediction
from rnn_cli.tasks.capabilities import (
    Claims,
    ConfidenceChange,
    HasConfidence,
)
from rnn_cli.tasks.scores import Metrics, calibration, paired_test, sigmoid
from rnn_cli.tasks.text_to_text.batches import COPY, END, PairBatches
from rnn_cli.tasks.text_to_text.display import TextDisplay
from rnn_cli.tasks.text_to_text.pair_counts import PairCounts
from rnn_cli.tasks.text_to_text.plan import PairSizes, plan_encoder_decoder
from rnn_cli.tasks.text_to_text.scores import are_right, first_rows, text_scores
from rnn_cli.tasks.text_to_text.search import Decoder, Found
from rnn_cli.tasks.text_to_text.target import targets_by_source
from rnn_cli.tasks.text_to_text.tokens import SourceFeaturizer, join, level_for, split
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens, collect
from rnn_cli.text.vocabulary import OOV_ID, Vocabulary

DECODER_FILE = "decoder.onnx"
COUNT_FILES = ("pair-keys.npy", "pair-values.npy")
RESERVED = ("<padding>", "<copy>", "<end>")
BEAM = 4
MOST_ALTERNATIVES = 50
LONGEST_TARGET = 3  # times `tokenizer.max_length`
MOST_VALIDATED = 1_500  # rows, after each epoch and for each setting of the search
WEIGHTS = (0.0, 0.15, 0.3, 0.6, 1.0, 2.0)
BONUSES = (0.0, 0.5, 1.0, 2.0)
EXAMPLES_SHOWN = 3
# The confidence's log-odds for each of the `_signs`, before any are fitted.
PLAIN_CONFIDENCE = (0.0, 0.5, 0.0, -2.0, 0.0)


class Outputs(NamedTuple):
    """Of each source, the best first."""

    texts: list[list[str]]
    shares: list[np.ndarray]  # of the probability of all that were found
    signs: np.ndarray  # (sources, signs)
    ids: list[list[int]]  # of the best


class Answers(NamedTuple):
    outputs: list[str]
    confidence: np.ndarray
    found: Outputs


@dataclass(frozen=True, eq=False)
class TextToText(HasConfidence[Answers]):
    level: str = "characters"  # of the output
    tokens: Sequence[str] = RESERVED
    spare: int = 0  # tokens that an output may have beyond twice its source's
    weight: float = 0.0  # these two as in `Decoder`
    bonus: float = 0.0
    confidence: Sequence[float] = PLAIN_CONFIDENCE
    step: OnnxModel | None = None
    counts: PairCounts | None = None
    alternatives: int = 0
    pair_sizes: PairSizes | None = None  # while it trains

    name = "text_to_text"
    options = ("top",)
    featurizer_type = SourceFeaturizer

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(**{key: document[key] for key in cls().save() if key != "names"})

    def save(self) -> dict[str, Any]:
        keys = ("level", "tokens", "spare", "weight", "bonus", "confidence")
        return {"names": []} | {key: getattr(self, key) for key in keys}

    def files(self) -> Files:
        assert self.step is not None
        counts = zip(COUNT_FILES, self.counts or (), strict=False)
        return {DECODER_FILE: self.step.graph, **dict(counts)}

    def with_files(self, read: FileReader) -> Self:
        step = read(DECODER_FILE, lambda path: OnnxModel(path.read_bytes()))
        if not self.weight:
            return replace(self, step=step)
        counts = PairCounts(*(read(name, mapped_array) for name in COUNT_FILES))
        return replace(self, step=step, counts=counts)

    @property
    def display(self) -> TextDisplay:
        return TextDisplay(self.alternatives > 1)

    # Training

    @property
    def head(self) -> Head:
        return Head(len(self.tokens), for_each_token=True, dropout_shape=(None, 1, None))

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, train: Examples, counts: dict[str, int]
    ) -> Self:
        level = level_for(config.tokenizer, train.target.labels)
        targets = collect(split(level, text) for text in train.target.labels)
        lengths = targets.entries.lengths
        limit = LONGEST_TARGET * (config.tokenizer.max_length or math.inf)
        if lengths.max() > limit:
            problem = f"the target has over {limit:,} tokens. Raise tokenizer.max_length."
            raise train.blaming(RowError(int(lengths.argmax()), problem))
        by_token = dict(list(targets.counts().items())[: config.tokenizer.num_words])
        source_level = level_for(config.tokenizer, train.texts)
        source_lengths = np.array([len(split(source_level, text)) for text in train.texts])
        id_counts = np.array([0, 1, len(train), *by_token.values()])
        return replace(
            self,
            level=level,
            tokens=[*RESERVED, *by_token],
            spare=max(int((lengths - 2 * source_lengths).max()), 0) + 5,
            pair_sizes=PairSizes.of(source_lengths, lengths, id_counts),
        )

    def automatic_epochs(self, config: Config, rows: int, tokens: Tokens) -> float:
        assert self.pair_sizes is not None
        return self.pair_sizes.epochs(config.training)

    def plan(self, config: Config, sizes: InputSizes, vector_size: int | None = None) -> Plan:
        assert self.pair_sizes is not None
        return plan_encoder_decoder(config, sizes, self.head, self.pair_sizes, vector_size)

    def learner_type(self) -> Any:
        from rnn_cli.tasks.text_to_text.network import EncoderDecoderLearner

        return EncoderDecoderLearner

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens) if number > END}

    def _target_ids(self, targets: Sequence[str]) -> Ragged:
        """Each is closed by `END`."""
        tokens = collect([*split(self.level, text), "\0end"] for text in targets)
        ids = [END if token == "\0end" else self._ids.get(token, COPY) for token in tokens.lexicon]
        return Ragged(np.array(ids, np.int32)[tokens.entries.values], tokens.entries.lengths)

    def _as_output(self, token: str) -> str:
        """A source token, as the output would spell it."""
        if self.level == "words":
            return token if token.startswith(" ") or not token.isalnum() else f" {token}"
        return token.strip() or token

    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> PairBatches:
        tokens = inputs.vocabulary.ids
        same_target = np.array([-1, *(self._ids.get(self._as_output(t), -1) for t in tokens)])
        return PairBatches(inputs.ids, self._target_ids(rows.target.labels), same_target)

    def with_weights(self, learner: Any) -> Self:
        return replace(self, step=OnnxModel(learner.step_graph()))

    def _decoder(self, network: Network) -> Decoder:
        assert self.step is not None
        return Decoder(network.graph, self.step, self.counts, self.weight, self.bonus)

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        """With no search: each token is predicted after the right ones."""
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_token_accuracy", "val_accuracy"))
        sample = np.arange(0, len(rows), len(rows) // MOST_VALIDATED + 1)
        targets = self._target_ids([rows.target.labels[row] for row in sample])
        followed = self._decoder(network).follow(inputs.ids.take(sample), targets)
        log_probabilities = np.concatenate([each.log_probabilities for each in followed])
        is_likeliest = [each.is_likeliest for each in followed]
        return {
            "val_loss": -float(log_probabilities.mean()),
            "val_token_accuracy": float(np.concatenate(is_likeliest).mean()),
            "val_accuracy": float(np.mean([tokens.all() for tokens in is_likeliest])),
        }

    def epoch_merit(self, scores: dict[str, float | None]) -> float:
        """Whole sentences are too seldom right to choose by."""
        return scores["val_token_accuracy"] or 0

    def examples(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        rows = rows.take(range(0, len(rows), len(rows) // EXAMPLES_SHOWN + 1))
        outputs = self.decode(self.run(network, featurizer.encode(rows.inputs))).outputs
        return [
            f"{shorten(source, 40)} → {shorten(output, 40)}"
            + ("" if output == target else f"  (not {shorten(target, 40)})")
            for source, output, target in zip(rows.texts, outputs, rows.target.labels, strict=True)
        ]

    def after_fit(self, network: Network, learnt: Encoded, validation: Encoded) -> Self:
        """Counts the aligned pairs, and lets held-out rows say how much the search heeds them."""
        if not len(validation.rows):
            return self
        decoder = self._decoder(network)
        all_pairs = zip(learnt.rows.texts, learnt.rows.target.labels, strict=True)
        once = list({pair: row for row, pair in enumerate(all_pairs)}.values())
        targets = self._target_ids([learnt.rows.target.labels[row] for row in once])
        followed = decoder.follow(learnt.inputs.ids.take(np.array(once)), targets)
        pairs = Ragged(np.concatenate([each.pairs for each in followed]), targets.lengths)
        task = replace(self, counts=PairCounts.counted(pairs))

        distinct = list(dict.fromkeys(validation.rows.texts))
        sources = set(distinct[:: len(distinct) // MOST_VALIDATED + 1])
        rows = validation.rows.where(np.array([text in sources for text in validation.rows.texts]))
        inputs = validation.featurizer.encode(rows.inputs)
        saved = SavedNetwork(decoder.encoder, 0)

        def merit(tried: TextToText) -> float:
            scores = text_scores(rows, tried.decode(tried.run(saved, inputs)).outputs, self.level)
            return 100 * scores["accuracy"] + scores["chrf"]

        tried = [replace(task, weight=weight, bonus=2 * weight) for weight in WEIGHTS]
        task = max(tried, key=merit)
        task = max((replace(task, bonus=bonus) for bonus in BONUSES), key=merit)
        return task if task.weight else replace(task, counts=None)

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        from scipy.optimize import minimize

        firsts = first_rows(held_out.rows)
        is_right = are_right(held_out.rows, self.decode(held_out.raw).outputs)[firsts]
        signs = held_out.raw.signs[firsts]

        def surprise(weights: np.ndarray) -> float:
            log_odds = signs @ weights
            prior = np.square(weights - PLAIN_CONFIDENCE).sum() / 8
            return np.logaddexp(0, np.where(is_right, -log_odds, log_odds)).sum() + prior

        return replace(self, confidence=minimize(surprise, PLAIN_CONFIDENCE).x.tolist()), expected

    def findings(
        self, network: Network, featurizer: Featurizer, learnt: Examples, scored: Examples
    ) -> dict[str, Any]:
        return {"baseline": self._looked_up(learnt, scored)} if len(scored) else {}

    # Predicting

    def with_option(self, name: str, value: Any) -> Self:
        if not 1 <= value <= MOST_ALTERNATIVES:
            raise RnnError(f"--top is {value}; expected 1 to {MOST_ALTERNATIVES}.")
        return replace(self, alternatives=value)

    def check_inputs(self, featurizer: Featurizer, inputs: Inputs) -> None:
        limit = featurizer.max_length
        for row, text in enumerate(inputs.texts):
            if len(text) > limit and (length := len(featurizer.split(text))) > limit:
                raise RowError(
                    row,
                    f"the source has {length:,} tokens, and the limit is {limit:,} "
                    "(tokenizer.max_length). Split it into shorter ones.",
                )

    def run(self, network: Network, inputs: ModelInputs) -> Outputs:
        sources = inputs.ids
        decoder = self._decoder(network)
        searches = decoder.search(sources, BEAM, self.spare)
        wider = searches
        if self.alternatives > 1:  # a second search, so that asking for them changes no answer
            wider = decoder.search(sources, max(self.alternatives, BEAM), self.spare, in_full=True)
        tokens = inputs.tokens.tolist()
        texts = []
        shares = []
        for found, more, own in zip(searches, wider, tokens, strict=True):
            scores = {self._written(each, own): each.score for each in reversed(more)}
            best = self._written(found[0], own)
            others = sorted(scores.keys() - {best}, key=lambda text: (-scores[text], text))
            texts.append([best, *others] if own else [""])
            odds = np.exp([min(scores[text] - found[0].score, 0) for text in others])
            shares.append(odds / max(odds.sum(), 1e-300))
        unknown = sources.count(sources.values == OOV_ID) / np.maximum(sources.lengths, 1)
        signs = np.array(list(map(_signs, searches, unknown))).reshape(-1, len(PLAIN_CONFIDENCE))
        return Outputs(texts, shares, signs, [found[0].ids for found in searches])

    def _tokens_of(self, found: Found, source: list[str]) -> list[str]:
        return [
            self._as_output(source[place]) if number == COPY and source else self.tokens[number]
            for number, place in zip(found.ids, found.attended, strict=True)
        ]

    def _written(self, found: Found, source: list[str]) -> str:
        return join(self.level, self._tokens_of(found, source))

    def decode(self, raw: Outputs) -> Answers:
        outputs = [texts[0] for texts in raw.texts]
        confidence = sigmoid(raw.signs @ np.array(self.confidence))
        confidence[[not output for output in outputs]] = 0
        return Answers(outputs, confidence, raw)

    def as_json(
        self, texts: Sequence[str], answers: Answers, threshold: float | None
    ) -> Iterator[Prediction]:
        for row, confidence in enumerate(answers.confidence.tolist()):
            prediction = {
                "text": texts[row],
                "output": answers.outputs[row],
                "confidence": confidence,
            }
            if self.alternatives:
                # The others share what the best one leaves, and none is given more than it.
                others = np.minimum((1 - confidence) * answers.found.shares[row], confidence)
                pairs = zip(answers.found.texts[row], [confidence, *others.tolist()], strict=False)
                listed = [{"output": output, "probability": share} for output, share in pairs]
                prediction["alternatives"] = listed[: self.alternatives]
            if threshold is not None:
                prediction["unsure"] = confidence < threshold
            yield prediction

    def with_confidence(self, answers: Answers, change: ConfidenceChange) -> Answers:
        rows = np.arange(len(answers.outputs))
        return answers._replace(confidence=change(rows, answers.confidence))

    def answer_weights(self, raw: Outputs, prediction: Prediction) -> tuple[str, np.ndarray]:
        ids = np.array([[*raw.ids[0], END]])
        one_hot = ids[..., None] == np.arange(len(self.tokens))
        return "the summed scores of the output's tokens", one_hot.astype(float)

    def inspected(self, network: Network, inputs: ModelInputs) -> dict[str, Any]:
        decoder = self._decoder(network)
        ((best, *_),) = decoder.search(inputs.ids, BEAM, self.spare)
        ids = np.array([*best.ids, END])
        (followed,) = decoder.follow(inputs.ids, Ragged(ids, np.array([len(ids)])))
        (source,) = inputs.tokens.tolist()
        tokens = self._tokens_of(best, source)
        return {"output_tokens": tokens, "attention": followed.attention[:-1].tolist()}

    # Judging

    def row_results(self, rows: Examples, answers: Answers) -> np.ndarray:
        """(rows, [whether it is right, whether it is the first of its source])"""
        is_first = np.isin(np.arange(len(rows)), first_rows(rows))
        return np.column_stack([are_right(rows, answers.outputs), is_first])

    def claims(self, rows: Examples, answers: Answers) -> Claims:
        is_right, is_first = self.row_results(rows, answers).T
        return Claims.of(answers.confidence[is_first], is_right[is_first], rows.families[is_first])

    def score(self, rows: Examples, answers: Answers) -> Metrics:
        confidence, is_right, _ = self.claims(rows, answers)
        return text_scores(rows, answers.outputs, self.level) | calibration(confidence, is_right)

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        is_first = first.row_results[:, 1]
        before, after = (each.row_results[is_first, 0] for each in (first, second))
        return {
            "accuracy": second.metrics["accuracy"],
            **paired_test(before, after, families[is_first]),
        }

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        return {"baseline": self._looked_up(data.learnt_rows, data.test)}

    def _looked_up(self, learnt: Examples, scored: Examples) -> Metrics:
        known = targets_by_source(learnt)
        outputs = [Counter(known.get(text, [text])).most_common(1)[0][0] for text in scored.texts]
        metrics = text_scores(scored, outputs, self.level)
        shown = {score.key: metrics[score.key] for score in self.display.scores}
        return {"model": "Look up, else copy", "train": len(learnt), **shown}


def _signs(found: list[Found], unknown_share: float) -> list[float]:
    """What the confidence rests on. The first is the intercept."""
    best = found[0]
    lead = min(best.score - found[1].score, 10) if found[1:] else 10
    return [1, lead, best.log_probability, unknown_share, math.log(len(best.ids) + 1)]
