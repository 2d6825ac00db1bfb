"""What a comparison and a report say, in the terminal and on their pages."""

import json
import re
import shutil
import time
from pathlib import Path
from urllib.parse import unquote

import pytest

from rnn_cli.system.startup import pause_training_clock, training_clock
from rnn_cli.tasks.tagging.gazetteer import gazetteer_scores
from tests import toy
from tests.conftest import trained

LONG = "experiments/a-folder-with-a-very-long-name-that-both-runs-share/run-"


@pytest.fixture(scope="module")
def weak_run(tmp_path_factory, reviews):
    settings = {"training.epochs": 1, "training.learning_rate": 1e-6}
    return trained(tmp_path_factory, "conv_rnn", reviews, **settings)


@pytest.fixture
def runs(weak_run, lstm_run):
    return [shutil.copytree(run, LONG + name) for name, run in (("a", weak_run), ("b", lstm_run))]


def test_the_terminal_names_the_best_run_with_intervals_and_whole_settings(runs, cli):
    shown = cli("compare", *runs).stdout
    assert f"{Path(runs[1])} has the best test accuracy" in " ".join(shown.split())
    assert re.search(r"95% interval +0\.\d+ to 0\.\d+ +0\.\d+ to [01]\.\d+", shown)
    assert all(word in shown for word in ("[{filters:", "pool_size:"))
    tied = cli("compare", runs[1], shutil.copytree(runs[1], "copy")).stdout
    assert "share the best" in " ".join(tied.split())


def test_the_page_of_other_data_has_the_warning_the_test_and_the_file(runs, reviews, cli, page):
    shutil.copy(reviews, "other.csv")
    cli("compare", *runs, "--data=other.csv", "--out=page.html")
    page.goto(Path("page.html").absolute().as_uri())
    assert "flatters its score" in page.locator(".note").first.inner_text()
    best, paired = page.locator(".verdict").all_inner_texts()
    assert best.startswith(f"{runs[1]} has the best accuracy")
    assert paired.startswith(f"{runs[1]} is better than {runs[0]}")
    assert page.locator("tr:has-text('Scored on') td").last.inner_text() == "other.csv"

    page.evaluate("document.querySelector('.scroll').scrollLeft = 1000")
    assert page.evaluate("document.querySelector('.scroll').scrollLeft") > 0
    assert page.locator("td.name").first.bounding_box()["x"] >= 0

    saved = unquote(page.locator("a[download]").first.get_attribute("href"))
    legend = re.findall(r'<text x="30" y="4">(.*?)</text>', saved)
    assert [name[-5:] for name in legend] == ["run-a", "run-b"]
    assert max(map(len, legend)) < 40


def test_a_runs_time_leaves_out_the_start_up(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", iter([0, 1, 8, 10]).__next__)
    started = training_clock()
    with pause_training_clock():
        pass
    elapsed = training_clock() - started
    monkeypatch.undo()
    assert elapsed == pytest.approx(3)


def test_a_long_mistake_can_be_opened(tmp_path_factory, page):
    rows = toy.reviews(120)
    long_text = f"superb {'the film ' * 100}in the middle {'the film ' * 100}"
    toy.write_csv(
        Path("test.csv"), [*toy.reviews(20, seed=1), (long_text, "neg"), (long_text + "a", "pos")]
    )
    data = toy.write_csv(Path("train.csv"), rows)
    run = trained(tmp_path_factory, "lstm", data, **{"data.test": "test.csv"})
    page.goto((run / "report.html").as_uri())
    mistake = page.locator("article:has(details)").first
    mistake.locator("summary").click()
    assert long_text.strip() in mistake.locator("details").inner_text()


def test_a_taggers_report_has_a_baseline(tagger_run):
    scores = json.loads((tagger_run / "metrics.json").read_text("utf-8"))["gazetteer_baseline"]
    report = (tagger_run / "report.html").read_text("utf-8")
    assert f"training spans gives span F1 {scores['span_f1']:.4f}" in report


def test_the_gazetteer_takes_the_longest_phrase_and_drops_unreliable_ones():
    from rnn_cli.data.examples import Examples
    from rnn_cli.data.spans import parse_markup
    from rnn_cli.tasks.tagging.target import Entities

    def rows(*marked):
        texts, spans = zip(*map(parse_markup, marked), strict=True)
        return Examples.from_inputs(texts, Entities.from_spans(list(spans)))

    train = rows("[York](city) or [New York](city)", "[May](name) May May", "在[北京](city)")
    test = rows("May I see [New York](city) or [Oslo](city)", "去[北京](city)的 Yorkshire")
    assert gazetteer_scores(train, test)["span_f1"] == pytest.approx(2 * 2 / (3 + 2))
