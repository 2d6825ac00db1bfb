"""`train` and `load`: the whole flow, from a config to a finished run and back.

Imports sit where they are first needed, so that `load` does not pay for those of `train`.
"""

import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnn_cli.config.checks import idle_settings
from rnn_cli.config.schema import Config
from rnn_cli.data.corpus import Corpus, load_corpus
from rnn_cli.errors import RnnError
from rnn_cli.inference.classifier import Classifier
from rnn_cli.inference.metrics import Metrics, score
from rnn_cli.runs.folder import Run, find_run, new_run, open_run, write_config_copy
from rnn_cli.storage import locked, write_json

if TYPE_CHECKING:
    from rnn_cli.training.progress import Progress

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def load(run: PathLike | None = None) -> Classifier:
    """The model in a run folder; by default the newest finished one under ./runs."""
    return Classifier(find_run(None if run is None else Path(run)))


def train(
    config: PathLike | None = None,
    *,
    data: PathLike | None = None,
    test: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    _progress: "Progress | None" = None,
) -> dict[str, Any]:
    """What `rnn train` does, with its options as arguments. Returns what `--json` prints."""
    from rnn_cli.training.progress import Progress

    progress = _progress or Progress()
    if resume is not None:
        if config or data or test or overrides or out:
            raise RnnError("--resume goes on with a run's own settings, so it takes no others.")
        return _resume(Path(resume), progress)
    name, settings, corpus = configure(config, data, test, overrides)
    if settings.search:
        log.info("The search section has no effect here; `rnn tune` uses it.")
    with new_run(None if out is None else Path(out), name, settings, corpus.record) as run:
        return _complete(run, corpus, progress)


def configure(
    source: PathLike | None,
    data: PathLike | None,
    test: PathLike | None,
    overrides: Mapping[str, Any] | None,
) -> tuple[str, Config, Corpus]:
    """A config's name, the config, and its data. With no config named, the data chooses one."""
    from rnn_cli.config.loading import load_config, with_absolute_paths
    from rnn_cli.training.auto import CANDIDATES, choose_config

    overrides = dict(overrides or {})
    for key, path in (("data.source", data), ("data.test", test)):
        if path is not None:  # Path("./imdb") prints as "imdb", but means a folder
            overrides[key] = path if isinstance(path, str) else str(Path(path).absolute())
    config = load_config(source or CANDIDATES[0], overrides)
    corpus = load_corpus(config.data)
    if source is None:
        source = choose_config(corpus)
        config = load_config(source, overrides)
    for notice in idle_settings(config):
        log.warning("%s", notice)
    return Path(source).stem, with_absolute_paths(config), corpus


def _resume(path: Path, progress: "Progress") -> dict[str, Any]:
    if not open_run(path, unfinished_too=True).finished:
        with locked(path):
            run = open_run(path, unfinished_too=True)  # again: it may have finished meanwhile
            if not run.finished:
                return _complete(run, load_corpus(run.config.data, run.data), progress)
    log.info("%s has finished already.", path)
    return _result(open_run(path))


def _complete(run: Run, corpus: Corpus, progress: "Progress") -> dict[str, Any]:
    from rnn_cli.reporting.report import write_report
    from rnn_cli.training.session import train_and_save

    started = time.perf_counter()
    progress.run_started(run.resume_command)
    write_config_copy(run)
    trained = train_and_save(run, corpus, progress)

    # The test goes through the saved files, so it scores what `evaluate` and `predict` will use.
    classifier, test, probabilities = Classifier(run), None, None
    if corpus.test:
        probabilities = classifier.probabilities(corpus.test)
        test = score(classifier.labels, corpus.test, probabilities)
    if scores := test or trained.validation:
        _warn_if_no_better_than_guessing(scores)
    metrics = {
        "test": test,
        "validation": trained.validation,
        "best_epoch": trained.best_epoch,
        "refit_history": [epoch._asdict() for epoch in trained.refit_history],
        "layers": trained.layers,
        "seconds": time.perf_counter() - started,
    }
    write_json(run.path / "history.json", [epoch._asdict() for epoch in trained.history])
    write_json(run.path / "metrics.json", metrics)
    write_report(classifier, trained.summary, corpus.test, probabilities)
    run.finish()
    return _result(run)


def _result(run: Run) -> dict[str, Any]:
    data = run.data
    return {
        "run": str(run.path),
        "data": {key: getattr(data, key) for key in ("name", "train", "validation", "test")},
        "note": data.note,
        "history": run.history,
        **{key: run.metrics[key] for key in ("best_epoch", "validation", "test")},
    }


def _warn_if_no_better_than_guessing(scores: Metrics) -> None:
    supports = [own["support"] for own in scores["per_class"].values()]
    # The micro-F1 of always giving the commonest label. With one label a row, that is its accuracy.
    guessing = 2 * max(supports) / (scores["examples"] + sum(supports))
    if scores["micro_f1"] <= guessing + 1e-9:
        log.warning(
            "This model is no better than always guessing the commonest class (%.1f%%). Try "
            "`rnn train` without --config, more training.epochs, a smaller training.batch_size "
            "or more rows; and check that the right columns were read.",
            100 * guessing,
        )
