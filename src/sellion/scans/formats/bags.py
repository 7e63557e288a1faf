"""Depth in a ROS 1 or ROS 2 bag. The RealSense SDK's recordings are bags too, but only the SDK knows their layout."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.calibration import from_fields
from sellion.scans.camera import Calibration
from sellion.scans.formats.damage import decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.formats.realsense import played
from sellion.scans.limits import check_count

_IMAGE, _COMPRESSED, _INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
_ENCODINGS = {"16UC1": ("u2", "mm"), "mono16": ("u2", "mm"), "32FC1": ("f4", "m")}  # by REP 118
_COMPRESSED_HEADER = struct.Struct("<i2f")
_INDEX_BYTES = 2**20


def read_bag(path: Path, topic: str | None) -> Iterator[Depth]:
    return played(path) if _is_realsense(path) else _from_ros(path, topic)


def _is_realsense(path: Path) -> bool:
    """A bag lists its topics near its start or its end."""
    if path.is_dir():
        return False
    with path.open("rb") as file:
        index = file.read(_INDEX_BYTES)
        file.seek(max(path.stat().st_size - _INDEX_BYTES, 0))
        index += file.read()
    return b"/file_version" in index and b"/device_0/sensor_" in index


def _from_ros(path: Path, topic: str | None) -> Iterator[Depth]:
    bags, types = (import_extra(f"rosbags.{name}", "recordings") for name in ("highlevel", "typesys"))
    with decoding("ROS bag"), bags.AnyReader([path], default_typestore=types.get_typestore(types.Stores.LATEST)) as bag:

        def messages(topic: str) -> Iterator[Any]:
            for connection, _, data in bag.messages(chosen) if (chosen := _on(bag, topic)) else ():
                yield bag.deserialize(data, connection.msgtype)

        images = [name for name, about in bag.topics.items() if about.msgtype in (_IMAGE, _COMPRESSED)]
        topic = _chosen([name for name in images if _is_depth(name, next(messages(name), None))], topic)
        stream = topic.removesuffix("/compressedDepth")
        info = next(messages(f"{stream.rpartition('/')[0]}/camera_info".removeprefix("/" * ("/" not in stream))), None)
        calibration = info and _calibration(info, stream)
        for message in messages(topic):
            yield replace(
                _raw(message) if hasattr(message, "encoding") else _unpacked(message), calibration=calibration
            )


def _on(bag: Any, topic: str) -> list[Any]:
    return [connection for connection in bag.connections if connection.topic == topic]


def _is_depth(topic: str, message: Any) -> bool:
    if not hasattr(message, "encoding"):
        return "compressedDepth" in getattr(message, "format", "")
    words = set(topic.lower().replace("_", "/").split("/"))
    if words & {"ir", "infra", "infra1", "infra2", "infrared", "confidence", "amplitude", "disparity"}:
        return False
    return message.encoding in _ENCODINGS and (message.encoding != "mono16" or "depth" in words)


def _chosen(topics: list[str], wanted: str | None) -> str:
    """Of one camera's depth topics, the one that has been through least."""
    if not topics:
        raise ScanError("it has no depth topic; record a sensor_msgs/Image of 16UC1 or 32FC1, and its camera_info")
    if wanted is None and len({re.split(r"[^/]*depth|[^/]*$", topic, maxsplit=1)[0] for topic in topics}) == 1:
        for mark in ("compressedDepth", "aligned", "registered", "_to_", "rect"):
            topics = [topic for topic in topics if mark not in topic] or topics
    if wanted in topics or (wanted is None and len(topics) == 1):
        return wanted or topics[0]
    raise ScanError(f"its depth topics are {', '.join(topics)[:400]}; choose one as the topic, or record it alone")


def _calibration(info: Any, topic: str) -> Calibration | None:
    """ROS 1 names the matrices in capitals. A camera that was never calibrated has zeros in them."""
    fields = {name.lower(): value for name, value in vars(info).items()}
    fields = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in fields.items()}
    fields |= {"roi": {name: getattr(info.roi, name) for name in ("x_offset", "y_offset", "width", "height")}}
    words = set(re.split("[/_]", topic))
    if words & {"rect", "rectified", "raw"}:
        fields["rectified"] = bool(words & {"rect", "rectified"})
    return from_fields(fields, (info.width, info.height)) if any(fields["k"]) else None


def _raw(message: Any) -> Depth:
    code, unit = _ENCODINGS[message.encoding]
    kind = np.dtype((">" if message.is_bigendian else "<") + code)
    shape = message.height, message.width
    return Depth(np.ndarray(shape, kind, message.data, strides=(message.step, kind.itemsize)), unit=unit)


def _unpacked(message: Any) -> Depth:
    """A header and a 16-bit PNG, which holds quantised inverse depth where the image was of floats."""
    from PIL import Image

    if "rvl" in message.format:
        raise ScanError("its depth is compressed as RVL, which can't be read; republish it raw or as PNG")
    _, scale, offset = _COMPRESSED_HEADER.unpack_from(message.data)
    with Image.open(io.BytesIO(message.data[_COMPRESSED_HEADER.size :]), formats=["PNG"]) as picture:
        check_count(picture.width * picture.height)
        image = np.asarray(picture)
    if message.format.startswith("32FC1"):
        return Depth(scale / (np.where(image > 0, image, np.nan) - offset), unit="m")
    return Depth(image, unit="mm")
