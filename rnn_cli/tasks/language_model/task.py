"""A language model gives each token of a text its probability, from the tokens before it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, LayerSpec
from rnn_cli.config.schema import Config
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import shorten
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.tasks.base import BaselineData, Prediction, Task
from rnn_cli.tasks.language_model import kneser_ney
from rnn_cli.tasks.language_model.formatter import LMFormatter
from rnn_cli.tasks.language_model.generation import Sampling, generate_text
from rnn_cli.tasks.language_model.repeats import copied_fraction
from rnn_cli.tasks.language_model.streams import Streams, max_streams, stream_shape
from rnn_cli.tasks.language_model.tokenizer import LMFeaturizer
from rnn_cli.tasks.scores import Metrics, bootstrap_interval
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts
from rnn_cli.text.vocabulary import Vocabulary

# The model only says that some unknown token comes. Naming it costs as much again as a choice among
# a million, or a smaller vocabulary would give a better score.
UNKNOWN_COST = math.log(1_000_000)
DEFAULT_WINDOW = 64
MAX_STEPS = 3_000  # a few minutes
MAX_PASSES = 10  # more only memorise a text
MIN_STEPS = 600
SAMPLE_TEMPERATURES = (0.5, 0.8, 1.0)
SAMPLE_CHARACTERS = 400
SAMPLE_LINE = 96


class TokenLogProbs(NamedTuple):
    log_probabilities: np.ndarray  # (positions,), text after text
    is_unknown: np.ndarray  # (positions,)
    lengths: np.ndarray  # (texts,)

    @classmethod
    def from_inputs(cls, log_probabilities: np.ndarray, inputs: ModelInputs) -> Self:
        vocabulary = inputs.vocabulary.ids  # where a written "<unk>" is too
        is_unknown = np.array(
            [token not in vocabulary for token in inputs.full_tokens.unique_tokens]
        )
        token_indices = inputs.full_tokens.token_indices
        return cls(log_probabilities, is_unknown[token_indices.values], token_indices.lengths)

    @property
    def nats(self) -> np.ndarray:
        return UNKNOWN_COST * self.is_unknown - self.log_probabilities.astype(np.float64)


class Losses(NamedTuple):
    """The summed loss, and the numbers of tokens and of unknown tokens, of each text."""

    nats: np.ndarray
    tokens: np.ndarray
    unknown: np.ndarray


@dataclass(frozen=True, kw_only=True)
class NextTokenSpec(HeadSpec):
    counts: np.ndarray  # of each id in the training text
    shares_table: bool  # with the embedding

    def layer_spec(self, width: int) -> LayerSpec:
        options = {"counts": self.counts, "shares_table": self.shares_table, "name": "head"}
        parameters = self.units * (1 if self.shares_table else width + 1)
        return LayerSpec("NextTokenHead", self.units, options, parameters)


@dataclass(frozen=True, eq=False)
class LanguageModel(Task[TokenLogProbs, Losses]):
    ids: int = 0
    loss_by_frequency: float = 0.0  # on the training text, of a guess that ignores what came before
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0))  # known only in training
    shares_table: bool = False

    name = "language_model"
    options = ("explain",)
    featurizer_type = LMFeaturizer

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        return cls(document["ids"], document["loss_by_frequency"])

    def save(self) -> dict[str, Any]:
        return {"names": [], "ids": self.ids, "loss_by_frequency": self.loss_by_frequency}

    @property
    def formatter(self) -> LMFormatter:
        return LMFormatter(self.loss_by_frequency, UNKNOWN_COST)

    def with_vocabulary(
        self, config: Config, vocabulary: Vocabulary, train: Examples, counts: dict[str, int]
    ) -> Self:
        """Record the token counts and the unigram loss, and whether to tie the output weights."""
        by_id = np.bincount(
            vocabulary.lookup(["", *counts]), [0, *counts.values()], vocabulary.size
        )
        frequencies = by_id[by_id > 0] / by_id.sum()
        embedding = config.embedding
        is_trainable = embedding.trainable and embedding.kind in ("learned", "cooccurrence")
        return replace(
            self,
            ids=vocabulary.size,
            loss_by_frequency=float(-(frequencies * np.log(frequencies)).sum()),
            counts=by_id,
            shares_table=is_trainable and embedding.size == config.model.units[-1],
        )

    @property
    def head(self) -> HeadSpec:
        return NextTokenSpec(
            self.ids,
            per_token=True,
            dropout_shape=(None, 1, None),  # one mask for a whole window serves, and is quick
            counts=self.counts,
            shares_table=self.shares_table,
        )

    def training_module_type(self) -> Any:
        from rnn_cli.tasks.language_model.network import LanguageModelModule

        return LanguageModelModule

    def train_set(
        self, config: Config, rows: Examples, inputs: ModelInputs, weights: np.ndarray
    ) -> Streams:
        return Streams(inputs, config.tokenizer.max_length or DEFAULT_WINDOW)

    def auto_epochs(self, config: Config, rows: int, tokens: TokenizedTexts) -> float:
        window = config.tokenizer.max_length or DEFAULT_WINDOW
        _, steps = stream_shape(
            len(tokens.token_indices.values), window, max_streams(config.training)
        )
        return min(max(MAX_PASSES * steps, MIN_STEPS), MAX_STEPS) / steps

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        if not len(rows):
            return dict.fromkeys(("val_loss", "val_perplexity"))
        loss = float(
            self.forward(network, inputs).nats.sum()
            / max(len(inputs.full_tokens.token_indices.values), 1)
        )
        return {"val_loss": loss, "val_perplexity": _perplexity(loss)}

    def sample_outputs(self, network: Network, featurizer: Featurizer, rows: Examples) -> list[str]:
        text = "".join(generate_text(network.graph, featurizer, "", Sampling(SAMPLE_LINE, seed=0)))
        return [shorten(text.replace("\n", " ⏎ "), SAMPLE_LINE)]

    def extra_metrics(
        self, network: Network, featurizer: Featurizer, train_rows: Examples, scored: Examples
    ) -> dict[str, Any]:
        """Generate samples at several temperatures, and score the Kneser-Ney baseline."""
        whole_text = "".join(train_rows.texts)
        samples = []
        for seed, temperature in enumerate(SAMPLE_TEMPERATURES):
            sampling = Sampling(SAMPLE_CHARACTERS, temperature=temperature, seed=seed)
            text = "".join(generate_text(network.graph, featurizer, "", sampling))[
                :SAMPLE_CHARACTERS
            ]
            copied = copied_fraction(text, whole_text)
            samples.append({"temperature": temperature, "text": text, "copied": copied})
        if not len(scored):
            return {"samples": samples}
        baseline = self._kneser_ney(featurizer, train_rows, scored, kneser_ney.DEFAULT_ORDER)
        return {"samples": samples, "baseline": baseline}

    def forward(self, network: Network, inputs: ModelInputs) -> TokenLogProbs:
        return TokenLogProbs.from_inputs(
            network.forward(inputs, "log_probabilities", 1)[:, 0], inputs
        )

    def decode(self, raw: TokenLogProbs) -> Losses:
        nats = Ragged(raw.nats, raw.lengths).sums()
        return Losses(nats, raw.lengths, Ragged(raw.is_unknown.astype(int), raw.lengths).sums())

    def decision_graph(self, takes_similarity: bool) -> bytes:
        """Return an ONNX graph from a text's log-probabilities to its loss and perplexity."""
        from rnn_cli.system.onnx_builder import Graph, value_info
        from rnn_cli.system.tracing import Traced

        graph = Graph()
        traced: list[Any] = [Traced(graph, n) for n in ("logits", "words", "known_words")]
        logits, tokens, known_tokens = traced
        loss: Any = (UNKNOWN_COST * (tokens - known_tokens) - logits.sum(axis=0)) / np.maximum(
            tokens, 1
        )
        graph("Exp", graph("Identity", loss.name, name="loss"), name="perplexity")
        counts = [value_info(name, "batch") for name in ("words", "known_words")]
        outputs = [value_info(name, 1) for name in ("loss", "perplexity")]
        return graph.serialize([value_info("logits", "time", 1), *counts], outputs)

    def to_predictions(
        self, texts: Sequence[str], decoded: Losses, threshold: float | None
    ) -> Iterator[Prediction]:
        for text, nats, tokens, unknown in zip(texts, *(p.tolist() for p in decoded), strict=True):
            loss = nats / tokens if tokens else None
            perplexity = None if loss is None else _perplexity(loss)
            yield {"text": text, "loss": loss, "perplexity": perplexity, "unknown_tokens": unknown}

    def explanation(self, network: Network, featurizer: Featurizer, text: str) -> dict[str, Any]:
        """Return each token's own loss as its weight."""
        inputs = featurizer.encode(Inputs.from_texts([text]))
        tokenizer: Any = featurizer.tokenizer
        pairs = zip(
            tokenizer.tokenize_with_offsets(text),
            self.forward(network, inputs).nats.tolist(),
            strict=True,
        )
        explanation = [
            {"token": text[start:end], "weight": round(nats, 5), "start": start, "end": end}
            for (_, start, end), nats in pairs
        ]
        return {"explanation": explanation, "read": (0, len(text)), "ignored": []}

    def gradient_target(self, raw: TokenLogProbs, prediction: Prediction) -> tuple[str, np.ndarray]:
        weights = np.zeros((len(raw.log_probabilities), 1))
        weights[-1] = 1
        return "the score of the likeliest next token", weights

    def inspection_extras(self, network: Network, inputs: ModelInputs) -> dict[str, Any]:
        """Name the likeliest next token, whose score the gradient is of."""
        logits = network.graph("logits", tokens=inputs.batch(np.arange(1)))[0, -1]
        names = {number: token for token, number in inputs.vocabulary.ids.items()}
        token = names.get(int(logits.argmax()), "")
        return {"gradient_of": f"the score of the likeliest next token, {token!r}"}

    def score(self, rows: Examples, decoded: Losses) -> Metrics:
        """Compute the loss, the perplexity with its interval, and the bits per character."""
        tokens = int(decoded.tokens.sum())
        loss = float(decoded.nats.sum() / max(tokens, 1))
        by_row = np.column_stack([decoded.nats, decoded.tokens])
        interval = bootstrap_interval(self.statistic, by_row, rows.split_groups)
        return {
            "examples": tokens,
            "loss": loss,
            "perplexity": _perplexity(loss),
            "perplexity_interval": list(map(_perplexity, interval)),
            "bits_per_character": self.statistic(self.row_results(rows, decoded)),
            "unknown_tokens": int(decoded.unknown.sum()),
        }

    def row_results(self, rows: Examples, decoded: Losses) -> np.ndarray:
        """Return (rows, [bits, characters]), which compare whatever a model's tokens are."""
        return np.column_stack([decoded.nats / math.log(2), list(map(len, rows.texts))])

    def statistic(self, row_results: np.ndarray) -> float:
        """Divide the rows' total cost by their total length."""
        cost, length = row_results.sum(axis=0)
        return float(cost / max(length, 1))

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        parts = (data.splits.train, data.splits.validation)
        train, validation = (_encoded(data.featurizer, rows).ids.values for rows in parts)
        order = kneser_ney.best_order(train, validation, self.ids)
        return {"baseline": self._kneser_ney(data.featurizer, data.train_rows, data.test, order)}

    def _kneser_ney(
        self, featurizer: Featurizer, train_rows: Examples, scored: Examples, order: int
    ) -> Metrics:
        """Fit a Kneser-Ney model of that order, and return its metrics on `scored`."""
        test = _encoded(featurizer, scored)
        train = _encoded(featurizer, train_rows).ids.values
        logarithms = kneser_ney.log_probabilities(train, test.ids.values, self.ids, order)[-1]
        metrics = self.score(scored, self.decode(TokenLogProbs.from_inputs(logarithms, test)))
        return {
            "model": f"Kneser-Ney {order}-grams",
            "train": train_rows.target.size(train_rows.texts),
            **{score.key: metrics[score.key] for score in self.formatter.metric_specs},
        }


def _encoded(featurizer: Featurizer, rows: Examples) -> ModelInputs:
    return featurizer.to_ids(featurizer.tokenize(rows.inputs))


def _perplexity(loss: float) -> float:
    return math.exp(min(loss, 700))
