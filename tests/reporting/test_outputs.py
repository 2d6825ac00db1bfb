import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnn_cli
from rnn_cli.export.folder import export_model
from tests import toy
from tests.conftest import trained

TEXTS = ["", "superb", "A <b>visa</b> chrage, it’s ＧＲＥＡＴ!", "味道很好吃ok", "the loan " * 700]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("run", ["lstm_run", "best_run", "short_text_run"])
def test_the_report_opens_offline_on_a_phone(run, scheme, page, request):
    folder = request.getfixturevalue(run)
    page.emulate_media(color_scheme=scheme)
    page.goto((folder / "report.html").as_uri())
    assert (page.errors, page.requested) == ([], [page.url])
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    is_white = (
        page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    )
    assert is_white == (scheme == "light")
    score = json.loads((folder / "metrics.json").read_bytes())["test"]["micro_f1"]
    assert page.inner_text(".lead dd") == f"{score:.1%}"
    assert "100.0% to 100.0%" not in page.inner_text(".lead")
    assert page.evaluate(toy.LOWEST_CONTRAST) >= 4.5
    assert page.locator("figure svg").count() == 5


def test_hostile_texts_and_labels_stay_text(best_run, page):
    page.goto((best_run / "report.html").as_uri())
    assert page.locator("script, img").count() == 0
    assert "<script>window.hacked=1</script>" in " ".join(page.locator("article").all_inner_texts())
    assert page.locator("article mark").count() > 0


def test_a_multi_label_report_tells_missed_from_wrongly_added(page, cli):
    lines = toy.write_topics(Path("rows.jsonl")).read_text("utf-8").splitlines()
    wrong = [{"text": "my visa card", "labels": []}, {"text": "a story", "labels": ["loan"]}]
    Path("test.jsonl").write_text("\n".join([*lines[:20], *map(json.dumps, wrong)]))
    cli("train", "--data", "rows.jsonl", "--test", "test.jsonl", "--out", "run", *toy.QUICK_FLAGS)
    page.goto(Path("run/report.html").absolute().as_uri())
    table = page.locator("h2:text('Missed and wrongly') + div tr").all_inner_texts()
    assert {row.split()[0]: row.split()[2:] for row in table[1:]} == {
        "card": ["0", "1"],
        "loan": ["1", "0"],
    }
    notes = " ".join(page.locator("article small").all_inner_texts())
    assert "Wrongly added: card" in notes
    assert "Missed: loan" in notes
    assert "Micro-F1" in page.locator("figcaption").first.inner_text()


def test_a_large_confusion_matrix_is_read_without_a_mouse(page, tmp_path_factory):
    classes = {f"a_long_name_of_class_{n}": [f"word{n // 2}"] for n in range(30)}
    rows = [*toy.reviews(900, classes=classes), ("word0 " * 400, "a_long_name_of_class_0")]
    data = toy.write_csv(Path("rows.csv"), rows)
    run = trained(tmp_path_factory, "lstm", data, **{"training.epochs": 1})
    page.goto((run / "report.html").as_uri())
    assert {"True class", "Predicted class"} <= {*page.locator(".map text").all_text_contents()}
    listed = page.locator("table:has(th:text('Taken for')) tr:has(td)").count()
    assert listed == page.locator(".map .wrong").count() > 10
    assert page.locator("td.name:has-text('a_long')").first.locator("wbr").count() == 5
    assert "The last bar holds all the rest" in page.inner_text("body")
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert page.eval_on_selector_all("td.name", BROKEN_WORDS) == []


BROKEN_WORDS = """cells => cells.flatMap((cell) => [...cell.childNodes]).filter((node) => {
  const range = document.createRange();
  range.selectNode(node);
  return /^\\w+$/.test(node.data ?? "") && range.getClientRects().length > 1;
}).map((node) => node.data)"""


def test_a_taggers_report_marks_the_wrong_span_and_says_what_it_counts(page, cli):
    test = toy.trips(60, seed=1)
    for row in test:
        row["label"] = row["label"].replace("ask", "book")
        row["entities"][0]["label"] = {"city": "day", "day": "city"}[row["entities"][0]["label"]]
    files = [
        toy.write_jsonl(Path(f"{n}.jsonl"), rows) for n, rows in enumerate((toy.trips(), test))
    ]
    small = ("--set", "model.units=16", *toy.QUICK_FLAGS)
    cli("train", "--data", files[0], "--test", files[1], "--out", "run", *small)
    page.goto(Path("run/report.html").absolute().as_uri())
    cases = [each.locator("mark.wrong").all_inner_texts() for each in page.locator("article").all()]
    assert {len(case) for case in cases} <= {1, 2}
    assert len(set(map(tuple, cases))) == len(cases) > 2
    assert page.locator("mark.other").count() > 0
    confusions = page.locator("h2:text('Confused intents') + div td").all_inner_texts()
    matrix = json.loads(Path("run/metrics.json").read_text("utf-8"))["test"]["confusion_matrix"]
    books_taken_for_ask = str(matrix[1][0])
    assert ["book", "ask", books_taken_for_ask] in [confusions[at : at + 3] for at in (0, 3, 6)]
    assert "fraction of found entities and intents" in page.inner_text("body")
    shown = cli("evaluate", "--run", "run", "--precision", 0.5).stdout
    assert "of the found entities and intents" in shown


