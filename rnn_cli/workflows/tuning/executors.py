"""Where trials run: in this process, in local worker processes, or on a Dask cluster."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from rnn_cli.errors import RnnError, needs_extra
from rnn_cli.system.threads import thread_count
from rnn_cli.workflows.tuning.trial import Outcome, Trial, run_trial

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Executor:
    submit: Callable[[Trial], Future[Outcome]]
    slots: Callable[[], int]  # asked again and again, since a cluster's workers come and go


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield an executor for trials: in this process, in local workers, or on a Dask scheduler."""
    if workers is None and scheduler is None:
        yield Executor(_run_here, lambda: 1)
        return
    with needs_extra("tune"):
        from distributed import Client, LocalCluster

    with ExitStack() as stack:
        if workers:
            threads = str(max(thread_count() // workers, 1))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env={"RNN_THREADS": threads},
            )
            stack.enter_context(cluster)
        try:
            client = Client(cluster if workers else scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise RnnError(
                f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, "
                "and give the address that it prints."
            ) from error
        stack.enter_context(client)
        pool = client.get_executor(pure=False)

        def submit(trial: Trial) -> Future[Outcome]:
            # The data goes inside the task, so the scheduler can send it again if a worker dies.
            with warnings.catch_warnings(action="ignore"):  # that this makes the task large
                return pool.submit(run_trial, trial)

        yield Executor(submit, lambda: len(client.nthreads()))


def _run_here(trial: Trial) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(run_trial(trial))
    return future
