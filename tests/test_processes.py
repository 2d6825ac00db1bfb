import math
import os
import signal
import subprocess
import sys
from operator import neg

import pytest

from rnn_cli.errors import RnnError
from rnn_cli.system import processes
from rnn_cli.system.processes import map_in_processes


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("RNN_THREADS", "2")
    # As on macOS and Windows. This process may hold TensorFlow's threads, so it must not fork.
    monkeypatch.setattr(processes, "START_METHOD", "spawn")


def test_results_come_in_order_and_few_items_are_taken_ahead():
    taken = []
    results = map_in_processes(neg, (taken.append(item) or item for item in range(50)))
    assert next(results) == 0
    assert len(taken) == 5  # so memory stays flat
    assert list(results) == [-item for item in range(1, 50)]


def test_one_item_or_one_core_starts_no_process(monkeypatch):
    assert list(map_in_processes(lambda _: os.getpid(), "a")) == [os.getpid()]
    monkeypatch.setenv("RNN_THREADS", "1")
    assert set(map_in_processes(lambda _: os.getpid(), "abc")) == {os.getpid()}


def test_an_error_reaches_the_caller():
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        list(map_in_processes(math.sqrt, [1, -1, 2]))


def test_a_killed_worker_gives_a_message():
    with pytest.raises(RnnError, match="RNN_THREADS=1"):
        list(map_in_processes(os._exit, [1, 1, 1]))


def test_workers_do_not_outlive_a_killed_parent():
    script = (
        "import time\n"
        "from rnn_cli.system.processes import map_in_processes\n"
        "for _ in map_in_processes(time.sleep, [0, 0, 600, 600]):\n"
        "    print('begun', flush=True)\n"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline().strip() == b"begun"
        parent.send_signal(signal.SIGTERM)
        parent.communicate(timeout=60)  # the pipe stays open for as long as any worker lives
    assert parent.returncode != 0