def test_a_ratings_report_opens_with_its_chart(rating_run, page):
    page.goto((rating_run / "report.html").as_uri())
    titles = page.locator("figure").first.locator("text").all_text_contents()
    assert {"true value", "predicted value"} <= {*titles}


def test_a_refusal_advises_no_option_that_is_refused_too(rating_run, cli):
    refusal = cli.error("predict", "--run", rating_run, "--text", "a", "--threshold", 0.5)
    assert "--threshold does not apply to this rating model" in refusal
    assert "--min-confidence" not in refusal


def test_a_failed_export_leaves_nothing_in_the_way(lstm_run, cli, monkeypatch):
    def full_at_the_graph(path, content):
        if path.name == "model.onnx":
            raise rnn_cli.RnnError("No space left on device.")
        path.write_bytes(content)

    with monkeypatch.context() as patch:
        patch.setattr("rnn_cli.system.storage.write_bytes", full_at_the_graph)
        assert "No space" in cli.error("export", "--run", lstm_run, "--out", "shipped")
    cli("export", "--run", lstm_run, "--out", "shipped", "--min-confidence", 0.5)
    script = runpy.run_path("shipped/predict.py")["Model"](Path("shipped"))
    assert [script.predict(text)["unsure"] for text in ("superb", "zzz")] == [False, True]


def approximately(prediction, within=1e-5):
    return prediction | {
        key: pytest.approx(prediction[key], abs=within) for key in ("probabilities", "confidence")
    }


def assert_export_reproduces_predict(run, cli):
    cli("export", "--run", run, "--out", "shipped")
    script = (
        "import runpy, sys; sys.modules.update(dict.fromkeys("
        "'rnn_cli tensorflow keras pydantic scipy numba onnx yaml'.split())); "
        "runpy.run_path('shipped/predict.py', run_name='__main__')"
    )
    lines = subprocess.check_output([sys.executable, "-c", script, "shipped", *TEXTS]).splitlines()
    for line, ours in zip(lines, rnn_cli.load(run).predict(TEXTS), strict=True):
        assert json.loads(line) == approximately(ours)


@pytest.mark.parametrize("run", ["lstm_run", "best_run", "short_text_run"])
def test_the_exported_files_alone_reproduce_predict(run, request, cli):
    assert_export_reproduces_predict(request.getfixturevalue(run), cli)
    assert "## How text becomes input" in Path("shipped/README.md").read_text("utf-8")
    assert "not empty" in cli.error(
        "export", "--run", request.getfixturevalue(run), "--out", "shipped"
    )


def test_compare_shows_what_differs_and_warns_of_other_data(lstm_run, best_run, cli):
    same = cli.json("compare", lstm_run, lstm_run)
    assert same["same_data"]
    assert same["runs"][0]["settings"] == {}
    result = cli("compare", lstm_run, best_run)
    assert "do not compare" in result.stderr
    assert ["model.pooling", "last", "max_mean"] in map(str.split, result.stdout.splitlines())
    assert "model.merge_mode" not in result.stdout


ANY_TEXT = st.lists(
    st.sampled_from(
        [*toy.FILLER, "card", "好吃", " ", "\n", "<b>", "&amp;", "’s", "ΟΔΟΣ", "👍🏽", "İ"]
    )
    | st.text(max_size=4),
    max_size=12,
).map("".join)


@pytest.fixture(scope="module")
def exports(lstm_run, best_run, short_text_run, reviews, tmp_path_factory):
    tokenizer = {"level": "char", "ngram_range": [1, 3], "index": "hash", "strip_html": True}
    tokenizer |= {"truncating": "post", "max_length": 20}
    hashed = trained(tmp_path_factory, "lstm", reviews, tokenizer=tokenizer)
    pairs = []
    for run in (lstm_run, best_run, short_text_run, hashed):
        export_model(model := rnn_cli.load(run), out := tmp_path_factory.mktemp("export"), None)
        pairs.append((model, runpy.run_path(out / "predict.py")["Model"](out)))
    return pairs


@settings(max_examples=300)
@given(ANY_TEXT)
def test_the_exported_script_is_the_product_on_any_text(exports, text):
    for model, script in exports:
        (ours,) = model.predict([text])
        assert script.predict(text) == approximately(ours)
