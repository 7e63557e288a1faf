"""What every request passes before its body is read: the token, the size limit and the limit on waiting."""

import asyncio
import hmac
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sellion.batch import cores
from sellion.service.problems import Refusal, log, reply_to

_LINGER_SECONDS = 5
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
]


@dataclass(frozen=True)
class Limits:
    upload_mb: int  # for a whole request
    requests: int = field(default_factory=lambda: max(16, 4 * cores()))  # arriving, waiting or at work
    upload_seconds: float = 120  # so that a stalled client gives up its place


class _Exchange:
    """One request and its reply, to which it adds the headers that every reply has."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.status, self._more_to_come = 0, True

    async def receive(self) -> Message:
        message = await self._receive()
        self._more_to_come = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
        else:
            message["more_body"] = True
        await self._send(message)

    async def finish(self) -> None:
        """Throws away the rest of a refused upload. To close on it would reset the connection, and lose the reply."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while self._more_to_come:
                    await self.receive()
        await self._send({"type": "http.response.body"})


class Gate:
    """ASGI middleware. A path needs the token unless it is listed as open, so a new route is never open by mistake."""

    def __init__(self, app: ASGIApp, token: str, limits: Limits, open_paths: Collection[str]) -> None:
        self.app, self.limits, self.open_paths = app, limits, open_paths
        self._token = token.encode()
        self._admitted = 0  # only the event loop touches it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start, exchange = time.perf_counter(), _Exchange(receive, send)
        is_open = scope["path"] in self.open_paths
        try:
            await (self.app if is_open else self._admit)(scope, exchange.receive, exchange.send)
        except Exception as error:
            reply = reply_to(error)
            if not exchange.status:
                await reply(scope, exchange.receive, exchange.send)
        if not is_open:
            # The route as declared, never the URL as sent, which may hold anything.
            route = getattr(scope.get("route"), "path", "-")
            log.info("%s %d %.0f ms", route, exchange.status, 1000 * (time.perf_counter() - start))
        await exchange.finish()

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), self._token):
            message = "the token is missing or wrong; send the header 'Authorization: Bearer' with the service's token"
            raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        if scope["query_string"]:
            raise Refusal(400, "bad_request", "options in the URL are not read; send them as form fields")
        self._check_size(int(headers.get("content-length", 0)))
        if self._admitted >= self.limits.requests:
            raise Refusal(503, "busy", "the service is busy; try again in a second", {"Retry-After": "1"})
        self._admitted += 1
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self._admitted -= 1

    def _limited(self, receive: Receive) -> Receive:
        """Counts the bytes as they come, since a chunked upload states no length."""
        size, deadline = 0, asyncio.get_running_loop().time() + self.limits.upload_seconds

        async def limited() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                advice = f"the upload took over {self.limits.upload_seconds:g} s; try again, or send a smaller scan"
                raise Refusal(408, "too_slow", advice, {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return limited

    def _check_size(self, size: int) -> None:
        if size > self.limits.upload_mb * 10**6:
            advice = "crop the scan to the head, or start the service with a larger --max-upload"
            raise Refusal(413, "too_large", f"the request is over the limit of {self.limits.upload_mb} MB; {advice}")
