"""A language model gives each token of a text its probability, from the tokens before it.

Its logits here are (positions, 1): the logarithm of that probability, text after text.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np

from rnn_cli.config.plan import Head, Planned
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.data.targets import ColumnSchema
from rnn_cli.features.familiarity import measure_familiarity
from rnn_cli.features.featurizer import Featurizer, ModelInputs
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks.base import Blend, HeldOut, Judged, Prediction, RawOutput
from rnn_cli.tasks.capabilities import BaselineData, Generates, HasBaselines
from rnn_cli.tasks.language_model.copying import copied_share
from rnn_cli.tasks.language_model.display import LanguageDisplay
from rnn_cli.tasks.scores import Metrics, bootstrap_interval, paired_bootstrap
from rnn_cli.text.generation import Sampling, continuation
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.running import RunningSplitter
from rnn_cli.text.vocabulary import Vocabulary

# The model only says that some unknown token comes. Naming it costs as much again as a choice among
# a million, or a smaller vocabulary would give a better score.
UNKNOWN_COST = math.log(1_000_000)
MOST_STEPS = 3_000  # a few minutes
MOST_PASSES = 10  # more only memorise a text
FEWEST_STEPS = 600
SAMPLE_TEMPERATURES = (0.5, 0.8, 1.0)
SAMPLE_CHARACTERS = 400


class Losses(NamedTuple):
    """Each is (texts,)."""

    nats: np.ndarray
    tokens: np.ndarray
    unknown: np.ndarray


@dataclass(frozen=True, kw_only=True)
class NextToken(Head):
    counts: np.ndarray  # of each id in the training text
    shares_table: bool  # with the embedding

    def planned(self, width: int) -> Planned:
        options = {"counts": self.counts, "shares_table": self.shares_table, "name": "head"}
        parameters = self.units * (1 if self.shares_table else width + 1)
        return Planned("NextTokenHead", self.units, options, parameters)


@dataclass(frozen=True, eq=False)
class LanguageModel(Generates[Losses], HasBaselines[Losses]):
    ids: int = 0
    loss_by_frequency: float = 0.0  # on the training text, of a guess that ignores what came before
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))  # known only in training
    shares_table: bool = False

    name = "language_model"
    epoch_score = "val_perplexity"

    @classmethod
    def from_rows(cls, rows: Examples) -> Self:
        return cls()

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(document["ids"], document["loss_by_frequency"])

    def save(self) -> dict[str, Any]:
        return {"names": [], "ids": self.ids, "loss_by_frequency": self.loss_by_frequency}

    @property
    def display(self) -> LanguageDisplay:
        return LanguageDisplay(self.loss_by_frequency, UNKNOWN_COST)

    def schema(self, columns: Sequence[Any]) -> ColumnSchema:
        return ColumnSchema(columns, task="language_model")

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, counts: dict[str, int]
    ) -> Self:
        by_id = np.bincount(
            vocabulary.look_up(["", *counts]), [0, *counts.values()], vocabulary.size
        )
        shares = by_id[by_id > 0] / by_id.sum()
        embedding = config.embedding
        is_learnt = embedding.trainable and embedding.kind in ("learned", "cooccurrence")
        return replace(
            self,
            ids=vocabulary.size,
            loss_by_frequency=float(-(shares * np.log(shares)).sum()),
            counts=by_id,
            shares_table=is_learnt and embedding.size == config.model.units[-1],
        )

    @property
    def head(self) -> Head:
        return NextToken(
            self.ids,
            for_each_token=True,
            carries_state=True,
            decoded_output="log_probabilities",
            counts=self.counts,
            shares_table=self.shares_table,
        )

    @property
    def outputs(self) -> int:
        return 1

    def steps_to_learn(self, steps_in_an_epoch: int) -> int:
        return min(max(MOST_PASSES * steps_in_an_epoch, FEWEST_STEPS), MOST_STEPS)

    def targets(self, rows: Examples, inputs: ModelInputs) -> Ragged:
        """The text itself, as entries of its lexicon."""
        return inputs.tokens.entries

    def epoch_scores(self, rows: Examples, raw: RawOutput) -> dict[str, float | None]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_perplexity"))
        losses = self.decode(raw)
        loss = float(losses.nats.sum() / max(losses.tokens.sum(), 1))
        return {"val_loss": loss, "val_perplexity": _perplexity(loss)}

    def epoch_merit(self, scores: dict[str, float | None]) -> float:
        return -super().epoch_merit(scores)

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        """It was trained on nothing but the truth of its probabilities."""
        return self, expected

    def decode(self, raw: RawOutput) -> Losses:
        tokens = raw.familiarity.words
        unknown = tokens - raw.familiarity.known_words
        logarithms = Ragged(raw.logits[:, 0].astype(np.float64), tokens).sums()
        return Losses(UNKNOWN_COST * unknown - logarithms, tokens, unknown)

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        """Of one text."""
        tokens: Any = raw.familiarity.words
        nats = UNKNOWN_COST * (tokens - raw.familiarity.known_words) - raw.logits.sum(axis=0)
        loss = nats / np.maximum(tokens, 1)
        return {"loss": loss, "perplexity": np.exp(loss)}

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        return ("time", 1) if output == "logits" else (1,)

    def as_json(
        self, texts: Sequence[str], answers: Losses, threshold: float | None
    ) -> Iterator[Prediction]:
        for text, nats, tokens, unknown in zip(texts, *(p.tolist() for p in answers), strict=True):
            loss = nats / tokens if tokens else None
            perplexity = None if loss is None else _perplexity(loss)
            yield {"text": text, "loss": loss, "perplexity": perplexity, "unknown_tokens": unknown}

    def answer_weights(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        weights = np.zeros(raw.logits.shape)
        weights[-1] = 1
        return "the score of the likeliest next token", weights

    def score(self, rows: Examples, answers: Losses) -> Metrics:
        tokens = int(answers.tokens.sum())
        loss = float(answers.nats.sum() / max(tokens, 1))
        by_row = np.column_stack([answers.nats, answers.tokens])
        return {
            "examples": tokens,
            "loss": loss,
            "perplexity": _perplexity(loss),
            "perplexity_interval": list(
                map(_perplexity, bootstrap_interval(_rate, by_row, rows.families))
            ),
            "bits_per_character": _rate(self.row_results(rows, answers)),
            "unknown_tokens": int(answers.unknown.sum()),
        }

    def row_results(self, rows: Examples, answers: Losses) -> np.ndarray:
        """(rows, [bits, characters]), which compare whatever a model's tokens are."""
        return np.column_stack([answers.nats / math.log(2), list(map(len, rows.texts))])

    def difference(self, first: Judged, second: Judged) -> dict[str, Any]:
        found = paired_bootstrap(_rate, first.row_results, second.row_results)
        return {"bits_per_character": second.metrics["bits_per_character"], **found}

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        from rnn_cli.tasks.language_model.kneser_ney import best_order, log_probabilities

        def encoded(rows: Examples) -> ModelInputs:
            return data.featurizer.ids_only(data.featurizer.tokens_of(rows.inputs))

        test = encoded(data.test)
        validation = encoded(data.corpus.validation).ids.values
        order = best_order(encoded(data.corpus.train).ids.values, validation, self.ids)
        learnt = encoded(data.learnt_rows).ids.values
        logarithms = log_probabilities(learnt, test.ids.values, self.ids, order)[-1]
        raw = RawOutput(logarithms[:, None], measure_familiarity(data.featurizer, test))
        metrics = self.score(data.test, self.decode(raw))
        shown = {score.key: metrics[score.key] for score in self.display.scores}
        return {
            "baseline": {
                "model": f"Kneser-Ney {order}-grams",
                "train": len(data.learnt_rows),
                **shown,
            }
        }

    def continuation(
        self, model: OnnxModel, featurizer: Featurizer, prompt: str, asked: Sampling
    ) -> Iterator[str]:
        split = cast(RunningSplitter, featurizer.split)
        return continuation(model.outputs, split, featurizer.vocabulary, prompt, asked)

    def samples(
        self, model: OnnxModel, featurizer: Featurizer, learnt: Examples
    ) -> list[dict[str, Any]]:
        whole_text = "".join(learnt.texts)
        samples = []
        for seed, temperature in enumerate(SAMPLE_TEMPERATURES):
            asked = Sampling(SAMPLE_CHARACTERS, temperature=temperature, seed=seed)
            text = "".join(self.continuation(model, featurizer, "", asked))[:SAMPLE_CHARACTERS]
            copied = copied_share(text, whole_text)
            samples.append({"temperature": temperature, "text": text, "copied": copied})
        return samples

    def surprises(self, featurizer: Featurizer, text: str, raw: RawOutput) -> dict[str, Any]:
        located = cast(RunningSplitter, featurizer.split).located(text)
        explanation = []
        for (token, start, end), logarithm in zip(located, raw.logits[:, 0].tolist(), strict=True):
            nats = -logarithm if token in featurizer.vocabulary.ids else UNKNOWN_COST - logarithm
            explanation.append(
                {"token": text[start:end], "weight": round(nats, 5), "start": start, "end": end}
            )
        return {"explanation": explanation, "read": (0, len(text)), "ignored": []}


def _rate(rows: np.ndarray) -> float:
    """From each row's cost and its length."""
    cost, length = rows.sum(axis=0)
    return float(cost / max(length, 1))


def _perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))
