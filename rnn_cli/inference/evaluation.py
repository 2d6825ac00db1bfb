"""Scores a finished run, on its own test set or on new data."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rnn_cli.config.loading import load_config, reading_settings
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.corpus import Corpus
from rnn_cli.data.examples import Dataset, Examples
from rnn_cli.data.families import with_families
from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError, RowError
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.inference.thresholds import lowest_threshold, selective_scores
from rnn_cli.readers.advice import with_tried_advice
from rnn_cli.readers.reading import read_dataset
from rnn_cli.runs.run import Run
from rnn_cli.tasks.base import BaselineData
from rnn_cli.tasks.capabilities import HasConfidence, require
from rnn_cli.tasks.scores import Metrics

log = logging.getLogger(__name__)


class RowsToScore(NamedTuple):
    rows: Examples
    note: str | None  # to show with their score
    corpus: Corpus | None = None  # the run's own, if it was read to find them


def evaluate_run(
    predictor: SavedPredictor,
    scored: RowsToScore,
    answers: Any,
    baseline: bool,
    precision: float | None,
) -> Metrics:
    run = predictor.run
    task = predictor.task
    threshold = predictor.threshold(precision, None)
    rows, note, corpus = scored
    if not corpus:
        predictor.warn_of_unread(rows.inputs)
    metrics: Metrics = {"run": str(run.path), "note": note, "pretrained": run.pretrained}
    metrics |= task.score(rows, answers)
    metrics["seen_in_training"] = count_seen(run, rows)
    if precision and threshold:
        classes = set(run.data.schema.labels.classes)
        claims = require(task, HasConfidence, "--precision").claims(rows, answers)
        needed = lowest_threshold(claims, precision)
        metrics["selective"] = selective_scores(claims, threshold) | {
            "needed": selective_scores(claims, needed) if needed <= 1 else None,
            "unknown_rows": sum(not {*labels} <= classes for labels in rows.target.strata()),
        }
    if baseline:
        log.info("Fitting the baseline on the run's training rows.")
        corpus = corpus or run.corpus()
        data = BaselineData(corpus, rows, run.config.training, predictor.featurizer)
        metrics |= task.baselines(data)
    return metrics


def answered(rows: Examples, answer: Callable[[Inputs], Any]) -> Any:
    try:
        return answer(rows.inputs)
    except RowError as error:
        raise rows.blaming(error) from None


def rows_to_score(
    run: Run, source: Any, overrides: Mapping[str, Any], may_be_foreign: bool = False
) -> RowsToScore:
    """Those of `source`, or else the run's own test set.

    With `may_be_foreign`, they may all be of classes that the model lacks.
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
        own_settings = load_config(run.config, overrides).data if overrides else None
        corpus = run.corpus(own_settings)
        if not corpus.test:
            raise RnnError(f"The test texts of {run.path} are gone. Name others with --data.")
        return RowsToScore(corpus.test, run.data.note, corpus)

    def read(settings: DataConfig, most_rows: int | None) -> Dataset:
        return read_dataset(source, replace(run.reading(settings), most_rows=most_rows))

    dataset = with_tried_advice(read, settings)
    rows = with_families(dataset.rows_to_score)
    return RowsToScore(rows.as_test_for(run.data.schema.labels, may_be_foreign), dataset.note)


def count_seen(run: Run, rows: Examples) -> int | None:
    """How many of these texts the model was trained on."""
    is_learnt = run.learnt_parts(rows)
    if is_learnt is None:
        return None
    if seen := int(is_learnt.sum()):
        log.warning(
            "The model was trained on %s of these %s %ss (%.1f%%), which flatters this score.",
            f"{seen:,}",
            f"{len(is_learnt):,}",
            rows.target.part_noun,
            100 * is_learnt.mean(),
        )
    return seen
