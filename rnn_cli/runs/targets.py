"""The files of a folder that has a run for each of several targets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from rnn_cli.errors import RnnError, command_line
from rnn_cli.runs.metrics import compress_metrics, expand_metrics
from rnn_cli.runs.migration import upgrade_joint_model
from rnn_cli.runs.run import FORMAT_VERSION, TARGETS, Run, read_json, wrap_damage_errors
from rnn_cli.system.storage import read_arrays, write_arrays, write_json
from rnn_cli.tasks.capabilities import ConfidenceOutcomes

JOINT_METRICS = "metrics.json"
JOINT_OUTCOMES = "validation-scores.npz"
JOINT_FILES = (TARGETS, JOINT_METRICS, JOINT_OUTCOMES, "report.html")
HELD_OUT = "held-out-{}.npz"  # a run's outputs, on which the joint model is fitted


@dataclass
class TargetsFolder:
    path: Path
    document: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> Self:
        with wrap_damage_errors(path / TARGETS):
            return cls(path, dict(read_json(path / TARGETS)))

    @classmethod
    def begin(cls, path: Path, folders: dict[str, str]) -> Self:
        document = {"format_version": FORMAT_VERSION, "targets": folders, "finished": False}
        write_json(path / TARGETS, document)
        return cls(path, document)

    @cached_property
    def run_paths(self) -> dict[str, Path]:
        with wrap_damage_errors(self.path / TARGETS):
            names = self.document["targets"]
            return {target: self.path / Path(name).name for target, name in names.items()}

    @property
    def finished(self) -> bool:
        return self.document.get("finished", True)

    def held_out_path(self, target: str) -> Path:
        return self.path / HELD_OUT.format(self.run_paths[target].name)

    def check_finished(self) -> None:
        if not self.finished:
            resume = command_line("rnn", "train", "--resume", str(self.path))
            raise RnnError(f"{self.path} has not finished training. To go on: {resume}")

    def joint_model(self, runs: dict[str, Run]) -> dict[str, Any]:
        """Return the fields of its `JointModel`."""
        self.check_finished()
        with wrap_damage_errors(self.path / TARGETS):
            if "format_version" not in self.document:
                return upgrade_joint_model(self.document["agreement"], runs)
            return self.document["joint"]

    @cached_property
    def metrics(self) -> dict[str, Any] | None:
        """`all_right`, and by target what differs from its run's own. None in format 5."""
        if "format_version" not in self.document:
            return None
        with wrap_damage_errors(self.path / JOINT_METRICS):
            metrics = read_json(self.path / JOINT_METRICS)
            by_target = {name: expand_metrics(each) for name, each in metrics["targets"].items()}
            return metrics | {"targets": by_target}

    def validation_outcomes(self) -> dict[str, ConfidenceOutcomes]:
        """Return the confidence and correctness of the joint predictions on held-out rows."""
        if "format_version" not in self.document:
            return {}
        with wrap_damage_errors(self.path / JOINT_OUTCOMES):
            arrays = read_arrays(self.path / JOINT_OUTCOMES)
            by_target = {name: arrays.get(str(n)) for n, name in enumerate(self.run_paths)}
            return {
                name: ConfidenceOutcomes(array[0], array[1] > 0, float(array[2, 0]))
                for name, array in by_target.items()
                if array is not None
            }

    def finish(
        self,
        joint: dict[str, Any],
        findings: list[str],
        outcomes: dict[str, ConfidenceOutcomes],
        metrics: dict[str, Any],
    ) -> None:
        """Write the joint model and its scores, and mark the folder as finished."""
        arrays = {
            str(index): np.stack(np.broadcast_arrays(*outcomes[name]))
            for index, name in enumerate(self.run_paths)
            if name in outcomes
        }
        write_arrays(self.path / JOINT_OUTCOMES, arrays)
        by_target = {name: compress_metrics(each) for name, each in metrics["targets"].items()}
        write_json(self.path / JOINT_METRICS, metrics | {"targets": by_target})
        self.document = {
            "format_version": FORMAT_VERSION,
            "targets": self.document["targets"],
            "finished": True,
            "joint": joint,
            "findings": findings,
        }
        write_json(self.path / TARGETS, self.document)
