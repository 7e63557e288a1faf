"""Encrypts or checksums a gallery's records, each bound to its row, and makes its keyed hashes."""

import hmac
import os
import struct
import zlib
from hashlib import scrypt

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

NAME, DIGEST, SURFACE, TEMPLATE = b"name", b"digest", b"surface", b"template"
LOOK, KEY, AUDIT = b"look", b"key", b"audit"
SALT_BYTES = 16
_NONCE_BYTES = 12
_place = struct.Struct("<qq").pack


class Cipher:
    """Without a key it only adds a checksum to records, and keys its hashes with the salt alone."""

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
            return data + _checksum(_place(person, scan) + kind + data)
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, data, _place(person, scan) + kind)

    def unseal(self, kind: bytes, person: int, scan: int, data: bytes | None) -> bytes | None:
        """None for a record that is missing, damaged or another row's."""
        if not isinstance(data, bytes):
            return None
        try:
            binding = _place(person, scan) + kind
            if self._aes:
                return self._aes.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], binding)
        except (InvalidTag, ValueError, struct.error):
            return None
        return data[:-4] if _checksum(binding + data[:-4]) == data[-4:] else None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
