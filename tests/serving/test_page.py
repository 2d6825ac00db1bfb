import re
from pathlib import Path
from urllib.parse import urlsplit

import httpx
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
    opened(page, trained(tmp_path_factory, "lstm", reviews, tokenizer=tokenizer))
    answer_to(page, "superb <br /> zebra film")
    assert page.locator("#words del").all_inner_texts() == ["<br />", "zebra"]


def answered_by(page, run, threshold=None):
    """As if the server had been started again, with this run."""
    is_routed = hasattr(page, "client")
    page.client = TestClient(create_app(rnn_cli.load(run), min_confidence=threshold))

    def answer(route):
        request = route.request
        found = page.client.request(
            request.method, urlsplit(request.url).path, content=request.post_data
        )
        route.fulfill(status=found.status_code, headers=dict(found.headers), body=found.content)

    if not is_routed:
        page.route("**/*", answer)


def opened(page, run):
    answered_by(page, run)
    page.goto("http://127.0.0.1:8000/")  # no request leaves the browser
    page.wait_for_selector("#about:text('trained on')")


def test_an_open_page_follows_a_restarted_server(url, page, lstm_run, rating_run):
    page.goto(url)
    assert "Not sure" not in answer_to(page, "superb film")
    answered_by(page, lstm_run, threshold=1.0)
    assert "under 100.0%: " in answer_to(page, "superb story")
    answered_by(page, rating_run)
    page.fill("#text", "a superb and boring story")
    page.wait_for_selector("#bars .range")
    assert page.inner_text("h1") == rating_run.name
    assert float(page.inner_text("#label")) == pytest.approx(20, abs=15)
    assert "superb" in page.locator("#words mark:not(.against)").all_inner_texts()
    assert page.errors == []


def test_a_text_with_no_known_word_gets_no_tick_and_no_colour(url, page):
    page.goto(url)
    answer_to(page, "zzz qqq")
    assert page.locator(".chosen, #result mark").count() == 0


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
    model = httpx.get(f"{url}/model").json() | {"labels": names, "threshold": 0.4}
    prediction = {
        "text": "a",
        "labels": names[-2:],
        "confidence": 0.9,
        "explained_label": names[-1],
    }
    prediction |= {"explanation": [], "read": [0, 1], "ignored": []}
    prediction["probabilities"] = {name: (n / 30) ** 12 for n, name in enumerate(names)}
    page.route("**/model", lambda route: route.fulfill(json=model))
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


def test_a_real_restart_between_two_taggers_keeps_every_key_and_no_old_answer(tagger_run, page):
    rows = [{"text": row["text"], "entities": row["entities"]} for row in toy.trips(100)]
    settings = toy.QUICK | {"model.units": 16}
    rnn_cli.train(data=toy.write_jsonl(Path("spans.jsonl"), rows), out="plain", overrides=settings)
    with serving(tagger_run) as (_, url):
        page.goto(url)
        assert "book" in answer_to(page, "book Oslo with")
    page.keyboard.type(" and")
    page.wait_for_selector("#error:text('does not answer')")
    with serving("plain", "--port", url.rpartition(":")[2]):
        page.keyboard.type(" more words", delay=60)
        page.wait_for_selector("#result[aria-busy=false] #words:has-text('more words')")
        assert page.input_value("#text") == "book Oslo with and more words"
        assert page.inner_text("h1") == "plain"
        assert page.locator("#label, #bars, .caution").count() == 0
    assert page.requested.count(f"{url}/") == 1


def test_a_page_that_is_left_alone_or_typed_in_follows_another_task(lstm_run, rating_run, page):
    opened(page, lstm_run)
    answer_to(page, "superb")
    answered_by(page, rating_run)
    page.wait_for_selector("#bars .range")
    assert page.inner_text("h1") == rating_run.name
    answered_by(page, lstm_run)
    page.keyboard.type(" and lovely", delay=220)
    page.wait_for_selector("#result[aria-busy=false] #label:text('pos')")
    assert page.input_value("#text") == "superb and lovely"
    assert page.errors == []


def test_a_rating_promises_nothing_blind_and_colours_no_small_weight(rating_run, page, cli):
    opened(page, rating_run)
    shown = answer_to(page, "zzz qqq")
    assert "No known words" in shown
    assert "Nine times" not in shown
    assert "no known word" in cli("predict", "--run", rating_run, "--text", "zzz").stdout

    def strongest_colour(text):
        answer_to(page, text)
        shares = "marks => marks.map((mark) => +mark.style.getPropertyValue('--share'))"
        return max(page.eval_on_selector_all("#words mark", shares), default=0)

    assert strongest_colour("a story about winter") < 0.4 < strongest_colour("a superb story")


def test_a_taggers_entities_come_first_and_show_their_confidence(tagger_run, page):
    page.set_viewport_size({"width": 320, "height": 600})
    opened(page, tagger_run)
    assert "2 types of entity and 3 intents" in page.inner_text("#about")
    text = "book " + "Oslo and the town " * 6
    (prediction,) = rnn_cli.load(tagger_run).predict([text], min_confidence=0.5)
    entity = {"text": "Oslo", "label": "fromloc.city_name", "confidence": 1.0, "unsure": False}
    entities = [entity | {"start": start, "end": start + 4} for start in range(5, len(text), 18)]
    entities[0] |= {"confidence": 0.34, "unsure": True}
    answer = {"predictions": [prediction | {"entities": entities}]}
    page.route("**/predict", lambda route: route.fulfill(json=answer))
    answer_to(page, text)
    assert page.locator("#words").bounding_box()["y"] < page.locator("#bars").bounding_box()["y"]
    assert page.locator("#bars .bar").count() == 3
    assert page.locator("#bars button").count() == 0

    def of_entities(script):
        return page.eval_on_selector_all(".entity", f"marks => marks.map((mark) => {script})")

    unsure, sure, *_ = of_entities("getComputedStyle(mark).backgroundColor")
    assert unsure != sure
    assert max(of_entities("new Set([...mark.getClientRects()].map((r) => r.y)).size")) == 1


