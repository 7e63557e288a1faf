"""The keys with which the service may be called. A gallery holds only a hash of each secret."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import delete, select, update

from sellion.gallery import audit
from sellion.gallery.cipher import KEY
from sellion.gallery.names import checked_name, checked_new_name, skeleton
from sellion.gallery.records import Records
from sellion.gallery.refusals import NameTakenError, UnknownKeyError
from sellion.gallery.roles import Role
from sellion.gallery.rows import append
from sellion.gallery.schema import keys
from sellion.gallery.store import Store

TOKEN_NAME = "SELLION_TOKEN"  # what the audit trail calls the service's own token
_SECRET = re.compile(r"sellion_[0-9a-f]{48}")


@dataclass(frozen=True)
class Key:
    name: str
    role: Role
    date: datetime | None = None
    digest: bytes = field(default=b"", repr=False)
    cleared: float = field(default=0, repr=False)  # when its failed attempts will all have been forgotten


class Keys:
    """A gallery's keys. Each change holds on every server from its next request. `by` is for the audit trail."""

    def __init__(self, store: Store, may_create: bool) -> None:
        self._store, self._may_create = store, may_create

    def add(self, name: str, role: Role | str, *, by: str | None = None) -> str:
        """Returns the secret, which can't be shown again."""
        secret = f"sellion_{secrets.token_hex(24)}"
        key = Key(checked_new_name(name), Role(role), audit.date_of(time.time()), _digest(secret))
        with self._store.transaction(write=True, create=self._may_create) as records:
            add_key(records, key)
            audit.record(records, by, "key_add", detail=f"{key.name} ({key.role})")
        return secret

    def remove(self, name: str, *, by: str | None = None) -> Key:
        name = checked_name(name)
        with self._store.transaction(write=True) as records:
            if not (key := next((key for key in sound_keys(records) if key.name == name), None)):
                raise UnknownKeyError(f"no key is named {name!r}; check the name against the list of keys")
            erase_key(records, key.digest)
            audit.record(records, by, "key_remove", detail=f"{key.name} ({key.role})")
        return key

    def __iter__(self) -> Iterator[Key]:
        with self._store.transaction(any_format=True) as records:
            return iter(sorted(sound_keys(records), key=lambda key: key.name.casefold()))

    def find(self, secret: str) -> Key | None:
        if not _SECRET.fullmatch(secret):  # so that junk costs the database nothing
            return None
        with self._store.transaction() as records:
            return stored_keys(records, _digest(secret)).get(_digest(secret))


def stored_keys(records: Records, only: bytes | None = None) -> dict[bytes, Key | None]:
    """By digest. None for one that is damaged."""
    query = select(keys) if only is None else select(keys).where(keys.c.digest == only)
    found: dict[bytes, Key | None] = {}
    for digest, sealed, cleared in records.connection.execute(query).all() if records.is_current else []:
        found[digest] = None
        if isinstance(digest, bytes) and (data := records.cipher.unseal(KEY + digest, 0, 0, sealed)):
            name, role, date = json.loads(data)
            # It changes too often to be sealed. No run of failures takes a day to be forgotten.
            cleared = cleared if isinstance(cleared, int) and cleared / 1000 < time.time() + 86_400 else 0
            found[digest] = Key(name, Role(role), audit.date_of(date), digest, cleared / 1000)
    return found


def sound_keys(records: Records) -> list[Key]:
    return [key for key in stored_keys(records).values() if key]


def add_key(records: Records, key: Key) -> None:
    if skeleton(key.name) == TOKEN_NAME:
        raise NameTakenError(f"the audit trail calls the service's own token {TOKEN_NAME}; give the key another name")
    for name in (other.name for other in sound_keys(records)):
        if skeleton(name) == skeleton(key.name):
            raise NameTakenError(f"there is a key named {name!r} already; give another name, or remove that key")
    data = json.dumps([key.name, key.role, key.date and key.date.timestamp()]).encode()
    append(records.connection, keys, [(key.digest, records.cipher.seal(KEY + key.digest, 0, 0, data), 0)])


def erase_key(records: Records, digest: bytes) -> None:
    records.connection.execute(delete(keys).where(keys.c.digest == digest))


def add_failures(records: Records, digest: bytes, seconds: float) -> None:
    """Puts off the time when a key's failed attempts are forgotten."""
    if key := stored_keys(records, digest).get(digest):
        cleared = round(1000 * (max(key.cleared, time.time()) + seconds))
        records.connection.execute(update(keys).where(keys.c.digest == digest).values(cleared=cleared))


def _digest(secret: str) -> bytes:
    """A secret of 192 random bits needs neither salt nor a slow hash."""
    return hashlib.sha256(secret.encode()).digest()
