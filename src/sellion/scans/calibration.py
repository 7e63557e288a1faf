"""Finds and reads a depth image's calibration: Open3D, ROS, OpenCV, RealSense, Azure Kinect or Record3D."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import COEFFICIENT_NAMES, Calibration, Camera, CameraLike, camera_of_matrix
from sellion.scans.limits import MAX_CALIBRATION_BYTES
from sellion.scans.units import Unit, parse_unit

CameraSource = CameraLike | str | os.PathLike[str]

_FORMS = "give the file of Open3D, ROS, OpenCV, RealSense, Azure Kinect or Record3D, or four numbers as fx,fy,cx,cy"
_MATRIX_KEYS = ("intrinsic_matrix", "camera_matrix", "k", "mtx")
_DISTORTION = re.compile(r"(lens_?)?dist(?!ance)(?!.*(model|type)).*")
# By the image's size: the side of the whole sensor in its pixels, and its left and top there.
_AZURE_MODES = {
    (640, 576): (1024, 192, 180),
    (320, 288): (512, 96, 90),
    (512, 512): (512, 0, 0),
    (1024, 1024): (1024, 0, 0),
}
_SIZE_KEYS = (("width", "height"), ("image_width", "image_height"), ("w", "h"))


def find_calibration(image: Path) -> Path | None:
    """`intrinsics.json` in the image's folder or the one above, or else beside the file that the image links to."""
    for place in (Path(os.path.abspath(image)), image.resolve()):  # noqa: PTH100 (keeps links)
        for folder in place.parents[:2]:
            if (folder / "intrinsics.json").is_file():
                return folder / "intrinsics.json"
    return None


