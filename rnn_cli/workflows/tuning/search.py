"""Asks Optuna for settings, hands them to an executor, and trains the winner.

Only this process touches the study, so workers need no shared disk.
"""

import logging
import math
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from rnn_cli.config.loading import config_to_yaml, load_config
from rnn_cli.config.schema import Config
from rnn_cli.errors import RnnError
from rnn_cli.runs.folder import RUNS
from rnn_cli.runs.run import MANIFEST
from rnn_cli.system.storage import digest, locked, write_text
from rnn_cli.tasks import task_factory
from rnn_cli.tasks.formatter import MetricSpec
from rnn_cli.training.fit_data import build_fit_data
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.training.progress import Progress
from rnn_cli.workflows import train
from rnn_cli.workflows.request import TrainRequest
from rnn_cli.workflows.request_types import with_config
from rnn_cli.workflows.tuning.executors import Executor
from rnn_cli.workflows.tuning.space import Space, search_space, suggest, untried_params, varied
from rnn_cli.workflows.tuning.trial import Outcome, Trial, failure

log = logging.getLogger(__name__)

STUDY = "study.db"
PATH_KEYS = {"source", "validation", "test"}  # the data may move; its fingerprint stands for it
RANDOM_TRIALS = 6
# A trial is hopeless if, from its second epoch on, it trails most of at least four finished ones
# as they stood after the same fraction of their own epochs.
PEERS = 4
FLOOR_QUANTILE = 0.25
STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


