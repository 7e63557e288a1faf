"""The depth in an iPhone's portrait: 8 bits of disparity, whose range and camera are in its own XMP."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import Calibration, camera_of_matrix
from sellion.scans.formats.damage import decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import check_count
from sellion.scans.units import DISPARITY

_XMP = re.compile(rb"<x:xmpmeta.{0,65536}?</x:xmpmeta>", re.DOTALL)


def read_heic(path: Path) -> Depth:
    heif = import_extra("pi_heif", "formats")
    with decoding("HEIC"):
        pictures = heif.open_heif(path).info["depth_images"]
        packets = [packet for packet in _XMP.findall(path.read_bytes()) if b"depthData:Accuracy" in packet]
        if not pictures or not packets:
            raise ScanError("it is a photo with no depth; take it in Portrait mode, and export the unmodified original")
        facts = _facts(packets[0])
        if facts["Accuracy"] != ["absolute"]:
            raise ScanError("its depth is only relative, as from the back cameras; take it with the front camera")
        check_count(pictures[0].size[0] * pictures[0].size[1])
        levels = np.asarray(pictures[0]).reshape(*pictures[0].size[::-1], -1)[..., 0]
        stored, meant = ([float(facts[f"{kind}{end}Value"][0]) for end in ("Min", "Max")] for kind in ("Int", "Float"))
        values = np.interp(levels, stored, meant).astype(np.float32)
        camera = camera_of_matrix(facts["IntrinsicMatrix"])
        width, height = (int(float(facts[f"IntrinsicMatrixReference{side}"][0])) for side in ("Width", "Height"))
    if (width > height) != (levels.shape[1] > levels.shape[0]):
        # The library has turned it upright. Which way matters only to the principal point, which is near the middle.
        width, height, camera = height, width, replace(camera, fx=camera.fy, fy=camera.fx, cx=height / 2, cy=width / 2)
    shrunk = camera.framed(0, 0, levels.shape[1] / width, levels.shape[0] / height)
    return Depth(values, Calibration(shrunk), unit="m" if facts.get("AuxiliaryImageType") == ["depth"] else DISPARITY)


def _facts(packet: bytes) -> dict[str, list[str]]:
    """Each property's words, by its name without the namespace. XMP allows attributes in place of elements."""
    facts = {}
    for element in ElementTree.fromstring(packet).iter():
        for name, text in [(element.tag, " ".join(element.itertext())), *element.attrib.items()]:
            facts[name.rpartition("}")[2]] = text.split()
    return facts
