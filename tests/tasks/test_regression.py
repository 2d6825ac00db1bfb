import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import rnn_cli
from rnn_cli import RnnError
from rnn_cli.config.schema import DataConfig
from rnn_cli.data.examples import Examples
from rnn_cli.data.splitting import split_dataset
from rnn_cli.features.model_inputs import OODSignals
from rnn_cli.tasks.base import EnsembleWeights, HeldOutOutputs
from rnn_cli.tasks.logits import RawOutput
from rnn_cli.tasks.regression.target import Numbers
from rnn_cli.tasks.regression.task import DecodedRatings
from rnn_cli.workflows.update import merge_new_rows
from tests import toy
from tests.toy import read_parts, task_for

FRACTIONS = [n / 8 + 0.01 for n in range(-15, 15)]


def read(labels, header=("text", "score"), **settings):
    rows = [(f"text number {n}", label) for n, label in enumerate(labels)]
    toy.write_csv(Path("rows.csv"), rows, header, delimiter=";")
    return read_parts(DataConfig(source="rows.csv", **settings)).train


def numbered(values):
    return Examples.from_inputs(map(str, range(len(values))), Numbers(list(values)))


@pytest.mark.parametrize(
    "spelt",
    [
        "{:.3f}".format,
        "{:.3e}".format,
        lambda number: f"{number:.3f}".replace(".", ",").replace("-", "−"),
    ],
)
def test_continuous_labels_are_numbers_however_they_are_written(spelt):
    assert read(map(spelt, FRACTIONS)).target.labels == pytest.approx(FRACTIONS)


def test_rows_that_sum_up_a_sheet_are_not_learnt(caplog):
    rows = [("Average", 3.0), *((f"text {n}", value) for n, value in enumerate(FRACTIONS))]
    toy.write_csv(Path("rows.csv"), [*rows, ("Total", 951.5), ("平均：", 2.5)], ("text", "score"))
    assert read_parts(DataConfig(source="rows.csv")).train.target.labels == [3.0, *FRACTIONS]
    assert "2 rows summing up the table (at 33, 34)" in caplog.text
    numbered_rows = [(number, *row) for number, row in enumerate(rows[1:])]
    toy.write_csv(Path("ids.csv"), [*numbered_rows, ("Total", "", 951.5)], ("id", "text", "score"))
    assert read_parts(DataConfig(source="ids.csv")).train.target.labels == FRACTIONS


def test_an_update_keeps_each_rating_of_a_text_and_each_test_row_once():
    def rated(*rows):
        texts, values = map(list, zip(*rows, strict=True))
        return Examples.from_inputs(texts, Numbers(values))

    settings = DataConfig(validation_split=0)
    test = rated(("t", 1), ("u", 2))
    old = split_dataset(toy.dataset("old", rated(("a", 1), ("a", 2), ("b", 4)), test), settings)
    new = toy.dataset("new", rated(("a", 1), ("a", 2), ("b", 5), ("c", 1), ("c", 3)), test)
    splits = merge_new_rows(old, new, settings, old.labelled.hashes)
    assert splits.labelled.target.labels == [1, 2, 5, 1, 3]
    assert splits.test.texts == ["t", "u"]


def test_cells_that_are_no_number_are_counted_and_named(caplog):
    assert read([*FRACTIONS, "n/a", "", "inf", "n/a"]).target.labels == FRACTIONS
    assert "3 rows whose label is no number, such as 'n/a', 'inf' (at 32, 34, 35)" in caplog.text
    assert "1 row without a label" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "3"], [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "3"], [1234.5, 2000, 3]),
        (["1 234,5", "2,5", "2,25", "2.5"], [1234.5, 2.5, 2.25, 2.5]),
        (["1.250", "2.000", "975"], "can be read in two ways"),
        (["1.250", "2.125", "5"], [1.25, 2.125, 5]),
        (["1,234", "2,000", "3"], "can be read in two ways"),
    ],
)
def test_thousands_are_told_from_decimals_or_asked_about(cells, expected):
    if isinstance(expected, str):
        with pytest.raises(RnnError, match=expected):
            read(cells, task="regression")
    else:
        assert read(cells, task="regression").target.labels == expected


