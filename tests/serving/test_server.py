import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from fastapi.testclient import TestClient

import rnn_cli
from rnn_cli.serving import server
from rnn_cli.serving.app import create_app
from tests import toy


@contextmanager
def serving(run, *options):
    command = toy.command("serve", "--run", run, "--port", 0, *options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first_line = next(line for line in process.stderr if "DXGI" not in line)  # Wine's
            yield process, re.search(r"http://127\.0\.0\.1:\d+", first_line)[0]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(lstm_run):
    with serving(lstm_run) as (_, url):
        yield url


def test_the_routes(url, lstm_run):
    texts = ["superb", "", "糟糕 awful"]
    answer = httpx.post(f"{url}/predict", json={"texts": texts})
    assert answer.json() == {"predictions": rnn_cli.load(lstm_run).predict(texts)}
    assert httpx.get(f"{url}/health").json()["labels"] == ["neg", "pos"]
    body = httpx.get(f"{url}/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    assert body["content"]["application/json"]["schema"]["properties"]["texts"]["maxItems"] == 1000


BAD_BODIES = {
    "empty": (b"", 422),
    "cut": (b'{"texts": [', 422),
    "not utf-8": (b'{"texts": ["\xff"]}', 422),
    "lone surrogate": (b'{"texts": ["\\ud800"]}', 422),
    "surrogate key": (b'{"\\ud800": 1}', 422),
    "not a list": (b'{"texts": "a"}', 422),
    "not a text": (b'{"texts": [NaN]}', 422),
    "deep": (b"[" * 100_000, 422),
    "many": (b'{"texts": [' + b'"a",' * 1000 + b'"a"]}', 422),
    "many explained": (b'{"explain": true, "texts": [' + b'"a",' * 10 + b'"a"]}', 422),
    "long": (b'{"texts": ["' + b"a" * 100_001 + b'"]}', 422),
    "large": (b" " * 5_000_001, 413),
    "large, in chunks": ([b" " * 100_000] * 51, 413),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_is_refused(url, name):
    body, status = BAD_BODIES[name]
    answer = httpx.post(f"{url}/predict", content=body)
    assert answer.status_code == status
    assert 0 < len(answer.json()["detail"]) < 300


def test_slow_requests_do_not_hold_up_health(lstm_run, monkeypatch):
    classifier = rnn_cli.load(lstm_run)
    entered = threading.Event()
    release = threading.Event()
    monkeypatch.setattr(
        classifier, "predict_inputs", lambda *_, **__: entered.set() or [release.wait(30)]
    )
    with TestClient(create_app(classifier)) as client, ThreadPoolExecutor(8) as pool:
        slow = [pool.submit(client.post, "/predict", json={"texts": ["a"]}) for _ in range(8)]
        assert entered.wait(30)
        assert client.get("/health").status_code == 200
        release.set()
        assert all(future.result().json() == {"predictions": [True]} for future in slow)


@toy.posix
def test_sigterm_finishes_the_request_under_way(lstm_run):
    body = b'{"texts": ["superb"]}'
    head = (
        b"POST /predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
    )
    with (
        serving(lstm_run) as (process, url),
        socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as connection,
    ):
        connection.sendall(head % len(body))
        assert b"100 Continue" in connection.recv(100)
        process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        connection.sendall(body)
        assert b'"label":"pos"' in connection.makefile("rb").read()
        assert process.wait(30) == 0


def test_a_busy_port_is_a_message(url, lstm_run, cli):
    assert "Change --host or --port" in cli.error(
        "serve", "--run", lstm_run, "--port", httpx.URL(url).port
    )


def test_the_page_shows_probabilities_and_coloured_words(url, page):
    page.goto(url)
    text = '😀 <img src=x onerror="window.hacked=1"> the film was superb'
    page.fill("#text", text)
    page.wait_for_selector("#words mark")
    (answer,) = httpx.post(f"{url}/predict", json={"texts": [text]}).json()["predictions"]
    doubt = "Not sure. Perhaps: " if answer["confidence"] < 0.5 else ""
    assert page.inner_text("#label") == doubt + answer["label"]
    assert page.locator("#bars button").count() == 2
    assert page.inner_text("#words") == text
    assert "superb" in page.locator("#words mark").all_inner_texts()
    assert page.locator("img").count() == 0
    assert page.errors == []
    assert all(address.startswith(url) for address in page.requested)


def test_a_request_may_ask_for_a_precision(url):
    answer = httpx.post(f"{url}/predict", json={"texts": ["zzz"], "precision": 0.9})
    assert answer.json()["predictions"][0]["unsure"]
    assert (
        httpx.post(f"{url}/predict", json={"texts": ["a"], "explain_label": "?"}).status_code == 422
    )


@contextmanager
def in_this_process(model):
    config = uvicorn.Config(create_app(model), http=server._TimeoutProtocol, log_level="error")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = uvicorn.Server(config)
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            running.should_exit = True
            thread.join()


@pytest.mark.parametrize(
    "sent", [b"", b"POST /pre", b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"]
)
def test_a_stalled_connection_is_dropped(sent, lstm_run, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0)
    with (
        in_this_process(rnn_cli.load(lstm_run)) as address,
        socket.create_connection(address, 30) as client,
    ):
        client.sendall(sent)
        assert client.recv(100) == b""


def test_work_stops_when_its_client_has_left(lstm_run, monkeypatch):
    model = rnn_cli.load(lstm_run)
    calls = []
    entered = threading.Event()
    left = threading.Event()

    def predict(texts, *_, **__):
        calls.append(texts)
        entered.set()
        left.wait(30)
        time.sleep(0.3)  # for the server to notice
        return []

    monkeypatch.setattr(model, "predict_inputs", predict)
    body = b'{"texts": ["a", "b", "c"], "explain": true}'
    with in_this_process(model) as address:
        with socket.create_connection(address) as client:
            client.sendall(
                b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%b"
                % (len(body), body)
            )
            assert entered.wait(30)
        left.set()
    assert [inputs.texts for inputs in calls] == [["a"]]


def test_a_slow_upload_that_goes_on_is_answered(lstm_run, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 1.5)
    body = b'{"texts": ["superb"]}'.ljust(1_000_000)
    with (
        in_this_process(rnn_cli.load(lstm_run)) as address,
        socket.create_connection(address, 30) as client,
    ):
        client.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000\r\n\r\n")
        for start in range(0, len(body), 200_000):
            client.sendall(body[start : start + 200_000])
            time.sleep(0.6)
        assert b"200 OK" in client.recv(100)


def test_rows_stand_in_for_texts(lstm_run):
    from fastapi.testclient import TestClient

    post = TestClient(create_app(rnn_cli.load(lstm_run))).post
    by_text = post("/predict", json={"texts": ["superb"]}).json()
    assert post("/predict", json={"rows": [{"text": "superb"}]}).json() == by_text
    assert post("/predict", json={"rows": [], "texts": []}).status_code == 422


def test_writing_stops_when_its_client_has_left(language_run, monkeypatch):
    written = []
    entered = threading.Event()
    left = threading.Event()

    def endless(*_):
        entered.set()
        left.wait(30)
        time.sleep(0.3)  # for the server to notice
        while True:
            written.append("a")
            yield "a"

    monkeypatch.setattr("rnn_cli.serving.app.generate_text", endless)
    with in_this_process(rnn_cli.load(language_run)) as address:
        with socket.create_connection(address) as client:
            client.sendall(b"POST /generate HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
            assert entered.wait(30)
        left.set()
    assert 0 < len(written) <= 50


def test_a_client_is_never_told_of_data_in_memory(table_run):
    answer = TestClient(create_app(rnn_cli.load(table_run))).post("/predict", json={"texts": ["a"]})
    assert answer.status_code == 422
    assert "memory" not in answer.text
