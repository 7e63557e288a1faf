"""Record3D's .r3d: a ZIP of JSON metadata, and of float32 depth in metres, packed with LZFSE."""

import json
import math
import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.calibration import from_fields
from sellion.scans.camera import Calibration, Camera
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import MAX_CALIBRATION_BYTES

_FRAME = re.compile(r"(?:^|/)rgbd/(\d+)\.depth")
_MOST_BYTES = 4 * 1920 * 1440  # of one frame


def read_r3d(path: Path) -> Iterator[Depth]:
    lzfse = import_extra("lzfse", "recordings")
    with decoding(".r3d"), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        about = next(
            (member for member in members if Path(member.filename).name in ("metadata", "metadata.json")), None
        )
        if about is None or about.file_size > MAX_CALIBRATION_BYTES:
            raise ScanError("it has no Record3D metadata; export the video again as .r3d")
        metadata = json.loads(archive.read(about))
        size = int(metadata["w"]), int(metadata["h"])  # of the colour image, which the calibration is for
        usual, own = from_fields(metadata, size), metadata.get("perFrameIntrinsicCoeffs") or []
        numbered = {int(match[1]): member for member in members if (match := _FRAME.search(member.filename))}
        for number, member in sorted(numbered.items()):
            if member.file_size > _MOST_BYTES or _unpacked_size(packed := archive.read(member)) > _MOST_BYTES:
                raise damaged(f"frame {number} is larger than any that Record3D writes")
            values = np.frombuffer(lzfse.decompress(packed), "<f4")
            width = metadata.get("dw") or round(math.sqrt(len(values) * size[0] / size[1]))
            calibration = Calibration(Camera(*own[number]), size) if number < len(own) else usual
            yield Depth(values.reshape(-1, int(width)), calibration, unit="m")


def _unpacked_size(packed: bytes) -> int:
    """The sum of what LZFSE's blocks state, since the library takes no limit."""
    at = total = 0
    while (kind := packed[at : at + 4]) != b"bvx$":
        size, first, second, third = struct.unpack("<I3Q", packed[at + 4 : at + 32].ljust(28))
        lengths = {b"bvx-": 8 + size, b"bvxn": 12 + first % 2**32}
        lengths[b"bvx2"] = max(third % 2**32, 32) + (first >> 20) % 2**20 + (second >> 40) % 2**20
        at, total = at + lengths[kind], total + size
    return total
