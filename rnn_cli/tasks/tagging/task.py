"""A tagger: a CRF chooses each token's tag, and the same network may give the text an intent.

Logits are (positions, [tags, intent outputs]), text after text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.plan import Head, Planned
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import shorten
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.features.running import Network
from rnn_cli.linear.base import Blend
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import BaselineData, HeldOut, Judged, Prediction
from rnn_cli.tasks.capabilities import (
    Claims,
    ConfidenceChange,
    HasConfidence,
    HasEvidence,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.classification.base import Classification
from rnn_cli.tasks.classification.decisions import ClassAnswers
from rnn_cli.tasks.classification.single_label import single_label_kind
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging import tags as bio
from rnn_cli.tasks.tagging.decoding import SURE, SpanDecoder, TagAnswers, span_claims
from rnn_cli.tasks.tagging.display import TagDisplay
from rnn_cli.tasks.tagging.scores import f1_of, span_counts, span_scores
from rnn_cli.tasks.tagging.splitter import WindowFeaturizer
from rnn_cli.tasks.tagging.target import Entities
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import Tokens


@dataclass(frozen=True, kw_only=True)
class CrfHead(Head):
    """Its units are each tag's score, and then the logits of any intent."""

    tags: int

    def planned(self, width: int) -> Planned:
        intents = self.units - self.tags
        options = {"tags": self.tags, "intents": intents, "name": "head"}
        parameters = (width + 1 + self.tags) * self.tags + (2 * width + 1) * intents
        return Planned("TagHead", self.units, options, parameters)


