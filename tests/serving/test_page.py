import pytest
from fastapi.testclient import TestClient

import rnn_cli
from rnn_cli.serving.app import create_app
from tests import toy
from tests.conftest import trained
from tests.serving.test_server import serving


@pytest.fixture(scope="module")
def url(lstm_run):
    with serving(lstm_run) as (_, url):
        yield url


def answer_to(page, text):
    page.fill("#text", text)
    page.wait_for_selector("#result[aria-busy=false]", state="attached")
    return page.inner_text("body")


def test_the_page_names_its_model_and_says_what_it_did_not_read(url, page, lstm_run):
    page.goto(url)
    assert "only the last 4,200 of 10,500" in answer_to(page, "boring " * 900 + "superb " * 600)
    assert page.inner_text("h1") == lstm_run.name
    assert page.inner_text("#words").startswith("[Not read: …")
    assert "No known words" in answer_to(page, "zzz qqq")
    assert "Not sure" in answer_to(page, "superb zzz qqq www xxx yyy vvv")
    assert "too long: 100,001 characters" in answer_to(page, "a" * 100_001)


def test_one_request_is_in_flight_and_then_the_newest_text(url, page):
    page.goto(url)
    answer_to(page, "awful")
    held = []
    page.route("**/predict", lambda route: held.append(route))
    for text in ("s", "su", "sup", "superb"):
        page.fill("#text", text)
        page.wait_for_timeout(300)
    assert len(held) == 1
    assert float(page.evaluate("getComputedStyle(result).opacity")) < 0.5
    with page.expect_request("**/predict") as second:
        held[0].continue_()
    assert second.value.post_data_json["texts"] == ["superb"]


def test_composed_input_waits_and_failures_can_be_retried(url, page):
    page.clock.install()
    page.goto(url)
    page.dispatch_event("#text", "compositionstart")
    page.fill("#text", "superb")
    page.clock.run_for(1000)
    assert not [address for address in page.requested if address.endswith("/predict")]
    page.route(
        "**/predict", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"), times=1
    )
    page.dispatch_event("#text", "compositionend")
    page.wait_for_selector("#error:text('not available just now (error 502)')")
    page.route("**/predict", lambda route: None, times=1)
    with page.expect_request("**/predict"):
        page.click("#retry")
    page.clock.run_for(31_000)
    page.wait_for_selector("#error:text('took too long')")
    page.click("#retry")
    page.wait_for_selector("#label:text('pos')")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_multi_label_page_marks_the_chosen_and_explains_any(short_text_run, page, scheme):
    page.emulate_media(color_scheme=scheme)
    with serving(short_text_run, "--min-confidence", 0.01) as (_, url):
        page.goto(url)
        assert "threshold of" in answer_to(page, "a visa story about a mortgage")
        assert sorted(page.locator(".chosen span").all_inner_texts()) == ["card", "loan"]
        for label, word in (("loan", "mortgage"), ("card", "visa"), ("fee", None)):
            page.click(f"#bars button:has-text('{label}')")
            page.wait_for_selector(f"#explained:text('{label}')")
            assert not word or word in page.locator("#words mark:not(.against)").all_inner_texts()
        assert page.evaluate(toy.LOWEST_CONTRAST) >= 4.5


def test_ignored_text_is_struck_out(reviews, tmp_path_factory, page):
    tokenizer = {"strip_html": True, "oov_token": None}
    with serving(trained(tmp_path_factory, "lstm", reviews, tokenizer=tokenizer)) as (_, url):
        page.goto(url)
        answer_to(page, "superb <br /> zebra film")
        assert page.locator("#words del").all_inner_texts() == ["<br />", "zebra"]


def answered_by(page, url, run, threshold=None):
    """As if the server had been started again, with this run."""
    client = TestClient(create_app(rnn_cli.load(run), threshold))

    def answer(route):
        request = route.request
        found = client.request(
            request.method, request.url.removeprefix(url), content=request.post_data
        )
        route.fulfill(status=found.status_code, headers=dict(found.headers), body=found.content)

    page.unroute("**/*")
    page.route("**/*", answer)


def test_an_open_page_follows_a_restarted_server(url, page, lstm_run, rating_run):
    page.goto(url)
    assert "Not sure" not in answer_to(page, "superb film")
    answered_by(page, url, lstm_run, threshold=1.0)
    assert "under 100.0%: " in answer_to(page, "superb story")
    answered_by(page, url, rating_run)
    page.fill("#text", "a superb and boring story")
    page.wait_for_selector("#bars .range")
    assert page.inner_text("h1") == rating_run.name
    assert float(page.inner_text("#label")) == pytest.approx(20, abs=15)
    assert "superb" in page.locator("#words mark:not(.against)").all_inner_texts()
    assert page.errors == []


def test_a_text_with_no_known_word_gets_no_tick_and_no_colour(url, page):
    page.goto(url)
    answer_to(page, "zzz qqq")
    assert page.locator(".chosen, #words mark").count() == 0


def test_a_long_wait_says_so(url, page):
    page.clock.install()
    page.goto(url)
    page.route("**/predict", lambda route: None)
    with page.expect_request("**/predict"):
        page.fill("#text", "superb")
    page.clock.run_for(1_500)
    assert page.inner_text("#waiting") == "Working…"


def test_a_long_list_of_labels(url, page):
    names = [f"declined_transfer_abroad_with_number_{n:02}" for n in range(30)]
    model = {"name": "n", "data": "d", "task": "multi-label", "labels": names, "threshold": 0.4}
    prediction = {
        "text": "a",
        "labels": names[-2:],
        "confidence": 0.9,
        "explained_label": names[-1],
    }
    prediction |= {"explanation": [], "read": [0, 1], "ignored": []}
    prediction["probabilities"] = {name: (n / 30) ** 12 for n, name in enumerate(names)}
    page.route("**/model", lambda route: route.fulfill(json=model | {"max_text_length": 99}))
    page.route("**/predict", lambda route: route.fulfill(json={"predictions": [prediction]}))
    page.goto(url)
    answer_to(page, "a")
    assert page.inner_text("#label") == f"{names[-1]}, {names[-2]}"
    assert page.locator("#bars button").first.locator("wbr").count() == 6
    name, bar = (page.locator(f"#bars {part}").first.bounding_box() for part in ("span", "i"))
    assert name["y"] + name["height"] <= bar["y"]  # the threshold's mark is on the bar alone

    page.click("#more")
    assert page.locator("#bars button").count() == 30
    page.locator("#bars button").last.focus()
    page.keyboard.press("Enter")
    page.wait_for_selector("#result[aria-busy=false]")
    assert page.evaluate("document.activeElement.value") == names[0]
    assert page.evaluate("bars.scrollTop") > 0
    answer_to(page, "b")
    assert page.evaluate("bars.scrollTop") == 0
    page.click("#more")
    assert page.locator("#bars button").count() == 5
