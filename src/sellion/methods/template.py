"""A face reduced to what one method compares."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from sellion.errors import ModelError
from sellion.results import Frames

_MAGIC = b"SLT1"
FINGERPRINT_BYTES = 12


@dataclass(frozen=True)
class Template:
    """Biometric data: store it as carefully as the scan. Only templates with one `fingerprint` can be compared."""

    fingerprint: bytes  # of the model, method and extractor
    data: bytes  # the method's row of little-endian int16
    frames: Frames | None = field(default=None, compare=False)  # where it is of a burst; not kept in its bytes

    @property
    def row(self) -> np.ndarray:
        return np.frombuffer(self.data, "<i2")

    def to_bytes(self) -> bytes:
        body = _MAGIC + self.fingerprint + self.data
        return body + zlib.crc32(body).to_bytes(4, "little")

    __bytes__ = to_bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> "Template":
        data, start = bytes(data), len(_MAGIC) + FINGERPRINT_BYTES
        template = cls(data[len(_MAGIC) : start], data[start:-4])
        if template.to_bytes() != data:
            raise ModelError("these bytes are not a Sellion template, or are damaged; extract it from the scan again")
        return template

    def __repr__(self) -> str:
        return f"Template(fingerprint={self.fingerprint.hex()}, {len(self.data)} bytes)"
