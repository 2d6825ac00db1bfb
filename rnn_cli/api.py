"""`train`, `distill` and `load`: from a config to a finished run, and back to a model.

Imports sit where they are first needed, so that `load` does not pay for those of `train`.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rnn_cli.data.inputs import Inputs
from rnn_cli.errors import RnnError, format_list
from rnn_cli.inference.multi_target import MultiTargetPredictor
from rnn_cli.inference.predictor import SavedPredictor
from rnn_cli.runs.files import KERAS, load_run_task
from rnn_cli.runs.folder import find_run, find_runs, open_models
from rnn_cli.runs.run import TARGETS
from rnn_cli.tasks.base import Prediction
from rnn_cli.tasks.capabilities import HasConfidence, SuggestsLabels, require

if TYPE_CHECKING:
    import keras

    from rnn_cli.training.progress import Progress

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


class Model(SavedPredictor):
    """A trained model, as `rnn_cli.load` returns it.

    Example:
        >>> model = rnn_cli.load("runs/first")
        >>> model.predict(["A wonderful film"])[0]["label"]
        'pos'
    """

    def evaluate(
        self,
        data: Any = None,
        *,
        overrides: Overrides = None,
        baseline: bool = False,
        precision: float | None = None,
    ) -> dict[str, Any]:
        """Score the model on labelled data, or on its own test set.

        Args:
            data: Labelled data, in any form that `train` takes. By default, the run's test set.
            overrides: Settings for reading `data`, such as `{"data.label": "stars"}`.
            baseline: Whether to fit and score simple baselines too.
            precision: Also score the predictions that are confident enough for this precision.

        Returns:
            The metrics, as `rnn evaluate --json` prints them.

        Example:
            >>> model.evaluate("new-reviews.csv")["accuracy"]
        """
        from rnn_cli.inference.evaluation import evaluate_run, load_evaluation_set

        if precision is not None:
            require(self.task, HasConfidence, "--precision")
        scored = load_evaluation_set(self.run, data, overrides or {}, precision is not None)
        decoded = self.predict_decoded(scored.rows.inputs, cache=True)
        return evaluate_run(self, scored, decoded, baseline, precision)

    def generate(self, prompt: str = "", **sampling: Any) -> str:
        """Sample a continuation from a language model.

        Args:
            prompt: The text to continue.
            **sampling: The options of `rnn generate`, such as `length`, `temperature` and `top_p`.

        Returns:
            The generated text, without the prompt.

        Example:
            >>> model.generate("ROMEO:", top_p=0.9)
        """
        from rnn_cli.tasks.language_model.generation import Sampling, generate_text

        return "".join(generate_text(self.model, self.featurizer, prompt, Sampling(**sampling)))

    def pick(self, texts: Any, count: int) -> list[Prediction]:
        """Choose the unlabelled texts to label next (active learning).

        Args:
            texts: Texts or a table, as `predict` takes them.
            count: How many to choose.

        Returns:
            A prediction for each chosen text, with its `row` in `texts`, counted from 1.

        Example:
            >>> [chosen["text"] for chosen in model.pick(unlabelled_texts, 20)]
        """
        from rnn_cli.inference.active_learning import pick

        chosen = pick(self, enumerate(self.to_inputs(texts).rows(), 1), count)
        predictions = self.predict(Inputs.from_rows([inputs for _, inputs in chosen]))
        return [{"row": row} | each for (row, _), each in zip(chosen, predictions, strict=True)]

    def inspect(self, text: str | Mapping[str, Any] | Inputs) -> dict[str, Any]:
        """Trace one text through the network. This loads TensorFlow.

        Args:
            text: A text, or a dict of named inputs.

        Returns:
            Each token's gates, states and gradient, as `rnn inspect --json` prints them.

        Example:
            >>> model.inspect("not a good film")["tokens"]
        """
        from rnn_cli.workflows.inspection import encode_for_inspection, inspect_text

        row = self.to_inputs(text if isinstance(text, Inputs) else [text])
        encode_for_inspection(self, row)
        return inspect_text(self, self.keras_model(), row)

    def keras_model(self) -> "keras.Model":
        """Load the trained network. This loads TensorFlow.

        Returns:
            A Keras model, whose input is what `encode` returns. An encoder-decoder has a second
            input: the ids of the output so far, after the start id, 2.

        Example:
            >>> model.keras_model()(model.encode(["A wonderful film"]))
        """
        from rnn_cli.model.loading import load_network

        with self.run.wrap_file_errors(KERAS):
            return load_network(self._keras_file, self.task.training_module_type().custom_layers)

    @cached_property
    def _keras_file(self) -> bytes:
        return self.run.read(KERAS, Path.read_bytes)

    def __getstate__(self) -> dict[str, Any]:
        """Include model.keras, so that a pickle needs the run folder no more."""
        return super().__getstate__() | {"_keras_file": self._keras_file}


class MultiTargetModel(MultiTargetPredictor[Model]):
    """A model of several targets. `targets` maps each name to its own `Model`."""

    def evaluate(
        self,
        data: Any = None,
        *,
        overrides: Overrides = None,
        baseline: bool = False,
        precision: float | None = None,
    ) -> dict[str, Any]:
        """Score each target on the rows that have its label.

        Args:
            data: Labelled data, in any form that `train` takes. By default, the runs' test set.
            overrides: Settings for reading `data`.
            baseline: Whether to fit and score simple baselines too.
            precision: Also score the predictions that are confident enough for this precision.

        Returns:
            A dict with each target's metrics under `targets`, and `all_right`.

        Example:
            >>> model.evaluate("new-tickets.csv")["targets"]["queue"]["accuracy"]
        """
        from rnn_cli.inference.multi_target_evaluation import evaluate_targets

        return evaluate_targets(self, data, overrides or {}, baseline, precision)

    def __getattr__(self, name: str) -> Any:
        if name in ("pick", "inspect", "generate", "keras_model", "encode"):
            choice = f"model.targets[{next(iter(self.targets))!r}].{name}"
            raise RnnError(f"{name} works on one of {format_list(self.targets)}. Use {choice}.")
        raise AttributeError(name)


def load(run: PathLike | Sequence[PathLike] | None = None) -> Any:
    """Load a trained model from its run folder.

    Args:
        run: A run folder, a folder of runs, or a list of run folders. By default, the newest
            finished run under ./runs.

    Returns:
        A `Model`, or for several runs a `MultiTargetModel`.

    Example:
        >>> rnn_cli.load("runs/first").predict(["A wonderful film"])
    """
    paths = [run] if isinstance(run, str | os.PathLike) else run or ()
    named = find_runs(list(map(Path, paths)))
    first, *others = named.runs.values()
    return MultiTargetModel.from_runs(named, Model) if others else Model(first)


def load_one(run: PathLike | None) -> Model:
    """Load a single run, and refuse a folder of several."""
    return Model(find_run(None if run is None else Path(run)))


def train(
    config: PathLike | None = None,
    *,
    data: Any = None,
    extra: Sequence[PathLike] = (),
    validation: Any = None,
    test: Any = None,
    unlabelled: PathLike | Sequence[PathLike] = (),
    overrides: Overrides = None,
    out: PathLike | None = None,
    classes: PathLike | Sequence[str] = (),
    from_run: PathLike | None = None,
    resume: PathLike | None = None,
    callbacks: Sequence[Any] | None = None,
    verbose: bool = False,
    _progress: "Progress | None" = None,
) -> dict[str, Any]:
    """Train a model, score it, and save it in a run folder, as `rnn train` does.

    Args:
        config: A YAML file or a bundled config's name. By default, it is chosen from the data.
        data: A path, a DataFrame, a Hugging Face dataset, a list of dicts, or `(texts, labels)`.
        extra: More labelled files to train on.
        validation: Validation data, in any form that `data` takes. By default, it is held out.
        test: Test data, in any form that `data` takes. By default, it is held out.
        unlabelled: Files of texts without labels.
        overrides: Settings by dotted key, such as `{"model.cell": "gru"}`.
        out: The run folder to create. By default, a new one under ./runs.
        classes: Class names, or a file of them, to train without labels.
        from_run: A run whose settings and rows to reuse, with `data` as more rows.
        resume: An interrupted run to finish. It takes no other setting.
        callbacks: Keras callbacks.
        verbose: Whether to show a progress bar.

    Returns:
        What `rnn train --json` prints: the folder under `run`, and the scores under `test`.

    Example:
        >>> result = rnn_cli.train("lstm.yaml", data="reviews.csv")
        >>> result["test"]["accuracy"]
    """
    from rnn_cli.training.progress import KerasProgress, Progress
    from rnn_cli.workflows import target_update, targets, train, update
    from rnn_cli.workflows.configuring import Sources, request_from_sources, suggest_an_encoder
    from rnn_cli.workflows.request_types import build_request
    from rnn_cli.workflows.target_data import load_targets

    progress = _progress or (KerasProgress() if verbose else Progress())
    callbacks = callbacks or ()
    sources = Sources(data, validation, test, extra, unlabelled, classes)
    if resume is not None:
        if any((config, overrides, out, from_run, sources.as_settings(), sources.in_memory())):
            raise RnnError("--resume goes on with a run's own settings, so you cannot give others.")
        workflow = targets if Path(resume, TARGETS).is_file() else train
        return workflow.resume(Path(resume), progress, callbacks)
    if from_run is None:
        if by_target := load_targets(config, sources, overrides):
            requests = {name: build_request(*loaded) for name, loaded in by_target.items()}
            return targets.start(requests, out, progress, callbacks)
        request = request_from_sources(config, sources, overrides)
        if not (config or request.encoder):
            suggest_an_encoder(request.splits)
        return train.start(request, out, progress, callbacks)
    if config:
        raise RnnError("--from takes the run's own settings. Change any of them with --set.")
    if Path(from_run, TARGETS).is_file():
        folder = load(from_run)
        requests = target_update.update_requests(folder, sources, overrides)
        return target_update.add_comparison(
            folder, targets.start(requests, out, progress, callbacks)
        )
    earlier = load_one(from_run)
    request = update.update_request(earlier, sources, overrides)
    return update.add_comparison(earlier, train.start(request, out, progress, callbacks))


def distill(
    run: PathLike | None = None,
    *,
    unlabelled: PathLike | Sequence[PathLike] = (),
    overrides: Overrides = None,
    out: PathLike | None = None,
    _progress: "Progress | None" = None,
) -> dict[str, Any]:
    """Train a small student model on a teacher's predictions, as `rnn distill` does.

    Args:
        run: The teacher's run folder. By default, the newest finished run under ./runs.
        unlabelled: Files of texts for the teacher to pseudo-label.
        overrides: The student's settings, by dotted key.
        out: The run folder to create.

    Returns:
        What `train` returns, with the teacher's score and speed beside the student's.

    Example:
        >>> rnn_cli.distill("runs/large", unlabelled="texts.csv", out="runs/small")
    """
    from rnn_cli.training.progress import Progress
    from rnn_cli.workflows.distill import student_request
    from rnn_cli.workflows.train import start

    teacher = find_run(None if run is None else Path(run))
    require(load_run_task(teacher), SuggestsLabels, "rnn distill")
    return start(student_request(teacher, unlabelled, overrides), out, _progress or Progress())


def compare(*runs: PathLike, data: Any = None, overrides: Overrides = None) -> dict[str, Any]:
    """Compare the metrics and settings of trained runs.

    Args:
        *runs: Run folders, or folders of runs.
        data: Labelled data to score every run on. Needs at least two runs.
        overrides: Settings for reading `data`.

    Returns:
        A dict with `runs`, `same_data` and, given `data`, significance tests in `paired`.

    Example:
        >>> rnn_cli.compare("runs/lstm", "runs/gru", data="new-reviews.csv")["paired"]
    """
    from rnn_cli.reporting.comparison import compare_runs

    return compare_runs(open_models(list(map(Path, runs))), data, overrides or {})


def audit(
    data: Any = None,
    config: PathLike | None = None,
    *,
    extra: Sequence[PathLike] = (),
    run: PathLike | None = None,
    overrides: Overrides = None,
) -> dict[str, Any]:
    """Find the rows whose labels are probably wrong, by cross-validation.

    Args:
        data: Labelled data, in any form that `train` takes.
        config: The config to cross-validate. By default, it is chosen from the data.
        extra: More labelled files.
        run: A run whose settings to use and, without `data`, whose rows to check.
        overrides: Settings by dotted key.

    Returns:
        What `rnn audit --json` prints, with the likeliest label errors first.

    Example:
        >>> rnn_cli.audit("reviews.csv")
    """
    from rnn_cli.training.progress import Progress
    from rnn_cli.workflows.audit import audit_labels, audit_request
    from rnn_cli.workflows.configuring import Sources

    request = audit_request(config, Sources(data, extra=extra), run, overrides)
    return audit_labels(request, Progress()).findings
