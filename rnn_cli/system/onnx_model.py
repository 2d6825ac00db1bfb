"""An ONNX graph on onnxruntime."""

import hashlib
import os
from functools import cached_property

import numpy as np

# Left on, onnxruntime writes a device id under the home folder and uploads usage data.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

# Where a graph's external data would be looked for: no folder, where it would be the current one.
NO_EXTERNAL_DATA = ("session.model_external_initializers_file_folder_path", __file__)


class OnnxModel:
    """An onnxruntime session. It is thread-safe, and pickles as its graph."""

    def __init__(self, graph: bytes, runs_once: bool = False) -> None:
        """Start a single-threaded CPU session. With `runs_once`, skip graph optimization."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches go to the cores, which wastes less
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        options.log_severity_level = 4
        options.add_session_config_entry(*NO_EXTERNAL_DATA)
        if runs_once:  # optimising would take longer than it saves
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.disable_prepacking", "1")
        self.graph = graph
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, output: str, **inputs: np.ndarray) -> np.ndarray:
        return self._session.run([output], inputs)[0]

    def outputs(self, names: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._session.run(names, inputs)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.graph).digest()

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return OnnxModel, (self.graph,)
