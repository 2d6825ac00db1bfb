import json
import subprocess
import sys
from pathlib import Path

import pytest

import rnn_cli
from tests import toy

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
    assert page.locator("figure svg").count() == 4


def test_hostile_texts_and_labels_stay_text(best_run, page):
    page.goto((best_run / "report.html").as_uri())
    assert page.locator("script, img").count() == 0
    assert "<script>window.hacked=1</script>" in " ".join(page.locator("article").all_inner_texts())
    assert page.locator("article mark").count() > 0


def assert_export_reproduces_predict(run, cli):
    cli("export", "--run", run, "--out", "shipped")
    script = (
        "import runpy, sys; sys.modules.update(rnn_cli=None, tensorflow=None, keras=None); "
        "runpy.run_path('shipped/predict.py', run_name='__main__')"
    )
    lines = subprocess.check_output([sys.executable, "-c", script, "shipped", *TEXTS]).splitlines()
    for line, ours in zip(lines, rnn_cli.load(run).predict(TEXTS), strict=True):
        assert json.loads(line) == ours | {
            "probabilities": pytest.approx(ours["probabilities"], abs=1e-5)
        }


@pytest.mark.parametrize("run", ["lstm_run", "best_run", "short_text_run"])
def test_the_exported_files_alone_reproduce_predict(run, request, cli):
    assert_export_reproduces_predict(request.getfixturevalue(run), cli)
    assert "## How text becomes input" in Path("shipped/README.md").read_text("utf-8")
    assert "not empty" in cli.error(
        "export", "--run", request.getfixturevalue(run), "--out", "shipped"
    )


def test_so_they_do_for_hashed_character_ngrams(reviews, cli):
    tokenizer = {"level": "char", "ngram_range": [1, 3], "index": "hash", "strip_html": True}
    overrides = toy.QUICK | {"tokenizer": tokenizer | {"truncating": "post"}}
    assert_export_reproduces_predict(
        rnn_cli.train("lstm", data=reviews, overrides=overrides)["run"], cli
    )


def test_compare_shows_what_differs_and_warns_of_other_data(lstm_run, best_run, cli):
    same = cli.json("compare", lstm_run, lstm_run)
    assert same["same_data"]
    assert same["runs"][0]["settings"] == {}
    result = cli("compare", lstm_run, best_run)
    assert "do not compare" in result.stderr
    assert ["model.pooling", "last", "max_mean"] in map(str.split, result.stdout.splitlines())
    assert "model.cell" not in result.stdout
