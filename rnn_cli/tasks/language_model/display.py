"""A language model's results in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rnn_cli.data.examples import Examples
from rnn_cli.errors import counted
from rnn_cli.tasks.display import Column, Display, Field, Score, Table, error_score
from rnn_cli.tasks.scores import Metrics

PERPLEXITY = error_score("perplexity", "perplexity", digits=2)
BITS = error_score("bits_per_character", "bits per character")


@dataclass(frozen=True)
class LanguageDisplay(Display):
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
    def scores(self) -> list[Score]:
        return [PERPLEXITY, error_score("loss", "loss"), BITS]

    @property
    def compared(self) -> Score:
        return BITS

    @property
    def fields(self) -> list[Field]:
        loss = "In nats for each token. Null for an empty text."
        perplexity = "e to the power of the loss."
        return [
            Field("loss", float | None, loss, Column("Loss"), Column("loss")),
            Field(
                "perplexity", float | None, perplexity, Column("Perplexity"), Column("perplexity")
            ),
            Field("unknown_tokens", int, "Each adds a fixed cost to the loss.", Column("Unknown")),
        ]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        characters = counted(sum(map(len, rows.texts)), "character")
        return [("Text", f"{characters} to learn and validate on")]

    def describe_lengths(self, lengths: np.ndarray, cut_share: float) -> str:
        return f"{counted(int(lengths.sum()), 'token')} to learn"

    def result(self, metrics: Metrics) -> str:
        line = (
            f"perplexity {metrics['perplexity']:.2f} on {counted(metrics['examples'], 'token')}: a "
            f"loss of {metrics['loss']:.4f} nats a token, or {metrics['bits_per_character']:.4f} "
            "bits per character"
        )
        if unknown := metrics["unknown_tokens"]:
            line += f". That includes an extra cost for {counted(unknown, 'unknown token')}"
        return line

    def guessing(self, metrics: Metrics) -> tuple[str, bool]:
        unknown_share = metrics["unknown_tokens"] / max(metrics["examples"], 1)
        loss = self.loss_by_frequency + unknown_share * self.unknown_cost
        guess = f"guessing by each token's frequency alone (about {math.exp(loss):.1f})"
        return guess, metrics["loss"] < loss

    def details(self, metrics: Metrics) -> Iterator[str | Table]:
        low, high = metrics["perplexity_interval"]
        yield f"The perplexity's 95% interval is {low:.2f} to {high:.2f}."

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        if rival := result.get("baseline"):
            yield f"{rival['model']} give a perplexity of {PERPLEXITY.of(rival)}."
        sample = result["samples"][-1]
        yield f"A sample, of which {sample['copied']:.0%} is copied from the training text:"
        yield sample["text"]

    def explained(self, prediction: dict[str, Any]) -> str:
        return "most surprising, in nats"
