"""Scores a finished run, on its own test set or on new data."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rnn_cli.config.loading import load_config, reading_settings
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.dataset_splits import DatasetSplits
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.split_groups import with_split_groups
from rnn_cli.errors import RnnError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.inference.thresholds import lowest_threshold, selective_scores
from rnn_cli.readers.advice import read_with_checked_suggestions
from rnn_cli.readers.reading import read_dataset
from rnn_cli.runs.run import Run
from rnn_cli.tasks.base import BaselineData
from rnn_cli.tasks.capabilities import HasConfidence, require
from rnn_cli.tasks.scores import Metrics

log = logging.getLogger(__name__)


class EvaluationSet(NamedTuple):
    rows: Examples
    note: str | None  # to show with their score
    splits: DatasetSplits | None = None  # the run's own, if it was read to find them


def evaluate_run(
    predictor: SavedPredictor,
    scored: EvaluationSet,
    decoded: Any,
    baseline: bool,
    precision: float | None,
) -> Metrics:
    """Compute a run's metrics from its decoded outputs, with any selective scores and baselines."""
    run = predictor.run
    task = predictor.task
    threshold = predictor.resolve_threshold(precision, None)
    rows, note, splits = scored
    if not splits:
        predictor.warn_about_unusable_cells(rows.inputs)
    metrics: Metrics = {"run": str(run.path), "note": note, "pretrained": run.pretrained}
    metrics |= task.score(rows, decoded)
    metrics["seen_in_training"] = count_seen(predictor, rows)
    if precision and threshold:
        classes = {*run.data.schema.labels.classes, *task.names}
        confidence_outcomes = require(task, HasConfidence, "--precision").confidence_outcomes(
            rows, decoded
        )
        needed = lowest_threshold(confidence_outcomes, precision)
        metrics["selective"] = selective_scores(confidence_outcomes, threshold) | {
            "needed": selective_scores(confidence_outcomes, needed) if needed <= 1 else None,
            "unknown_rows": sum(not {*labels} <= classes for labels in rows.target.strata()),
        }
    if baseline:
        log.info("Fitting the baseline on the run's training rows.")
        splits = splits or run.load_splits()
        data = BaselineData(splits, rows, run.config.training, predictor.featurizer)
        metrics |= task.baselines(data)
    return metrics


def load_evaluation_set(
    run: Run, source: Any, overrides: Mapping[str, Any], allow_unknown_labels: bool = False
) -> EvaluationSet:
    """Read the labelled rows of `source`, or else the run's own test set.

    With `allow_unknown_labels`, they may all be of classes that the model lacks.
    """
    overrides = dict(overrides)
    named = [overrides.pop(key, None) for key in ("data.test", "data.source")]
    source = (named[0] or named[1]) if source is None else source
    names = run.data.schema.labels.classes
    # The training file's encoding, sheet and column settings do not bind a new file.
    carried = {
        "data.label_separator": run.config.data.label_separator,
        "data.class_names": not names or not all(name.lstrip("-").isdecimal() for name in names),
    }
    settings = reading_settings(carried | overrides)
    if source is None:
        if not run.data.test:
            raise RnnError(f"{run.path} was trained without a test set. Name one with --data.")
        run_settings = load_config(run.config, overrides).data if overrides else None
        splits = run.load_splits(run_settings)
        if not splits.test:
            raise RnnError(f"The test texts of {run.path} are gone. Name others with --data.")
        return EvaluationSet(splits.test, run.data.note, splits)

    def read(settings: DataConfig, max_rows: int | None) -> Dataset:
        return read_dataset(source, replace(run.reading(settings), max_rows=max_rows))

    dataset = read_with_checked_suggestions(read, settings)
    rows = with_split_groups(dataset.rows_to_score)
    return EvaluationSet(
        rows.align_as_test(run.data.schema.labels, allow_unknown_labels), dataset.note
    )


def count_seen(predictor: SavedPredictor, rows: Examples) -> int | None:
    """Count the rows that the model was trained on, and warn if there are any."""
    is_seen = predictor.overlap_mask(rows)
    if is_seen is None:
        return None
    if seen := int(is_seen.sum()):
        log.warning(
            "The model was trained on %s of these %s %ss (%.1f%%), which flatters this score.",
            f"{seen:,}",
            f"{len(is_seen):,}",
            rows.target.unit_noun,
            100 * is_seen.mean(),
        )
    return seen
