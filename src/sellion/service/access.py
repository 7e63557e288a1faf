"""Who is calling, what their role allows, and how soon a door that keeps failing may try again."""

import asyncio
import hmac
import math
import time
from concurrent.futures import Executor, Future

from sellion.gallery.keys import TOKEN_NAME, Key, Keys
from sellion.gallery.roles import Role
from sellion.service.problems import Refusal, busy
from sellion.service.recorder import Recorder

FREE_FAILURES, FAILURE_SECONDS = 10, 10.0  # so many at once, and then one in each such time
_MOST_LOOKUPS = 256  # that wait for the gallery


class Access:
    """Only the event loop changes it."""

    def __init__(self, token: str, keys: Keys, threads: Executor, recorder: Recorder) -> None:
        if not token.strip():
            raise ValueError("an empty token would let anyone in; make one with secrets.token_urlsafe()")
        self._token, self._keys, self._threads, self._recorder = token.encode(), keys, threads, recorder
        self._lookups = 0
        # Failures hold on this server even before the gallery has them.
        self._cleared: dict[bytes, float] = {}

    async def caller(self, authorization: str) -> Key:
        """Keys are looked up at every request, so that one that is removed stops at once."""
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() == "bearer":
            if hmac.compare_digest(secret.strip().encode("latin-1"), self._token):
                return Key(TOKEN_NAME, Role.ADMIN)
            if key := await self._found(secret.strip()):
                return key
        message = "the token is missing or wrong; send the header 'Authorization: Bearer' with the token or a key"
        raise Refusal(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})

    def require_unslowed(self, key: Key) -> None:
        wait = math.ceil(self._clear_at(key) - (FREE_FAILURES - 1) * FAILURE_SECONDS - time.time())
        if wait > 0:
            message = f"too many attempts with this key have failed; try again in {wait} s"
            raise Refusal(429, "too_many_attempts", message, {"Retry-After": str(wait)})

    def failed(self, key: Key) -> Future[None]:
        """A match takes none back, or else anyone enrolled could try other names without end."""
        self._cleared[key.digest] = max(self._clear_at(key), time.time()) + FAILURE_SECONDS
        return self._recorder.failure(key.digest, FAILURE_SECONDS)

    def _clear_at(self, key: Key) -> float:
        return max(key.cleared, self._cleared.get(key.digest, 0))

    async def _found(self, secret: str) -> Key | None:
        if self._lookups >= _MOST_LOOKUPS:
            raise busy()
        self._lookups += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(self._keys.find, secret))
        finally:
            self._lookups -= 1


def forbidden(key: Key, what: str) -> Refusal:
    return Refusal(403, "forbidden", f"a key with the role {key.role} may not {what}; ask an administrator")
