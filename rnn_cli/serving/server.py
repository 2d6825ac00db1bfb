"""Listens until a signal, then finishes the requests under way."""

import ipaddress
import logging
import signal
import socket
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from rnn_cli.errors import RnnError
from rnn_cli.serving.app import create_app

log = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 60
REQUEST_SECONDS = 20
SLOWEST_UPLOAD = 500  # bytes a second


class _TimeoutProtocol(H11Protocol):
    """Drops a client that stalls in sending a request, or that leaves its response unread.

    uvicorn times only the idle spell after a prediction, and any one byte stops even that clock.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._waited = 0.0
        self._clock = self.loop.call_later(1, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._clock.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # An upload earns time as it goes, yet a trickle of single bytes cannot hold on for ever.
        self._waited = max(self._waited - len(data) / SLOWEST_UPLOAD, 0)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._waited = 0
        super().on_response_complete()

    def _tick(self) -> None:
        """Count a second of waiting for the client, and drop the connection past the limit."""
        is_our_turn = self.cycle and not (self.cycle.more_body or self.cycle.response_started)
        self._waited = 0 if is_our_turn else self._waited + 1
        if self._waited > REQUEST_SECONDS:
            self.transport.abort()
        else:
            self._clock = self.loop.call_later(1, self._tick)


def serve_forever(predictor: Any, host: str, port: int, **served: float | None) -> None:
    """Serve a model over HTTP until SIGINT or SIGTERM."""
    app = create_app(predictor, **served)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise RnnError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from error
    # Accepted connections inherit this. Without it, each small reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        log.warning("There is no authentication: anyone who reaches this port can use the model.")

    config = uvicorn.Config(
        app,
        http=_TimeoutProtocol,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped; this makes that a normal end.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    shown = f"[{address}]" if family == socket.AF_INET6 else address
    runs = ", ".join(str(run.path) for run in predictor.runs)
    log.info("Serving %s at http://%s:%d (Ctrl-C stops).", runs, shown, port)
    server.run([listener])
