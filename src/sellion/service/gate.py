"""What every request passes before its body is read: the key and its role, the size limit and the limit on waiting."""

import asyncio
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sellion.batch import cores
from sellion.gallery.roles import Role
from sellion.service.access import Access, forbidden
from sellion.service.metrics import Metrics
from sellion.service.problems import Refusal, busy, log, reply_to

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
    header_seconds: float = 10  # and its connection


@dataclass(frozen=True)
class Rule:
    """Who may call a route, and how."""

    roles: Collection[Role] = (Role.ADMIN,)
    changes: bool = False  # the gallery, and so may wait for its lock
    takes_query: bool = False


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
    """ASGI middleware. A path that is neither open nor has a rule is an admin's, so none is ever open by mistake."""

    def __init__(
        self,
        app: ASGIApp,
        access: Access,
        metrics: Metrics,
        limits: Limits,
        rules: Mapping[str, Rule],
        open_paths: Collection[str],
    ) -> None:
        self.app, self.access, self.metrics, self.limits = app, access, metrics, limits
        self.rules, self.open_paths = rules, open_paths
        self._admitted = self._changing = 0  # only the event loop touches them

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
            # A route as declared, never the URL as sent, which may hold anything.
            route = scope["path"] if _route_of(scope) in self.rules else "-"
            seconds = time.perf_counter() - start
            self.metrics.answered(route, exchange.status, seconds)
            log.info("%s %d %.0f ms", route, exchange.status, 1000 * seconds)
        await exchange.finish()

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, rule = Headers(scope=scope), self.rules.get(_route_of(scope), Rule())
        scope.setdefault("state", {})["caller"] = caller = await self.access.caller(headers.get("authorization", ""))
        if caller.role not in rule.roles:
            raise forbidden(caller, "call this route")
        self.access.require_unslowed(caller)
        if scope["query_string"] and not rule.takes_query:
            raise Refusal(400, "bad_request", "options in the URL are not read; send them as form fields")
        self._check_size(int(headers.get("content-length", 0)))
        # Changes that wait for a lock leave a quarter of the places to everything else.
        places = self.limits.requests
        if self._admitted >= places or (rule.changes and self._changing >= places - places // 4):
            raise busy()
        self._admitted, self._changing = self._admitted + 1, self._changing + rule.changes
        try:
            await self.app(scope, self._limited(receive), send)
        finally:
            self._admitted, self._changing = self._admitted - 1, self._changing - rule.changes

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


def _route_of(scope: Scope) -> str:
    return f"{scope['method']} {scope['path']}"
