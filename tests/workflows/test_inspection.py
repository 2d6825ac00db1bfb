"""`rnn inspect`, the gates' start, and several configs in turn."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import rnn_cli
from rnn_cli.config.model_spec import chrono_steps
from rnn_cli.config.schema import ModelConfig, TrainingConfig
from rnn_cli.data.inputs import Inputs
from rnn_cli.reporting.inspection_page import describe_gradient
from tests import toy
from tests.conftest import trained

TEXT = "book the superb visa film in New York, 好吃. Then ask Oslo"
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def deep_run(tmp_path_factory, reviews):
    model = {"cell": "simple_rnn", "units": [5, 3], "bidirectional": True, "merge_mode": "mul"}
    model["conv"] = [{"filters": 4, "kernel_size": 3, "pool_size": 2}]
    return trained(tmp_path_factory, "lstm", reviews, model=model, **{"training.epochs": 1})


@pytest.mark.parametrize(
    "run",
    [
        "lstm_run",
        "best_run",
        "short_text_run",
        "rating_run",
        "tagger_run",
        "encoder_run",
        "deep_run",
    ],
)
def test_the_cells_values_lead_to_the_logits_of_predict(run, request):
    model = rnn_cli.load(request.getfixturevalue(run))
    text = TEXT + " the film" * 20  # which a tagger reads in several windows
    found = model.inspect(text)
    expected = model.raw_output(Inputs.from_texts([text])).logits
    assert np.reshape(found["logits"], expected.shape) == pytest.approx(expected, abs=2e-3)
    for layer in found["layers"]:
        assert len(layer["state"]) == len(layer["gradient"]) == len(found["step_tokens"])
        assert max(layer["gradient"]) > 0
    assert (found["network_share"] < 1) == model.run.metrics["layers"][-1]["layer"].startswith("+")


def test_an_lstms_gates_give_its_memory_its_state_and_its_gradient(lstm_run):
    model = rnn_cli.load(lstm_run)
    found = model.inspect("the awful film was superb")
    (layer,) = found["layers"]
    gates = {name: np.array(values) for name, values in layer["gates"].items()}
    state, memory, vectors = (
        np.array(each) for each in (layer["state"], layer["memory"], found["vectors"])
    )
    _, kernel, recurrent, bias, head, head_bias = model.keras_model().get_weights()

    def rest_of_the_text(step, h, c):
        for x in vectors[step + 1 :]:
            i, f, g, o = np.split(x @ kernel + h @ recurrent + bias, 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
        return (h @ head + head_bias)[0]

    candidate = np.tanh(
        np.split(vectors[1:] @ kernel + state[:-1] @ recurrent + bias, 4, axis=1)[2]
    )
    kept = gates["forget"][1:] * memory[:-1]
    assert memory[1:] == pytest.approx(kept + gates["input"][1:] * candidate, abs=1e-5)
    assert state == pytest.approx(gates["output"] * np.tanh(memory), abs=1e-5)

    def logit(step, c):
        return rest_of_the_text(step, gates["output"][step] * np.tanh(c), c)

    for step in (1, 4):  # the last step is measured like any other
        nudges = 1e-6 * np.eye(memory.shape[1])
        slopes = [logit(step, memory[step] + each) - logit(step, memory[step]) for each in nudges]
        assert layer["gradient"][step] == pytest.approx(np.linalg.norm(slopes) / 1e-6, rel=1e-2)
    label = found["prediction"]["label"]
    after_two = model.predict(["the awful"])[0]["probabilities"][label]
    assert found["answer_so_far"][1] == pytest.approx(after_two, abs=1e-5)


def test_a_backward_layer_is_in_the_texts_order(best_run):
    found = rnn_cli.load(best_run).inspect("the visa film")
    for layer, first in zip(found["layers"], (0, -1), strict=True):
        # From a state of zeros, a GRU can move no further than its update gate lets it.
        room = 1 - np.array(layer["gates"]["update"][first])
        assert (np.abs(layer["state"][first]) <= room + 1e-6).all()
    assert found["answer_so_far"] is None


def test_the_terminal_labels_a_step_with_the_tokens_that_it_covers(deep_run, cli):
    shown = cli("inspect", "--run", deep_run, "--text", "a b c d e\x1b[31m").stdout
    assert "\x1b" not in shown
    assert shown.count("\nb(?) c(?) d(?) e(?) ") == 4
    assert "has no token" in cli.error("inspect", "--run", deep_run, "--text", "?!")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_on_a_phone(scheme, lstm_run, best_run, tagger_run, page, cli):
    runs = [f"--run={run}" for run in (lstm_run, best_run, tagger_run)]
    text = f"{toy.HOSTILE} {TEXT}</script>"
    first = cli.json("inspect", *runs, "--text", text, "--out", "page.html")["runs"][0]
    page.emulate_media(color_scheme=scheme)
    page.goto(Path("page.html").absolute().as_uri())
    assert (page.errors, page.requested) == ([], [page.url])
    assert page.evaluate("[window.hacked, document.documentElement.scrollWidth]") == [None, 375]
    page.evaluate("document.querySelectorAll('script').forEach((each) => each.remove())")
    assert page.evaluate(toy.LOWEST_CONTRAST) >= 4.5
    assert page.locator("#gradients polyline").count() == 5
    assert page.locator(".words .own").count() > 5

    board = page.locator(".board").nth(1)
    board.locator("canvas").first.hover(position={"x": 2 * 16 + 8, "y": 5 * 3 + 2})
    numbers = board.locator("output").inner_text()
    assert f"{first['tokens'][2]}(?) step 3" in numbers
    forget = float(numbers.partition("forget gate")[2].split()[0])
    assert forget == pytest.approx(first["layers"][0]["gates"]["forget"][2][3], abs=1e-3)
    opacity = (
        board.locator("canvas")
        .nth(1)
        .evaluate("(c) => c.getContext('2d').getImageData(2, 3, 1, 1).data[3]")
    )
    assert opacity == pytest.approx(255 * forget, abs=2)


@pytest.mark.slow
def test_gates_that_start_open_to_the_past_remember_and_keras_own_do_not():
    rows = subprocess.check_output([sys.executable, EXAMPLES / "memory.py", "60"])
    Path("memory.csv").write_bytes(rows)

    def accuracy(config, **settings):
        overrides = {"training.epochs": 8, "model": settings}
        return rnn_cli.train(config, data="memory.csv", overrides=overrides)["test"]["accuracy"]

    assert min(accuracy("lstm"), accuracy("gru")) > 0.98
    assert accuracy("lstm", gate_start="keras") < 0.7


@pytest.mark.parametrize(
    ("settings", "lengths", "expected"),
    [
        ({}, [9] * 99 + [600], None),
        ({}, [40] * 99 + [600], 160),
        ({}, [400] * 100, 400),
        ({"conv": [{"pool_size": 2}]}, [40] * 100, None),
        ({"gate_start": "chrono"}, [9] * 100, 9),
        ({"gate_start": "keras"}, [400] * 100, None),
    ],
)
def test_the_gates_start_as_the_typical_length_asks(settings, lengths, expected):
    assert chrono_steps(ModelConfig(**settings), lengths) == expected


def test_a_small_file_gets_smaller_batches():
    sizes = map(TrainingConfig().batch_size_for, (200, 2_400, 4_000, 20_000, 10**6))
    assert list(sizes) == [16, 16, 32, 128, 128]
    assert TrainingConfig(epochs=30).batch_size_for(1_280) == 128
    assert TrainingConfig(batch_size=128).batch_size_for(200) == 128


def test_several_configs_get_one_split_and_one_table(reviews, cli):
    train = ("train", "--data", reviews, "--set=training.epochs=1", "--config=gru")
    assert "neither a file" in cli.error(*train, "--config=lsmt", "--out", "both")
    assert not Path("both").exists()
    shown = cli(*train, "--config=fast", "--out", "both").stdout
    assert ["Run", str(Path("both/gru")), str(Path("both/fast"))] in map(
        str.split, shown.splitlines()
    )
    parts = [np.load(f"both/{name}/ledger.npz")["parts"] for name in ("gru", "fast")]
    assert np.array_equal(*parts)
    cli("audit", "--config=gru", "--config=lstm", code=2)


def test_the_result_is_said_in_words_with_what_was_cut_and_unknown(reviews, tmp_path_factory, cli):
    run = trained(tmp_path_factory, "simple_rnn", reviews, **{"tokenizer.max_length": 30})
    text = "unread " * 5 + "film " * 28 + "zebra superb"
    (found,) = cli.json("inspect", "--run", run, "--text", text, "--out", "page.html")["runs"]
    shown = cli("inspect", "--run", run, "--text", text).stdout
    page = Path("page.html").read_text("utf-8")
    gradient = found["layers"][0]["gradient"]
    for output in (shown, page):
        (factor,) = re.findall(r"is (\S+) times smaller at the first word than at the last", output)
        assert float(factor.replace(",", "")) == pytest.approx(gradient[-1] / gradient[0], rel=0.5)
        assert "read 30 of its 35 tokens" in output
        assert "zebra(?)" in output
    assert "unread unread" not in page
    assert "gate" not in shown.lower()


def test_a_tap_selects_a_swipe_does_not_and_the_readout_stays_in_view(best_run, browser, cli):
    cli("inspect", "--run", best_run, "--text", "visa story " * 30 + "card", "--out", "page.html")
    page = browser.new_page(viewport={"width": 390, "height": 500}, has_touch=True, is_mobile=True)
    page.goto(Path("page.html").absolute().as_uri())
    board = page.locator(".board").nth(1)
    readout = board.locator("output")
    canvas = board.locator("canvas").nth(1)
    canvas.evaluate("(canvas) => canvas.parentNode.parentNode.parentNode.scrollIntoView()")
    canvas.tap(position={"x": 2 * 16 + 8, "y": 40})
    tapped = readout.inner_text()
    assert "step 3" in tapped
    assert board.locator(".unit").first.evaluate("(marker) => marker.style.top") != "0%"

    before = page.evaluate("scrollY")
    finger = page.context.new_cdp_session(page)
    top = canvas.bounding_box()["y"] + 40
    for step, kind in enumerate(["touchStart", *["touchMove"] * 6]):
        points = [{"x": 200, "y": top - 20 * step}]
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    finger.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {before + 50}")
    assert readout.inner_text() == tapped
    box = readout.bounding_box()
    assert 0 <= box["y"] <= 501 - box["height"]
    for block in ("start", "center", "end"):
        board.locator(".steps").first.evaluate(f"(row) => row.scrollIntoView({{block: '{block}'}})")
        tokens = board.locator(".steps").first.bounding_box()
        assert readout.bounding_box()["y"] >= tokens["y"] + tokens["height"]
    words, ids = (page.locator(".steps").nth(n).bounding_box() for n in (0, 1))
    assert ids["y"] > words["y"] + words["height"] + 10

    for key, step in (("End", 61), ("Home", 1)):
        board.locator(".scroll").press(key)
        assert f"step {step}\n" in readout.inner_text()
    page.close()


@pytest.mark.slow
def test_a_language_model_takes_a_text_just_under_the_limit(language_run):
    found = rnn_cli.load(language_run).inspect("the cat eats fish.\n" * 260)
    assert len(found["tokens"]) >= 4_940


@pytest.mark.parametrize(
    ("gradient", "verdict"),
    [
        ([1e-4, 0.1, 1], "so it vanishes."),
        ([0.2, 0.5, 1], "so it shrinks, but has not vanished."),
        ([0.9, 1, 1], "so it does not vanish."),
        ([0, 1, 1], "does not vanish between them. Beyond word 2 it is 0."),
    ],
)
def test_each_gradient_gets_a_verdict(gradient, verdict):
    layer = {"gradient": gradient, "layer": 1, "direction": "forward"}
    run = {"layers": [layer], "tokens": ["the", "good", "film"]}
    assert describe_gradient(run, layer).endswith(verdict)


def test_a_tagger_shows_where_a_line_ends(tagger_run, cli):
    text = "book the film\nask about Oslo"
    assert rnn_cli.load(tagger_run).inspect(text)["restarts"] == [3]
    shown = cli("inspect", "--run", tagger_run, "--text", text).stdout
    assert "film¶" in shown
    assert "so it does not vanish." not in shown.partition("backward")[0]


def test_a_language_model_names_the_next_token(language_run):
    model = rnn_cli.load(language_run)
    token = model.generate("the ca", length=1, temperature=0)
    assert model.inspect("the ca")["gradient_of"].endswith(f"next token, {token!r}")