def load_calibration(source: CameraSource, size: tuple[int, int]) -> Calibration:
    """The calibration in a file, a string of four numbers or an object. `size` picks among a file's resolutions."""
    if not isinstance(source, str | os.PathLike):
        return Calibration.of(source)
    if isinstance(source, str) and (camera := _plain_numbers(source)):
        return Calibration(camera)
    path = Path(source)
    try:
        if not path.is_file():
            raise ScanError(f"there is no such file, nor is it four numbers; {_FORMS}")
        if path.stat().st_size > MAX_CALIBRATION_BYTES:
            raise ScanError(f"it is too large to be one; {_FORMS}")
        content = path.read_text(encoding="utf-8-sig")
        if camera := _plain_numbers(content):
            return Calibration(camera)
        parsers: dict[str, Callable[[str], Any]] = {".yaml": _yaml, ".yml": _yaml, ".xml": _xml}
        return from_fields(parsers.get(path.suffix.lower(), json.loads)(content), size)
    except ScanError as error:
        raise error.about(f"calibration {path}").mended_by("camera") from None
    except OSError as error:
        raise ScanError(f"calibration {path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise ScanError(f"calibration {path}: it is not UTF-8 text; save it as UTF-8") from error
    except KeyError as error:
        raise ScanError(f"calibration {path}: it has no {error}; {_FORMS}") from error
    except (
        ValueError,
        TypeError,
        ArithmeticError,
        RecursionError,
        SyntaxError,
        AttributeError,
        StopIteration,
    ) as error:
        raise ScanError(f"calibration {path}: it can't be read ({str(error)[:120]}); {_FORMS}") from error


def _plain_numbers(text: str) -> Camera | None:
    """Four, or the nine of a matrix."""
    try:
        numbers = [float(word) for word in re.split(r"[\s,;()\[\]]+", text.strip(" \t\r\n()[]"), maxsplit=9)]
    except ValueError:
        return None
    if len(numbers) == 9:
        return camera_of_matrix(numbers)
    return Calibration.of(numbers).camera if len(numbers) == 4 else None


def _yaml(content: str) -> Any:
    """Every value comes as text, and tags such as OpenCV's are ignored. `rostopic echo` ends with a `---` line."""
    yaml = import_extra("yaml", "formats")
    try:
        return next(yaml.load_all(re.sub(r"^%YAML.*", "", content), yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def _xml(content: str) -> dict[str, Any]:
    """OpenCV's FileStorage, in which a matrix has its numbers as the text of `data`."""
    fields: dict[str, Any] = {}
    for entry in ElementTree.fromstring(content):
        words = (entry.findtext("data") or entry.text or "").split()
        fields[entry.tag] = words[0].strip('"') if len(words) == 1 else words
    return fields


def from_fields(content: Any, image_size: tuple[int, int]) -> Calibration:
    if not isinstance(content, dict):
        raise ScanError(f"it holds no named fields; {_FORMS}")
    fields = {str(key).lower(): value for key, value in content.items()}
    if isinstance(fields.get("intrinsic"), dict):
        fields |= fields["intrinsic"]
    if "calibrationinformation" in fields:
        return _azure_kinect(fields["calibrationinformation"]["Cameras"], image_size)
    if any(key.startswith("rectified.") for key in fields):
        fields |= _realsense_mode(fields, image_size)

    if matrix := _numbers(fields, _MATRIX_KEYS):
        camera = camera_of_matrix(matrix)
    elif "fx" in fields:
        centre = ("ppx", "ppy") if "ppx" in fields else ("cx", "cy")
        camera = Camera(fields["fx"], fields["fy"], fields[centre[0]], fields[centre[1]])
    else:
        raise ScanError(f"it has neither a camera matrix nor fx; {_FORMS}")
    fisheye = "fisheye" if _is_true(fields.get("fisheye_model")) else "brown"
    model = fields.get("distortion_model", fields.get("model", fisheye) if "coeffs" in fields else fisheye)
    camera = replace(camera, distortion=tuple(_distortion(fields)), model=model)

    # ROS's P is the camera of the rectified image, and a file does not say which of the two images it goes with.
    rectified = camera_of_matrix(matrix) if any(matrix := _numbers(fields, ("projection_matrix", "p"))) else None
    if "rectified" in fields:
        undistorted = rectified or replace(camera, distortion=(), model="brown")
        camera, rectified = undistorted if _is_true(fields["rectified"]) else camera, None
    size = next(((int(float(fields[w])), int(float(fields[h]))) for w, h in _SIZE_KEYS if w in fields), None)
    size = size if size and min(size) > 0 else None
    return _windowed(Calibration(camera, size, _depth_step(fields.get("depth_scale")), rectified), fields)


def _distortion(fields: dict[str, Any]) -> list[float]:
    """Under any name that starts with `dist`, or as fields of their own."""
    keys = [key for key in fields if key in ("d", "coeffs") or _DISTORTION.fullmatch(key)]
    listed = [key for key in keys if not isinstance(fields[key], str)]
    if listed and isinstance(named := fields[listed[0]], dict) and "data" not in named:
        fields, listed = {key.lower(): value for key, value in named.items()}, []
    return _numbers(fields, tuple(listed)) or [float(fields.get(name, 0)) for name in COEFFICIENT_NAMES]


def _windowed(calibration: Calibration, fields: dict[str, Any]) -> Calibration:
    """With ROS's region of interest and binning, in which zero means none."""
    given = fields["roi"] if isinstance(fields.get("roi"), dict) else {}  # OpenCV's is a list, and crops nothing itself
    roi = {key: int(float(value)) for key, value in given.items() if key != "do_rectify"}
    across, down = (1 / max(int(float(fields.get(f"binning_{axis}", 1))), 1) for axis in "xy")
    size = (roi["width"], roi["height"]) if roi.get("width") else calibration.size
    window = roi.get("x_offset", 0), roi.get("y_offset", 0), across, down
    return Calibration(
        calibration.camera.framed(*window),
        size and (int(size[0] * across), int(size[1] * down)),
        calibration.unit,
        calibration.rectified and calibration.rectified.framed(*window),
    )


def _azure_kinect(cameras: list[dict[str, Any]], size: tuple[int, int]) -> Calibration:
    """The raw calibration is in shares of the whole sensor, of which each depth mode is a part."""
    if size not in _AZURE_MODES:
        raise ScanError(
            f"an Azure Kinect has no depth mode of {size[0]} x {size[1]}; for depth in the colour camera's view, give"
            " that camera's matrix and distortion"
        )
    lens = next(camera for camera in cameras if camera["Location"].endswith("D0"))["Intrinsics"]
    cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, centre_x, centre_y, p2, p1 = lens["ModelParameters"][:14]
    model: Any = (
        "brown" if lens["ModelType"].endswith("BrownConrady") and not centre_x and not centre_y else lens["ModelType"]
    )
    side, left, top = _AZURE_MODES[size]
    centre = cx * side - left - 0.5, cy * side - top - 0.5
    return Calibration(Camera(fx * side, fy * side, *centre, (k1, k2, p1, p2, k3, k4, k5, k6), model), size, "mm")


def _numbers(fields: dict[str, Any], keys: tuple[str, ...]) -> list[float]:
    """Those under the first of these keys, however they are nested. Case and underscores don't count."""
    spelt = {key.replace("_", ""): value for key, value in fields.items()}
    entries = next((spelt[key] for key in (key.replace("_", "") for key in keys) if key in spelt), None) or []
    return np.asarray(entries["data"] if isinstance(entries, dict) else entries, float).ravel().tolist()


def _is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "1")


def _realsense_mode(fields: dict[str, Any], size: tuple[int, int]) -> dict[str, Any]:
    """The Viewer's entry for this image size, or else for the nearest shape, and of those the largest."""
    modes: dict[str, dict[str, float]] = {}
    for key, value in fields.items():
        if entry := re.fullmatch(r"rectified\.(\d+)\.(\w+)", key):
            modes.setdefault(entry[1], {})[entry[2]] = float(value)

    def distance(mode: dict[str, float]) -> tuple[bool, float, float]:
        width, height = mode["width"], mode["height"]
        return (width, height) != size, abs(width / height - size[0] / size[1]), -width

    return min((mode for mode in modes.values() if mode["fx"] and mode["height"]), key=distance, default={})


def _depth_step(scale: Any) -> Unit | None:
    """Open3D's `depth_scale` is steps per metre and RealSense's is metres per step. No sensor steps by a metre."""
    if scale is None:
        return None
    if not float(scale) > 0:
        raise ScanError(f"its depth_scale is {scale}; give the steps per metre, such as 1000 for millimetres")
    # A scale of 1 is what is written for depth that needs no scaling, be that in metres or millimetres.
    return None if float(scale) == 1 else parse_unit(min(float(scale), 1 / float(scale)))
