"""Presents a language model's results."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import pluralize
from rnn_cli.tasks.formatter import (
    MetricSpec,
    OutputColumn,
    OutputTable,
    PredictionField,
    ResultFormatter,
    error_metric,
)
from rnn_cli.tasks.scores import Metrics

PERPLEXITY = error_metric("perplexity", "perplexity", digits=2)
BITS = error_metric("bits_per_character", "bits per character")


@dataclass(frozen=True)
class LMFormatter(ResultFormatter):
    loss_by_frequency: float
    unknown_cost: float

    templates = Path(__file__).parent
    model_noun = "language model"
    example_noun = "token"
    row_noun = "line"
    example_command = ("generate", "--length", "400")

    @property
    def strong_weight(self) -> float:  # type: ignore[override]
        return 2 * self.loss_by_frequency

    @property
    def metric_specs(self) -> list[MetricSpec]:
        return [PERPLEXITY, error_metric("loss", "loss"), BITS]

    @property
    def comparison_metric(self) -> MetricSpec:
        return BITS

    @property
    def fields(self) -> list[PredictionField]:
        loss = "In nats for each token. Null for an empty text."
        perplexity = "e to the power of the loss."
        return [
            PredictionField("loss", float | None, loss, OutputColumn("Loss"), OutputColumn("loss")),
            PredictionField(
                "perplexity",
                float | None,
                perplexity,
                OutputColumn("Perplexity"),
                OutputColumn("perplexity"),
            ),
            PredictionField(
                "unknown_tokens",
                int,
                "Each adds a fixed cost to the loss.",
                OutputColumn("Unknown"),
            ),
        ]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        characters = pluralize(sum(map(len, rows.texts)), "character")
        return [("Text", f"{characters} to learn and validate on")]

    def describe_lengths(self, lengths: np.ndarray, truncated_fraction: float) -> str:
        return f"{pluralize(int(lengths.sum()), 'token')} to learn"

    def format_result(self, metrics: Metrics) -> str:
        line = (
            f"perplexity {metrics['perplexity']:.2f} on "
            f"{pluralize(metrics['examples'], 'token')}: a loss of {metrics['loss']:.4f} nats a "
            f"token, or {metrics['bits_per_character']:.4f} bits per character"
        )
        if unknown := metrics["unknown_tokens"]:
            line += f". That includes an extra cost for {pluralize(unknown, 'unknown token')}"
        return line

    def chance_level(self, metrics: Metrics) -> tuple[str, bool]:
        oov_fraction = metrics["unknown_tokens"] / max(metrics["examples"], 1)
        loss = self.loss_by_frequency + oov_fraction * self.unknown_cost
        guess = f"guessing by each token's frequency alone (about {math.exp(loss):.1f})"
        return guess, metrics["loss"] < loss

    def details(self, metrics: Metrics) -> Iterator[str | OutputTable]:
        low, high = metrics["perplexity_interval"]
        yield f"The perplexity's 95% interval is {low:.2f} to {high:.2f}."

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        if baseline := result.get("baseline"):
            yield f"{baseline['model']} give a perplexity of {PERPLEXITY.format(baseline)}."
        sample = result["samples"][-1]
        yield f"A sample, of which {sample['copied']:.0%} is copied from the training text:"
        yield sample["text"]

    def explanation_legend(self, prediction: dict[str, Any]) -> str:
        return "most surprising, in nats"
