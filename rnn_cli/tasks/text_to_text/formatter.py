"""Presents a text-to-text model's results."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnn_cli.data.examples import Examples
from rnn_cli.errors import pluralize
from rnn_cli.tasks.formatter import (
    CONFIDENCE,
    UNSURE,
    Explain,
    MetricSpec,
    OutputColumn,
    PredictionField,
    ResultFormatter,
    error_metric,
)
from rnn_cli.tasks.scores import MIN_RELIABLE_ROWS, Metrics
from rnn_cli.tasks.text_to_text.scores import exact_matches, first_rows
from rnn_cli.tasks.text_to_text.target import targets_by_source

MISTAKES_SHOWN = 20
DECODERS = {
    "attention": "an encoder-decoder, which writes the output token by token (model.decoder)",
    "edits": "an edit for each token, as the targets mostly copy their sources (model.decoder)",
}


@dataclass(frozen=True)
class TextFormatter(ResultFormatter):
    has_alternatives: bool
    decoder: str

    templates = Path(__file__).parent
    model_noun = "text-to-text model"
    example_noun = "source"

    @property
    def metric_specs(self) -> list[MetricSpec]:
        return [
            MetricSpec("accuracy", "accuracy"),
            error_metric("token_error_rate", "token error rate"),
            MetricSpec("chrf", "chrF", is_fraction=False, digits=1),
            MetricSpec("bleu", "BLEU", is_fraction=False, digits=1),
        ]

    @property
    def fields(self) -> list[PredictionField]:
        output = PredictionField(
            "output",
            str | None,
            "The best one. Null for a source that is too long.",
            OutputColumn("Output", width=-30),
            OutputColumn("predicted_output"),
        )
        others = PredictionField(
            "alternatives",
            list[dict[str, Any]] | None,
            "Each `output` and its `probability`, best first.",
        )
        if self.has_alternatives:
            others = others._replace(
                terminal=OutputColumn("Others", _others, -40),
                file=OutputColumn("alternatives", _others),
            )
        confidence = CONFIDENCE._replace(needs_threshold=False)
        unknown = PredictionField(
            "unknown", list[str] | None, "The source's tokens that the model does not know, if any."
        )
        return [output._replace(is_label=True), confidence, unknown, others, UNSURE]

    def describe_labels(self, rows: Examples) -> list[tuple[str, str]]:
        targets = targets_by_source(rows)
        several = sum(len(set(alternatives)) > 1 for alternatives in targets.values())
        sources = f"{len(targets):,}, of which {several:,} have several targets"
        return [("Sources", sources), ("Model", DECODERS[self.decoder])]

    def format_result(self, metrics: Metrics) -> str:
        return f"{super().format_result(metrics)}; {self._format_scores(metrics, first=1)}"

    def _format_scores(self, metrics: Metrics, first: int = 0) -> str:
        return ", ".join(
            f"{spec.title} {spec.format(metrics)}" for spec in self.metric_specs[first:]
        )

    def details(self, metrics: Metrics) -> Iterator[str]:
        sources = pluralize(metrics["examples"], "distinct source")
        yield f"An output is right if it equals a target of its source. There are {sources}."

    def after_training(self, result: dict[str, Any]) -> Iterator[str]:
        """Yield the baselines' scores, and the score on new targets where most are known."""
        for name, scores in self.baseline_metrics(result).items():
            yield f"{name}: {self._format_scores(scores)}."
        if (new := result.get("new_targets")) is None:
            return
        caveat = "Most test targets also occur in training, so the score is for such targets."
        if new["examples"] < MIN_RELIABLE_ROWS:
            yield f"{caveat} On new ones it may be far lower, and too few are here to tell."
        else:
            yield f"{caveat} On the others: {self.format_result(new)}."

    def report_data(self, rows: Examples, decoded: Any, explain: Explain) -> dict[str, Any]:
        """Return the most confident wrong outputs, with their sources and targets."""
        firsts = first_rows(rows)
        wrong = firsts[~exact_matches(rows, decoded.outputs)[firsts]]
        surest = wrong[(-decoded.confidence[wrong]).argsort(kind="stable")][:MISTAKES_SHOWN]
        targets = targets_by_source(rows)
        mistakes = [
            (
                rows.texts[row],
                targets[rows.texts[row]],
                decoded.outputs[row],
                decoded.confidence[row],
            )
            for row in surest
        ]
        return {"mistakes": mistakes}


def _others(prediction: dict[str, Any]) -> str:
    others = prediction["alternatives"][1:]
    return " | ".join(f"{each['output']} ({each['probability']:.2f})" for each in others)
