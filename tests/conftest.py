import gc
import json
import os
import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import rnn_cli
from rnn_cli.cli import rnn
from tests import toy, toy_bert

# Some tests import Keras before the product does. With oneDNN left on, this process would round
# differently from the commands that it starts.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
# The models are tiny and the test processes fill the cores, so more threads would only spin.
os.environ |= dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    # The workers of one run share a cache, so that each kernel is compiled once.
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNN_OFFLINE", "1")
        patch.setenv("RNN_CACHE_DIR", str(shared / "cache"))
        patch.setenv("PYTHONPATH", str(Path(__file__).parent.parent), prepend=os.pathsep)
        patch.delenv("RNN_IMDB", raising=False)
        yield


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "rnn_cli")


@pytest.fixture(scope="session", autouse=True)
def quick_collections():
    """Python would walk TensorFlow's million lasting objects again and again."""
    gc.set_threshold(50_000)
    gc.freeze()


class Cli:
    def __call__(self, *arguments, stdin=None, code=0):
        result = CliRunner().invoke(rnn, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def json_lines(self, *arguments, stdin=None):
        lines = self(*arguments, "--json", stdin=stdin).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def error(self, *arguments):
        result = self(*arguments, code=1)
        assert result.stdout == ""
        return result.stderr[f"\n{result.stderr}".rindex("\nError: ") :].rstrip("\n")


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return toy.write_csv(tmp_path_factory.mktemp("data") / "reviews.csv", toy.reviews())


def trained(factory, config, data, **overrides):
    out = factory.mktemp("run")
    rnn_cli.train(config, data=data, out=out, overrides=toy.QUICK | overrides)
    return out


@pytest.fixture(scope="session")
def lstm_run(tmp_path_factory, reviews):
    """Binary."""
    return trained(tmp_path_factory, "lstm.yaml", reviews)


@pytest.fixture(scope="session")
def best_run(tmp_path_factory):
    """Multi-class, with Chinese and hostile words, and some wrong labels."""
    classes = toy.TOPICS | {toy.HOSTILE: ["好吃", "味道"]}
    rows = toy.reviews(320, classes=classes)
    rng = random.Random(0)
    rows += [
        (f"{toy.HOSTILE} {toy.sentence(rng, 'visa', 'card')}", label)
        for label in ["card", "loan"] * 30
    ]
    data = toy.write_csv(tmp_path_factory.mktemp("data") / "topics.csv", rows)
    return trained(tmp_path_factory, "best.yaml", data, **{"tokenizer.strip_html": False})


@pytest.fixture(scope="session")
def short_text_run(tmp_path_factory):
    """Multi-label."""
    data = toy.write_topics(tmp_path_factory.mktemp("data") / "topics.jsonl")
    return trained(tmp_path_factory, "short_text.yaml", data)


@pytest.fixture(scope="session")
def tagger_run(tmp_path_factory):
    """Spans with intents, in windows of 24 tokens."""
    data = toy.write_jsonl(tmp_path_factory.mktemp("data") / "trips.jsonl", toy.trips())
    return trained(
        tmp_path_factory,
        None,
        data,
        **{"model.units": 16, "tokenizer.max_length": 24, "embedding.word_dropout": 0.1},
    )


@pytest.fixture(scope="session")
def rating_run(tmp_path_factory):
    data = toy.write_csv(tmp_path_factory.mktemp("data") / "ratings.csv", toy.ratings(600))
    return trained(tmp_path_factory, None, data, **{"model.units": 16, "embedding.size": 16})


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """Pairs, with a category, a number and a date beside them."""
    data = toy.write_rows(tmp_path_factory.mktemp("data") / "orders.csv", toy.orders())
    settings = {"model.units": 16, "embedding.size": 16, "training.cross_validate": False}
    return trained(tmp_path_factory, None, data, **settings, **{"data.columns": "all"})


@pytest.fixture(scope="session")
def language_run(tmp_path_factory):
    data = tmp_path_factory.mktemp("data") / "fables.txt"
    data.write_bytes(toy.fables().encode())
    return trained(tmp_path_factory, "language_model", data, **toy.SMALL_LANGUAGE_MODEL)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return toy_bert.save(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def encoder_run(tmp_path_factory):
    """Multi-class, on an encoder whose folder is gone."""
    folder = toy_bert.save(tmp_path_factory.mktemp("bert"))
    rows = toy.reviews(240, classes=toy.TOPICS | {"food": ["好吃", "好"]})
    data = toy.write_csv(tmp_path_factory.mktemp("data") / "topics.csv", rows)
    settings = {"features.encoder": str(folder), "tokenizer.max_length": 40, "model.units": 16}
    run = trained(tmp_path_factory, "pretrained.yaml", data, **settings)
    shutil.rmtree(folder)
    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A phone-sized page that records its requests and console errors."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.errors = []
    page.requested = []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.close()
