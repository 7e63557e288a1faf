"""Encrypts a gallery's records, each bound to its row, and makes its keyed hashes."""

import hmac
import os
import struct
from hashlib import scrypt

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sellion.gallery.refusals import DamagedError

NAME, DIGEST, SURFACE, TEMPLATE = b"name", b"digest", b"surface", b"template"
SALT_BYTES = 16
_NONCE_BYTES = 12
_place = struct.Struct("<qq").pack


class Cipher:
    """Without a key it leaves records as they are, and keys its hashes with the salt alone."""

    def __init__(self, key: str | None, salt: bytes) -> None:
        self.salt, self._hash_key, self._aes = salt, salt, None
        if key:
            secret = scrypt(key.encode(errors="surrogateescape"), salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=64)
            self._hash_key, self._aes = secret[32:], AESGCM(secret[:32])

    @property
    def proof(self) -> bytes:
        return self.tag(b"proof", b"")

    def tag(self, kind: bytes, data: bytes) -> bytes:
        return hmac.digest(self._hash_key, kind + b"\0" + data, "sha256")[:16]

    def seal(self, kind: bytes, person: int, scan: int, data: bytes) -> bytes:
        if self._aes is None:
            return data
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, data, _place(person, scan) + kind)

    def unseal(self, kind: bytes, person: int, scan: int, data: bytes | None) -> bytes:
        if not isinstance(data, bytes):
            raise DamagedError(person)
        if self._aes is None:
            return data
        try:
            return self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], _place(person, scan) + kind)
        except (InvalidTag, ValueError):
            raise DamagedError(person) from None