@dataclass(frozen=True)
class Search:
    folder: Path
    study: optuna.Study
    request: TrainRequest
    space: Space

    @classmethod
    @contextmanager
    def open(
        cls, out: Path | None, request: TrainRequest, fixed: Collection[str]
    ) -> Iterator["Search"]:
        config = request.config
        splits = request.splits
        if not len(splits.validation):
            raise RnnError("A search scores on validation rows; set data.validation_split above 0.")
        space = search_space(config, fixed)
        settings = config.model_dump_json(exclude={"data": PATH_KEYS}, exclude_defaults=True)
        identity = digest([settings, splits.dataset_info.fingerprint, *space])
        folder = out or RUNS / f"tune-{request.name}-{identity[:8]}"
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / STUDY).exists() and any(folder.glob("[!.]*")):
            raise RnnError(f"{folder} is not empty, and holds no search. Name another with --out.")
        with locked(folder):
            study = _open_study(folder / STUDY, config.training.seed)
            if study.user_attrs.get("identity", identity) != identity:
                raise RnnError(
                    f"{folder} holds a search with other settings or data. Name another with --out."
                )
            study.set_user_attr("identity", identity)
            for interrupted in study.get_trials(states=[TrialState.RUNNING]):
                study.tell(interrupted.number, state=TrialState.FAIL)
            yield cls(folder, study, request, space)

    @property
    def config(self) -> Config:
        return self.request.config

    @property
    def ended(self) -> list[FrozenTrial]:
        """The trials that count. One that an interruption or the clock cut short does not."""
        return [trial for trial in self.study.trials if "outcome" in trial.user_attrs]

    def run(self, executor: Executor, trials: int, seconds: float | None) -> None:
        """Run trials on the executor until the count, the time or the search space is used up."""
        deadline = time.monotonic() + (seconds or math.inf)
        log.info("Searching in %s: %d of %d trials done.", self.folder, len(self.ended), trials)
        running: dict[Future[Outcome], optuna.Trial] = {}
        has_workers = True
        exhausted = False
        while len(self.ended) < trials and (left := deadline - time.monotonic()) > 0:
            slots = executor.slots()
            if has_workers and not slots:
                log.warning("The cluster has no workers. Waiting for `dask worker` to join it.")
            has_workers = slots > 0
            if not exhausted and len(running) < min(max(slots, 1), trials - len(self.ended)):
                is_first = not (self.ended or running)
                if exhausted := not (is_first or self._enqueue_untried(running.values())):
                    continue
                trial = self.study.ask()
                try:
                    running[executor.submit(self._build_trial(trial, is_first, left))] = trial
                except RnnError as error:
                    self._record(trial, failure(error))
                done = {future for future in running if future.done()}
            elif not running:
                log.info("Every choice of the search has been tried.")
                break
            else:
                done = wait(running, timeout=1, return_when=FIRST_COMPLETED).done
            for future in done:
                self._record(running.pop(future), _outcome(future))
        for future, trial in running.items():
            self._record(trial, _outcome(future) if future.done() else Outcome("out of time"))

    def _enqueue_untried(self, running: Iterable[optuna.Trial]) -> bool:
        trials: list[Any] = [*self.ended, *running]
        tried = [varied(self.config, trial.user_attrs["settings"]) for trial in trials]
        if params := untried_params(self.study, self.space, self.config, tried):
            self.study.enqueue_trial(params)
        return bool(params)

    def _build_trial(self, trial: optuna.Trial, is_first: bool, seconds: float) -> Trial:
        """Sample a trial's settings, and preprocess its data. The first is the config itself."""
        settings = {} if is_first else suggest(trial, self.space, self.config)
        trial.set_user_attr("settings", settings)
        config = load_config(self.config, settings, origin="search")
        preprocessed = preprocess(with_config(self.request, config).build_job())
        fit_data = build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)
        finished = self.study.get_trials(states=[TrialState.COMPLETE])
        curves = [[score for _, score in sorted(t.intermediate_values.items())] for t in finished]
        return Trial(
            preprocessed, fit_data, pruning_thresholds(curves, preprocessed.epochs), seconds
        )

    def _record(self, trial: optuna.Trial, outcome: Outcome) -> None:
        """Report a trial's outcome to the study, and log it."""
        for epoch, score in enumerate(outcome.scores, 1):
            trial.report(score, epoch)
        if outcome.state != "out of time":
            trial.set_user_attr("outcome", outcome.state)
        self.study.tell(trial, outcome.score, STATES.get(outcome.state, TrialState.FAIL))
        settings = " ".join(f"{k}={v}" for k, v in trial.user_attrs.get("settings", {}).items())
        scores = outcome.scores if outcome.score is None else [outcome.score]
        detail = f"{self._unsigned(scores[-1]):.4f}" if scores else outcome.error
        if outcome.traceback:
            write_text(path := self.folder / f"trial-{trial.number}.log", outcome.traceback)
            detail += f" (see {path})"
        log.info(
            "Trial %d %s %s  %s", trial.number, outcome.state, detail, settings or "(the config)"
        )

    def _unsigned(self, signed_score: Any) -> Any:
        """Undo the sign that makes an error such as perplexity a score to maximize."""
        return signed_score and (-signed_score if self._primary_metric.is_error else signed_score)

    @cached_property
    def _primary_metric(self) -> MetricSpec:
        return (
            task_factory(self.config)
            .build_task(self.request.splits.with_descriptions)
            .formatter.primary_metric
        )

    def finish(self, progress: Progress) -> dict[str, Any]:
        """Write `tuned.yaml`, and train it once for the search's only test score."""
        if not self.study.get_trials(states=[TrialState.COMPLETE]):
            raise RnnError(
                "No trial finished. Allow more time or trials, or fix their errors above."
            )
        best = self.study.best_trial
        settings = best.user_attrs["settings"]
        path = self.folder / "tuned.yaml"
        config = load_config(self.config, settings | {"search": {}})
        write_text(path, config_to_yaml(config))
        run = self.folder / f"trial-{best.number}"
        if (run / MANIFEST).exists():
            result = train.resume(run, progress, ())
        else:
            # On the rows that the search read, whatever has become of their file since.
            result = train.start(with_config(self.request, config), run, progress)
        return result | {
            "config": str(path),
            "best": {
                "trial": best.number,
                "validation": self._unsigned(best.value),
                "settings": settings,
            },
            "trials": [
                {"trial": t.number, "validation": self._unsigned(t.value), "settings": {}}
                | t.user_attrs
                for t in self.ended
            ],
        }


def pruning_thresholds(curves: list[list[float]], epochs: int) -> dict[int, float]:
    """Return, for each epoch, the score below which a trial is pruned."""
    floors = {}
    for epoch in range(2, epochs):
        peers = [curve[done - 1] for curve in curves if (done := len(curve) * epoch // epochs)]
        if len(peers) >= PEERS:
            floors[epoch] = float(np.quantile(peers, FLOOR_QUANTILE))
    return floors


def _open_study(path: Path, seed: int) -> optuna.Study:
    """Open or create the Optuna study in a SQLite file, with a seeded sampler."""
    from sqlalchemy import URL
    from sqlalchemy.exc import SQLAlchemyError

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    address = URL.create("sqlite", database=str(path)).render_as_string()
    try:
        study = optuna.create_study(
            storage=address, study_name="rnn", direction="maximize", load_if_exists=True
        )
    except SQLAlchemyError as error:
        raise RnnError(f"Cannot open {path} as a study. Delete it to start over.") from error
    # Seeded by its progress too, or a continued search would draw its first trials again.
    sampler_seed = seed + len(study.trials)
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=sampler_seed)
    return study


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # every worker that tried it died, or the cluster is gone
        return failure(error)
