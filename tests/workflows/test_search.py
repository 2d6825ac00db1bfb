import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from rnn_cli.config.loading import load_config
from rnn_cli.training.fit_data import build_fit_data
from rnn_cli.training.preprocessing import preprocess
from rnn_cli.workflows.configuring import Sources, request_from_sources
from rnn_cli.workflows.tuning import search
from rnn_cli.workflows.tuning.trial import Trial, run_trial
from tests import toy

RATES = "{training.learning_rate: {low: 0.01, high: 0.05, log: true}, model.units: [8, [4, 4]]}"


@pytest.fixture
def tune(reviews):
    def arguments(search=RATES):
        training = "{epochs: 2, batch_size: 16, learning_rate: 1e-6}"
        Path("start.yaml").write_text(f"extends: lstm\ntraining: {training}\nsearch: {search}")
        return "tune", "--config", "start.yaml", "--data", reviews

    return arguments


@pytest.mark.slow
def test_a_search_beats_its_start_and_the_same_command_continues_it(tune, cli):
    first = cli.json(*tune(), "--trials", 3)
    assert first["trials"][0]["settings"] == {}
    assert first["best"]["validation"] > first["trials"][0]["validation"] + 0.2
    assert first["test"]["accuracy"] > 0.85
    tuned = load_config(first["config"])
    assert tuned.training.learning_rate == first["best"]["settings"]["training.learning_rate"]
    assert cli.json(*tune(), "--trials", 3) == first
    second = cli.json(*tune(), "--trials", 4)
    assert second["trials"][:3] == first["trials"]
    assert second["trials"][3]["settings"] not in [own["settings"] for own in first["trials"]]
    folder = Path(first["config"]).parent
    for change in (("--set", "model.cell=gru"), ("--test", tune()[-1])):
        assert "other settings" in cli.error(*tune(), "--out", folder, *change)


@pytest.mark.parametrize(
    "search", ["{training.learning_rate: [1e38]}", "{embedding.kind: [pretrained]}"]
)
@pytest.mark.slow
def test_a_failed_trial_costs_only_itself(search, tune, cli):
    result = cli.json(*tune(search), "--trials", 3)
    assert [own["outcome"] for own in result["trials"]] == ["complete", "failed"]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("{model.unit: [1]}", "Did you mean 'model.units'"),
        ("{model.cell: [lstm, gur]}", "search: model.cell"),
        ("{model.dropout: {low: 0, high: 2}}", "search: model.dropout"),
        ("{model.dropout: {low: 0, high: 0.5, log: true}}", "above 0"),
        ("{data.seed: [1, 2]}", "cannot vary"),
    ],
)
def test_a_wrong_space_is_refused_before_any_trial(search, message, tune, cli):
    assert message in cli.error(*tune(search))
    assert not Path("runs").exists()


def test_the_time_budget_ends_a_search(tune, cli):
    assert "No trial finished" in cli.error(*tune(), "--timeout", 0.001)


def test_a_hopeless_trial_is_pruned(reviews):
    preprocessed = preprocess(
        request_from_sources("lstm", Sources(reviews), {"training.epochs": 9}).build_job()
    )
    stage = build_fit_data(preprocessed, preprocessed.train, preprocessed.validation)
    outcome = run_trial(Trial(preprocessed, stage, thresholds={2: 1.1}, seconds=600))
    assert (outcome.state, len(outcome.scores)) == ("pruned", 2)


def test_a_long_schedule_is_held_to_short_ones_at_the_same_share_of_the_way():
    assert search.pruning_thresholds([[0.5, 0.8, 0.9]] * 4, epochs=9) == {
        **dict.fromkeys((3, 4, 5), 0.5),
        **dict.fromkeys((6, 7, 8), 0.8),
    }


@pytest.mark.slow
def test_a_small_space_is_searched_once_through(tune, cli):
    result = cli.json(*tune("{model.cell: [lstm, gru, simple_rnn]}"), "--trials", 5)
    cells = [trial["settings"].get("model.cell", "lstm") for trial in result["trials"]]
    assert sorted(cells) == ["gru", "lstm", "simple_rnn"]


def test_a_trials_traceback_is_kept(tune, cli, monkeypatch):
    monkeypatch.setattr("rnn_cli.workflows.tuning.trial.start_trainer", lambda *arguments: 1 / 0)
    shown = cli(*tune(), "--trials", 1, "--out", "search", code=1).stderr
    assert str(log := Path("search/trial-0.log")) in shown
    assert "in run_trial" in log.read_text("utf-8")


def test_the_winner_trains_on_the_rows_that_were_searched(tune, cli, tmp_path, monkeypatch):
    def change_the_file(job):
        toy.write_csv(data, toy.reviews(60))
        return run_trial(job)

    data = toy.write_csv(tmp_path / "rows.csv", toy.reviews(200))
    monkeypatch.setattr("rnn_cli.workflows.tuning.executors.run_trial", change_the_file)
    assert cli.json(*tune()[:-1], data, "--trials", 1)["data"]["test"] == 40


@pytest.mark.slow
def test_local_workers(tune):
    result = toy.in_new_process(*tune(), "--trials", 3, "--workers", 2, "--json")
    assert [own["outcome"] for own in json.loads(result.stdout)["trials"]] == ["complete"] * 3
    assert b"Traceback" not in result.stderr


@pytest.mark.slow
def test_a_search_on_a_cluster_outlives_a_killed_worker(tune, tmp_path):
    from distributed import Client

    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        dask = (sys.executable, "-m", "dask")
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        file = ("--scheduler-file", tmp_path / "scheduler.json")
        start(*dask, "scheduler", *local, *file, "--port", "0")
        (tmp_path / "elsewhere").mkdir()
        for _ in range(2):
            start(*dask, "worker", *local, *file, "--nthreads", "1", "--no-nanny", cwd="elsewhere")
        client = stack.enter_context(Client(scheduler_file=str(file[1]), timeout=60))
        client.wait_for_workers(2, timeout=60)
        pids = client.run(os.getpid)

        command = toy.command(
            *tune(), "--trials", 4, "--scheduler", client.scheduler.address, "--json"
        )
        search = start(*command, stdout=subprocess.PIPE)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert search.poll() is None
            time.sleep(0.05)
        os.kill(pids[busy[0]], signal.SIGKILL)
        result = json.loads(search.communicate(timeout=240)[0])
        assert len(client.nthreads()) == 1
    assert [own["outcome"] for own in result["trials"]] == ["complete"] * 4
