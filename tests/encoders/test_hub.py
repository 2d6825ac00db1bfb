import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from huggingface_hub.utils import _http

from rnn_cli import RnnError
from rnn_cli.encoders.choice import encoder_files
from rnn_cli.encoders.hub import ModelFiles

REFUSALS = {
    "/toy/gated/": (403, "GatedRepo"),
    "/toy/bert/resolve/nowhere/": (404, "RevisionNotFound"),
    "/bare-name/": (404, "RepoNotFound"),
}


@pytest.fixture
def hub(bert, monkeypatch, tmp_path):
    """A mirror on loopback. It answers 503 as often as its `busy` says."""

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = bert / self.path.rpartition("/")[2]
            content = file.read_bytes() if file.is_file() else b""
            status, code = (200, "") if content else (404, "")
            status, code = next((v for k, v in REFUSALS.items() if k in self.path), (status, code))
            server.busy -= 1
            self.send_response(503 if server.busy >= 0 else status)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": file.stem, "X-Error-Code": code}
            for header in (*headers.items(), ("Content-Length", len(content))):
                self.send_header(*header)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    def point_at(port):
        # HF_ENDPOINT and HF_HOME are read once, on import.
        endpoint = f"http://127.0.0.1:{port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)  # between the client's retries
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("RNN_OFFLINE")
    huggingface_hub.close_session()
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.busy = 0
        server.point_at = point_at
        point_at(server.server_port)
        yield server
        server.shutdown()
    huggingface_hub.close_session()


def test_a_busy_mirror_is_asked_again_and_then_the_cache_serves(hub, monkeypatch):
    hub.busy = 2
    files = encoder_files("toy/bert", [], {})
    assert files.pinned == "toy/bert@" + "a" * 40
    assert not files.is_sentence_model  # a file that is not there is no error
    with monkeypatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        assert not encoder_files("toy/bert", [], {}).is_sentence_model
    monkeypatch.setenv("RNN_OFFLINE", "1")
    assert encoder_files("toy/bert", [], {}).pinned == files.pinned


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("toy/gated", "is a gated model"),
        ("toy/bert@nowhere", "has no revision 'nowhere'"),
        ("bare-name", "Did you mean 'sentence-transformers/bare-name'"),
    ],
)
def test_a_refusal_keeps_its_reason(hub, name, message):
    with pytest.raises(RnnError, match=message):
        encoder_files(name, [], {})


def test_a_dead_hub_gets_remedies(hub):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        hub.point_at(closed.getsockname()[1])
    with pytest.raises(RnnError, match=r"refused.*set HF_ENDPOINT to a mirror"):
        encoder_files("toy/bert", [], {})


def test_offline_a_file_that_is_not_cached_is_not_taken_for_absent(hub, monkeypatch):
    ModelFiles("toy/bert", "features.encoder").path("config.json")
    monkeypatch.setenv("RNN_OFFLINE", "1")
    with pytest.raises(RnnError, match="does not show whether"):
        ModelFiles("toy/bert", "features.encoder").optional_json("never-asked.json")
