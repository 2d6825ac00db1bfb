"""A tagger: a CRF chooses each token's tag, and the same network may give the text an intent.

Logits are (positions, [tags, intent outputs]), text after text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rnn_cli.config.model_spec import HeadSpec, LayerSpec
from rnn_cli.data.examples import Examples
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import shorten
from rnn_cli.features.featurizer import Featurizer
from rnn_cli.features.forward import Network
from rnn_cli.features.model_inputs import ModelInputs
from rnn_cli.linear.base import EnsembleWeights
from rnn_cli.system.onnx_model import OnnxModel
from rnn_cli.tasks import scores
from rnn_cli.tasks.base import BaselineData, EvalResult, HeldOutOutputs, Prediction
from rnn_cli.tasks.capabilities import (
    ConfidenceChange,
    ConfidenceOutcomes,
    HasConfidence,
    HasTargetEncoding,
    Priorities,
    SuggestsLabels,
)
from rnn_cli.tasks.classification.base import Classification
from rnn_cli.tasks.classification.decisions import DecodedClasses
from rnn_cli.tasks.classification.single_label import single_label_type
from rnn_cli.tasks.classification.target import Classes
from rnn_cli.tasks.logits import LogitTask, RawOutput
from rnn_cli.tasks.scores import Metrics
from rnn_cli.tasks.tagging import tags as bio
from rnn_cli.tasks.tagging.decoding import (
    PROBABILITY_MARGIN,
    DecodedTags,
    SpanDecoder,
    span_outcomes,
)
from rnn_cli.tasks.tagging.formatter import TagFormatter
from rnn_cli.tasks.tagging.gazetteer import gazetteer_scores
from rnn_cli.tasks.tagging.scores import f1_from_counts, span_counts, span_scores
from rnn_cli.tasks.tagging.target import Entities
from rnn_cli.tasks.tagging.tokenizer import WindowFeaturizer
from rnn_cli.text.ragged import Ragged
from rnn_cli.text.tokens import TokenizedTexts


@dataclass(frozen=True, kw_only=True)
class CrfHead(HeadSpec):
    """Its units are each tag's score, and then the logits of any intent."""

    tags: int

    def layer_spec(self, width: int) -> LayerSpec:
        intents = self.units - self.tags
        options = {"tags": self.tags, "intents": intents, "name": "head"}
        parameters = (width + 1 + self.tags) * self.tags + (2 * width + 1) * intents
        return LayerSpec("TagHead", self.units, options, parameters)


