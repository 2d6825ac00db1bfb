"""A language model's results in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.errors import counted
from rnn_cli.tasks.display import Column, Display, Explain, Field, Score, Table
from rnn_cli.tasks.scores import Metrics

PERPLEXITY = Score("perplexity", "perplexity", is_error=True)


@dataclass(frozen=True)
class LanguageDisplay(Display):
    loss_by_frequency: float
    unknown_cost: float

    template = "language_model"
    model_noun = "language model"
    example_command = ("generate", "--length", "400")

    @property
    def strong_weight(self) -> float:
        return 2 * self.loss_by_frequency

    @property
    def scores(self) -> list[Score]:
        bits = Score("bits_per_character", "bits per character", is_error=True)
        return [PERPLEXITY, Score("loss", "loss", is_error=True), bits]

    @property
    def headline(self) -> Score:
        return PERPLEXITY

    @property
    def answer_keys(self) -> list[str]:
        return ["loss", "perplexity"]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        characters = counted(sum(map(len, rows.texts)), "character")
        return [("Text", f"{characters} to learn and validate on. Each row is a passage of them")]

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

    def difference(self, pair: dict[str, Any]) -> tuple[str, list[str]]:
        low, high = pair["interval"]
        size = (
            f"{pair['difference']:+.4f} bits per character on the same text (95% interval "
            f"{low:+.4f} to {high:+.4f}, p = {pair['p_value']:.2g})"
        )
        return size, []

    def terminal_columns(self) -> list[Column]:
        return [
            _column("Perplexity", "perplexity", ".2f"),
            _column("Loss", "loss", ".4f"),
            _column("Unknown", "unknown_tokens", ","),
        ]

    def file_columns(self) -> list[Column]:
        return [_column(key, key, ".4f") for key in self.answer_keys]

    def explained(self, prediction: dict[str, Any]) -> str:
        return "most surprising, in nats"

    def fields(self) -> dict[str, Field]:
        return {
            "loss": Field(float | None, "In nats for each token. Null for an empty text."),
            "perplexity": Field(float | None, "e to the power of the loss."),
            "unknown_tokens": Field(int, "Each adds a fixed cost to the loss."),
        }

    def report(self, rows: Examples, answers: Any, explain: Explain) -> dict[str, Any]:
        return {}


def _column(title: str, key: str, style: str) -> Column:
    return Column(title, lambda found: "" if found[key] is None else format(found[key], style), 10)