def test_numbered_labels_with_commas_between_are_not_taken_for_decimals():
    pairs = [f"{a},{b}" for a in range(1, 9) for b in range(a + 1, 9)]
    assert read([*pairs, "1", "2", "1,2,3"]).target.multi_label
    with pytest.raises(RnnError, match=r"If it is one number: .* If it is two labels"):
        read([*pairs, "1", "2"])


def test_whole_numbers_stay_classes_and_gain_an_error_and_a_tip():
    rows = read([1, 2, 5, 5, 10])
    task = task_for(rows)
    assert "data.task=regression" in task.formatter.describe_labels(rows)[-1][1]
    always_two = RawOutput(np.eye(4)[[1] * 5], OODSignals.in_distribution(5))
    assert task.score(rows, task.decode(always_two))["mae"] == (1 + 6 + 8) / 5
    assert read([1, 2, 5], task="regression").target.labels == [1, 2, 5]


def test_the_scores_are_those_of_scipy_and_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, 200).astype(float)
    guess = np.round(truth + rng.normal(0, 1, 200), 1)
    rows = numbered(truth)
    found = task_for(rows).score(rows, DecodedRatings(guess, guess - 1, guess + 1, np.ones(200)))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, guess))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, guess))
    assert found["pearson"] == pytest.approx(stats.pearsonr(truth, guess).statistic)
    assert found["spearman"] == pytest.approx(stats.spearmanr(truth, guess).statistic)
    assert found["interval_coverage"] == np.mean(np.abs(truth - guess) <= 1 + 1e-9)
    assert found["guessing_the_mean"]["rmse"] == pytest.approx(truth.std())


@pytest.mark.parametrize(
    "unit",
    [lambda x: 1e9 + x, lambda x: x / 1e6 - 3, lambda x: np.exp(2 * x), lambda x: -np.exp(x)],
)
def test_the_range_holds_nine_in_ten_on_any_scale_and_widens_for_unknown_words(unit):
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 1, 6_000)
    known = rng.integers(0, 11, 6_000)
    truth = unit(signal + rng.normal(0, 0.8 - 0.06 * known))
    task = task_for(numbered(truth))
    logits = task.scale.transform(unit(signal))[:, None]

    def part(rows):
        ood_signals = OODSignals(np.full(3_000, 10), known[rows], np.ones(3_000))
        return HeldOutOutputs(
            numbered(truth[rows]), RawOutput(logits[rows], ood_signals), ood_signals
        )

    task, ensemble_weights = task.calibrate(part(slice(3_000)), EnsembleWeights([1.0]), True)
    new = part(slice(3_000, None))
    answers = task.decode(task.ensemble_output(new, ensemble_weights))
    assert task.score(new.rows, answers)["interval_coverage"] == pytest.approx(0.9, abs=0.02)
    widths = task.scale.transform(answers.high) - task.scale.transform(answers.low)
    assert widths[known[3_000:] < 2].mean() > 1.5 * widths[known[3_000:] > 8].mean()