@dataclass(frozen=True, eq=False)
class Tagging(
    LogitTask[DecodedTags],
    HasConfidence[DecodedTags],
    HasTargetEncoding[DecodedTags],
    SuggestsLabels[DecodedTags],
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
        label_set = rows.target.label_set()
        tags = 1 + 2 * len(label_set.span_types)
        decoder = SpanDecoder(tuple(label_set.span_types), np.zeros((tags, tags)))
        names = tuple(label_set.classes)
        return cls(decoder, single_label_type(names)(names) if names else None)

    @classmethod
    def load(cls, document: dict[str, Any]) -> Self:
        decoder = SpanDecoder(
            types=tuple(document["types"]),
            transitions=np.array(document["transitions"], np.float32),
            outside_bias=document["outside_bias"],
            confidence_line=tuple(document["confidence_line"]),
        )
        names = document["names"]
        intents = single_label_type(names).load(document) if names else None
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
    def formatter(self) -> TagFormatter:
        return TagFormatter(self.types, self.intents.formatter if self.intents else None)

    def training_module_type(self) -> Any:
        from rnn_cli.tasks.tagging.network import TaggerModule

        return TaggerModule

    @property
    def head(self) -> HeadSpec:
        intents = self.intents.outputs if self.intents else 0
        return CrfHead(self.tags + intents, per_token=True, tags=self.tags)

    def target_steps(self, steps_in_an_epoch: int) -> int:
        return min(max(9 * steps_in_an_epoch, 1_000), 2_400)  # more epochs only memorise

    def with_weights(self, training_module: Any) -> Self:
        transitions = training_module.head.transitions.numpy()
        return replace(self, decoder=replace(self.decoder, transitions=transitions))

    def targets(self, rows: Examples[Entities], inputs: ModelInputs) -> Ragged:
        """Return each position's tag plus 1, followed by the targets of its text's intent."""
        windows = inputs.windows
        assert windows is not None
        tags = windows.gather(self.encode_labels(rows, inputs.full_tokens))
        columns = [bio.open_spans_at_starts(tags.values, tags.lengths)[:, None] + 1]
        if self.intents:
            by_window = self.intents.targets(_intent_rows(rows), inputs)[windows.row_ids]
            columns.append(np.repeat(by_window, tags.lengths, axis=0))
        return Ragged(np.hstack(columns).astype(np.float32), tags.lengths)

    @property
    def num_labels(self) -> int:
        return self.tags

    def encode_labels(self, rows: Examples[Entities], tokens: TokenizedTexts) -> np.ndarray:
        """Return each token's tag, as (positions,)."""
        return bio.spans_to_tags(rows.target.spans, tokens.offsets, self.types)[0]

    def token_warnings(self, rows: Examples[Entities], tokens: TokenizedTexts) -> Iterator[str]:
        """Yield a warning if training spans start or end inside a token."""
        lost = bio.spans_to_tags(rows.target.spans, tokens.offsets, self.types)[1]
        if lost:
            fraction = lost / sum(map(len, rows.target.spans))
            yield (
                f"{lost:,} of the training spans ({fraction:.2%}) start or end inside a token, so "
                "the model cannot give them exactly. `rnn preview` shows them. If they are meant "
                "to be parts of words, set tokenizer.level=char."
            )

    def validate(self, network: Network, rows: Examples, inputs: ModelInputs) -> dict[str, Any]:
        """Return an epoch's CRF loss and span F1, and any intent accuracy."""
        from rnn_cli.kernels.crf import crf_loss

        if not len(rows):
            return dict.fromkeys(("val_loss", "val_span_f1"))
        raw = self.forward(network, inputs)
        true_tags = bio.spans_to_tags(rows.target.spans, raw.offsets, self.types)[0]
        loss = crf_loss(
            raw.logits[:, : self.tags],
            raw.offsets.lengths,
            self.decoder.masked_transitions,
            true_tags,
        )
        logs: dict[str, float | None] = {"val_loss": loss.total / len(rows)}
        logs["val_span_f1"] = self.decoder.f1(rows.target.spans, raw)
        if self.intents:
            of_intents = self.intents.epoch_scores(_intent_rows(rows), self._intent_output(raw))
            logs["val_accuracy"] = of_intents["val_accuracy"]
        return logs

    def calibrate(
        self, held_out: HeldOutOutputs, prior: EnsembleWeights, allow_sharpening: bool
    ) -> tuple[Self, EnsembleWeights]:
        """Calibrate the span decoder, and any intent classifier, on held-out rows."""
        rows = held_out.rows
        raw = self.ensemble_output(held_out, prior)
        task = replace(self, decoder=self.decoder.calibrate(rows.target.spans, raw))
        if self.intents:
            of_intents = HeldOutOutputs(
                _intent_rows(rows), self._intent_output(raw), raw.ood_signals
            )
            intents, ensemble_weights = self.intents.calibrate(of_intents, prior, allow_sharpening)
            task = replace(task, intents=intents, intent_scale=ensemble_weights.weights[0])
        return task, prior

    def _intent_output(self, raw: RawOutput) -> RawOutput:
        """Return the intent's logits: their mean over a text's positions."""
        lengths = raw.offsets.lengths
        totals = Ragged(raw.logits[:, self.tags :].astype(float), lengths).sums()
        return RawOutput(
            self.intent_scale * totals / np.maximum(lengths, 1)[:, None], raw.ood_signals
        )

    def decode(self, raw: RawOutput) -> DecodedTags:
        intents = self.intents.decode(self._intent_output(raw)) if self.intents else None
        return self.decoder.decode(raw)._replace(intents=intents)

    def decode_in_export(self, raw: RawOutput, decision: OnnxModel | None) -> DecodedTags:
        assert decision is not None
        intents = self.intents.decode(self._intent_output(raw)) if self.intents else None
        return self.decoder.decode_with_graph(raw, decision)._replace(intents=intents)

    def graph_outputs(self, raw: RawOutput) -> dict[str, Any]:
        from rnn_cli.tasks.tagging.graph import decode_in_graph, mean_of_columns

        outputs = decode_in_graph(self.decoder, raw)
        if self.intents:
            logits = mean_of_columns(raw.logits, self.tags) * self.intent_scale
            outputs |= self.intents.graph_outputs(RawOutput(logits, raw.ood_signals))
        return outputs

    def graph_shape(self, output: str) -> tuple[str | int, ...]:
        if self.intents and output in DecodedClasses._fields:
            return self.intents.graph_shape(output)
        return ("time", self.outputs) if output == "logits" else ("time",)

    def to_predictions(
        self, texts: Sequence[str], decoded: DecodedTags, threshold: float | None
    ) -> Iterator[Prediction]:
        """Yield each text's entities with their confidence, and any intent."""
        intents: Any = [{}] * len(texts)
        if self.intents and decoded.intents:
            intents = self.intents.to_predictions(texts, decoded.intents, threshold)
        for text, spans, confidence, intent in zip(
            texts, decoded.spans, decoded.confidence, intents, strict=True
        ):
            entities = [
                span.as_json(text)
                | {"confidence": value}
                | ({} if threshold is None else {"unsure": value < threshold})
                for span, value in zip(spans, confidence, strict=True)
            ]
            yield {"text": text, "entities": entities, **intent}

    def gradient_target(self, raw: RawOutput, prediction: Prediction) -> tuple[str, np.ndarray]:
        """Choose the score of the tag that opens the last entity, or else of the last O."""
        weights = np.zeros(raw.logits.shape)
        if not prediction["entities"]:
            weights[-1, 0] = 1
            return "the score of O at the last token", weights
        entity = prediction["entities"][-1]
        tag = f"B-{entity['label']}"
        position = raw.offsets.values[:, 0].searchsorted(entity["start"])
        weights[position, bio.tag_names(self.types).index(tag)] = 1
        return f"the score of {tag} at {shorten(entity['text'], 30)!r}", weights

    def to_examples(self, inputs: Inputs, decoded: DecodedTags) -> Examples[Entities]:
        if not (self.intents and decoded.intents):
            return Examples.from_inputs(inputs, Entities.from_spans(decoded.spans))
        intents = self.intents.to_examples(inputs, decoded.intents)
        return Examples(inputs, Entities.from_spans(decoded.spans, intents.target), intents.info)

    def soften_labels(self, rows: Examples[Entities], decoded: DecodedTags) -> Examples:
        if not (self.intents and decoded.intents):
            return rows
        return replace(
            rows, info=self.intents.soften_labels(_intent_rows(rows), decoded.intents).info
        )

    def score(self, rows: Examples[Entities], decoded: DecodedTags) -> Metrics:
        """Compute the span metrics and their calibration, and any intent and frame accuracy."""
        metrics = span_scores(rows, decoded.spans)
        confidence_outcomes = span_outcomes(rows.target.spans, decoded.spans, decoded.confidence)
        if len(confidence_outcomes.is_correct):
            metrics |= {
                f"entity_{key}": value
                for key, value in scores.calibration(
                    confidence_outcomes.confidence, confidence_outcomes.is_correct
                ).items()
            }
        if self.intents and decoded.intents and all(rows.target.intents.labels):
            metrics |= self.intents.score(_intent_rows(rows), decoded.intents)
            frames = self.intents.row_results(_intent_rows(rows), decoded.intents)
            frames &= [
                true == predicted
                for true, predicted in zip(rows.target.spans, decoded.spans, strict=True)
            ]
            metrics["frame_accuracy"] = float(frames.mean())
        return metrics

    def confidence_outcomes(
        self, rows: Examples[Entities], decoded: DecodedTags
    ) -> ConfidenceOutcomes:
        """Return the confidence and correctness of every predicted entity and intent."""
        confidence_outcomes = span_outcomes(rows.target.spans, decoded.spans, decoded.confidence)
        split_groups = np.repeat(rows.split_groups, list(map(len, decoded.spans)))
        columns = [confidence_outcomes.confidence, confidence_outcomes.is_correct, split_groups]
        if self.intents and decoded.intents and all(rows.target.intents.labels):
            intent_outcomes = self.intents.confidence_outcomes(_intent_rows(rows), decoded.intents)
            columns = list(
                map(
                    np.append,
                    columns,
                    (intent_outcomes.confidence, intent_outcomes.is_correct, rows.split_groups),
                )
            )
        return ConfidenceOutcomes.from_rows(*columns)

    def with_confidence(self, decoded: DecodedTags, change: ConfidenceChange) -> DecodedTags:
        """Apply a function to the confidence of every entity and intent."""
        counts = np.array(list(map(len, decoded.confidence)), int)
        by_span = Ragged(
            np.array([value for values in decoded.confidence for value in values]), counts
        )
        changed = Ragged(change(by_span.row_ids, by_span.values), counts)
        intents = decoded.intents
        if self.intents and intents:
            intents = self.intents.with_confidence(intents, change)
        return decoded._replace(confidence=changed.tolist(), intents=intents)

    def row_results(self, rows: Examples[Entities], decoded: DecodedTags) -> np.ndarray:
        return span_counts(rows.target.spans, decoded.spans)

    def statistic(self, row_results: np.ndarray) -> float:
        return f1_from_counts(row_results)

    def compare(
        self, first: EvalResult, second: EvalResult, split_groups: np.ndarray
    ) -> dict[str, Any]:
        changes = scores.f1_changes(first.metrics["per_entity"], second.metrics["per_entity"])
        return super().compare(first, second, split_groups) | {"classes": changes}

    def label_error_scores(self, rows: Examples[Entities], decoded: DecodedTags) -> np.ndarray:
        """Return, where labels and predictions differ, how sure the model is of its own."""
        differs = [
            true != predicted
            for true, predicted in zip(rows.target.spans, decoded.spans, strict=True)
        ]
        error_scores = np.where(differs, np.maximum(1 - decoded.uncertainty, PROBABILITY_MARGIN), 0)
        if self.intents and decoded.intents:
            return np.maximum(
                error_scores, self.intents.label_error_scores(_intent_rows(rows), decoded.intents)
            )
        return error_scores

    def confused_pairs(
        self, rows: Examples[Entities], decoded: DecodedTags
    ) -> list[dict[str, Any]]:
        return (
            self.intents.confused_pairs(_intent_rows(rows), decoded.intents)
            if self.intents and decoded.intents
            else []
        )

    def priorities(self, decoded: DecodedTags) -> Priorities:
        priority = np.minimum(
            decoded.uncertainty / 0.75, 1
        )  # a tag of 25% is as unsure as tags get
        if self.intents and decoded.intents:
            priority = np.maximum(priority, self.intents.priorities(decoded.intents).priority)
        return Priorities(priority, [None] * len(priority))

    def extra_metrics(
        self, network: Network, featurizer: Featurizer, train_rows: Examples, scored: Examples
    ) -> dict[str, Any]:
        """Score a gazetteer of the training spans, unless the scored rows are among them."""
        if not len(scored) or np.isin(scored.hashes, train_rows.hashes).all():
            return {}
        return {"gazetteer_baseline": gazetteer_scores(train_rows, scored)}

    def baselines(self, data: BaselineData) -> dict[str, Metrics]:
        from rnn_cli.tasks.tagging.baseline import crfsuite_scores

        metrics = crfsuite_scores(self.decoder, data)
        shown = {s.key: metrics[s.key] for s in self.formatter.metric_specs if s.key in metrics}
        return {"baseline": {"model": "CRFsuite", "train": len(data.train_rows), **shown}}


def _intent_rows(rows: Examples[Entities]) -> Examples[Classes]:
    return Examples(rows.inputs, rows.target.intents, rows.info)
