"""Finds and reads a depth image's calibration: Open3D, ROS, RealSense or Record3D, or four numbers."""

import json
import os
import re
from pathlib import Path
from typing import Any

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import Calibration, Camera, CameraLike
from sellion.scans.limits import MAX_CALIBRATION_BYTES
from sellion.scans.units import Unit, parse_unit

CameraSource = CameraLike | str | os.PathLike[str]

_FORMS = "give Open3D JSON, ROS YAML, RealSense JSON, Record3D metadata, or four numbers as fx,fy,cx,cy"
_MATRIX_KEYS = ("intrinsic_matrix", "camera_matrix", "k")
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
    if isinstance(source, str) and (camera := _four_numbers(source)):
        return Calibration(camera)
    path = Path(source)
    try:
        if not path.is_file():
            raise ScanError(f"there is no such file, nor is it four numbers; {_FORMS}")
        if path.stat().st_size > MAX_CALIBRATION_BYTES:
            raise ScanError(f"it is too large to be one; {_FORMS}")
        content = path.read_text(encoding="utf-8-sig")
        if camera := _four_numbers(content):
            return Calibration(camera)
        is_yaml = path.suffix.lower() in (".yaml", ".yml")
        return from_fields(_yaml(content) if is_yaml else json.loads(content), size)
    except ScanError as error:
        raise ScanError(f"calibration {path}: {error}") from error
    except OSError as error:
        raise ScanError(f"calibration {path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise ScanError(f"calibration {path}: it is not UTF-8 text; save it as UTF-8") from error
    except KeyError as error:
        raise ScanError(f"calibration {path}: it has no {error}; {_FORMS}") from error
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise ScanError(f"calibration {path}: it can't be read ({str(error)[:120]}); {_FORMS}") from error


def _four_numbers(text: str) -> Camera | None:
    words = re.split(r"\s*[,;]\s*|\s+", text.strip().strip("()[]").strip(), maxsplit=4)
    try:
        return Camera(*map(float, words)) if len(words) == 4 else None
    except ValueError:
        return None


def _yaml(content: str) -> Any:
    """Every value comes as text, and tags such as OpenCV's are ignored. `rostopic echo` ends with a `---` line."""
    yaml = import_extra("yaml", "formats")
    try:
        return next(yaml.load_all(content.removeprefix("%YAML:1.0"), yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def from_fields(content: Any, image_size: tuple[int, int]) -> Calibration:
    if not isinstance(content, dict):
        raise ScanError(f"it holds no named fields; {_FORMS}")
    fields = {str(key).lower(): value for key, value in content.items()}
    if isinstance(fields.get("intrinsic"), dict):
        fields |= fields["intrinsic"]
    if any(key.startswith("rectified.") for key in fields):
        fields |= _realsense_mode(fields, image_size)

    if matrix := next((key for key in _MATRIX_KEYS if key in fields), None):
        camera = _from_matrix(fields[matrix])
    elif "fx" in fields:
        centre = ("ppx", "ppy") if "ppx" in fields else ("cx", "cy")
        camera = Camera(fields["fx"], fields["fy"], fields[centre[0]], fields[centre[1]])
    else:
        raise ScanError(f"it has neither a camera matrix nor fx; {_FORMS}")
    size = next(((int(float(fields[w])), int(float(fields[h]))) for w, h in _SIZE_KEYS if w in fields), None)
    return Calibration(camera, size if size and min(size) > 0 else None, _depth_step(fields.get("depth_scale")))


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


def _from_matrix(matrix: Any) -> Camera:
    """Nine numbers show their own order by where the zeros are."""
    entries = matrix["data"] if isinstance(matrix, dict) else matrix
    if isinstance(entries, list) and len(entries) == 3 and all(isinstance(row, list) for row in entries):
        entries = [value for row in entries for value in row]
    if isinstance(entries, list) and len(entries) == 9:
        k = [float(value) for value in entries]
        if k[6] == k[7] == 0 and k[8] == 1:
            return Camera(k[0], k[4], k[2], k[5])
        if k[2] == k[5] == 0 and k[8] == 1:
            return Camera(k[0], k[4], k[6], k[7])
    raise ScanError("its camera matrix is not a pinhole's; give the nine numbers fx 0 cx 0 fy cy 0 0 1")


def _depth_step(scale: Any) -> Unit | None:
    """Open3D's `depth_scale` is steps per metre and RealSense's is metres per step. No sensor steps by a metre."""
    if scale is None:
        return None
    if not float(scale) > 0:
        raise ScanError(f"its depth_scale is {scale}; give the steps per metre, such as 1000 for millimetres")
    # A scale of 1 is what is written for depth that needs no scaling, be that in metres or millimetres.
    return None if float(scale) == 1 else parse_unit(min(float(scale), 1 / float(scale)))
