import threading

import pytest

from rnn_cli.system.threads import map_two_at_a_time


def test_two_items_are_worked_on_at_once_and_come_back_in_order(monkeypatch):
    monkeypatch.setenv("RNN_THREADS", "2")
    second_is_done = threading.Event()
    taken = []

    def work(item):
        if item == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return -item

    results = map_two_at_a_time(work, (taken.append(item) or item for item in range(5)))
    assert next(results) == 0
    assert taken == [0, 1]  # so memory stays flat
    assert list(results) == [-1, -2, -3, -4]


def test_one_thread_means_the_callers_own(monkeypatch):
    monkeypatch.setenv("RNN_THREADS", "1")
    assert set(map_two_at_a_time(lambda _: threading.get_ident(), "abc")) == {threading.get_ident()}


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_two_at_a_time(lambda item: 1 / item, [1, 0, 2]))