@dataclass(frozen=True, eq=False)
class Tagging(
    LogitTask[TagAnswers],
    HasConfidence[TagAnswers],
    HasEvidence[TagAnswers],
    SuggestsLabels[TagAnswers],
):
    decoder: SpanDecoder
    intents: Classification | None
    intent_scale: float = 1.0  # of its logits

    name = "tagging"
    featurizer_type = WindowFeaturizer

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.types, *(self.intents.names if self.intents else ()))

    @property
    def types(self) -> tuple[str, ...]:
        return self.decoder.types

    @property
    def tags(self) -> int:
        return self.decoder.tags

    @classmethod
    def from_rows(cls, rows: Examples[Entities]) -> Self:
        known = rows.target.known()
        tags = 1 + 2 * len(known.span_types)
        decoder = SpanDecoder(tuple(known.span_types), np.zeros((tags, tags)))
        names = tuple(known.classes)
        return cls(decoder, single_label_kind(names)(names) if names else None)

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        decoder = SpanDecoder(
            types=tuple(document["types"]),
            transitions=np.array(document["transitions"], np.float32),
            outside_bias=document["outside_bias"],
            confidence_line=tuple(document["confidence_line"]),
        )
        names = document["names"]
        intents = single_label_kind(names).load(document) if names else None
        return cls(decoder, intents, document["intent_scale"])

    def save(self) -> dict[str, Any]:
        return {
            "types": self.types,
            "tags": bio.tag_names(self.types),
            **(self.intents.save() if self.intents else {"names": []}),
            "intent_scale": self.intent_scale,
            "outside_bias": self.decoder.outside_bias,
            "confidence_line": self.decoder.confidence_line,
            "transitions": self.decoder.transitions.tolist(),
        }

    @property
    def display(self) -> TagDisplay:
        return TagDisplay(self.types, self.intents.display if self.intents else None)

    def learner_type(self) -> Any:
        from rnn_cli.tasks.tagging.network import TagLearner

        return TagLearner

    @property
    def head(self) -> Head:
        intents = self.intents.outputs if self.intents else 0
        return CrfHead(self.tags + intents, for_each_token=True, tags=self.tags)

    def steps_to_learn(self, steps_in_an_epoch: int) -> int:
        return min(max(9 * steps_in_an_epoch, 1_000), 2_400)  # more epochs only memorise

    def with_weights(self, learner: Any) -> Self:
        transitions = learner.head.transitions.numpy()
        return replace(self, decoder=replace(self.decoder, transitions=transitions))

    def targets(self, rows: Examples[Entities], inputs: ModelInputs) -> Ragged:
        """At each position its tag plus 1, and then the targets of its text's intent."""
        windows = inputs.windows
        assert windows is not None
        tags = windows.of(self.tallies(rows, inputs.whole))
        columns = [bio.opened(tags.values, tags.lengths)[:, None] + 1]
        if self.intents:
            by_window = self.intents.targets(_intent_rows(rows), inputs)[windows.owners]
            columns.append(np.repeat(by_window, tags.lengths, axis=0))
        return Ragged(np.hstack(columns).astype(np.float32), tags.lengths)

    @property
    def tally_width(self) -> int:
        return self.tags

    def tallies(self, rows: Examples[Entities], tokens: Tokens) -> np.ndarray:
        """(positions,): each token's tag."""
        return bio.tags_of(rows.target.spans, tokens.offsets, self.types)[0]

    def token_warnings(self, rows: Examples[Entities], tokens: Tokens) -> Iterator[str]:
        lost = bio.tags_of(rows.target.spans, tokens.offsets, self.types)[1]
        if lost:
            share = lost / sum(map(len, rows.target.spans))
            yield (
                f"{lost:,} of the training spans ({share:.2%}) start or end inside a token, so the "
                "model cannot give them exactly. `rnn preview` shows them. If they are meant to be "
                "parts of words, set tokenizer.level=char."
            )

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        from rnn_cli.kernels.crf import crf_loss

        if not len(rows):
            return dict.fromkeys(("val_loss", "val_span_f1"))
        raw = self.run(network, inputs)
        true_tags = bio.tags_of(rows.target.spans, raw.offsets, self.types)[0]
        loss = crf_loss(
            raw.logits[:, : self.tags], raw.offsets.lengths, self.decoder.moves, true_tags
        )
        found: dict[str, float | None] = {"val_loss": loss.total / len(rows)}
        found["val_span_f1"] = self.decoder.f1(rows.target.spans, raw)
        if self.intents:
            of_intents = self.intents.epoch_scores(_intent_rows(rows), self._intent_output(raw))
            found["val_accuracy"] = of_intents["val_accuracy"]
        return found

    def calibrated(
        self, held_out: HeldOut, expected: Blend, may_sharpen: bool
    ) -> tuple[Self, Blend]:
        rows = held_out.rows
        raw = self.blended(held_out, expected)
        task = replace(self, decoder=self.decoder.calibrated(rows.target.spans, raw))
        if self.intents:
            of_intents = HeldOut(_intent_rows(rows), self._intent_output(raw), raw.familiarity)
            intents, blend = self.intents.calibrated(of_intents, expected, may_sharpen)
            task = replace(task, intents=intents, intent_scale=blend.shares[0])
        return task, expected

    def _intent_output(self, raw: RawOutput) -> RawOutput:
        """The mean over a text's positions, which differ only from one window to the next."""
        lengths = raw.offsets.lengths
        totals = Ragged(raw.logits[:, self.tags :].astype(float), lengths).sums()
        return RawOutput(
            self.intent_scale * totals / np.maximum(lengths, 1)[:, None], raw.familiarity
        )

    def decode(self, raw: RawOutput) -> TagAnswers:
        intents = self.intents.decode(self._intent_output(raw)) if self.intents else None
        return self.decoder.decode(raw)._replace(intents=intents)

    def decode_in_export(self, raw: RawOutput, decision: OnnxModel | None) -> TagAnswers:
        assert decision is not None
        intents = self.intents.decode(self._intent_output(raw)) if self.intents else None
        return self.decoder.decode_with_graph(raw, decision)._replace(intents=intents)

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        from rnn_cli.tasks.tagging.graph import decode_in_graph, mean_of_columns

        outputs = decode_in_graph(self.decoder, raw)
        if self.intents:
            logits = mean_of_columns(raw.logits, self.tags) * self.intent_scale
            outputs |= self.intents.graph_outputs(RawOutput(logits, raw.familiarity))
        return outputs

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        if self.intents and output in ClassAnswers._fields:
            return self.intents.graph_shape(output)
        return ("time", self.outputs) if output == "logits" else ("time",)

    def as_json(
        self, texts: Sequence[str], answers: TagAnswers, threshold: float | None
    ) -> Iterator[Prediction]:
        intents: Any = [{}] * len(texts)
        if self.intents and answers.intents:
            intents = self.intents.as_json(texts, answers.intents, threshold)
        for text, spans, confidence, intent in zip(
            texts, answers.spans, answers.confidence, intents, strict=True
        ):
            entities = [
                span.as_json(text)
                | {"confidence": value}
                | ({} if threshold is None else {"unsure": value < threshold})
                for span, value in zip(spans, confidence, strict=True)
            ]
            yield {"text": text, "entities": entities, **intent}

    def answer_weights(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        """Each token has an answer, so one is taken: that which opens the last entity."""
        weights = np.zeros(raw.logits.shape)
        if not prediction["entities"]:
            weights[-1, 0] = 1
            return "the score of O at the last token", weights
        entity = prediction["entities"][-1]
        tag = f"B-{entity['label']}"
        position = raw.offsets.values[:, 0].searchsorted(entity["start"])
        weights[position, bio.tag_names(self.types).index(tag)] = 1
        return f"the score of {tag} at {shorten(entity['text'], 30)!r}", weights

    def as_examples(self, inputs: Inputs, answers: TagAnswers) -> Examples[Entities]:
        if not (self.intents and answers.intents):
            return Examples.of(inputs, Entities.joining(answers.spans))
        intents = self.intents.as_examples(inputs, answers.intents)
        return Examples(inputs, Entities.joining(answers.spans, intents.target), intents.info)

    def softened(self, rows: Examples[Entities], answers: TagAnswers) -> Examples:
        if not (self.intents and answers.intents):
            return rows
        return replace(rows, info=self.intents.softened(_intent_rows(rows), answers.intents).info)

    def score(self, rows: Examples[Entities], answers: TagAnswers) -> Metrics:
        metrics = span_scores(rows, answers.spans)
        claims = span_claims(rows.target.spans, answers.spans, answers.confidence)
        if len(claims.right):
            metrics |= {
                f"entity_{key}": value
                for key, value in scores.calibration(claims.confidence, claims.right).items()
            }
        if self.intents and answers.intents and all(rows.target.intents.labels):
            metrics |= self.intents.score(_intent_rows(rows), answers.intents)
            frames = self.intents.row_results(_intent_rows(rows), answers.intents)
            frames &= [
                true == found for true, found in zip(rows.target.spans, answers.spans, strict=True)
            ]
            metrics["frame_accuracy"] = float(frames.mean())
        return metrics

    def claims(self, rows: Examples[Entities], answers: TagAnswers) -> Claims:
        """Every entity, and every intent."""
        claims = span_claims(rows.target.spans, answers.spans, answers.confidence)
        families = np.repeat(rows.families, list(map(len, answers.spans)))
        columns = [claims.confidence, claims.right, families]
        if self.intents and answers.intents and all(rows.target.intents.labels):
            own = self.intents.claims(_intent_rows(rows), answers.intents)
            columns = list(map(np.append, columns, (own.confidence, own.right, rows.families)))
        return Claims.of(*columns)

    def with_confidence(self, answers: TagAnswers, change: ConfidenceChange) -> TagAnswers:
        counts = np.array(list(map(len, answers.confidence)), int)
        by_span = Ragged(np.array([value for own in answers.confidence for value in own]), counts)
        changed = Ragged(change(by_span.owners, by_span.values), counts)
        intents = answers.intents
        if self.intents and intents:
            intents = self.intents.with_confidence(intents, change)
        return answers._replace(confidence=changed.tolist(), intents=intents)

    def row_results(self, rows: Examples[Entities], answers: TagAnswers) -> np.ndarray:
        return span_counts(rows.target.spans, answers.spans)

    def statistic(self, row_results: np.ndarray) -> float:
        return f1_of(row_results)

    def difference(self, first: Judged, second: Judged, families: np.ndarray) -> dict[str, Any]:
        changes = scores.f1_changes(first.metrics["per_entity"], second.metrics["per_entity"])
        return super().difference(first, second, families) | {"classes": changes}

    def doubt(self, rows: Examples[Entities], answers: TagAnswers) -> np.ndarray:
        """Where the two differ: how sure the model is of its own tags, or of another intent."""
        differs = [
            true != found for true, found in zip(rows.target.spans, answers.spans, strict=True)
        ]
        doubt = np.where(differs, np.maximum(1 - answers.doubt, SURE), 0)
        if self.intents and answers.intents:
            return np.maximum(doubt, self.intents.doubt(_intent_rows(rows), answers.intents))
        return doubt

    def confused_pairs(self, rows: Examples[Entities], answers: TagAnswers) -> list[dict[str, Any]]:
        return (
            self.intents.confused_pairs(_intent_rows(rows), answers.intents)
            if self.intents and answers.intents
            else []
        )

    def priorities(self, answers: TagAnswers) -> Priorities:
        worth = np.minimum(answers.doubt / 0.75, 1)  # a tag of 25% is as unsure as tags get
        if self.intents and answers.intents:
            worth = np.maximum(worth, self.intents.priorities(answers.intents).worth)
        return Priorities(worth, [None] * len(worth))

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        from rnn_cli.tasks.tagging.baseline import crfsuite_scores

        metrics = crfsuite_scores(self.decoder, data)
        shown = {s.key: metrics[s.key] for s in self.display.scores if s.key in metrics}
        return {"baseline": {"model": "CRFsuite", "train": len(data.learnt_rows), **shown}}


def _intent_rows(rows: Examples[Entities]) -> Examples[Classes]:
    return Examples(rows.inputs, rows.target.intents, rows.info)
