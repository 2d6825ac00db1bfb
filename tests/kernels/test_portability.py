import os
import subprocess
import sys
import time

import numpy as np
import pytest

from rnn_cli.kernels import by_token
from rnn_cli.kernels.compiling import compiled

SCRIPT = """
import sys
import numpy as np
from rnn_cli.kernels.pooling import PoolingKernel
from rnn_cli.kernels.recurrence import Recurrence

rng, results, hits = np.random.default_rng(0), [], 0
for cell, gates in (("simple_rnn", 1), ("gru", 3), ("lstm", 4)):
    shapes = [(5, gates * 23), (23, gates * 23), (2, 69) if gates == 3 else (gates * 23,)] * 2
    weights = [rng.normal(0, 0.2, shape).astype("f") for shape in shapes]
    x, lengths = rng.normal(size=(11, 20, 5)).astype("f"), rng.integers(1, 21, 11)
    layer, pool = Recurrence(cell, 5, 23, all_states=True), PoolingKernel(("max", "mean"))
    out = pool.forward(layer.forward(x, lengths, np.ones((2, 11, 5), "f"), weights), lengths)
    results += [out, *layer.backward(pool.backward(out), 5)]
    hits += len(layer.run_forward.stats.cache_hits) + len(layer.run_backward.stats.cache_hits)
np.save(sys.argv[1], np.concatenate([own.ravel() / np.abs(own).max() for own in results]))
print(hits)
"""


def run(name, **environment):
    command = [sys.executable, "-c", SCRIPT, name]
    return int(subprocess.check_output(command, env=os.environ | environment)), np.load(name)


@pytest.mark.slow
def test_a_generic_cpu_gives_the_hosts_results_and_compiles_once(tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "RNN_CACHE_DIR": str(tmp_path / "cache")}
    first_hits, first = run("first.npy", **generic)
    second_hits, second = run("second.npy", **generic)
    assert (first_hits, second_hits) == (0, 6)
    assert len(list(tmp_path.glob("cache/kernels/*/lstm/*/*.nbc"))) == 2  # not in the package
    assert np.array_equal(first, second)
    assert np.abs(first - run("host.npy")[1]).max() < 1e-5


def test_threads_share_one_compilation(monkeypatch):
    names = []

    def slowly(name, *functions):
        names.append(name)
        time.sleep(0.2)  # long enough for a second thread to arrive
        return compiled(name, *functions)

    monkeypatch.setenv("RNN_THREADS", "2")
    monkeypatch.setattr(by_token, "compiled", slowly)
    by_token._kernels.cache_clear()
    ids = np.ones((64, 3), np.int32)
    table = np.ones((2, 4), "f")
    weights = [np.ones(shape, "f") for shape in ((4, 4), (4, 4), (4,))]
    layer = by_token.TokenRecurrence("simple_rnn", 4, 4, all_states=False)
    layer.forward_ids(ids, np.full(64, 3), table, weights)
    assert names == ["token"]
