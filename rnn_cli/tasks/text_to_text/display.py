"""An encoder-decoder's results in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.errors import counted
from rnn_cli.tasks.display import (
    CONFIDENCE,
    UNSURE,
    Column,
    Display,
    Explain,
    Field,
    Score,
    error_score,
)
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.text_to_text.scores import are_right, first_rows
from rnn_cli.tasks.text_to_text.target import targets_by_source

MISTAKES_SHOWN = 20


@dataclass(frozen=True)
class TextDisplay(Display):
    has_alternatives: bool

    templates = Path(__file__).parent
    model_noun = "text-to-text model"
    example_noun = "source"

    @property
    def scores(self) -> list[Score]:
        return [
            Score("accuracy", "accuracy"),
            error_score("token_error_rate", "token error rate"),
            Score("chrf", "chrF", is_share=False, digits=1),
            Score("bleu", "BLEU", is_share=False, digits=1),
        ]

    @property
    def fields(self) -> list[Field]:
        output = Field(
            "output", str, "The best one.", Column("Output", width=-30), Column("predicted_output")
        )
        others = Field(
            "alternatives",
            list[dict[str, Any]] | None,
            "Each `output` and its `probability`, best first.",
        )
        if self.has_alternatives:
            others = others._replace(
                terminal=Column("Others", _others, -40), file=Column("alternatives", _others)
            )
        confidence = CONFIDENCE._replace(needs_threshold=False)
        return [output._replace(is_label=True), confidence, others, UNSURE]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        targets = targets_by_source(rows)
        several = sum(len(set(own)) > 1 for own in targets.values())
        return [("Sources", f"{len(targets):,}, of which {several:,} have several targets")]

    def result(self, metrics: Metrics) -> str:
        others = ", ".join(f"{score.title} {score.of(metrics)}" for score in self.scores[1:])
        return f"{super().result(metrics)}; {others}"

    def details(self, metrics: Metrics) -> Iterator[str]:
        sources = counted(metrics["examples"], "distinct source")
        yield f"An output is right if it equals a target of its source. There are {sources}."

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        if rival := result.get("baseline"):
            yield f"Looking each source up, or else copying it, gives {rival['accuracy']:.1%}."

    def report(self, rows: Examples, answers: Any, explain: Explain) -> dict[str, Any]:
        firsts = first_rows(rows)
        wrong = firsts[~are_right(rows, answers.outputs)[firsts]]
        surest = wrong[(-answers.confidence[wrong]).argsort(kind="stable")][:MISTAKES_SHOWN]
        targets = targets_by_source(rows)
        mistakes = [
            (
                rows.texts[row],
                targets[rows.texts[row]],
                answers.outputs[row],
                answers.confidence[row],
            )
            for row in surest
        ]
        return {"mistakes": mistakes}


def _others(prediction: dict[str, Any]) -> str:
    others = prediction["alternatives"][1:]
    return " | ".join(f"{each['output']} ({each['probability']:.2f})" for each in others)