def test_a_low_confidence_over_a_high_probability_has_its_reason(url, page):
    page.goto(url)
    assert "too many unknown words" in answer_to(page, "superb zzz qqq www xxx yyy vvv")


def test_the_page_has_a_field_for_each_input(table_run, page):
    opened(page, table_run)
    for name, value in {"pair": "the soup", "channel": "mail", "amount": "900"}.items():
        page.fill(f"[name={name}]", value)
    answer_to(page, "the soup was awful")
    assert page.inner_text("#pairWords") == "the soup"
    assert page.locator("#columns li").all_inner_texts()[:2] == ["channel: mail", "amount: 900"]
    assert page.errors == []


def test_the_page_goes_on_from_a_prompt(language_run, page):
    opened(page, language_run)
    assert "Perplexity" in answer_to(page, "the cat")
    page.click("#write")
    page.wait_for_function("() => document.getElementById('text').value.length > 300")
    assert page.input_value("#text").startswith("the cat")
    assert page.errors == []


def test_a_prompt_is_tried_again_and_the_button_keeps_the_focus(language_run, page):
    opened(page, language_run)
    answer_to(page, "the cat")
    held = []
    page.route("**/generate", lambda route: held.append(route))
    for button, written in (("write", " eats"), ("again", " likes")):
        with page.expect_request("**/generate") as sent:
            page.click(f"#{button}")
        assert sent.value.post_data_json["prompt"] == "the cat"
        assert page.inner_text(f"#{button}") == "Writing…"
        held.pop().fulfill(json={"text": written})
        page.wait_for_selector(f"#{button}[aria-busy=false]")
        assert page.input_value("#text") == f"the cat{written}"
        assert page.evaluate("document.activeElement.id") == button


def test_the_page_names_the_target_and_the_second_text_and_says_if_that_was_cut(
    tmp_path_factory, page
):
    rows = [{"Recommended IND": int(row.pop("label") == "calm")} | row for row in toy.orders(200)]
    settings = {"data.label": "Recommended IND", "tokenizer.max_length": 30}
    opened(page, trained(tmp_path_factory, "lstm", toy.write_rows(Path("a.csv"), rows), **settings))
    assert page.locator("label:has([name=pair])").inner_text() == "aspect"
    page.fill("[name=pair]", "soup " * 100)
    shown = answer_to(page, "the soup")
    assert "Recommended IND: " in page.inner_text("h2")
    assert re.search(r"aspect.*only", shown)


def test_a_reload_keeps_every_field_and_a_blank_text_is_named(table_run, page):
    opened(page, table_run)
    page.fill("[name=pair]", "soup")
    answer_to(page, "the soup was awful")
    page.reload()
    page.wait_for_selector("#label")
    assert [page.input_value(f"[name={name}]") for name in ("text", "pair")] == [
        "the soup was awful",
        "soup",
    ]
    assert "The text is blank" in answer_to(page, "")
    assert page.locator("#label").count() == 0
    page.fill("[name=pair]", " ")
    assert "aspect is blank" in answer_to(page, "the soup was awful")
    assert page.locator("#label").count() == 0


def test_a_date_field_shows_its_form_and_names_what_is_no_date(table_run, page):
    opened(page, table_run)
    field = page.get_by_placeholder("2025-03-31")
    page.fill("[name=pair]", "soup")
    field.fill("some day")
    assert "is no date that the model can read" in answer_to(page, "the soup was awful")
    field.fill("2024-03-05")
    assert "is no date" not in answer_to(page, "the soup was great")
    assert page.locator("#columns li:has-text('2024-03-05')").count() == 1


def test_a_ratings_range_is_the_one_that_predict_gives(rating_run, page):
    opened(page, rating_run)
    shown = answer_to(page, "a superb story")
    (prediction,) = rnn_cli.load(rating_run).predict(["a superb story"])
    numbers = [page.inner_text("#label"), *re.search(r"shown: (\S+) to (\S+)\.", shown).groups()]
    expected = [prediction[key] for key in ("value", "low", "high")]
    assert list(map(float, numbers)) == pytest.approx(expected, abs=0.51)


def test_text_that_is_typed_while_the_model_writes_is_kept(language_run, page):
    opened(page, language_run)
    answer_to(page, "the cat")
    held = []
    page.route("**/generate", lambda route: held.append(route))
    with page.expect_request("**/generate"):
        page.click("#write")
    page.fill("#text", "the cat and my own words")
    held.pop().fulfill(json={"text": " eats"})
    page.wait_for_selector("#write[aria-busy=false]")
    assert page.input_value("#text") == "the cat and my own words"
    assert page.is_hidden("#again")  # which would replace them


@pytest.mark.parametrize("share", [0.11, 0.01])
def test_deciding_words_are_visible_or_the_legend_says_there_are_none(share, lstm_run, page):
    opened(page, lstm_run)
    (prediction,) = rnn_cli.load(lstm_run).predict(["superb"], explain=True)
    prediction["explanation"][0]["weight"] = share * page.evaluate("model.strong_weight")
    page.route("**/predict", lambda route: route.fulfill(json={"predictions": [prediction]}))
    answer_to(page, "superb")
    opacities = "marks => marks.map((mark) => +mark.style.getPropertyValue('--share'))"
    is_visible = [each >= 0.2 for each in page.eval_on_selector_all("#words mark", opacities)]
    assert is_visible == [True] * (share > 0.1)
    assert ("No single word" in page.inner_text("#legend")) == (share < 0.1)
