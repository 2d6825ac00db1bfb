"""Scores a finished run, on its own test set or on new data."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from rnn_cli.config.loading import load_config, reading_settings
from rnn_cli.data.corpus import load_corpus, match_labels, read_dataset
from rnn_cli.data.examples import Examples
from rnn_cli.data.labels import Labels
from rnn_cli.decoding import user_path
from rnn_cli.errors import RnnError
from rnn_cli.inference.classifier import Classifier
from rnn_cli.inference.metrics import Metrics
from rnn_cli.runs.folder import Run

log = logging.getLogger(__name__)


def evaluate_run(
    classifier: Classifier, source: str | None, overrides: Mapping[str, Any], baseline: bool
) -> Metrics:
    """On the rows of `source`, or else on the run's own test set."""
    run = classifier.run
    examples, note = _examples(run, classifier.labels, source, overrides)
    metrics = {"run": str(run.path), "note": note, **classifier.evaluate(examples)}
    if baseline:
        from rnn_cli.inference.baseline import baseline_scores

        log.info("Fitting the baseline on the run's training rows.")
        corpus = load_corpus(run.config.data, run.data)
        metrics["baseline"] = baseline_scores(corpus, examples, run.config.training.refit)
    return metrics


def _examples(
    run: Run, labels: Labels, source: str | None, overrides: Mapping[str, Any]
) -> tuple[Examples, str | None]:
    """Also returns a note to show with their score."""
    overrides = dict(overrides)
    named = [overrides.pop(key, None) for key in ("data.test", "data.source")]
    source = source or named[0] or named[1]
    # The training file's encoding, sheet and column settings do not bind a new file.
    settings = reading_settings(
        {"data.label_separator": run.config.data.label_separator} | overrides
    )
    if source is None:
        if not run.data.test:
            raise RnnError(f"{run.path} was trained without a test set. Name one with --data.")
        corpus = load_corpus(load_config(run.config, overrides).data, run.data)
        return cast(Examples, corpus.test), run.data.note

    dataset = read_dataset(settings, source, None, tuple(run.data.columns), labels.multi_label)
    examples = dataset.test or dataset.train
    same_file = user_path(source).resolve() == Path(run.config.data.source).resolve()
    if examples.fingerprint() == run.data.fingerprint or (same_file and not dataset.test):
        log.warning("The model was trained on this data, so this score flatters it.")
    return match_labels(examples, labels), dataset.note