def test_predicting_explaining_and_gates(rating_run, cli):
    run = ("--run", rating_run)
    found = cli.json("predict", *run, "--text", "a superb and boring story", "--explain")
    assert found["low"] < found["value"] < found["high"]
    assert found["value"] == pytest.approx(20, abs=15)
    weights = {word["token"]: word["weight"] for word in found["explanation"]}
    assert weights["superb"] > 10 > -5 > weights["boring"]
    assert "90% range" in cli("predict", *run, "--text", "lovely").stdout
    assert "does not apply to this rating model" in cli.error(
        "predict", *run, "--text", "a", "--precision", 0.9
    )

    scores = cli.json("evaluate", *run, "--baseline", "--fail-under", "mae=12")
    assert scores["pearson"] > 0.95
    assert "ridge regression" in scores["baseline"]["model"]
    failed = cli("evaluate", *run, "--fail-under", "mae=1", "--fail-under", "pearson=0.5", code=3)
    assert "Always the mean" in failed.stdout
    beside = cli("evaluate", *run, "--baseline")
    assert beside.stdout.count("This run") == beside.stdout.count("Always the mean") == 1
    input_warnings = beside.stderr.splitlines()
    assert len(input_warnings) == len(set(input_warnings))
    assert failed.stderr.count("Failed") == failed.stderr.count("over 1.") == 1
    report = (rating_run / "report.html").read_text("utf-8")
    assert report.count('class="dot"') == scores["examples"]
    assert "The worst misses" in report


def test_the_export_gives_the_same_numbers(rating_run, cli):
    cli("export", "--run", rating_run, "--out", "shipped")
    texts = ["a superb and boring story", "", "zzz dreadful"]
    command = [sys.executable, "shipped/predict.py", "shipped", *texts]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    for line, expected in zip(lines, rnn_cli.load(rating_run).predict(texts), strict=True):
        assert json.loads(line) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_pick_update_and_audit(rating_run, cli):
    truth = dict(toy.ratings(100, seed=1))
    Path("pool.txt").write_text("\n".join(truth))
    cli("predict", "--run", rating_run, "pool.txt", "--pick", 30, "--out", "picked.csv")
    with Path("picked.csv").open(encoding="utf-8-sig") as file:
        rows = [row | {"label": truth[row["text"]]} for row in csv.DictReader(file)]
    rows[0]["label"] = 90 if rows[0]["label"] < 0 else -90
    toy.write_csv(Path("picked.csv"), [row.values() for row in rows], list(rows[0]))
    update = ("--from", rating_run, "--data", "picked.csv", "--set", "data.test_split=0")
    result = cli.json("train", *update, "--set", "training.cross_validate=false")
    assert result["data"]["train"] + result["data"]["validation"] == 480 + 30
    assert abs(result["paired"][0]["difference"]) < 0.05
    worst = cli.json("audit", "--run", result["run"])["suspects"][0]
    assert (worst["text"], worst["label"]) == (rows[0]["text"], rows[0]["label"])
    named_line = Path(worst["file"]).read_text("utf-8").splitlines()[worst["row"] - 1]
    assert json.loads(named_line)["text"] == worst["text"]


def test_a_student_learns_the_numbers(rating_run, monkeypatch):
    monkeypatch.setattr("rnn_cli.workflows.augmentation.ENOUGH_TEXTS", 1_500)
    result = rnn_cli.distill(rating_run, overrides={"model.units": 16, "training.epochs": 4})
    assert result["test"]["pearson"] > 0.9


@pytest.mark.slow
def test_a_teacher_is_scored_on_its_students_test_rows(rating_run, monkeypatch):
    monkeypatch.setattr("rnn_cli.workflows.augmentation.ENOUGH_TEXTS", 100)
    train, test = (toy.write_csv(Path(f"{n}.csv"), toy.ratings(40, seed=n)) for n in (5, 6))
    settings = {"training.teacher": rating_run, "training.epochs": 1, "data.task": "regression"}
    result = rnn_cli.train("lstm", data=train, test=test, overrides=settings)
    assert result["teacher"]["mae"] == rnn_cli.load(rating_run).evaluate(test)["mae"]


def test_the_estimator_on_an_encoder(bert):
    texts, values = zip(*toy.ratings(), strict=True)
    settings = toy.QUICK | {"features.encoder": str(bert), "model.units": 16}
    model = rnn_cli.RnnRegressor("large.yaml", settings).fit(texts, [*values[:-1], np.nan])
    texts, values = zip(*toy.ratings(200, seed=1), strict=True)
    assert model.score(texts, values) > 0.85
    low, high = model.predict_interval(texts).T
    assert np.mean((low <= values) & (values <= high)) > 0.8
