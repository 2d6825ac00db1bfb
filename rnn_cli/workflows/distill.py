"""`rnn distill`: a small student learns from a run, on that run's own rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rnn_cli.config.loading import load_config
from rnn_cli.errors import RnnError
from rnn_cli.runs.run import Run
from rnn_cli.workflows.configuring import Sources
from rnn_cli.workflows.request import TrainRequest
from rnn_cli.workflows.request_types import build_request

# So that the student has the teacher's rows, and reads as much of a text.
INHERITED = ("data.", "tokenizer.max_length", "tokenizer.truncating", "tokenizer.strip_html")


def student_request(
    teacher: Run, unlabelled: Any, overrides: Mapping[str, Any] | None
) -> TrainRequest:
    """Build the request that trains student.yaml on a teacher run's rows."""
    overrides = {**(overrides or {}), **Sources(unlabelled=unlabelled).as_settings()}
    if fixed := [key for key in overrides if key.startswith("data.") and key != "data.unlabelled"]:
        raise RnnError(f"A student has its teacher's rows, so {fixed[0]} cannot be set.")
    settings = {k: value for k, value in teacher.config.flat().items() if k.startswith(INHERITED)}
    settings["data.classes"] = []  # the teacher labels the texts, so no encoder need read names
    settings["training.teacher"] = str(teacher.path.absolute())
    splits = teacher.load_splits()
    info = replace(splits.dataset_info, unlabelled=0, unlabelled_fingerprint=None)
    config = load_config("student.yaml", settings | overrides)
    return build_request("student", config, replace(splits, dataset_info=info))
