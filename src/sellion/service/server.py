"""Runs the service on a socket."""

import asyncio
import ipaddress
import logging
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.protocols.http.h11_impl import H11Protocol

from sellion.errors import SellionError
from sellion.gallery.gallery import Gallery
from sellion.service.app import create_app
from sellion.service.extraction import Extractors
from sellion.service.gate import Limits
from sellion.service.runtime import running

_LAST_REQUESTS_SECONDS = 30  # how long a stopping service waits for those in hand


class Server(uvicorn.Server):
    """It listens from the moment that it is made. `run` answers until a signal comes, or `should_exit` is set."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(config)
        self._listener = listener
        host, port = listener.getsockname()[:2]
        self.is_local = ipaddress.ip_address(host).is_loopback
        self.url = f"{'https' if config.is_ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with threadpool_limits(1):
            super().run(sockets or [self._listener])


@contextmanager
def listening(
    gallery: Gallery,
    extractors: Extractors,
    token: str,
    limits: Limits,
    host: str,
    port: int,
    certificate: Path | None = None,
    decision_days: float | None = None,
) -> Iterator[Server]:
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # its warnings quote the upload's bytes
    with running(gallery, extractors, token, limits, decision_days) as runtime, _listener(host, port) as listener:
        config = uvicorn.Config(
            create_app(runtime, limits),
            http=_with_header_timeout(limits.header_seconds),
            log_config=None,
            access_log=False,  # it holds URLs as sent; the gate keeps a log that doesn't
            server_header=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
            ssl_certfile=certificate,
        )
        try:
            config.load()
        except (ssl.SSLError, FileNotFoundError) as error:
            raise SellionError(f"{certificate}: give a PEM file with the private key and its certificate") from error
        yield Server(config, listener)


def _with_header_timeout(seconds: float) -> type[H11Protocol]:
    """uvicorn's own timeout runs only between requests, and a single byte stops it for good."""

    class Protocol(H11Protocol):
        _timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._await_request()

        def on_response_complete(self) -> None:
            self._await_request()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._timer:
                self._timer.cancel()
            super().connection_lost(exc)

        def _await_request(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(seconds, self._give_up, self.cycle)

        def _give_up(self, last_request: object) -> None:
            if self.cycle is last_request:
                self.transport.close()

    return Protocol


def _listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SellionError(f"can't listen on {host}:{port}: {error.strerror}; give another --port or --host") from error
    # Connections inherit this. Without it, each reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
